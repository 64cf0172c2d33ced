"""Finds the element of a kernel's output that each element of a program's results comes from.

It walks the program's StableHLO as the follower of undefined data does, but with a *tag* for each
element in the place of a mask. A tag is 0 for what comes from no kernel. Otherwise its low bits
number an element among all the launches' outputs, and its high bits say what XLA did to that.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any, cast

import numpy as np

from pallas_sim import _engine
from pallas_sim._jax import kernel_call, meshes
from pallas_sim._jax.undefined import masks
from pallas_sim._jax.undefined.datum import UNKNOWN, Array, Datum, Lazy, Mask, either, tidy
from pallas_sim._jax.undefined.device_walk import DeviceWalk, LostTrackError, Shared, _value_of
from pallas_sim._jax.undefined.graph import Graph, Has, Node
from pallas_sim._jax.undefined.moves import FIRST_INDEX
from pallas_sim._jax.undefined.single_ops import SingleOps

type _Steps = Generator[None, None, list[Datum]]

_ELEMENT_BITS = 40
_ELEMENT = (1 << _ELEMENT_BITS) - 1
# Above the element comes the number of the last op that changed its value. The top bit says that
# the op made it of several elements, of which the tag names only one.
_COMBINED = 1 << 62
_MOST_OPERANDS = 64


@dataclasses.dataclass(frozen=True)
class Change:
    """An op outside the kernels that computes with their results."""

    name: str
    file: str
    line: int


@dataclasses.dataclass
class Origins:
    """What the tags of one execution stand for."""

    # A launch and one of its results, and the number of that output's first element.
    outputs: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    firsts: list[int] = dataclasses.field(default_factory=lambda: [1])
    changes: dict[Change, int] = dataclasses.field(default_factory=dict)
    # The tags of the latest operands that have some, by their launch and their place in it.
    operands: dict[tuple[int, int], Array] = dataclasses.field(default_factory=dict)

    def add_operand(self, launch: int, operand: int, tags: Array) -> None:
        self.operands[launch, operand] = tags
        if len(self.operands) > _MOST_OPERANDS:
            del self.operands[next(iter(self.operands))]

    def add_output(self, launch: int, result: int, size: int) -> Array:
        """Returns its tags."""
        self.outputs.append((launch, result))
        self.firsts.append(self.firsts[-1] + size)
        return np.arange(*self.firsts[-2:], dtype=np.int64)

    def locate(self, tags: Array) -> tuple[Array, Array]:
        """For each tag, its place in `outputs` or -1, and the element of that output."""
        numbers = tags & _ELEMENT
        outputs = np.searchsorted(self.firsts, numbers, side="right") - 1
        return outputs, numbers - np.asarray(self.firsts)[outputs]

    @staticmethod
    def is_combined(tags: Array) -> Array:
        return np.asarray(tags >= _COMBINED)

    def changes_in(self, tags: Array) -> list[tuple[Change, bool]]:
        """The ops that have changed these elements, and whether each combined several."""
        marks = np.unique(tags[tags > _ELEMENT] & ~_ELEMENT).tolist()
        changes = list(self.changes)
        return [(changes[((m & ~_COMBINED) >> _ELEMENT_BITS) - 1], m >= _COMBINED) for m in marks]

    def marked(self, tags: Mask, node: Node, combines: Array | bool) -> Mask:
        """The tags after `node` has computed with their elements."""
        if tags is None:
            return None
        stack = node.once("call stack", lambda: kernel_call.call_stack(node.op.location))
        change = Change(node.name, *((stack[0].file, stack[0].line) if stack else ("", 0)))
        number = self.changes.setdefault(change, len(self.changes) + 1) << _ELEMENT_BITS
        changed = tags & _ELEMENT | number | np.where(combines, _COMBINED, 0)
        # The op that first combined elements is the one that the trail ends at.
        return np.asarray(np.where((tags == 0) | (tags >= _COMBINED), tags, changed))


class _TagWalk(DeviceWalk):
    def __init__(
        self,
        shared: Shared,
        place: int,
        arguments: list[Datum],
        origins: Origins,
        launches: Sequence[tuple[int, _engine.TracedLaunch]],
    ) -> None:
        super().__init__(shared, place, arguments)
        self._origins = origins
        self.launches_to_come = collections.deque(launches)

    def _steps_of(self, node: Node, operands: list[Datum], captured: dict[int, Datum]) -> _Steps:
        if node.name == "kernel":
            return self._launch(node, operands)
        results = yield from super()._steps_of(node, operands, captured)
        if meshes.is_collective(node.op) and node.blocks:
            return [Datum(self._origins.marked(tags, node, True), value) for tags, value in results]
        return results

    def _launch(self, node: Node, operands: list[Datum]) -> list[Datum]:
        if not self.launches_to_come:
            raise LostTrackError
        number, launch = self.launches_to_come.popleft()
        if not launch.results:
            return [UNKNOWN] * len(node.results)
        for index, (tags, _) in enumerate(operands):
            if tags is not None:
                self._origins.add_operand(number, index, tags)
        aliased = {result: operand for operand, result in kernel_call.aliases(node.op)}
        results = []
        for index, (result, shape) in enumerate(zip(launch.results, node.shapes, strict=True)):
            tags = self._origins.add_output(number, index, math.prod(shape)).reshape(shape)
            # What the launch has left alone in an aliased array may be an earlier one's work.
            if index in aliased and (before := operands[aliased[index]].mask) is not None:
                nodes = result.nodes
                is_written = nodes.reshape(shape) != 0 if nodes.size else False
                tags = np.where(is_written | (before == 0), tags, before)
            value = _value_of(node, index, cast(_engine.LaunchResult, result))
            results.append(Datum(tags if result.array else None, value))
        return results

    def _plain_op(
        self, node: Node, operands: list[Datum], captured: dict[int, Datum]
    ) -> list[Datum]:
        if node.name == "empty":
            return [Datum(None, operands[0].value)]
        if all(tags is None for tags, _ in operands) or not masks.can_follow(node):
            return self._as_defined(node, operands, captured)
        found = self._moved(node, operands) or self._computed(node, operands)
        return list(map(Datum, found, self._values(node, operands, captured)))

    def _moved(self, node: Node, operands: list[Datum]) -> list[Mask] | None:
        """None unless the op only moves elements, to places that are known."""
        places = range(FIRST_INDEX.get(node.name, len(operands)), len(operands))
        steering = {"select": [0], "gather": [1], "scatter": [1]}.get(node.name, places)
        adds = node.name == "scatter" and (node.combiner or len(node.results) > 1)
        if masks.computes(node) or adds or any(operands[i].value.get() is None for i in steering):
            return None
        moved = [Datum(None, x.value) if i in steering else x for i, x in enumerate(operands)]
        return masks.masks_of(node, moved, self._shared.single_ops)

    def _computed(self, node: Node, operands: list[Datum]) -> list[Mask]:
        if not masks.is_elementwise(node):
            found = masks.masks_of(node, operands, self._shared.single_ops)
            return [self._origins.marked(tags, node, True) for tags in found]
        all_tags = [tags for tags, _ in operands if tags is not None]
        first = functools.reduce(lambda a, b: np.where(a != 0, a, b), all_tags)
        others = ((tags != 0) & ((tags ^ first) & _ELEMENT != 0) for tags in all_tags)
        combines = functools.reduce(np.logical_or, others)
        return [tidy(self._origins.marked(first, node, combines), node.shapes[0])]

    def _as_defined(
        self, node: Node, operands: list[Datum], captured: dict[int, Datum]
    ) -> list[Datum]:
        inputs = () if node.name == "dead" else (*operands, *captured.values())
        some = either(np.asarray(tags.max()) for tags, _ in inputs if tags is not None)
        found = (tidy(self._origins.marked(some, node, True), shape) for shape in node.shapes)
        return list(map(Datum, found, self._values(node, operands, captured)))

    def _report_decision(self, node: Node, mask: Mask, what: str, is_error: bool = True) -> None:
        """A kernel's result may well decide a branch."""


