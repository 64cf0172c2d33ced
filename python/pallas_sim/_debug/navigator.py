"""Moves forwards and backwards through the launches, and decides where to halt."""

import dataclasses
import enum
import itertools
from collections.abc import Callable
from typing import Any

from pallas_sim._debug import conditions, errors, native, steps, words
from pallas_sim._debug.breakpoints import Breakpoint, Point, Points, Watchpoint
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.places import Episode, Place, run_to
from pallas_sim._debug.source import Sources
from pallas_sim._debug.steps import Step
from pallas_sim._debug.variables import Scope


class Cause(enum.Enum):
    """The values are the protocol's words, for the editor."""

    ENTRY = "entry"
    STEP = "step"
    BREAKPOINT = "breakpoint"
    WATCH = "data breakpoint"
    PAUSE = "pause"
    FINDING = "exception"
    EXIT = "exit"


@dataclasses.dataclass
class Halt:
    cause: Cause
    core: native.CoreId | None = None
    text: str = ""
    points: list[Point] = dataclasses.field(default_factory=list)
    # The program, or a test, has ended with an exception.
    is_failure: bool = False


class Navigator:
    def __init__(self, sources: Sources, on_placed: Callable[[Breakpoint, str], None]) -> None:
        self.sources = sources
        self.points = Points(sources, on_placed)
        # What the user has assigned at the prompt.
        self.own: dict[str, Any] = {}
        # The oldest comes first.
        self.history: list[Episode] = []
        # Where the live run is held, and why. They are None while the program is in no kernel.
        self.present: Place | None = None
        self.present_halt: Halt | None = None
        # What the user looks at. It is the present, or a replay.
        self.place: Place | None = None
        self.core: native.CoreId | None = None
        self.frame = 0
        # The place was sought for the present's finding, and `continue` goes on from that.
        self.stands_for_present = False
        self.step: Step | None = None
        # Those of the latest goal, in its order.
        self._watched: list[Watchpoint] = []
        # The replay that Ctrl-C would pause.
        self.moving: native.Cursor | None = None

    def scope(self) -> Scope:
        return Scope(self.sources, self.own, self.place, self.core, self.frame)

    def require_place(self) -> Place:
        if self.place is None:
            if not self.history:
                raise Refusal("no kernel has been launched yet")
            self.show_end_of(self.history[-1])
        assert self.place is not None
        return self.place

    def show(self, place: Place | None, core: native.CoreId | None = None) -> None:
        self.place, self.frame, self.stands_for_present = place, 0, False
        self.core = place.likeliest_core(core or place.stop.core or self.core) if place else None

    def show_end_of(self, episode: Episode) -> None:
        is_live = self.present is not None and self.present.episode is episode
        self.show(self.present if is_live else episode.place_at(episode.last_moment))

    def place_points(self) -> None:
        """Has new breakpoints fall on the kernels that are known already."""
        for episode in self.history:
            for kernel, point in itertools.product(
                episode.kernels.values(), self.points.breakpoints
            ):
                self.points.statements_of(point, kernel)

    def goal(self, episode: Episode, moment: int, step: Step | None) -> native.Goal:
        traps = []
        for kernel in episode.kernels.values():
            for point in self.points.breakpoints:
                for statement in self.points.statements_of(point, kernel):
                    terms = conditions.translate(point.condition, statement, self.own)
                    traps.append(native.Trap(kernel.number, statement.index, None, terms))
            if step is not None:
                ends = step.statements(kernel)
                traps += [native.Trap(kernel.number, index, step.core, []) for index in ends]
        self._watched = self.points.watchpoints
        return native.Goal(moment, traps, [point.watch for point in self._watched], True)

    def judge(
        self, place: Place, step: Step | None, *, is_paused: bool = False, counts: bool = True
    ) -> Halt | None:
        """Whether to halt at a moment. With `counts`, the points that are hit take note."""
        stop, halt = place.stop, Halt(Cause.STEP, place.stop.core)
        # At a finding, the user may have removed a watchpoint that a write has just met.
        for write in (one for one in stop.writes if one.watch < len(self._watched)):
            point = self._watched[write.watch]
            if self._is_hit(point, place, write.core, halt, counts):
                halt.cause, halt.core = Cause.WATCH, write.core
                writer = words.writer(place.episode, write)
                halt.text += f"{point.title}: {point.where} is written by {writer}\n"
        if stop.core is not None:
            core = place.core(stop.core)
            kernel, statement = place.kernel_of(core), place.statement_of(core)
            for breakpoint in self.points.breakpoints:
                is_here = statement in self.points.statements_of(breakpoint, kernel)
                if statement and is_here and self._is_hit(breakpoint, place, core.id, halt, counts):
                    halt.cause, halt.core = Cause.BREAKPOINT, core.id
                    halt.text += f"{breakpoint.title}, {statement.place}\n"
            is_stepped = step is not None and step.core in (None, core.id)
            has_arrived = bool(step and statement and is_stepped and step.stops_at(statement))
        else:
            stepped = [c for c in place.cursor.cores() if step and step.core in (None, c.id)]
            has_arrived = bool(stepped) and all(core.has_ended for core in stepped)
        if is_paused and not halt.points:
            return Halt(Cause.PAUSE, stop.core, "Interrupted.")
        halt.text = halt.text.rstrip()
        return halt if halt.points or has_arrived else None

    def _is_hit(
        self,
        point: Breakpoint | Watchpoint,
        place: Place,
        core: native.CoreId,
        halt: Halt,
        counts: bool,
    ) -> bool:
        try:
            if point.code and not Scope(self.sources, self.own, place, core).evaluate(point.code):
                return False
        except (Exception, SystemExit) as error:
            # As in pdb, a condition that fails stops the run.
            halt.text += f"*** the condition `{point.condition}`: {errors.describe(error)}\n"
            halt.points.append(point)
            return True
        if counts:
            point.hits += 1
            if point.ignored_hits > 0:
                point.ignored_hits -= 1
                return False
        halt.points.append(point)
        return True

    def forward(self, step: Step | None) -> Halt | None:
        """Goes through what has run already. Returns None if the program itself has to go on."""
        self.step = step
        if self.stands_for_present and step is None:
            self.place = self.present
        while (place := self.place) is not None and place is not self.present:
            episode, cursor = place.episode, place.cursor
            if place.moment >= episode.last_moment:
                later = self.history[self.history.index(episode) + 1 :]
                if not later:
                    break
                episode, cursor = later[0], later[0].replay()
            if halt := self._advance(episode, cursor, step):
                return self._halt(halt)
        was_before_finding = self.place is not self.present and self.present_halt is not None
        self.place = self.present
        if was_before_finding and self.present_halt and self.present_halt.cause is Cause.FINDING:
            return self._halt(self.present_halt)
        return None

    def _advance(self, episode: Episode, cursor: native.Cursor, step: Step | None) -> Halt | None:
        goal = self.goal(episode, episode.last_moment, step)
        self.place, self.moving = self.present, cursor
        try:
            while episode.last_moment:
                self.place = Place(episode, cursor, run_to(cursor, goal))
                halt = self.judge(self.place, step, is_paused=self.place.stop.is_paused)
                if halt or self.place.moment >= episode.last_moment:
                    return halt
            return None
        finally:
            self.moving = None

    def arrive(self, place: Place, halt: Halt) -> Halt:
        self.place = place
        return self._halt(halt)

    def _halt(self, halt: Halt) -> Halt:
        self.show(self.place, halt.core)
        self.step = None
        for point in halt.points:
            if point.is_temporary:
                self.points.remove(point)
        return halt

    def step_back(self, step: Step) -> Halt:
        """Goes to where the core last began a statement that the step stops at."""
        if self.place is None:
            return Halt(Cause.STEP, self.require_place().likeliest_core())
        place, core = self.place, self.core
        if moment := core and self._last_begun(place, core, step):
            return self.arrive(place.episode.place_at(moment), Halt(Cause.STEP, core))
        earlier = self.history[: self.history.index(place.episode)]
        if not earlier:
            raise Refusal("this core has run nothing earlier that is kept")
        self.show_end_of(earlier[-1])
        return Halt(Cause.STEP, self.core)

    def _last_begun(self, place: Place, core: native.CoreId, step: Step) -> int:
        statements = step.statements(place.kernel_of(place.core(core)))
        return place.cursor.last_begun(core, statements, place.moment + place.is_between_moments)

    def continue_back(self) -> Halt:
        place = self.require_place()
        for episode in reversed(self.history[: self.history.index(place.episode) + 1]):
            is_here = episode is place.episode
            last = place.moment - (not place.is_between_moments) if is_here else episode.last_moment
            first = (is_here and self._latest_plain_hit(place)) or 1
            if found := self._last_halt(episode, first, last):
                return self.arrive(episode.place_at(found[0]), found[1])
        beginning = Halt(
            Cause.STEP, None, "No breakpoint comes earlier. This is the first line kept."
        )
        return self.arrive(self.history[0].place_at(1), beginning)

    def _latest_plain_hit(self, place: Place) -> int:
        """A search can skip what comes before a breakpoint with no condition, and all its hits."""
        plain = {s for p in self.points.breakpoints if not p.condition for s in p.statements}
        step = Step(None, plain.__contains__)
        return max((self._last_begun(place, c.id, step) for c in place.cursor.cores()), default=0)

    def _last_halt(self, episode: Episode, first: int, last: int) -> tuple[int, Halt] | None:
        if last < first or not any(point.is_enabled for point in self.points.all.values()):
            return None
        found, replay, moment = None, episode.replay(), 0
        if first > 1:
            moment = run_to(replay, native.Goal(first - 1, [], [], False)).moment
        goal = self.goal(episode, last, None)
        while moment < last:
            place = Place(episode, replay, run_to(replay, goal))
            moment = place.moment
            if halt := self.judge(place, None, counts=False):
                found = moment, halt
        return found

    def go_to_write(self, episode: Episode, write: native.Write) -> Halt:
        """Goes to the beginning of the statement that made it, or else to the moment before."""
        place = episode.place_at(max(write.moment, 1))
        is_elsewhere = place.stop.core != write.core and place.core(write.core).statement >= 0
        if is_elsewhere and (moment := self._last_begun(place, write.core, steps.into(None))):
            place = place.episode.place_at(moment)
        return self.arrive(place, Halt(Cause.STEP, write.core))
