"""Has the matmuls outside kernels read their operands, and sum them, as an MXU would.

XLA may skip the rounding of a bf16 value that it goes on to widen, and its CPU back end widens the
operands of many matmuls. A TPU feeds them to the MXU as bf16, as the kernel beside them does.

On a TPU a kernel that cuts a matmul into blocks sums in nearly the order of the matmul beside it,
and tests allow the two only a few bits of difference. So both sum in runs of 128 here.
"""

import math
from typing import Any

import jax
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from pallas_sim._jax.target import current

_BF16_EXPONENT_BITS = 8
_BF16_MANTISSA_BITS = 7
# As in programs/simd/gemm_tile.cc.
_RUN = 128
# The types of the operands and the result.
_SUMMED_IN_RUNS = {("f32", "f32", "f32"), ("bf16", "bf16", "f32"), ("bf16", "bf16", "bf16")}
# The sums of all runs are in memory at once. A larger matmul keeps XLA's order, and its speed.
_MOST_PARTIAL_SUMS = 1 << 24


def differs(op: Any, in_runs: bool) -> bool:
    """Whether `make_like_mxu` would change this `dot_general`."""
    rounds = any(_is_rounded(operand, op) for operand in op.operands)
    return rounds or _needs_barrier(op) or (in_runs and _needs_runs(op))


def make_like_mxu(op: Any, in_runs: bool) -> None:
    _round_operands(op)
    if in_runs and _needs_runs(op):
        _sum_in_runs(op)
    elif _needs_barrier(op):
        _add_barrier(op)


def fails_if_transposed(op: Any) -> bool:
    """Before JAX 0.12, XLA folds transposes into a matmul from bf16 to f32, and then cannot run it.

    One from bf16 to bf16 becomes such a matmul when it is summed in runs.
    """
    return jax.__version_info__ < (0, 12) and str(op.operands[0].type.element_type) == "bf16"


def _needs_barrier(op: Any) -> bool:
    return fails_if_transposed(op) and isinstance(op.result.type.element_type, ir.F32Type)


def _add_barrier(op: Any) -> None:
    with op.context, op.location, ir.InsertionPoint(op):
        op.result.replace_all_uses_with(_behind_barrier(op.clone().result))
    op.erase()


def _behind_barrier(value: Any) -> Any:
    return hlo.OptimizationBarrierOp([value]).results[0]


def _round_operands(op: Any) -> None:
    with op.context, op.location, ir.InsertionPoint(op):
        for index, operand in enumerate(op.operands):
            if _is_rounded(operand, op):
                op.operands[index] = hlo.reduce_precision(
                    operand, _BF16_EXPONENT_BITS, _BF16_MANTISSA_BITS
                )


def _is_rounded(operand: Any, op: Any) -> bool:
    if not (current().rounds_f32 and isinstance(operand.type.element_type, ir.F32Type)):
        return _is_computed_bf16(operand)
    asked = str(op.attributes["precision_config"]) if "precision_config" in op.attributes else ""
    return "HIGH" not in asked and "algorithm" not in op.attributes


def _is_computed_bf16(value: Any) -> bool:
    """The program's own arguments are in memory, and so already rounded."""
    if not isinstance(value.type.element_type, ir.BF16Type):
        return False
    if not isinstance(value.owner, ir.Block):
        return True
    function = value.owner.owner.operation
    return bool(function.name != "func.func" or function.attributes["sym_name"].value != "main")


def _needs_runs(op: Any) -> bool:
    if "algorithm" in op.attributes:
        return False
    types = [value.type for value in (*op.operands, op.result)]
    elements = tuple(str(t.element_type) for t in types)
    if elements not in _SUMMED_IN_RUNS or not all(t.has_static_shape for t in types):
        return False
    contracted = _dimensions(op).lhs_contracting_dimensions
    runs = math.ceil(types[0].shape[contracted[0]] / _RUN) if len(contracted) == 1 else 0
    return runs > 1 and runs * math.prod(types[2].shape) <= _MOST_PARTIAL_SUMS


def _sum_in_runs(op: Any) -> None:
    """Makes the runs a first batch dimension, and adds along it."""
    numbers = _dimensions(op)
    [left], [right] = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
    with op.context, op.location, ir.InsertionPoint(op):
        f32 = ir.F32Type.get()
        zero = _zero(f32)
        lhs, rhs = _cut(op.operands[0], left), _cut(op.operands[1], right)
        batched = hlo.DotDimensionNumbers.get(
            lhs_batching_dimensions=[
                left,
                *(d + (d > left) for d in numbers.lhs_batching_dimensions),
            ],
            rhs_batching_dimensions=[
                right,
                *(d + (d > right) for d in numbers.rhs_batching_dimensions),
            ],
            lhs_contracting_dimensions=[left + 1],
            rhs_contracting_dimensions=[right + 1],
        )
        partial = ir.RankedTensorType.get([lhs.type.shape[left], *op.result.type.shape], f32)
        sums = hlo.dot_general(partial, lhs, rhs, batched)
        wide = ir.RankedTensorType.get(op.result.type.shape, f32)
        total = hlo.ReduceOp([wide], [sums], [zero], [0])
        body = total.body.blocks.append(zero.type, zero.type)
        with ir.InsertionPoint(body):
            hlo.return_([hlo.add(*body.arguments)])
        # Otherwise XLA starts the sum from whatever is added to it next.
        result = hlo.convert(op.result.type, _behind_barrier(total.result))
    op.result.replace_all_uses_with(result)
    op.erase()


def _dimensions(op: Any) -> Any:
    return hlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])


def _zero(element_type: Any) -> Any:
    scalar = ir.RankedTensorType.get([], element_type)
    return hlo.constant(ir.DenseElementsAttr.get_splat(scalar, ir.FloatAttr.get(element_type, 0)))


def _cut(value: Any, dimension: int) -> Any:
    shape = list(value.type.shape)
    none = [0] * len(shape)
    padding = [-size % _RUN if d == dimension else 0 for d, size in enumerate(shape)]
    shape[dimension : dimension + 1] = [math.ceil(shape[dimension] / _RUN), _RUN]
    cut = ir.RankedTensorType.get(shape, value.type.element_type)
    return hlo.reshape(cut, hlo.pad(value, _zero(cut.element_type), none, padding, none))
