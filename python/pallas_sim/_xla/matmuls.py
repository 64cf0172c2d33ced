"""What matmuls and convolutions ask of the MXUs, and how often they read their operands."""

import math

from pallas_sim._xla.device import Device, round_up
from pallas_sim._xla.graph import Op

_RATES = {"int8": "int8", "uint8": "int8", "int4": "int4", "uint4": "int4"}


def flops(op: Op) -> float:
    return 2.0 * math.prod(op.facts["sizes"])


def passes_over(op: Op, device: Device) -> tuple[float, float]:
    """How many windows of the result need each element of the left and of the right operand."""
    _, rows, _, columns = op.facts["sizes"]
    side = math.sqrt(device.fusion_vmem_bytes * device.fitted.window_share / 4)
    height = min(max(rows, 1), max(side, side * side / max(columns, 1)))
    return max(1, columns * height / side**2), max(1, rows / height)


def reads_of(op: Op, device: Device) -> tuple[float, float]:
    """How often each operand comes from memory. Once is enough if either can stay on the chip."""
    batch = max(1, op.facts["sizes"][0])
    if min(map(device.size, op.operands[:2])) / batch <= device.spare_bytes:
        return 1, 1
    return passes_over(op, device)


def preparations_of(op: Op, device: Device) -> tuple[float, float]:
    """How often each operand is unpacked or computed. XLA widens the windows for a dear one."""
    left, right = passes_over(op, device)
    exponent = device.fitted.repeat_exponent
    return left**exponent, right**exponent


def mxu_cycles(op: Op, device: Device) -> float:
    """XLA streams whichever operand makes the better use of the MXUs, and loads the other."""
    batch, rows, depth, columns = op.facts["sizes"]
    figures = device.figures
    side = int(figures["tensor_core.mxu_side"])
    mxus = figures["tensor_core.mxus"] * device.cores
    rows_per_cycle = _ops_per_cycle(op, device) / (2 * side * side * mxus)

    def streaming(streamed: int, loaded: int) -> float:
        deep, wide = math.ceil(depth / side), math.ceil(loaded / side)
        load = figures["matrix.weight_load_cycles"] * round_up(depth, device.sublanes) / side
        return float(wide * max(deep * round_up(streamed, device.sublanes) / rows_per_cycle, load))

    # A ragged dot finishes a tile of rows at the end of each group.
    wasted = op.facts.get("groups", 0) * side
    cycles = min(streaming(rows + wasted, columns), streaming(columns, rows + wasted))
    return float(batch * cycles * op.facts["passes"] / mxus / device.fitted.mxu_efficiency)


def vector_cycles_instead(op: Op, device: Device) -> float:
    """For products that are too narrow for an MXU, such as those of a depthwise convolution."""
    return flops(op) / (device.lanes * device.sublanes) / device.alu_ops_per_cycle


def patch_cycles(op: Op, device: Device) -> float:
    """A convolution with few features fills the MXUs' depth with several taps side by side."""
    batch, rows, depth, _ = op.facts["sizes"]
    taps = op.facts.get("taps", 1)
    if taps == 1 or depth / taps >= device.figures["tensor_core.mxu_side"]:
        return 0
    registers = batch * rows * depth / (device.lanes * device.sublanes)
    return float(registers * device.fitted.patch_cycles / device.cores)


def _ops_per_cycle(op: Op, device: Device) -> float:
    kinds = {
        "fp8" if x.dtype.startswith("float8") else _RATES.get(x.dtype, "bf16")
        for x in op.operands[:2]
    }
    plain = device.per_cycle("matrix.bf16_ops_per_second")
    return min(device.per_cycle(f"matrix.{kind}_ops_per_second") or plain for kind in kinds)
