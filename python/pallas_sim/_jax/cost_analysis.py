"""Answers `cost_analysis()` and `memory_stats()`, which XLA's CPU back end cannot for a TPU."""

import json
import math
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from jax._src.lib.mlir import ir

from pallas_sim._jax import devices, kernel_call, liveness, plans, walk
from pallas_sim._jax.target import current
from pallas_sim._xla import plan

_NAMES = {
    "flops": "flops",
    "transcendentals": "transcendentals",
    "bytes_accessed": "bytes accessed",
}

# What each program that was compiled ahead of time was compiled from.
lowerings: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def of_compiled(original: Callable[..., Any], compiled: Any) -> Any:
    lowered = lowerings.get(compiled)
    return original(compiled) if lowered is None else _completed(original(compiled), lowered)


def of_lowered(original: Callable[..., Any], lowered: Any) -> Any:
    return _completed(original(lowered), lowered)


def _completed(analysis: Any, lowered: Any) -> Any:
    """Adds the kernels, for each of which XLA has counted -1, and the time."""
    arguments = lowered._lowering.compile_args
    if analysis is None or not devices.is_simulated(arguments["backend"]):
        return analysis
    module, target = lowered.compiler_ir(), current()
    live = liveness.live_ops(module)
    kernels = filter(kernel_call.is_kernel, walk.all_ops(module))
    costs = {place: _cost_of(op) for place, op in enumerate(kernels) if op in live}
    total = Counter[str]()
    for cost in costs.values():
        total.update(cost)
        total.update(["flops", "bytes accessed"])
    places = [device.id for device in lowered._lowering._device_list or ()] or [0]
    device = plans.device_for(target, places)

    def least_cycles(kernel: int) -> float:
        return max(
            costs[kernel]["flops"] / device.per_cycle("matrix.bf16_ops_per_second"),
            costs[kernel]["bytes accessed"] / device.per_cycle("hbm_bytes_per_second"),
        )

    cycles = _cycles(plans.make(target, module, places)["steps"], least_cycles)
    added = {name: analysis.get(name, 0.0) + amount for name, amount in total.items()}
    return analysis | added | {"optimal_seconds": cycles / target.chip.clock_hz}


def _cycles(steps: Iterable[plan.Step], of_kernel: Callable[[int], float]) -> float:
    return sum(
        of_kernel(step["kernel"])
        if "kernel" in step
        else step.get("cycles", 0)
        + step.get("trips", 1) * _cycles(step.get("loop", ()), of_kernel)
        + max((_cycles(arm, of_kernel) for arm in step.get("arms", ())), default=0)
        for step in steps
    )


def _cost_of(kernel: Any) -> dict[str, int]:
    """Its author's `cost_estimate`, or else its matmuls and its arrays."""
    call = json.loads(kernel.attributes["backend_config"].value)["custom_call_config"]
    if estimate := call.get("cost_estimate"):
        return {name: estimate[key] for key, name in _NAMES.items()}
    types = (value.type for value in (*kernel.operands, *kernel.results))
    size = sum(
        math.prod(t.shape) * t.element_type.width // 8
        for t in types
        if isinstance(t, ir.ShapedType)
    )
    body = kernel_call.read_body(call["body"])
    matmuls = (op for op in walk.all_ops(body) if op.name == "tpu.matmul")
    return {"flops": sum(map(_flops_of, matmuls)), "bytes accessed": size}


def _flops_of(matmul: Any) -> int:
    """Every branch counts as taken, and a loop with unknown bounds as one trip."""
    left, right, result = (math.prod(value.type.shape) for value in matmul.operands)
    shape = matmul.operands[2].type.shape
    # The three sizes multiply to the square of batch * rows * depth * columns, times the batch.
    flops = 2 * math.isqrt(left * right * result // max(1, math.prod(shape[:-2])))
    outer = matmul.parent
    while outer is not None:
        if outer.name == "scf.for":
            bounds = [liveness.integer_of(value, "arith.constant") for value in outer.operands[:3]]
            flops *= 1 if None in bounds else len(range(*bounds))  # type: ignore[arg-type]
        elif "iteration_bounds" in outer.attributes:
            flops *= math.prod(max(1, size) for size in outer.attributes["iteration_bounds"])
        outer = outer.parent
    return flops


def memory_stats(original: Callable[..., Any], device: Any) -> Any:
    """The peak covers what earlier calls have seen, and the programs with kernels."""
    if not devices.is_simulated(device):
        return original(device)
    target = current()
    model = plans.device_for(target, [device.id])
    shards = (
        shard.data
        for array in device.client.live_arrays()
        for shard in array.addressable_shards
        if shard.device == device
    )
    sizes = {
        x.unsafe_buffer_pointer(): x.dtype.itemsize
        * model.padded_elements(x.shape, model.tightest_tiling(x.shape))
        for x in shards
    }
    in_use, limit = sum(sizes.values()), target.chip.hbm_bytes // target.chip.devices_per_chip
    peak = target.peak_hbm_bytes[device.id] = max(in_use, target.peak_hbm_bytes.get(device.id, 0))
    return {
        "num_allocs": len(sizes),
        "bytes_in_use": in_use,
        "peak_bytes_in_use": peak,
        "largest_alloc_size": max(sizes.values(), default=0),
        "bytes_limit": limit,
        "bytes_reserved": 0,
        "peak_bytes_reserved": 0,
        "bytes_reservable_limit": limit,
        "largest_free_block_bytes": max(0, limit - in_use),
    }
