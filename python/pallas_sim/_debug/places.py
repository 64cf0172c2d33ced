"""The launches that the debugger can go back to, and a place in one of them."""

import dataclasses
import math
from collections.abc import Sequence

from pallas_sim import _engine
from pallas_sim._debug import native
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.kernels import Kernel, Statement

# Python handles Ctrl-C only between waits.
PATIENCE_SECONDS = 0.05


@dataclasses.dataclass(eq=False)
class Episode:
    """One launch, or those of several devices that run together."""

    session: _engine.Session
    recording: native.Recording
    kernels: dict[int, Kernel] = dataclasses.field(default_factory=dict)
    devices: set[int] = dataclasses.field(default_factory=set)
    # How far the live run has come.
    last_moment: int = 0
    is_after_round: bool = False

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(kernel.name for kernel in self.kernels.values()))

    def _type_and_shape(self, buffer: native.Buffer) -> tuple[str, tuple[int, ...]]:
        known = (kernel.variable_types.get(buffer.name) for kernel in self.kernels.values())
        return next(filter(None, known), ("", ()))

    def type_of(self, buffer: native.Buffer) -> str:
        """The author's dtype, if it is one that the IR cannot tell from an integer."""
        dtype = self._type_and_shape(buffer)[0]
        return dtype if dtype.startswith(("uint", "bool")) else ""

    def shape_of(self, buffer: native.Buffer) -> tuple[int, ...]:
        """A block has dimensions of size 1 in the IR that the author's ref lacks."""
        dtype, shape = self._type_and_shape(buffer)
        is_block = buffer.space != "HBM" and math.prod(shape) == math.prod(buffer.shape)
        return shape if dtype and is_block else tuple(buffer.shape)

    def replay(self, search: native.Search | None = None) -> native.Replay:
        if self.recording.is_lost:
            raise Refusal(f"the inputs of `{self.name}` were too large to keep after its launch")
        return native.Replay(self.session, self.recording, search)

    def place_at(self, moment: int) -> "Place":
        replay = self.replay()
        return Place(self, replay, run_to(replay, native.Goal(moment, [], [], False)))

    def grid_of(self, write: native.Write) -> tuple[int, ...]:
        """As Place.grid_of. It takes a replay only in a kernel that has an `emit_pipeline`."""
        statements = (s for kernel in self.kernels.values() for s in kernel.statements)
        if not write.moment or not any(statement.step for statement in statements):
            return tuple(write.grid_step)
        place = self.place_at(write.moment)
        core = place.cursor.core(write.core)
        inner = place.grid_of(core)[len(core.grid_step) :] if core else ()
        return (*write.grid_step, *inner)

    def find(
        self,
        core: native.CoreId,
        line: tuple[str, int],
        condition: Sequence[native.Term] = (),
        cycle: int = -1,
    ) -> "Place | None":
        """The core's last pass through the line that begins by `cycle`, or else its first."""
        there = [
            (kernel.number, statement.index)
            for kernel in self.kernels.values()
            for statement in kernel.statements
            if (statement.file, statement.line) == line and not statement.is_return
        ]
        if not there or not self.last_moment:
            return None
        traps = [native.Trap(*statement, core, condition) for statement in there]
        goal, replay = native.Goal(self.last_moment, traps, [], False), self.replay()
        found = moment = 0
        while moment < self.last_moment:
            stop = run_to(replay, goal)
            moment, state = stop.moment, replay.core(core)
            if stop.core == core and state and (state.kernel.number, state.statement) in there:
                if found and state.cycle > cycle:
                    break
                found = moment
        return self.place_at(found) if found else None


def run_to(replay: native.Cursor, goal: native.Goal) -> native.Stop:
    replay.resume(goal)
    while (stop := replay.wait(PATIENCE_SECONDS)) is None:
        pass
    if stop.reason is native.Reason.failure:
        raise Refusal(f"cannot run the launch again: {stop.error}")
    return stop


@dataclasses.dataclass(eq=False)
class Place:
    """Where a cursor has stopped. It means nothing once that goes on."""

    episode: Episode
    cursor: native.Cursor
    stop: native.Stop
    # For a finding, which comes between two moments: its cycle.
    cycle: int | None = None

    @property
    def moment(self) -> int:
        return self.stop.moment

    @property
    def is_between_moments(self) -> bool:
        return self.stop.reason is native.Reason.finding

    def core(self, id: native.CoreId) -> native.Core:
        core = self.cursor.core(id)
        if core is None:
            raise Refusal(f"{id} takes no part in this launch")
        return core

    def kernel_of(self, core: native.Core) -> Kernel:
        return self.episode.kernels[core.kernel.number]

    def statement_of(self, core: native.Core) -> Statement | None:
        return self.kernel_of(core).statements[core.statement] if core.statement >= 0 else None

    def grid_of(self, core: native.Core) -> tuple[int, ...]:
        """The launch's grid step, and then those of the `emit_pipeline`s around the core."""
        grid, statement = list(core.grid_step), self.statement_of(core)
        for index in statement.step if statement else ():
            match index:
                case {"traced": [int(label), *_]}:
                    index = self.cursor.variable(core.id, core.statement, label)
                case {"array": [str(data), *_]}:
                    index = int.from_bytes(bytes.fromhex(data), "little")
            if isinstance(index, native.Value):
                index = int.from_bytes(index.data, "little")
            # An index that nothing uses is not computed.
            grid.append(index if isinstance(index, int) else -1)
        return tuple(grid)

    def likeliest_core(self, wanted: native.CoreId | None = None) -> native.CoreId | None:
        """The one that is wanted if it takes part, or else one that has something to show."""
        if wanted is not None and self.cursor.core(wanted) is not None:
            return wanted
        return likeliest_of(self.cursor.cores())


def likeliest_of(cores: list[native.Core]) -> native.CoreId | None:
    best = min(cores, key=lambda core: (core.statement < 0, core.only_launches), default=None)
    return None if best is None else best.id
