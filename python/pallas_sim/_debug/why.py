"""`why` and `follow`: who wrote an element, and what it was made of.

Each question runs the launch again up to its moment, so nothing is logged while the program runs.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pallas_sim._debug import arrays, native, words
from pallas_sim._debug.arithmetic import Element, Lane, Trace, Tree, stored_lane
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.held import Held
from pallas_sim._debug.kernels import place_of
from pallas_sim._debug.places import Episode, Place, run_to
from pallas_sim._debug.variables import Scope

# `follow` goes on by itself through at most this many stores.
_MOST_STORES = 32


@dataclasses.dataclass
class _Store:
    """The arithmetic behind a store, which is looked into only on request."""

    write: native.Write


type _Lead = Element | Lane | _Store


class Inquiry:
    """One `why`, and the `follow`s after it."""

    def __init__(self, place: Place, say: Callable[[str], None]) -> None:
        self.episode = place.episode
        self._say = say
        # What `follow` can go on with. The user knows them by their numbers, from 1.
        self._leads: list[_Lead] = []
        # The latest one that has been named.
        self.write: native.Write | None = None

    def begin(self, scope: Scope, held: Held) -> None:
        if held.is_semaphore:
            raise Refusal("`why` is for data. `semaphores` and `copies` show what feeds this")
        place, whole = scope.place, scope.read_whole(held)
        assert place is not None and scope.core is not None
        elements = held.elements().ravel()
        if not elements.size:
            raise Refusal(f"this part of `{held.name}` has no elements")
        special = arrays.is_special(np.ma.ravel(whole)[elements])
        position = int(elements[np.argmax(special)])
        index = tuple(map(int, np.unravel_index(position, held.shape)))
        title = held.name + arrays.index_text(index)
        value = whole[index] if index else whole
        if elements.size > 1:
            which = "the first that is not finite" if special.any() else "the first"
            self._say(f"Of these {elements.size:,} elements, {which} is {title}.")
        title += f" = {arrays.number_text(value)}"
        if isinstance(held.held, native.Ref):
            self._begin_in_memory(place, held.held, position, title)
        else:
            self._begin_in_register(scope, held, position, title)
        self._offer()

    def _begin_in_memory(self, place: Place, ref: native.Ref, position: int, title: str) -> None:
        # The next moment of a deadlock, or of a finding at a launch's end, never comes.
        moment = place.moment + (place.is_between_moments and not place.episode.is_after_round)
        leads: list[_Lead] = []
        # After a bitcast, an element can be made of parts that were written apart.
        for bit, _ in ref.bits_of([position]):
            element = Element(ref.buffer, bit, moment, native.NEVER, place.cycle)
            if lead := self._name_writer(element, title):
                leads.append(lead)
        self._leads = leads

    def _begin_in_register(self, scope: Scope, held: Held, position: int, title: str) -> None:
        place, core = scope.place, scope.core
        assert place is not None and core is not None and held.label is not None
        search = native.Search(native.NEVER, core.id, core.moment_of_step)
        trace = Trace.run(self.episode, search, place.moment)
        operand = trace.replay.operand(core.id, *held.label)
        if operand is None:
            return self._say(f"{title} is a constant.")
        self._say(f"{title}, on {words.core_at(core.id, place.grid_of(core))}:")
        self._leads = self._show_tree(Lane.of(trace, operand, position))[0]
        return None

    def follow(self, number: int | None) -> None:
        if not self._leads:
            raise Refusal("there is nothing more to follow")
        if not 1 <= (number or 1) <= len(self._leads) or number == 0:
            raise Refusal(f"there is no [{number}] to follow")
        lead: _Lead | None = self._leads[(number or 1) - 1]
        self._leads, stores = [], 0
        while lead is not None and stores < _MOST_STORES:
            if isinstance(lead, Element):
                lead, self._leads = self._name_writer(lead), []
            else:
                self._leads, lead = self._show_arithmetic(lead)
                stores += 1
        self._offer()

    def _offer(self) -> None:
        match self._leads:
            case [Element()]:
                self._say("`follow` goes on from there.")
            case [_Store()]:
                self._say("`follow` shows the arithmetic, and `goto` goes back to that store.")
            case [_, *_]:
                self._say("`follow N` goes on from [N].")

    def _search(self, element: Element) -> tuple[native.Write | None, bool]:
        """The last write, and whether the element holds nothing."""
        replay = self.episode.replay(native.Search(element.accesses, None, 0))
        watch = native.Watch(element.buffer, [(element.bit, element.bit + 1)], True)
        run_to(replay, native.Goal(max(element.moment, 1), [], [watch], False))
        [write] = replay.last_writes() or [None]
        if write and element.cycle is not None and _is_after(write, element):
            return self._search(dataclasses.replace(element, accesses=write.accesses))
        return write, replay.unwritten()[0]

    def _name_writer(self, element: Element, title: str = "") -> _Lead | None:
        buffer = element.buffer
        title = title or self._in_words(buffer, element.bit)
        write, is_unwritten = self._search(element)
        if write is None or is_unwritten:
            self._say(f"{title} {_nobodys(self.episode, buffer, write, is_unwritten)}.")
            return None
        self.write = write
        if write.transfer is None:
            self._say(f"{title} was written by {words.writer(self.episode, write)}")
            return _Store(write)
        source = Element(write.source, write.source_bit, write.moment + 1, write.accesses)
        where = self._in_words(source.buffer, source.bit)
        ends = (write.source, write.source_extent), (write.buffer, write.extent)
        moved = " -> ".join(words.region(self.episode, *end) for end in ends)
        if write.index_map:
            moved += f", which the index map at {place_of(write.index_map[:1])} chose"
        if write.transfer is native.TransferKind.pipeline and buffer.space == "HBM":
            # The write-back of a block is no answer, since the author has not written it.
            lead = self._name_writer(source, title)
            self._say(f"    as {where}, and the pipeline wrote that back\n    in {moved}")
            return lead
        self._say(f"{title} was written by {words.writer(self.episode, write)}")
        self._say(f"    from {where}\n    in {moved}")
        return source

    def _in_words(self, buffer: native.Buffer, bit: int) -> str:
        return f"{words.element(self.episode, buffer, bit)} ({words.memory(buffer)})"

    def _show_arithmetic(self, lead: Lane | _Store) -> tuple[list[_Lead], _Lead | None]:
        if isinstance(lead, Lane):
            return self._show_tree(lead)
        write = lead.write
        search = native.Search(write.accesses, write.core, write.moment_of_step)
        lane = stored_lane(Trace.run(self.episode, search, write.moment + 1), write.bit)
        if lane is None:
            self._say(f"What {place_of(write.lines)} has stored is not followed further.")
            return [], None
        before = Element(write.buffer, write.bit, write.moment + 1, write.accesses)
        return self._show_tree(lane, before if write.adds else None)

    def _show_tree(
        self, root: Lane, added_to: Element | None = None
    ) -> tuple[list[_Lead], _Lead | None]:
        """Returns the leads, and the one that needs no asking if there is one."""
        tree = Tree(root, added_to)
        for line in tree.lines:
            self._say(f"    {line}")
        leads: list[Any] = tree.leads
        return leads, tree.obvious_lead


def _nobodys(
    episode: Episode, buffer: native.Buffer, earlier: native.Write | None, is_unwritten: bool
) -> str:
    if earlier is not None:
        by = words.writer(episode, earlier)
        return f"has not been written in this block or scope. In an earlier one it was, by {by}"
    if buffer.operand < 0:
        return "has not been written in this launch"
    was = "was undefined already in" if is_unwritten else "is an element of"
    return f"{was} the launch's input {buffer.operand}"


def _is_after(write: native.Write, element: Element) -> bool:
    """A finding comes between two moments, and the replay has gone on to the second."""
    return write.moment + 1 == element.moment and write.cycle > (element.cycle or 0)