def follow(
    lowered: Any,
    devices: Sequence[int],
    arguments: Sequence[Callable[[], Array | None]],
    lineage: _engine.Lineage,
    launches: range,
    origins: Origins,
) -> list[Mask] | None:
    """The tags of a program's results, after its one execution. None if the way is not known.

    `devices` are in the order of its mesh. Each of `arguments` gives a value, if that is needed.
    """
    graph = Graph(lowered.compiler_ir())
    data = [Datum(None, Lazy(value)) for value in arguments]
    data[:0] = [UNKNOWN] * (len(graph.main.arguments) - len(data))
    devices = devices if graph.has & (Has.KERNEL | Has.EXCHANGE) else devices[:1]
    # These walks report nothing, so they need neither a session nor sources.
    nothing: Any = None
    shared = Shared(nothing, graph, nothing, SingleOps(graph), len(devices), {}, True)
    by_device = collections.defaultdict(list)
    for number in launches:
        by_device[lineage.launch(number).device].append((number, lineage.launch(number)))
    walks = [_TagWalk(shared, i, data, origins, by_device[d]) for i, d in enumerate(devices)]
    work = -1
    try:
        while work != shared.work:
            work = shared.work
            for walk in walks:
                walk.advance()
    except LostTrackError:
        return None
    if walks[0].results is None or any(walk.launches_to_come for walk in walks):
        return None
    return [tags for tags, _ in walks[0].results]
