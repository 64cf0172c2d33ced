"""Which elements of an op's operands one element of its result comes from."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pallas_sim._debug import arrays, native

type Index = tuple[int, ...]
# The number of an operand, and an element of it.
type Source = tuple[int, Index]


@dataclasses.dataclass
class Sources:
    sources: list[Source]
    # The op only moves the element, from its one source.
    is_move: bool = False
    # For an op that takes many elements: which ones stand for them.
    remark: str = ""


def sources_of(op: native.Op, operands: list[Any], result: Any, index: Index) -> Sources:
    """`operands` has an array for each one that is still known, and None for the others."""
    if any(operand.ref is not None for operand in op.operands):
        return Sources([])
    if any(operand is None for operand in operands):
        return Sources([], remark="its operands are no longer known")
    name, shape = op.name.partition(".")[2], np.shape(result)
    if name in _MOVES:
        return Sources([_MOVES[name](op.attributes, operands, shape, index)], is_move=True)
    if name in ("multi_reduction", "reduce"):
        return _reduction(op, operands[0], index)
    if name == "matmul":
        return _matmul(op.attributes, operands, index)
    is_elementwise = op.name.startswith(("arith.", "math.")) or name in _ELEMENTWISE
    if is_elementwise and all(np.shape(operand) in ((), shape) for operand in operands):
        return Sources([(n, index if np.ndim(x) else ()) for n, x in enumerate(operands)])
    return Sources([], remark="it is not followed further" if operands else "")


type _Attributes = dict[str, list[int]]


def _reshape(_: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    position = np.ravel_multi_index(index, shape) if shape else 0
    return 0, tuple(map(int, np.unravel_index(position, np.shape(operands[0]))))


def _broadcast(_: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    sizes = np.shape(operands[0])
    trailing = index[len(index) - len(sizes) :]
    return 0, tuple(at if size > 1 else 0 for at, size in zip(trailing, sizes, strict=True))


def _extract(attributes: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    dynamic = iter(operands[1:])
    position = [at if at >= 0 else int(next(dynamic)) for at in attributes["static_position"]]
    return 0, (*position, *index)


def _slice(attributes: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    offsets = attributes["offsets"] + [0] * len(index)
    return 0, tuple(at + offset for at, offset in zip(index, offsets, strict=False))


def _transpose(attributes: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    return 0, tuple(index[axis] for axis in np.argsort(attributes["permutation"]))


def _with(index: Index, axis: int, at: int) -> Index:
    return (*index[:axis], int(at), *index[axis + 1 :])


def _concatenate(attributes: _Attributes, parts: list[Any], shape: Index, index: Index) -> Source:
    [axis] = attributes["dimension"]
    ends = np.cumsum([part.shape[axis] for part in parts])
    number = int(np.searchsorted(ends, index[axis], side="right"))
    return number, _with(index, axis, index[axis] - ends[number] + parts[number].shape[axis])


def _rotate(attributes: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    [axis], amount = attributes["dimension"], int(np.ma.getdata(operands[1]))
    if "stride" in attributes:
        amount += attributes["stride"][0] * index[attributes["stride_dimension"][0]]
    return 0, _with(index, axis, (index[axis] - amount) % shape[axis])


def _gather(attributes: _Attributes, operands: list[Any], shape: Index, index: Index) -> Source:
    [axis] = attributes["dimensions"]
    return 0, _with(index, axis, np.ma.getdata(operands[1])[index] % operands[0].shape[axis])


_MOVES: dict[str, Callable[[_Attributes, list[Any], Index, Index], Source]] = {
    "shape_cast": _reshape,
    "reshape": _reshape,
    "index_cast": _reshape,
    "assume_multiple": _reshape,
    "broadcast": _broadcast,
    "extract": _extract,
    "extract_strided_slice": _slice,
    "transpose": _transpose,
    "concatenate": _concatenate,
    "dynamic_rotate": _rotate,
    "dynamic_gather": _gather,
}
_ELEMENTWISE = ("logistic", "reciprocal", "weird", "reduce_precision", "stochastic_convert")


def _most_telling(
    terms: Any, weights: Any, which: str, least_special: int = 1
) -> tuple[Index, str]:
    """The first term that is not a finite number, or else the one of the greatest weight."""
    special = arrays.is_special(terms)
    is_spoilt = special.max() >= least_special
    place = np.argmax(special if is_spoilt else np.ma.getdata(weights))
    which = "the first that is not finite" if is_spoilt else which
    return tuple(map(int, np.unravel_index(place, terms.shape))), which


def _fill(rank: int, fixed: dict[int, int], axes: list[int], at: Index | None = None) -> Any:
    """An index with `fixed`, and on `axes` either `at` or everything."""
    rest = dict(zip(axes, at or [slice(None)] * len(axes), strict=True))
    return tuple((fixed | rest)[axis] for axis in range(rank))


def _reduction(op: native.Op, source: Any, index: Index) -> Sources:
    axes = sorted(op.attributes.get("reduction_dims") or op.attributes["dimensions"])
    kept = [axis for axis in range(source.ndim) if axis not in axes]
    fixed = dict(enumerate(index) if len(index) == source.ndim else zip(kept, index, strict=False))
    terms = source[_fill(source.ndim, fixed, axes)].astype(np.float64)
    if op.kind.startswith(("max", "min")):
        # Only a NaN or undefined data can spoil these.
        sign, which = (1, "the greatest") if op.kind.startswith("max") else (-1, "the least")
        at, which = _most_telling(terms, sign * terms, which, least_special=2)
    else:
        at, which = _most_telling(terms, abs(terms), "the largest")
    chosen = _fill(source.ndim, fixed, axes, at)
    return Sources([(0, chosen)], remark=f"of {terms.size} elements, of which {which} is")


def _matmul(attributes: _Attributes, operands: list[Any], index: Index) -> Sources:
    lists: list[list[int]] = [[]]
    for number in attributes.get("dimension_numbers", ()):
        lists.append([]) if number < 0 else lists[-1].append(number)
    if len(lists) == 1:
        left = 1 - attributes.get("transpose_lhs", [0])[0]
        right = attributes.get("transpose_rhs", [0])[0]
        lists = [[left], [right], [1 - left], [1 - right], [], [], []]
    summed, free, batch = lists[0:2], lists[2:4], lists[5:7]
    of_left = len(batch[0]) + len(free[0])
    fixed = [
        dict(zip(batch[0] + free[0], index, strict=False)),
        dict(zip(batch[1] + free[1], index[: len(batch[1])] + index[of_left:], strict=True)),
    ]
    rows = [operands[n][_fill(operands[n].ndim, fixed[n], summed[n])] for n in (0, 1)]
    with np.errstate(all="ignore"):
        terms = rows[0].astype(np.float64) * rows[1].astype(np.float64)
    at, which = _most_telling(terms, abs(terms), "the largest")
    sources = [(n, _fill(operands[n].ndim, fixed[n], summed[n], at)) for n in (0, 1)]
    addend = operands[2][index]
    if np.ma.is_masked(addend) or addend != 0:
        sources.append((2, index))
    return Sources(sources, remark=f"of {terms.size} products, of which {which} is of")


def places_in_ref(op: native.Op, operands: list[Any], shape: Index) -> Any:
    """For each lane of a load or a store, the ref's element in row-major order, or -1 for none."""
    ref_at = 1 if op.is_store else 0
    ref = op.operands[ref_at].ref
    assert ref is not None
    rank = len(ref.shape)
    indices = [np.ma.getdata(x) for x in operands[ref_at + 1 : ref_at + 1 + rank]]
    [mask] = operands[ref_at + 1 + rank :] or [True]
    enabled = np.broadcast_to(np.ma.getdata(mask), shape)
    if not op.name.endswith("_idx"):
        lanes = [0] * (rank - len(shape)) + list(np.indices(shape, sparse=True))
        if "compress" in op.name or "expand" in op.name:
            lanes[-1] = np.cumsum(enabled, axis=-1) - 1
        strides = op.attributes.get("strides") or [1] * rank
        indices = [at + lane * step for at, lane, step in zip(indices, lanes, strides, strict=True)]
    places = np.zeros(shape, np.int64)
    for at, size in zip(indices, ref.shape, strict=True):
        places, enabled = places * size + at, enabled & (at >= 0) & (at < size)
    return np.where(enabled, places, -1)
