"""Gives each array its tiling, and adds the copies that XLA would.

A transpose only renames an array's dimensions, and costs nothing until some op needs others along
the lanes: a kernel, a matmul whose batch lies there, or the program's end.
"""

import collections
import math
from collections.abc import Callable

from pallas_sim._xla.device import Device, row_major
from pallas_sim._xla.graph import (
    COLLECTIVES,
    CONTAINERS,
    NO_DIMENSION,
    UPDATES,
    Body,
    Op,
    Shape,
    Tiling,
    without_dead_ops,
)

type Tilings = tuple[Tiling, ...] | None

_KEEP_TILING = (
    UPDATES
    | COLLECTIVES
    | {"slice", "dynamic_slice", "pad", "reverse", "sort", "reduce_window", "select_and_scatter"}
)
# XLA fuses or folds the copy of an array with fewer elements.
_LEAST_COPIED = 4096


def assign(body: Body, device: Device, *, is_program: bool) -> Body:
    return _Assignment(body, device).run(is_program)


def _renamed(tilings: Tilings, names: dict[int, int]) -> Tilings:
    """Drops each tiling whose lanes have no new name."""
    kept = [(names.get(s, NO_DIMENSION), names[lane]) for s, lane in tilings or () if lane in names]
    return tuple(dict.fromkeys(kept)) or None


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The runs of dimensions that a reshape turns into each other, without those of size 1."""
    left, right = ([d for d, size in enumerate(shape) if size > 1] for shape in (old, new))
    groups = []
    while left and right:
        olds, news = [left.pop(0)], [right.pop(0)]
        while excess := math.prod(old[d] for d in olds) - math.prod(new[d] for d in news):
            if not (right if excess > 0 else left):
                return []
            news.append(right.pop(0)) if excess > 0 else olds.append(left.pop(0))
        groups.append((olds, news))
    return groups


def _fits(has: Tiling, wanted: Tiling) -> bool:
    return has[1] == wanted[1] and (has[0] == wanted[0] or NO_DIMENSION in (has[0], wanted[0]))


class _Assignment:
    def __init__(self, body: Body, device: Device) -> None:
        self._body = body
        self._device = device
        self._ops: list[Op] = []
        self._copies: dict[tuple[Op, Tiling], Op] = {}
        self._uses_left = collections.Counter(body.results)
        for op in body.ops:
            self._uses_left.update(set(op.operands))

    def run(self, is_program: bool) -> Body:
        for op in self._body.ops:
            self._uses_left.subtract(set(op.operands))
            if op.tilings is None:
                op.tilings = self._tilings_for(op)
            self._save_overwritten(op)
            self._ops.append(op)
        results = self._body.results
        return without_dead_ops(self._ops, self._returned(results) if is_program else results)

    def _returned(self, results: list[Op]) -> list[Op]:
        """Each result of a program has memory of its own."""
        returned: dict[Op, None] = {}
        for result in results:
            tiled = self._tiled(result, self._device.tightest_tiling(result.shape), result)
            is_taken = tiled in returned or tiled.facts.get("is_borrowed")
            returned[
                self._copy(tiled, self._device.tiling_of(tiled), tiled) if is_taken else tiled
            ] = None
        return list(returned)

    def _copy(self, array: Op, tiling: Tiling, user: Op) -> Op:
        old = self._device.tiling_of(array) if array.tilings else tiling
        name = "retile" if old != tiling and old[1] == tiling[1] else "copy"
        source = array
        while source.name == "transpose":
            source = source.operands[0]
        copy = Op(name, [source], array.shape, array.dtype, array.bits, {"turns": old != tiling})
        copy.place, copy.tilings = user.place, (tiling,)
        self._ops.append(copy)
        return copy

    def _tiled(self, array: Op, tiling: Tiling, user: Op) -> Op:
        return self._suited(array, lambda has: _fits(has, tiling), tiling, user)

    def _suited(
        self, array: Op, suits: Callable[[Tiling], bool], otherwise: Tiling, user: Op
    ) -> Op:
        if not array.tilings or array.elements < _LEAST_COPIED or any(map(suits, array.tilings)):
            return array
        if (array, otherwise) not in self._copies:
            self._copies[array, otherwise] = self._copy(array, otherwise, user)
        return self._copies[array, otherwise]

    def _save_overwritten(self, op: Op) -> None:
        for number in op.overwritten.values():
            array = op.operands[number]
            is_needed = self._uses_left[array] > 0 or array.facts.get("is_borrowed")
            if is_needed and not array.is_fusible and array.elements >= _LEAST_COPIED:
                op.operands[number] = self._copy(array, self._device.tiling_of(array), op)

    def _tilings_for(self, op: Op) -> Tilings:
        first = op.operands[0] if op.operands else op
        match op.name:
            case "parameter":
                return (self._device.tightest_tiling(op.shape),)
            case "kernel":
                op.operands = [self._tiled(x, row_major(x.shape), op) for x in op.operands]
                return None
            case "part":
                return self._of_part(op, first)
            case "transpose":
                order = op.facts["permutation"]
                return _renamed(first.tilings, {old: new for new, old in enumerate(order)})
            case "broadcast_in_dim":
                names = dict(enumerate(op.facts["dimensions"]))
                return _renamed(first.tilings, names) if first.elements == op.elements else None
            case "reshape":
                return self._of_reshape(op, first)
            case "dot_general":
                return self._of_dot(op)
            case "convolution":
                return self._of_convolution(op)
            case name if name in _KEEP_TILING:
                return first.tilings if len(first.shape) == len(op.shape) else None
            case name if name in CONTAINERS:
                op.bodies = tuple(assign(b, self._device, is_program=False) for b in op.bodies)
                return None
        return self._of_elementwise(op) if op.is_fusible else None

    def _of_part(self, part: Op, whole: Op) -> Tilings:
        if whole.name == "kernel":
            return (row_major(part.shape),)
        if whole.name in ("while", "barrier"):
            return whole.operands[int(part.facts["number"])].tilings
        return None

    def _of_elementwise(self, op: Op) -> Tilings:
        common: Tilings = None
        plain = self._device.tightest_tiling(op.shape)
        turned_last = sorted(
            enumerate(op.operands), key=lambda x: plain not in (x[1].tilings or ())
        )
        for number, array in turned_last:
            if not array.tilings or len(array.shape) != len(op.shape):
                continue
            shared = tuple(t for t in common or () if any(_fits(t, u) for u in array.tilings))
            if common and not shared:
                op.operands[number] = self._tiled(array, common[0], op)
            else:
                common = shared or array.tilings
        return common

    def _of_reshape(self, op: Op, array: Op) -> Tilings:
        """It is free as long as whole registers stay as they are."""
        if not array.tilings or array.elements < _LEAST_COPIED:
            return None
        lanes = self._device.lanes
        names, whole_lanes = {}, set()
        for olds, news in _groups(array.shape, op.shape):
            names[olds[-1]] = news[-1]
            before, after = array.shape[olds[-1]], op.shape[news[-1]]
            if before == after or before % lanes == after % lanes == 0:
                whole_lanes.add(olds[-1])
            # XLA may order the other dimensions as it likes, so one that is only split can be last.
            for old in olds[:-1]:
                same = [new for new in news[:-1] if op.shape[new] == array.shape[old]]
                names.update({old: same[0]} if same else {})
        lane = array.tilings[0][1]
        if lane in whole_lanes:
            return _renamed(tuple(t for t in array.tilings if t[1] in whole_lanes), names)
        if lane != NO_DIMENSION and array.shape[lane] > 1:
            op.name, op.facts = "copy", {"turns": True}
            return (self._device.tightest_tiling(op.shape),)
        return None

    def _of_dot(self, op: Op) -> Tilings:
        """The MXU takes its operands either way round, but with no batch inside their tiles."""
        for side, batch in enumerate(op.facts["batch"]):
            array = op.operands[side]
            inner = [d for d, size in enumerate(array.shape) if d not in batch and size > 1]
            if len(inner) > 1:
                op.operands[side] = self._suited(
                    array, frozenset(batch).isdisjoint, (inner[-2], inner[-1]), op
                )
        batches, rows = len(op.facts["batch"][0]), op.facts["row_rank"]
        wide = [d for d in reversed(range(len(op.shape))) if op.shape[d] > 1]
        lefts = [d for d in wide if batches <= d < batches + rows]
        rights = [d for d in wide if d >= batches + rows]
        pairs = [(left, right) for right in rights for left in lefts]
        pairs += [(b, a) for a, b in pairs]
        return self._tightest_first(op.shape, pairs)

    def _of_convolution(self, op: Op) -> Tilings:
        """Its input and its result both have their features inside their tiles."""
        array = op.operands[0]
        if suitable := self._with_features(array.shape, *op.facts["input"]):
            op.operands[0] = self._tiled(array, suitable[0], op)
        return self._with_features(op.shape, *op.facts["output"])

    def _with_features(self, shape: Shape, batch: int, feature: int, last: int) -> Tilings:
        return self._tightest_first(shape, [(last, feature), (batch, feature), (feature, batch)])

    def _tightest_first(self, shape: Shape, tilings: list[Tiling]) -> Tilings:
        return tuple(sorted(tilings, key=lambda t: self._device.padded_elements(shape, t))) or None
