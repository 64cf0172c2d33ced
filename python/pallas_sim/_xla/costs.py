"""How long one fusion takes."""

import dataclasses
import math

from pallas_sim._xla import collectives, matmuls
from pallas_sim._xla.device import Device
from pallas_sim._xla.fusion import Fusion
from pallas_sim._xla.graph import COLLECTIVES, MATMULS, UPDATES, VIEWS, Op

# For each register: ops of the ALUs, and of the unit for transcendentals. Other ops take (1, 0).
# These are assumed, from the formulas that such functions are commonly computed by.
_ELEMENTWISE = {
    **dict.fromkeys(("constant", "convert", "bitcast_convert", "real", "imag"), (0, 0)),
    **dict.fromkeys(("exponential", "log", "tanh"), (2, 1)),
    **dict.fromkeys(("divide", "rsqrt", "sqrt"), (4, 1)),
    **dict.fromkeys(("logistic", "exponential_minus_one", "log_plus_one"), (7, 2)),
    **dict.fromkeys(("power", "cbrt", "erf", "erfc", "remainder"), (16, 2)),
    **dict.fromkeys(("sine", "cosine", "tan", "atan2", "erf_inv", "special"), (40, 1)),
    "clamp": (2, 0),
}
_INTEGER_DIVISION = (40, 0)

# All these are assumed too, in cycles. No published time isolates them.
_SCALAR_CYCLES = 40
_GATHER_ROW_CYCLES = 10
_SCATTER_ROW_CYCLES = 20
# For each 128 elements of such a row, which fill only one sublane of a register.
_ROW_PIECE_CYCLES = 1
# For each register of each operand, in each stage of a sorting network.
_SORT_STAGE_CYCLES = 6
_TOP_K_PASS_CYCLES = 4
# XLA cuts a cumulative sum into windows of this length.
_SCAN_WINDOW = 128


@dataclasses.dataclass(frozen=True)
class Cost:
    cycles: float
    # What takes the longest.
    bound: str
    flops: float = 0
    hbm_bytes: float = 0


def cost_of(fusion: Fusion, on_chip: set[Op], device: Device) -> Cost:
    """`on_chip` has the arrays that XLA keeps out of HBM."""
    root, fitted = fusion.root, device.fitted
    moved = _bytes_moved(fusion, device)
    hbm_bytes = sum(size for array, size in moved if array not in on_chip)
    if root.name in COLLECTIVES:
        return Cost(collectives.cycles(root, device), "the links", hbm_bytes=hbm_bytes)
    if root.name != "unknown" and all(
        op.elements <= 1 and (op.name != "reduce" or op.operands[0].elements <= device.lanes)
        for op in fusion.ops
    ):
        return Cost(_SCALAR_CYCLES, "its fixed cost")

    matrix = flops = 0.0
    matmul = fusion.matmul
    shares = fusion.inputs | fusion.ops
    before = _times_read(fusion, matmuls.preparations_of(matmul, device)) if matmul else {}
    preparation = _vector_cycles(fusion, {x: n * shares[x] for x, n in before.items()}, device)
    vector = _vector_cycles(fusion, {x: s for x, s in shares.items() if x not in before}, device)
    if matmul:
        flops = matmuls.flops(matmul)
        matrix = matmuls.mxu_cycles(matmul, device) + matmuls.patch_cycles(matmul, device)
        if (instead := matmuls.vector_cycles_instead(matmul, device)) < matrix:
            matrix, vector = 0, vector + instead
    traffic = hbm_bytes / device.hbm_bytes_per_cycle
    fixed = fitted.fusion_cycles + (device.figures["dma.read_latency"] if hbm_bytes else 0)
    work = _together(matrix, preparation, fitted.unhidden_preparation)
    work = max(_together(work, vector, fitted.unhidden_vector_work), preparation + vector)
    vector += preparation
    parts = {"the MXU": matrix, "vector work": vector, "HBM": traffic, "its fixed cost": fixed}
    bound = max(parts, key=parts.__getitem__)
    return Cost(fixed + _together(work, traffic, fitted.unhidden_traffic), bound, flops, hbm_bytes)


def _together(a: float, b: float, unhidden: float) -> float:
    return max(a, b) + unhidden * min(a, b)


def _times_read(fusion: Fusion, counts: tuple[float, float]) -> dict[Op, float]:
    """Gives what each operand of the fusion's matmul is computed from that operand's count."""
    matmul = fusion.matmul
    assert matmul is not None
    times: dict[Op, float] = {}
    waiting = list(zip(matmul.operands, counts, strict=False))
    while waiting:
        op, count = waiting.pop()
        if times.get(op, 0) < count:
            times[op] = count
            waiting += [(operand, count) for operand in op.operands if op in fusion.ops]
    return times


