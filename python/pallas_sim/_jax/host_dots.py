"""Has the matmuls outside kernels read their operands as an MXU would.

XLA may skip the rounding of a bf16 value that it goes on to widen, and its CPU back end widens the
operands of many matmuls. A TPU feeds them to the MXU as bf16, as the kernel beside them does.
"""

from typing import Any

from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

_BF16_EXPONENT_BITS = 8
_BF16_MANTISSA_BITS = 7


def needs_rounding(op: Any) -> bool:
    return op.name == "stablehlo.dot_general" and any(map(_is_computed_bf16, op.operands))


def round_operands(op: Any) -> None:
    with op.context, op.location, ir.InsertionPoint(op):
        for index, operand in enumerate(op.operands):
            if _is_computed_bf16(operand):
                op.operands[index] = hlo.reduce_precision(
                    operand, _BF16_EXPONENT_BITS, _BF16_MANTISSA_BITS
                )


def _is_computed_bf16(value: Any) -> bool:
    """The program's own arguments are in memory, and so already rounded."""
    if not isinstance(value.type.element_type, ir.BF16Type):
        return False
    if not isinstance(value.owner, ir.Block):
        return True
    function = value.owner.owner.operation
    return bool(function.name != "func.func" or function.attributes["sym_name"].value != "main")
