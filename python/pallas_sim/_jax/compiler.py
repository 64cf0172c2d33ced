"""Compiles the programs that have kernels in them."""

import collections
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src.lib.mlir import ir

from pallas_sim import _engine
from pallas_sim._jax import (
    callbacks,
    compile_errors,
    compile_time,
    cost_analysis,
    dead_kernels_and_pins,
    executable_cache,
    host_dots,
    ir_edits,
    kernel_call,
    kernel_order,
    meshes,
    plans,
    rewrite,
    shape_only,
    steering,
    walk,
    waypoints,
    xla_parity,
)
from pallas_sim._jax.devices import is_simulated
from pallas_sim._jax.target import Program, Target, current
from pallas_sim._jax.undefined import graph

_TPU_OPTION = re.compile(r"(xla_(tpu|jf|sc|mosaic|msa|latency_hiding|max_concurrent)|megascale)_")
_CUSTOM_CALL = "stablehlo.custom_call"
_DOT = "stablehlo.dot_general"
_VMEM_LIMIT = "xla_tpu_scoped_vmem_limit_kib"
COMPILED_FROM = (
    "backend",
    "computation",
    "compile_options",
    "host_callbacks",
    "executable_devices",
)

_signature = functools.cache(inspect.signature)


@functools.cache
def register_handlers() -> None:
    jax.ffi.register_ffi_target(rewrite.TARGET, _engine.launch_handler(), platform="cpu")
    jax.ffi.register_ffi_target(waypoints.TARGET, _engine.waypoint_handler(), platform="cpu")


