"""Runs the last open-source Mosaic passes. It is a script for jaxlib 0.8.1, which still has them.

Each line of its input is a kernel and a chip, and each line of its output is the answer.
"""

import collections
import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

from jax._src.interpreters import mlir
from jax._src.lib import tpu
from jax._src.lib.mlir import ir, passmanager

_TRANSCENDENTAL = re.compile(
    r"arith\.(divf|remf)|math\.(erf|exp.*|log.*|powf|r?sqrt|tanh)|tpu\.reciprocal"
)
# These make a register of no other, or only give it another name.
_UNCOUNTED = re.compile(
    r"arith\.(constant|bitcast)|vector\.broadcast|scf\..*"
    r"|tpu\.(iota|create_.*mask|bitcast_vreg|mask_cast|(un)?roll_vectors|region|yield)"
)
_LOADS = {"tpu.load", "tpu.shuffled_load", "vector.transfer_read"}
_STORES = {"tpu.store", "tpu.shuffled_store"}
_LANE_ATTRIBUTE = {
    "tpu.rotate": "dimension",
    "tpu.dynamic_rotate": "dimension",
    "tpu.dynamic_gather": "dimensions",
    "tpu.all_reduce": "dim",
}


def _stages(generation: int, mxu_side: int) -> list[str]:
    chip = f"hardware-generation={generation}"
    mxu = f"mxu-contracting-size={mxu_side} mxu-noncontracting-size={mxu_side}"
    return [
        f"func.func(tpu-infer-memref-layout{{{chip}}})",
        "canonicalize,cse",
        f"func.func(pre-canonicalization-optimization{{{chip}}})",
        f"func.func(tpu-canonicalize-mosaic{{{chip}}})",
        f"func.func(tpu-infer-vector-layout{{{chip}}})",
        f"func.func(tpu-relayout-insertion{{{chip}}})",
        f"func.func(tpu-apply-vector-layout{{{chip} {mxu} max-sublanes-in-scratch=72}})",
        "canonicalize,cse",
    ]


def _ops(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region:
            for op in block.operations:
                yield op.operation
                yield from _ops(op)


def _drop_unread(module: Any) -> None:
    """The dialect does not say that shuffles and rotations are pure, so its passes keep them."""
    for op in reversed(list(_ops(module.operation))):
        makes_registers = len(op.results) > 0 and ir.VectorType.isinstance(op.results[0].type)
        if makes_registers and not op.regions and not any(any(r.uses) for r in op.results):
            op.erase()


def _registers(value: Any) -> int:
    vector = ir.VectorType(value.type)
    return int(math.prod(vector.shape) * vector.element_type.width) // (8 * 128 * 32)


def _rotates_by_nothing(op: Any) -> bool:
    if op.name == "tpu.rotate":
        return bool(op.attributes["amount"].value == 0)
    if op.name != "tpu.dynamic_rotate" or "stride" in op.attributes:
        return False
    maker = op.operands[1].owner
    return getattr(maker, "name", "") == "arith.constant" and maker.attributes["value"].value == 0


def _unit_and_count(op: Any) -> tuple[str, int] | None:
    name = op.name
    if name in _STORES:
        return "store", 1
    if not op.results or _UNCOUNTED.fullmatch(name) or _rotates_by_nothing(op):
        return None
    if not ir.VectorType.isinstance(op.results[0].type):
        return None
    if name in _LOADS:
        return "load", 1
    if name == "tpu.matmul":
        return "matrix", _registers(op.operands[0])
    if name in ("tpu.transpose", "tpu.broadcast_in_sublanes"):
        return "cross_lane", _registers(op.operands[0])
    if name in _LANE_ATTRIBUTE:
        along = re.search(r"(?:^|: )(\d+)", str(op.attributes[_LANE_ATTRIBUTE[name]]))
        return ("cross_lane" if along and along[1] == "1" else "vector"), 1
    return ("transcendental" if _TRANSCENDENTAL.fullmatch(name) else "vector"), 1


def _run(module: Any, stage: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({stage})").run(module.operation)


def _first_error(error: Exception) -> str:
    found = re.search(r"error: (?:\S*: )?(.*)", str(error))
    return (found[1] if found else str(error))[:200]


def answer(text: str, generation: int, mxu_side: int) -> dict[str, Any]:
    try:
        module = ir.Module.parse(text)
        _run(module, "mosaic-serde{serialize=false}")
    except ir.MLIRError as error:
        return {"unreadable": _first_error(error)}
    try:
        for stage in _stages(generation, mxu_side):
            _run(module, stage)
    except ir.MLIRError as error:
        is_newer = "Unsupported operation" in str(error)
        return {"unreadable" if is_newer else "refusal": _first_error(error)}
    _drop_unread(module)
    counts: collections.Counter[str] = collections.Counter()
    for unit, count in filter(None, map(_unit_and_count, _ops(module.operation))):
        counts[unit] += count
    return {"counts": counts}


def main() -> None:
    context = mlir.make_ir_context()
    tpu.register_dialect(context)
    context.allow_unregistered_dialects = True
    with context:
        for line in sys.stdin:
            print(json.dumps(answer(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
