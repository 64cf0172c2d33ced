"""Compiles and runs the programs that have kernels in them.

Such a program has ended when its call returns. So launches keep their order from one program to the
next, and a finding is raised where the program was called, whether or not its result is ever read.
"""

import collections
import contextlib
import functools
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

import jax
from jax._src import compiler, dispatch
from jax._src.interpreters import pxla
from jax._src.lib.mlir import ir

from pallas_sim import _engine
from pallas_sim._jax import (
    abridge,
    cost_analysis,
    host_dots,
    kernel_call,
    refusals,
    rewrite,
    tidy,
    walk,
)
from pallas_sim._jax.devices import is_simulated
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import Target, current, targets

_TPU_OPTION = re.compile(r"(xla_(tpu|jf|sc|mosaic|msa|latency_hiding|max_concurrent)|megascale)_")
_CUSTOM_CALL = "stablehlo.custom_call"
_DOT = "stablehlo.dot_general"
_VMEM_LIMIT = "xla_tpu_scoped_vmem_limit_kib"
_COMPILED_FROM = (
    "backend",
    "computation",
    "compile_options",
    "host_callbacks",
    "executable_devices",
)

_signature = functools.cache(inspect.signature)

# A session holds one error at a time; see Bridge::Hold.
_slice_lock = threading.RLock()


def install(patches: Patches) -> None:
    _register_handler()
    patches.wrap(compiler, "compile_or_get_cached", _compile)
    patches.wrap(jax.stages.Lowered, "compile", _compile_ahead_of_time)
    patches.wrap(jax.stages.Compiled, "cost_analysis", cost_analysis.corrected)
    patches.wrap(pxla.ExecuteReplicated, "__init__", _prepare)
    patches.wrap(pxla.ExecuteReplicated, "__call__", _execute)


@functools.cache
def _register_handler() -> None:
    jax.ffi.register_ffi_target(rewrite.TARGET, _engine.launch_handler(), platform="cpu")