def _bytes_moved(fusion: Fusion, device: Device) -> list[tuple[Op, float]]:
    root = fusion.root
    matmul = fusion.matmul
    times = _times_read(fusion, matmuls.reads_of(matmul, device)) if matmul else {}
    read = {x: device.size(x) * share * times.get(x, 1) for x, share in fusion.inputs.items()}
    written = {result: device.size(result) for result in fusion.results}
    if root.name in UPDATES:
        update = device.size(root.operands[2 if root.name == "scatter" else 1])
        read[root.operands[0]] = update if root.facts.get("combines") else 0
        written[root] = update
    elif root.name == "gather":
        read[root.operands[0]] = device.size(root)
    elif root.name == "sort":
        written[root] *= len(root.operands)
    elif root.name == "unknown":
        written[root] = root.facts["result_bytes"]
    return [*read.items(), *written.items()]


def _vector_cycles(fusion: Fusion, repeats: dict[Op, float], device: Device) -> float:
    """For the ops and the inputs of the fusion that `repeats` has, each that many times."""
    alu = transcendental = other = 0.0
    packs = fusion.root.name not in {*UPDATES, "gather", "copy", "retile"}
    for op, times in repeats.items():
        registers = times * device.registers(op)
        if op in fusion.inputs:
            alu += packs * registers * _packing_ops(op, device.fitted.f16_unpack_ops)
        elif op.name in VIEWS or not op.is_fusible:
            other += times * _special_cycles(op, device)
        elif op.value is None:
            ops, slow_ops = _elementwise_ops(op)
            alu, transcendental = alu + ops * registers, transcendental + slow_ops * registers
        if op in fusion.results:
            alu += packs * registers * _packing_ops(op, device.fitted.f16_pack_ops)
    slow = transcendental * device.figures["tensor_core.transcendental_cycles"] / device.cores
    return max(alu / device.alu_ops_per_cycle, slow) + other / device.cores


def _packing_ops(array: Op, for_f16: float) -> float:
    return for_f16 if array.dtype == "float16" else float(array.bits < 32)


def _elementwise_ops(op: Op) -> tuple[int, int]:
    if op.name in ("divide", "remainder"):
        divisor = op.operands[1]
        # The reciprocal of a broadcast is taken before the broadcast.
        is_shared = divisor.name == "broadcast_in_dim" or divisor.name == "constant"
        if "int" in op.dtype:
            return (4, 0) if is_shared else _INTEGER_DIVISION
        if is_shared and op.name == "divide":
            return 1, 0
    return _ELEMENTWISE.get(op.name, (1, 0))


def _special_cycles(op: Op, device: Device) -> float:
    """One core's cycles for an op that is not elementwise."""
    if not op.operands or op.name in MATMULS:
        return 0
    array = op.operands[0]
    registers, relayout = device.registers(array), device.fitted.relayout_cycles
    alu_cycles = device.cores / device.alu_ops_per_cycle
    _, lane = device.tiling_of(array)
    match op.name:
        case "copy" | "retile" if op.facts["turns"]:
            return max(registers, device.registers(op)) * relayout * array.bits / 32
        case "slice" if op.shape and op.facts["strides"][lane] > 1:
            return registers * relayout
        case "reduce":
            across_lanes = op.elements / device.sublanes if lane in op.facts["dimensions"] else 0
            cross_lane = device.figures["tensor_core.cross_lane_cycles"]
            return float(registers * op.facts["ops"] * alu_cycles + across_lanes * cross_lane)
        case "reduce_window" | "select_and_scatter":
            window, strides = op.facts["window"], op.facts["strides"]
            overlap = math.prod(min(size, _SCAN_WINDOW) for size in window) / math.prod(strides)
            shuffles = 2 * relayout if window and window[lane] > 1 else 0
            return float(registers * (max(1, overlap) * op.facts["ops"] * alu_cycles + shuffles))
        case "gather":
            return _rows_cycles(op.facts["rows"], op, _GATHER_ROW_CYCLES, device)
        case "scatter":
            return _scatter_cycles(op, device)
        case "sort":
            return _sort_cycles(registers * len(op.operands), array.shape[op.facts["dimension"]])
        case "top_k":
            passes = registers * op.shape[-1] * _TOP_K_PASS_CYCLES
            return min(passes, _sort_cycles(2 * registers, array.shape[-1]))
        case "fft":
            return registers * 10 * math.log2(max(2, array.shape[-1])) * relayout
    return 0


def _rows_cycles(rows: int, moved: Op, row_cycles: float, device: Device) -> float:
    """Rows move one at a time. Those that fill whole registers move a register at a time."""
    width = moved.elements / max(1, rows)
    *_, second, last = (1, 1, *moved.shape)
    pieces = width / max(1, min(device.lanes, last))
    if width >= second * last and second % device.sublanes == 0 and rows > 1:
        pieces /= device.sublanes
    return rows * (row_cycles + pieces * _ROW_PIECE_CYCLES)


def _scatter_cycles(op: Op, device: Device) -> float:
    rows = op.facts["rows"]
    cycles = _rows_cycles(rows, op.operands[2], _SCATTER_ROW_CYCLES, device)
    if op.facts["combines"]:
        cycles *= 2
    if not op.facts["is_ordered"]:
        cycles += _sort_cycles(2 * rows / (device.lanes * device.sublanes), rows)
    return cycles


def _sort_cycles(registers: float, length: int) -> float:
    depth = (max(1, length) - 1).bit_length()
    return registers * depth * (depth + 1) / 2 * _SORT_STAGE_CYCLES
