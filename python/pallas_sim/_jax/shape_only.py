"""Runs a program's kernels for their time alone, and holds no array whose values are not needed.

An array without values is a call of a target that does not exist. Each kernel gives up the operands
that do not decide its time, and its results, so XLA removes those calls and all that is computed
from them. If one is left, the time does depend on it, and compiling fails before anything is
allocated. If that is a kernel's result, a second try computes the results that steer.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from pallas_sim._errors import UsageError
from pallas_sim._jax import devices, kernel_call, steering

# The target of a call that takes the program's results, and that XLA drops.
RESULTS = "pallas_sim.results"

_MARK = "pallas_sim.shape_only"
_MAY_STEER = "pallas_sim.may_steer"
_DONATED = "pallas_sim.donated"
_ARGUMENT = "pallas_sim.abstract_argument_"
_RESULT = "pallas_sim.skipped_result"
# No kernel passes on more semaphores than this in one array.
_MOST_SEMAPHORES = 1024


def _without_values(target: str, array_type: Any, operands: Sequence[Any] = ()) -> Any:
    return hlo.CustomCallOp(
        [array_type],
        operands,
        call_target_name=target,
        backend_config=ir.DictAttr.get({}),
        api_version=ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 4),
    ).result


def _lower_argument(ctx: Any, *, aval: Any, index: int, is_donated: bool) -> list[Any]:
    stored = core.physical_aval(aval)
    array_type = ir.RankedTensorType.get(stored.shape, mlir.dtype_to_ir_type(stored.dtype))
    array = _without_values(f"{_ARGUMENT}{index}", array_type)
    if is_donated:
        array.owner.attributes[_DONATED] = ir.UnitAttr.get()
    return [array]


def _lower_end(ctx: Any, *results: Any, may_steer: bool) -> list[Any]:
    for mark in (_MARK, _MAY_STEER) if may_steer else (_MARK,):
        ctx.module_context.module.operation.attributes[mark] = ir.UnitAttr.get()
    zero = mlir.ir_constant(np.int32(0))
    _without_values(RESULTS, zero.type, results)
    return [zero]


_argument_p = core.Primitive("pallas_sim_abstract_argument")
_argument_p.def_abstract_eval(lambda *, aval, **_: aval)
mlir.register_lowering(_argument_p, _lower_argument)

# JAX sees this primitive use the program's results, and so drops no kernel. XLA sees no such use.
_end_p = core.Primitive("pallas_sim_end")
_end_p.def_abstract_eval(lambda *_, **__: core.ShapedArray((), np.dtype(np.int32)))
mlir.register_lowering(_end_p, _lower_end)


def run(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    may_steer: bool = False,
) -> None:
    """Launches the kernels of `function`. Leaves that are not arrays are passed as they are."""
    paths_and_leaves, tree = jax.tree.flatten_with_path((tuple(args), kwargs))
    leaves = [leaf for _, leaf in paths_and_leaves]
    arrays = {
        i: leaf
        for i, leaf in enumerate(leaves)
        if isinstance(leaf, jax.Array | np.ndarray) and not _is_count(leaf)
    }
    donated = _donated(function, [path for path, _ in paths_and_leaves])

    def program(traced: dict[int, Any]) -> Any:
        filled = [
            traced[i] if i in traced else _stand_in(x, i, i in donated)
            for i, x in enumerate(leaves)
        ]
        positional, keywords = tree.unflatten(filled)
        results = jax.tree.leaves(function(*positional, **keywords))
        return _end_p.bind(
            *(result for result in results if isinstance(result, core.Tracer)), may_steer=may_steer
        )

    try:
        jax.jit(program)(arrays).block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        if needed := re.search(rf"{_ARGUMENT}(\d+)", str(error)):
            where = jax.tree_util.keystr(paths_and_leaves[int(needed[1])][0][1:])
            raise UsageError(
                f"the values of args{where} decide addresses or control flow: "
                "pass an array for it, not a ShapeDtypeStruct"
            ) from None
        if _RESULT not in str(error):
            raise
        if may_steer:
            raise UsageError(
                "a kernel's result decides addresses or control flow after it, and an estimate "
                f"computes none of more than {steering.MOST_ELEMENTS:,} elements: estimate the "
                "later part by itself, or use simulate()"
            ) from None
    else:
        return
    run(function, args, kwargs, may_steer=True)


def _donated(function: Any, paths: Sequence[Any]) -> set[int]:
    """The leaves whose memory a function that is already under `jax.jit` may use again."""
    numbers = getattr(getattr(function, "_jit_info", None), "donate_argnums", ())
    return {i for i, path in enumerate(paths) if path[0].idx == 0 and path[1].idx in numbers}


def _stand_in(leaf: Any, index: int, is_donated: bool) -> Any:
    if _is_count(leaf):
        return jax.lax.full((), np.asarray(leaf), leaf.dtype)
    if not isinstance(leaf, jax.ShapeDtypeStruct):
        return leaf
    array = _argument_p.bind(aval=core.shaped_abstractify(leaf), index=index, is_donated=is_donated)
    mesh = getattr(leaf.sharding, "mesh", None)
    if (
        isinstance(mesh, jax.sharding.Mesh)
        and mesh.are_all_axes_auto
        and all(map(devices.is_simulated, mesh.devices.flat))
    ):
        return jax.lax.with_sharding_constraint(array, leaf.sharding)
    return array


def _is_count(leaf: Any) -> bool:
    """As a constant of the program, such an argument can tell how many trips a loop makes."""
    is_array = isinstance(leaf, jax.Array | np.ndarray) and not isinstance(leaf, core.Tracer)
    return (
        is_array and leaf.shape == () and leaf.dtype == np.int32 and not jax.typeof(leaf).weak_type
    )


def is_argument(target: str) -> bool:
    return target.startswith(_ARGUMENT)


def is_donated(argument: Any) -> bool:
    return _DONATED in argument.attributes


def may_steer(module: Any) -> bool:
    return _MAY_STEER in module.operation.attributes


def is_shape_only(module: Any) -> bool:
    return _MARK in module.operation.attributes


def strip_kernel(op: Any, needed: Sequence[bool]) -> None:
    """Replaces each array that the launch can do without by an empty one, of shape (0, *shape)."""
    spec = kernel_call.read_kernel(op, None)
    has_semaphores = "semaphore_mem" in spec.ir
    kept_operands = {i for i, is_needed in enumerate(needed) if is_needed}
    kept_results = {
        i for i, result in enumerate(op.results) if has_semaphores and _may_be_semaphores(result)
    }
    kept_results |= set(kernel_call.marks_of(op).get(kernel_call.STEERING_RESULTS, ()))
    kept_results |= {result for operand, result in spec.aliases if operand in kept_operands}
    kept_results -= {result for operand, result in spec.aliases if operand not in kept_operands}

    with ir.InsertionPoint(op):
        for i in set(range(len(op.operands))) - kept_operands:
            empty = _emptied(op.operands[i].type)
            zero = hlo.constant(ir.DenseElementsAttr.get(np.zeros(empty.shape, np.int32)))
            op.operands[i] = hlo.convert(empty, zero)
        for i in set(range(len(op.results))) - kept_results:
            result = op.results[i]
            result.replace_all_uses_with(_without_values(_RESULT, result.type))
            result.set_type(_emptied(result.type))

    op.attributes["has_side_effect"] = ir.BoolAttr.get(True)
    op.attributes["output_operand_aliases"] = ir.ArrayAttr.get(
        [hlo.OutputOperandAlias.get([r], o, []) for o, r in spec.aliases if r in kept_results]
    )
    for name, values in (("operand_layouts", op.operands), ("result_layouts", op.results)):
        op.attributes[name] = ir.ArrayAttr.get([_row_major(value.type.rank) for value in values])


def _may_be_semaphores(value: Any) -> bool:
    return bool(
        str(value.type.element_type) == "i32" and np.prod(value.type.shape) <= _MOST_SEMAPHORES
    )


def _emptied(array_type: Any) -> Any:
    return ir.RankedTensorType.get([0, *array_type.shape], array_type.element_type)


def _row_major(rank: int) -> Any:
    order = np.arange(rank, dtype=np.int64)[::-1].copy()
    return ir.DenseIntElementsAttr.get(order, type=ir.IndexType.get())