def _compile(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    # By name: JAX's releases differ in their order.
    call = _signature(original).bind(*args, **kwargs)
    backend, module, options, callbacks, devices = (call.arguments[name] for name in _COMPILED_FROM)
    overrides = dict(options.env_option_overrides)
    host_options = {name: value for name, value in overrides.items() if not _TPU_OPTION.match(name)}
    ops = _ops_by_name(module)
    if is_simulated(backend) and ops["stablehlo.rsqrt"]:
        # Otherwise XLA refines the host's own estimate, and tests want the bits of a kernel's.
        host_options.setdefault("xla_cpu_enable_platform_dependent_math", False)
    if is_simulated(backend) and any(map(host_dots.fails_if_transposed, ops[_DOT])):
        # This keeps out the operands' transposes, and a barrier keeps out the result's.
        host_options.setdefault("xla_disable_hlo_passes", "transpose-folding")
    options.env_option_overrides = list(host_options.items())
    has_kernels = any(map(kernel_call.is_kernel, ops[_CUSTOM_CALL]))
    # XLA could not shard a matmul's runs as it would the matmul.
    in_runs = len(devices) == 1
    has_dots = is_simulated(backend) and any(host_dots.differs(op, in_runs) for op in ops[_DOT])
    if has_kernels or has_dots:
        # The program may still look at what it lowered, or compile it again in another run.
        module = call.arguments["computation"] = _clone(module)
        ops = _ops_by_name(module)
    for dot in ops[_DOT] if has_dots else ():
        host_dots.make_like_mxu(dot, in_runs)
    if not has_kernels:
        return original(*call.args, **call.kwargs)

    kernels = list(filter(kernel_call.is_kernel, ops[_CUSTOM_CALL]))
    if any(map(tidy.is_pinning, ops[_CUSTOM_CALL])):
        tidy.unpin(module)
    # An abridged program uses no kernel's results.
    if not abridge.is_abridged(module):
        kernels = tidy.drop_unused(kernels)
    target = current()
    _unregister_dead_programs(target)
    costs = cost_analysis.corrections(kernels)
    calls = _register_kernels(target, module, [d.id for d in devices], _vmem_limit(overrides))
    # Not through the persistent cache: the numbers of the calls mean nothing to another run.
    executable = compiler.backend_compile_and_load(backend, module, devices, options, callbacks)
    target.programs[id(executable)] = (executable, calls)
    target.cost_corrections[id(executable)] = costs
    return executable


def _compile_ahead_of_time(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A program that compiles a kernel without running it wants to know whether it fits."""
    compiled = original(*args, **kwargs)
    target = current()
    _, calls = target.programs.get(id(compiled.runtime_executable()), (None, []))
    for call in calls:
        if text := target.session.report_refusal(call):
            target.raised.add(text)
            raise refusals.error_for(f"INTERNAL: {text}")
    return compiled


def _ops_by_name(module: Any) -> collections.defaultdict[str, list[Any]]:
    ops = collections.defaultdict(list)
    for op in walk.all_ops(module):
        ops[op.name].append(op)
    return ops


def _clone(module: Any) -> Any:
    with module.context:
        copy = ir.Module.create(module.operation.location)
    for name in module.operation.attributes:
        copy.operation.attributes[name] = module.operation.attributes[name]
    for op in module.body.operations:
        op.operation.clone(ip=ir.InsertionPoint(copy.body))
    return copy


def _vmem_limit(overrides: dict[str, Any]) -> int | None:
    flags = re.findall(rf"--{_VMEM_LIMIT}[= ](\d+)", os.environ.get("LIBTPU_INIT_ARGS", ""))
    kib = int(overrides.get(_VMEM_LIMIT, flags[-1] if flags else 0))
    return kib * 1024 if kib > 0 else None


def _register_kernels(
    target: Target, module: Any, devices: list[int], vmem_limit: int | None
) -> list[int]:
    calls = []
    abridged = abridge.is_abridged(module)

    def register(op: Any, conditional: bool) -> dict[str, Any]:
        spec = kernel_call.read_kernel(op, vmem_limit)
        spec.devices = devices
        spec.conditional = conditional
        calls.append(target.session.register(spec))
        if abridged:
            abridge.abridge_kernel(op, spec, target.session.needed_operands(calls[-1]))
        integer = functools.partial(ir.IntegerAttr.get, ir.IntegerType.get_signless(64))
        return {
            "bridge": integer(target.session.id),
            "call": integer(calls[-1]),
            "hold_errors": ir.BoolAttr.get(len(devices) > 1),
            "abridged": ir.BoolAttr.get(abridged),
        }

    rewrite.rewrite(module, register)
    return calls


def _unregister_dead_programs(target: Target) -> None:
    """An executable takes no weak reference. It is dead once nothing but its entry holds it."""
    dead: tuple[Any, list[int]] = (object(), [])
    for key, program in list(target.programs.items()):
        if sys.getrefcount(program[0]) == sys.getrefcount(dead[0]):
            target.cost_corrections.pop(key, None)
            for call in target.programs.pop(key, dead)[1]:
                target.session.unregister(call)


def _owner(program: Any) -> Target | None:
    return next((t for t in targets if id(program.xla_executable) in t.programs), None)


def _prepare(original: Callable[..., None], program: Any, *args: Any, **kwargs: Any) -> None:
    original(program, *args, **kwargs)
    if _owner(program) is not None:
        # JAX then calls it from Python, and keeps a token for its end.
        program.has_unordered_effects = True


def _execute(original: Callable[..., Any], program: Any, *args: Any) -> Any:
    target = _owner(program)
    if target is None:
        return original(program, *args)
    holds_errors = len(program._local_devices) > 1
    with _slice_lock if holds_errors else contextlib.nullcontext():
        try:
            results = original(program, *args)
            dispatch.runtime_tokens.block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            target.raised.add(str(error))
            if refusals.is_invalid_kernel(str(error)):
                raise refusals.error_for(str(error)) from None
            raise
        finally:
            dispatch.runtime_tokens.clear()
            held = target.session.take_held_error() if holds_errors else ""
    if held:
        target.raised.add(held)
        raise refusals.error_for(f"INTERNAL: {held}")
    return results
