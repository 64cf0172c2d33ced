"""Which elements of an op's results are undefined, given those of its operands."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jax._src.lib.mlir.dialects import hlo

from pallas_sim import _engine
from pallas_sim._jax.undefined.datum import Array, Datum, Mask, both, either, tidy
from pallas_sim._jax.undefined.graph import Has, Node, Shape
from pallas_sim._jax.undefined.moves import FIRST_INDEX, MOVES
from pallas_sim._jax.undefined.single_ops import SingleOps

_MOST_ELEMENTS = _engine.UndefinedElements.MOST_ELEMENTS
_CONVERSIONS = ("convert", "reduce_precision")
_ELEMENTWISE = frozenset(
    """abs add and atan2 cbrt ceil clamp compare complex cosine count_leading_zeros divide
    exponential exponential_minus_one floor imag is_finite log log_plus_one logistic maximum minimum
    multiply negate not or popcnt power real remainder round_nearest_afz round_nearest_even rsqrt
    shift_left shift_right_arithmetic shift_right_logical sign sine sqrt subtract tan tanh
    xor""".split()  # noqa: SIM905
)
# These hand undefined elements on, and compute nothing from them.
_ONLY_MOVE = frozenset((*MOVES, *_CONVERSIONS, "bitcast_convert", "gather", "scatter", "select"))


def computes(node: Node) -> bool:
    return node.name not in _ONLY_MOVE


def is_elementwise(node: Node) -> bool:
    return node.name in _ELEMENTWISE or node.name == "select" or _is_elementwise_function(node)


def can_follow(node: Node) -> bool:
    if Has.CONTEXT in node.has or any(math.prod(s) > _MOST_ELEMENTS for s in node.shapes):
        return False
    tables = (MOVES, _RULES, _RULES_THAT_NEED_XLA, _ELEMENTWISE, _CONVERSIONS)
    return any(node.name in table for table in tables) or _is_elementwise_function(node)


def masks_of(node: Node, operands: Sequence[Datum], single_ops: SingleOps) -> list[Mask]:
    """For an op that can be followed. At least one operand must have a mask."""
    if node.name in MOVES:
        mask = _move(node, operands)
    elif node.name in _RULES:
        mask = _RULES[node.name](node, operands)
    elif node.name in _RULES_THAT_NEED_XLA:
        mask = _RULES_THAT_NEED_XLA[node.name](node, operands, single_ops)
    else:
        mask = _union(operands)
    return [tidy(mask, shape) for shape in node.shapes]


def _union(operands: Sequence[Datum]) -> Mask:
    return either(operand.mask for operand in operands)


def _operand_shapes(node: Node) -> list[Shape]:
    return node.once("shapes", lambda: [tuple(value.type.shape) for value in node.op.operands])


def _is_elementwise_function(node: Node) -> bool:
    return node.name.startswith("chlo.") and all(s == node.shapes[0] for s in _operand_shapes(node))


def _filled(node: Node, operands: Sequence[Datum], indices: Sequence[int]) -> list[Array] | None:
    """The masks of these operands, with zeros for those that have none. None if none has one."""
    masks = [operands[i].mask for i in indices]
    some = next((mask for mask in masks if mask is not None), None)
    if some is None:
        return None
    zeros = (np.broadcast_to(some.dtype.type(0), _operand_shapes(node)[i]) for i in indices)
    return [zero if mask is None else mask for mask, zero in zip(masks, zeros, strict=True)]


def _if_all_undefined(masks: Sequence[Array]) -> Mask:
    """What is left to say of elements that were picked at places that are not known."""
    return np.asarray(min(mask.min(initial=np.iinfo(mask.dtype).max) for mask in masks))


def _move(node: Node, operands: Sequence[Datum]) -> Mask:
    first_index = FIRST_INDEX.get(node.name, len(operands))
    moved = _filled(node, operands, range(first_index))
    if moved is None:
        return None
    starts = [operand.value.get() for operand in operands[first_index:]]
    if any(start is None for start in starts):
        return _if_all_undefined(moved)
    return MOVES[node.name](node, *moved, *starts)


def _select(node: Node, operands: Sequence[Datum]) -> Mask:
    predicate, on_true, on_false = operands
    sides = _filled(node, operands, (1, 2))
    chosen = None if sides is None else predicate.value.get()
    if sides is None or chosen is None:
        return either([predicate.mask, both(on_true.mask, on_false.mask)])
    return either([predicate.mask, np.where(chosen, *sides)])


def _settles(combiner: str, operand: Datum) -> Array | None:
    """Where the operand decides the result by itself, as a zero does a product of integers."""
    value = operand.value.get()
    if value is None:
        return None
    settles = (~value if combiner == "or" else value) == 0
    return np.asarray(settles if operand.mask is None else settles & (operand.mask == 0))


def _absorbing(node: Node, operands: Sequence[Datum]) -> Mask:
    if node.types[0].kind not in "biu":
        return _union(operands)
    masks = [both(operands[0].mask, operands[1].mask)]
    for own, other in (operands, operands[::-1]):
        if own.mask is not None and (settles := _settles(node.name, other)) is not None:
            masks.append(own.mask * ~settles)
    return either(masks)


def _bitcast(node: Node, operands: Sequence[Datum]) -> Mask:
    mask, rank = operands[0].mask, len(node.shapes[0])
    assert mask is not None
    if mask.ndim > rank:
        return np.asarray(mask.max(-1))
    return mask[..., None] if mask.ndim < rank else mask


def _reduce(node: Node, operands: Sequence[Datum]) -> Mask:
    count, axes = len(node.results), node.integers("dimensions")
    mask = _union(operands[:count])
    if mask is not None:
        mask = np.asarray(mask.max(axes))
        if node.combiner in ("and", "or") and node.types[0].kind in "biu":
            settles = _settles(node.combiner, operands[0])
            mask = None if settles is None else mask * ~settles.any(axes)
    return either([mask, _union(operands[count:])])


def _dot(node: Node, operands: Sequence[Datum]) -> Mask:
    dims = hlo.DotDimensionNumbers(node.op.attributes["dot_dimension_numbers"])
    sides = (
        (dims.lhs_batching_dimensions, dims.lhs_contracting_dimensions),
        (dims.rhs_batching_dimensions, dims.rhs_contracting_dimensions),
    )
    rank = len(node.shapes[0])
    masks = []
    for side, (operand, (batch, summed)) in enumerate(zip(operands, sides, strict=True)):
        if operand.mask is None:
            continue
        free = [d for d in range(operand.mask.ndim) if d not in (*batch, *summed)]
        lines = operand.mask.transpose([*batch, *free, *summed])
        last = tuple(range(lines.ndim - len(summed), lines.ndim))
        # A zero drops an undefined integer, but not a NaN.
        mask = np.asarray(lines.min(last) if node.types[0].kind in "biu" else lines.max(last))
        first_other = mask.ndim if side == 0 else len(batch)
        masks.append(
            np.expand_dims(mask, tuple(range(first_other, first_other + rank - mask.ndim)))
        )
    return either(masks)


def _sort(node: Node, operands: Sequence[Datum]) -> Mask:
    """An undefined key leaves the order of its whole line open."""
    [comparator] = node.blocks
    used = {slot for inner in comparator.nodes for slot in inner.operands}
    keys = _union([x for i, x in enumerate(operands) if comparator.arguments[2 * i] in used])
    return None if keys is None else keys.max(node.integer("dimension"), keepdims=True)


def _top_k(_: Node, operands: Sequence[Datum]) -> Mask:
    mask = operands[0].mask
    return None if mask is None else mask.max(-1, keepdims=True)


def _gather(node: Node, operands: Sequence[Datum], single_ops: SingleOps) -> Mask:
    table, indices = operands
    masks = []
    if table.mask is not None:
        places = indices.value.get()
        picked = None if places is None else single_ops.retyped(node, table.mask, places)
        masks.append(_if_all_undefined([table.mask]) if picked is None else picked)
    if indices.mask is not None:
        dims = hlo.GatherDimensionNumbers(node.op.attributes["dimension_numbers"])
        vector = dims.index_vector_dim
        rows = indices.mask.max(vector) if vector < indices.mask.ndim else indices.mask
        masks.append(np.expand_dims(rows, tuple(dims.offset_dims)))
    return either(masks)


def _scatter(node: Node, operands: Sequence[Datum], single_ops: SingleOps) -> Mask:
    masks = _filled(node, operands, (0, 2)) if len(node.results) == 1 else None
    if masks is None:
        return None
    replaces = node.combiner == ""
    if not replaces and operands[2].mask is None:
        return operands[0].mask
    places = operands[1].value.get()
    if places is None:
        return _if_all_undefined(masks) if replaces else operands[0].mask
    return single_ops.retyped(node, masks[0], places, masks[1], replaces=replaces)


def _reduce_window(node: Node, operands: Sequence[Datum], single_ops: SingleOps) -> Mask:
    mask = _union(operands[: len(node.results)])
    if mask is None or node.combiner in ("and", "or"):
        return None
    return single_ops.retyped(node, mask, np.zeros((), mask.dtype))


def _convolution(node: Node, operands: Sequence[Datum], single_ops: SingleOps) -> Mask:
    if node.types[0].kind in "biu":
        return None
    masks = []
    for side, operand in enumerate(operands):
        if operand.mask is not None:
            inputs = [np.ones(shape, np.float32) for shape in _operand_shapes(node)]
            inputs[side] = (operand.mask != 0).astype(np.float32)
            if (counts := single_ops.retyped(node, *inputs)) is not None:
                masks.append((counts > 0) * operand.mask.max())
    return either(masks)


_RULES: dict[str, Callable[[Node, Sequence[Datum]], Mask]] = {
    "and": _absorbing,
    "bitcast_convert": _bitcast,
    "chlo.top_k": _top_k,
    "dot_general": _dot,
    "multiply": _absorbing,
    "or": _absorbing,
    "reduce": _reduce,
    "select": _select,
    "sort": _sort,
}
_RULES_THAT_NEED_XLA: dict[str, Callable[[Node, Sequence[Datum], SingleOps], Mask]] = {
    "convolution": _convolution,
    "gather": _gather,
    "reduce_window": _reduce_window,
    "scatter": _scatter,
}
