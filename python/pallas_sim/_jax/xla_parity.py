"""All that makes a kernel and its reference on XLA's CPU back end agree to the last bit.

None of it models a TPU. It is there because tests that were written on a TPU allow a kernel and the
plain JAX beside it only a few bits of difference. `xla_parity=False` turns it off, together with
the engine's half in programs/ops/xla_parity/.
"""

import math
from typing import Any

from jax._src.lib import tpu
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo
from jax._src.lib.mlir.dialects import math as math_dialect

from pallas_sim._jax import versions
from pallas_sim._jax.target import current

# The releases of jaxlib in which XLA changed the bits of these functions.
# An op's class is looked up late, since an older release may lack it.
_REVISED_IN = {
    (math_dialect, "LogOp"): (0, 12, 1),
    (math_dialect, "Log1pOp"): (0, 12, 1),
    (math_dialect, "ExpOp"): (0, 12, 2),
    (tpu, "LogisticOp"): (0, 12, 2),
}
# The engine sums a matmul in runs of this length; see programs/simd/gemm_tile.cc.
_RUN = 128
# The types of the operands and the result.
_SUMMED_IN_RUNS = {("f32", "f32", "f32"), ("bf16", "bf16", "f32"), ("bf16", "bf16", "bf16")}
# The sums of all runs are in memory at once. A larger matmul keeps XLA's order, and its speed.
_MOST_PARTIAL_SUMS = 1 << 24


def mark_revised_functions(kernel: Any) -> None:
    """Tells the engine which generation of each function this XLA has, should it want to know."""

    def mark(op: Any) -> Any:
        op.attributes["pallas_sim.revised"] = ir.UnitAttr.get()
        return ir.WalkResult.ADVANCE

    for (dialect, name), release in _REVISED_IN.items():
        if versions.has_jaxlib(release):
            kernel.operation.walk(mark, op_class=getattr(dialect, name))


def compiler_options(has_rsqrt: bool) -> dict[str, Any]:
    """XLA would refine the host's own estimate of rsqrt, and so get other bits than a kernel."""
    wanted = current().xla_parity and has_rsqrt
    return {"xla_cpu_enable_platform_dependent_math": False} if wanted else {}


def rounds_bf16_operands() -> bool:
    """XLA may skip the rounding of a bf16 value that it widens for a matmul. A kernel does not."""
    return current().xla_parity


def needs_runs(op: Any) -> bool:
    """Whether this `dot_general` should sum in the order of a kernel that cuts it into blocks."""
    if not current().xla_parity or "algorithm" in op.attributes:
        return False
    types = [value.type for value in (*op.operands, op.result)]
    elements = tuple(str(t.element_type) for t in types)
    if elements not in _SUMMED_IN_RUNS or not all(t.has_static_shape for t in types):
        return False
    contracted = _dimensions(op).lhs_contracting_dimensions
    runs = math.ceil(types[0].shape[contracted[0]] / _RUN) if len(contracted) == 1 else 0
    return runs > 1 and runs * math.prod(types[2].shape) <= _MOST_PARTIAL_SUMS


def sum_in_runs(op: Any) -> None:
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
        result = hlo.convert(op.result.type, hlo.OptimizationBarrierOp([total.result]).results[0])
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
