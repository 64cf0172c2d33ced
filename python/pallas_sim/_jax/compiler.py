"""Compiles and runs the programs that have kernels in them.

Such a program has ended when its call returns. So launches keep their order from one program to the
next, and a finding is raised where the program was called, whether or not its result is ever read.
"""

import contextlib
import functools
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
from pallas_sim._jax import abridge, cost_analysis, host_dots, kernel_call, refusals, rewrite, tidy
from pallas_sim._jax.devices import is_simulated
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import Target, current, targets

_TPU_OPTION = re.compile(r"(xla_(tpu|jf|sc|mosaic|msa|latency_hiding|max_concurrent)|megascale)_")
_VMEM_LIMIT = "xla_tpu_scoped_vmem_limit_kib"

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


def _compile(
    original: Callable[..., Any],
    backend: Any,
    module: Any,
    devices: Any,
    options: Any,
    callbacks: Any,
    executable_devices: Any,
    *rest: Any,
) -> Any:
    overrides = dict(options.env_option_overrides)
    options.env_option_overrides = [
        (name, value) for name, value in overrides.items() if not _TPU_OPTION.match(name)
    ]
    has_kernels = bool(_find(module, kernel_call.is_kernel))
    has_dots = is_simulated(backend) and bool(_find(module, host_dots.needs_rounding))
    # XLA could not shard the runs as it would the matmul.
    has_sums = (
        is_simulated(backend) and devices.size == 1 and bool(_find(module, host_dots.needs_runs))
    )
    if has_kernels or has_dots or has_sums:
        # The program may still look at what it lowered, or compile it again in another run.
        module = _clone(module)
    for dot in _find(module, host_dots.needs_rounding) if has_dots else ():
        host_dots.round_operands(dot)
    for dot in _find(module, host_dots.needs_runs) if has_sums else ():
        host_dots.sum_in_runs(dot)
    if not has_kernels:
        return original(backend, module, devices, options, callbacks, executable_devices, *rest)

    if _find(module, tidy.is_pinning):
        tidy.unpin(_find(module, lambda op: op.name != "builtin.module"))
    # An abridged program uses no kernel's results.
    while not abridge.is_abridged(module) and (unused := _find(module, tidy.is_unused_kernel)):
        for kernel in unused:
            kernel.erase()
    target = current()
    _unregister_dead_programs(target)
    costs = cost_analysis.corrections(_find(module, kernel_call.is_kernel))
    calls = _register_kernels(target, module, [d.id for d in devices.flat], _vmem_limit(overrides))
    # Not through the persistent cache: the numbers of the calls mean nothing to another run.
    executable = compiler.backend_compile_and_load(
        backend, module, executable_devices, options, callbacks
    )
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


def _find(module: Any, is_wanted: Callable[[Any], bool]) -> list[Any]:
    found = []

    def visit(op: Any) -> Any:
        if is_wanted(op):
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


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
