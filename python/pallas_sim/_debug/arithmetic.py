"""The ops that made one element, as a tree of text."""

import dataclasses
import functools
from typing import Any

import numpy as np

from pallas_sim._debug import arrays, native, op_sources, words
from pallas_sim._debug.kernels import place_of
from pallas_sim._debug.places import Episode, run_to

_MOST_OPS = 16
# The chain of ops that hand on a NaN is shown for longer.
_MOST_SPECIAL_OPS = 64


@dataclasses.dataclass(frozen=True)
class Element:
    """One of a buffer, as it was before a moment and an access."""

    buffer: native.Buffer
    bit: int
    moment: int
    accesses: int
    # At a finding: the cycle after which writes have not happened yet.
    cycle: int | None = None


def _array_of(operand: native.Operand) -> Any:
    if operand.scalar is not None:
        return arrays.to_array(operand.scalar)
    maker = operand.maker
    return None if maker is None else arrays.to_array(maker.results[operand.result])


@dataclasses.dataclass
class Trace:
    """A replay that has kept one core's ops, which point into it."""

    episode: Episode
    replay: native.Replay

    @staticmethod
    def run(episode: Episode, search: native.Search, moment: int) -> "Trace":
        replay = episode.replay(search)
        run_to(replay, native.Goal(moment, [], [], False))
        return Trace(episode, replay)


@dataclasses.dataclass(eq=False)
class Lane:
    """One element of a value."""

    trace: Trace
    operand: native.Operand
    # None if that is no longer known.
    array: Any
    index: op_sources.Index

    @staticmethod
    def of(trace: Trace, operand: native.Operand, position: int) -> "Lane":
        array = _array_of(operand)
        index = () if array is None else np.unravel_index(position, np.shape(array))
        return Lane(trace, operand, array, tuple(map(int, index)))

    @property
    def value(self) -> Any:
        return self.array[self.index] if self.index else self.array

    @functools.cached_property
    def special(self) -> int:
        return 0 if self.array is None else int(arrays.is_special(self.value))

    def __str__(self) -> str:
        if self.array is None:
            return "a value"
        maker = self.operand.maker
        held = self.operand.scalar or (maker and maker.results[self.operand.result])
        return f"{held and held.type} {arrays.number_text(self.value)}"


def stored_lane(trace: Trace, bit: int) -> Lane | None:
    """The element that the replay's last op has stored at that bit."""
    op = trace.replay.last_op()
    if op is None or not op.is_store or (ref := op.operands[1].ref) is None:
        return None
    operands = [_array_of(operand) for operand in op.operands]
    if any(array is None for array in (operands[0], *operands[2:])):
        return None
    places = op_sources.places_in_ref(op, operands, np.shape(operands[0]))
    lanes = np.flatnonzero(places == ref.element_at(bit))
    return Lane.of(trace, op.operands[0], int(lanes[-1])) if lanes.size else None


@dataclasses.dataclass(eq=False)
class _Node:
    lane: Lane
    text: str
    # What it is made of, or else where it was loaded from.
    operands: list[Lane] = dataclasses.field(default_factory=list)
    loaded: Element | None = None
    children: list["_Node"] = dataclasses.field(default_factory=list)


def _explain(lane: Lane) -> _Node:
    """Goes through the ops that only move the element."""
    while (op := lane.operand.maker) is not None:
        operands = [_array_of(operand) for operand in op.operands]
        if op.is_load:
            return _explain_load(lane, op, operands)
        found = op_sources.sources_of(op, operands, lane.array, lane.index)
        lanes = [Lane(lane.trace, op.operands[n], operands[n], at) for n, at in found.sources]
        if found.is_move:
            lane = lanes[0]
        elif op.name == "arith.constant":
            return _Node(lane, f"{lane}, a constant")
        else:
            remark = f", {found.remark}" if found.remark else ""
            return _Node(lane, f"{lane} = {_name_of(op)} at {place_of(op.lines)}{remark}", lanes)
    if lane.array is None:
        return _Node(lane, "a value that was made too many ops earlier to be known")
    return _Node(lane, f"{lane}, an index of the grid or of a loop")


def _name_of(op: native.Op) -> str:
    name = op.name.partition(".")[2].removeprefix("multi_")
    return f"{name} ({op.kind})" if op.kind else name


def _explain_load(lane: Lane, op: native.Op, operands: list[Any]) -> _Node:
    ref, where = op.operands[0].ref, place_of(op.lines)
    assert ref is not None
    if any(array is None for array in operands[1:]):
        return _Node(lane, f"{lane}, loaded from {ref.buffer.name} at {where}")
    position = int(op_sources.places_in_ref(op, operands, np.shape(lane.array))[lane.index])
    if position < 0:
        why = f"the load from {ref.buffer.name} at {where} masks it off, or is out of bounds"
        return _Node(lane, f"{lane}: {why}")
    bit = ref.bits_of([position])[0][0]
    text = f"{lane} = {words.element(lane.trace.episode, ref.buffer, bit)}, loaded at {where}"
    return _Node(lane, text, loaded=Element(ref.buffer, bit, op.moment + 1, op.accesses - 1))


class Tree:
    def __init__(self, root: Lane, added_to: Element | None) -> None:
        """`added_to` is what a store has added the root to."""
        self.lines: list[str] = []
        self.leads: list[Element | Lane] = []
        top = _explain(root)
        # The op that has made a NaN, an infinity or undefined data, or else has loaded it.
        self._origin = self._grow_along_special(top) if root.special else None
        if self._origin is None:
            _grow(top)
        self._write(top, "")
        if added_to is not None:
            self.leads.append(added_to)
            self.lines.append(f"[{len(self.leads)}] which is added to what the element held")
        self.obvious_lead = None if added_to else (self._origin or top).loaded

    def _grow_along_special(self, node: _Node) -> _Node:
        kind = node.lane.special
        for _ in range(_MOST_SPECIAL_OPS):
            node.children = list(map(_explain, node.operands))
            same = [child for child in node.children if child.lane.special == kind]
            if not same:
                if node.loaded is None:
                    node.text += "   <- it begins here"
                break
            # A `select` hands on only the operand that it chooses.
            is_select = " = select " in node.text and not node.children[0].lane.special
            node = node.children[2 - bool(node.children[0].lane.value)] if is_select else same[0]
        return node

    def _write(self, node: _Node, indent: str) -> None:
        lead = node.loaded or (node.lane if node.operands and not node.children else None)
        if lead is not None:
            self.leads.append(lead)
        self.lines.append(indent + (f"[{len(self.leads)}] " if lead else "") + node.text)
        for child in node.children:
            self._write(child, indent + "  ")


def _grow(top: _Node) -> None:
    """The ops nearest to the top come first."""
    nodes = [top]
    for node in nodes:
        if len(nodes) + len(node.operands) <= _MOST_OPS:
            node.children = list(map(_explain, node.operands))
            nodes += node.children