def compile_program(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    # The arguments are taken by name, since JAX's releases differ in their order.
    call = _signature(original).bind(*args, **kwargs)
    backend, module, options, host_callbacks, devices = (
        call.arguments[name] for name in COMPILED_FROM
    )
    overrides = dict(options.env_option_overrides)
    host_options = {name: value for name, value in overrides.items() if not _TPU_OPTION.match(name)}
    ops = _ops_by_name(module)
    if is_simulated(backend):
        host_options = xla_parity.compiler_options(bool(ops["stablehlo.rsqrt"])) | host_options
        host_options = compile_time.compiler_options(ops) | host_options
    if is_simulated(backend) and any(map(host_dots.fails_if_transposed, ops[_DOT])):
        # This keeps the operands' transposes out of the matmul, and a barrier the result's.
        host_options.setdefault("xla_disable_hlo_passes", "transpose-folding")
    options.env_option_overrides = list(host_options.items())
    has_kernels = any(map(kernel_call.is_kernel, ops[_CUSTOM_CALL]))
    # On several devices, XLA could not shard a matmul's runs as it would shard the matmul.
    in_runs = len(devices) == 1
    has_dots = is_simulated(backend) and any(host_dots.differs(op, in_runs) for op in ops[_DOT])
    if any(map(kernel_call.uses_sparse_cores, filter(kernel_call.is_kernel, ops[_CUSTOM_CALL]))):
        # Not on the copy, since undefined/ follows the launches through this module.
        kernel_order.hide_sparse_cores(module)
    if has_kernels or has_dots:
        # The program may still look at what it lowered, or compile it again in another run.
        module = call.arguments["computation"] = ir_edits.clone(module)
        ops = _ops_by_name(module)
    is_profiled = is_simulated(backend) and current().times_every_program
    is_timed = has_kernels or is_profiled or shape_only.is_shape_only(module)
    plan = plans.make(current(), module, [device.id for device in devices]) if is_timed else {}
    for dot in ops[_DOT] if has_dots else ():
        host_dots.make_like_mxu(dot, in_runs)

    def compile_module() -> Any:
        compile_anew = functools.partial(original, *call.args, **call.kwargs)
        if host_callbacks or not is_simulated(backend):
            return compile_anew()
        # Before JAX 0.12.2, the key is made from an array of the devices.
        for_key = call.arguments.get("devices", devices)
        return executable_cache.get(module, for_key, options, backend, compile_anew)

    if not is_timed:
        return compile_module()

    target = current()
    target.require_usable()
    _unregister_dead_programs(target)
    program = Program([device.id for device in devices])
    if len(devices) > 1:
        hold = functools.partial(_stop_program, target.session, program.callback_errors)
        host_callbacks = callbacks.holding_errors(host_callbacks, ops[_CUSTOM_CALL], hold)
    kernels = list(filter(kernel_call.is_kernel, ops[_CUSTOM_CALL]))
    graph.number_kernels(kernels)
    plans.place_operands(kernels, plan)
    if ops["stablehlo.composite"]:
        rewrite.call_composites(module)
    if any(map(dead_kernels_and_pins.is_pinning, ops[_CUSTOM_CALL])):
        dead_kernels_and_pins.unpin(module)
    # A shape-only program uses no kernel's results, but must launch them all.
    if not shape_only.is_shape_only(module):
        kernels = dead_kernels_and_pins.drop_unused(module, kernels)
    if target.edit_kernel is not None:
        for kernel in kernels:
            target.edit_kernel(kernel)
    if has_kernels:
        _register_kernels(target, program, module, _vmem_limit(overrides))
    call.arguments["host_callbacks"] = host_callbacks
    executable = compile_module()
    if id(executable) in target.programs:
        _release(target, program)
        return executable
    program.has_hidden_collectives = program.has_waypoints and meshes.has_hidden_collectives(
        executable
    )
    plans.register(target, program, plan)
    program.executable = executable
    target.programs[id(executable)] = program
    return executable


def _stop_program(
    session: _engine.Session, errors: list[BaseException], error: BaseException
) -> None:
    errors.append(error)
    session.stop_program()


def compile_ahead_of_time(
    original: Callable[..., Any], lowered: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A program that compiles a kernel without running it wants to know whether it fits."""
    compiled = original(lowered, *args, **kwargs)
    cost_analysis.lowerings[compiled] = lowered
    target = current()
    program = target.programs.get(id(compiled.runtime_executable()))
    for call in program.calls if program else ():
        text, kinds = target.session.report_refusal(call)
        if text:
            raise compile_errors.error_for(target, f"INTERNAL: {text}", kinds)
    return compiled


def _ops_by_name(module: Any) -> collections.defaultdict[str, list[Any]]:
    ops = collections.defaultdict(list)
    for op in walk.all_ops(module):
        ops[op.name].append(op)
    return ops


def _vmem_limit(overrides: dict[str, Any]) -> int | None:
    flags = re.findall(rf"--{_VMEM_LIMIT}[= ](\d+)", os.environ.get("LIBTPU_INIT_ARGS", ""))
    kib = int(overrides.get(_VMEM_LIMIT, flags[-1] if flags else 0))
    return kib * 1024 if kib > 0 else None


def _register_kernels(
    target: Target, program: Program, module: Any, vmem_limit: int | None
) -> None:
    session = target.session
    is_shape_only = shape_only.is_shape_only(module)
    has_peers = len(program.devices) > 1

    def register(op: Any, scope: meshes.Scope) -> dict[str, Any]:
        def add() -> int:
            spec = kernel_call.read_kernel(op, vmem_limit)
            spec.devices = program.devices
            spec.mesh_axes = list(scope.axes)
            kernel_call.share_sources(session, kernel_call.files_of(spec))
            return session.register(spec)

        in_module = graph.take_place(op)
        place = (len(program.keys), program.devices, scope.axes, vmem_limit)
        key = target.registry.key_for((place, kernel_call.content_of(op)), add)
        program.keys.append(key)
        program.calls.append(target.registry.number_of(key))
        program.kernel_places[program.calls[-1]] = in_module
        if is_shape_only:
            shape_only.strip_kernel(op, session.needed_operands(program.calls[-1]))
        return {
            "key": ir_edits.integer(key),
            "hold_errors": ir.BoolAttr.get(has_peers),
            "abridged": ir.BoolAttr.get(is_shape_only),
        }

    def needed_operands(op: Any, steering_results: Sequence[int]) -> list[bool]:
        trials.append(session.register(kernel_call.read_kernel(op, vmem_limit, steering_results)))
        return session.needed_operands(trials[-1])

    # They stay registered for now, so that the engine compiles no kernel twice.
    trials: list[int] = []
    if shape_only.may_steer(module):
        steering.mark(module, needed_operands)
    on_the_way = waypoints.Waypoints(target, program.devices) if has_peers else None
    program.has_waypoints = rewrite.rewrite(module, register, on_the_way)
    for trial in trials:
        session.unregister(trial)


def _unregister_dead_programs(target: Target) -> None:
    """An executable takes no weak reference, so it counts as dead once only we refer to it."""
    dead = Program([], object())
    for key, program in list(target.programs.items()):
        if sys.getrefcount(program.executable) == sys.getrefcount(dead.executable):
            _release(target, target.programs.pop(key, dead))


def _release(target: Target, program: Program) -> None:
    for key in program.keys:
        target.registry.release_kernel(key)
    if program.plan is not None:
        target.session.remove_plan(program.plan)
