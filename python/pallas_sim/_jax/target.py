"""The simulated slice that JAX compiles for and runs on."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable
from typing import Any

from pallas_sim import _engine
from pallas_sim._jax.registry import Registry


@dataclasses.dataclass
class Program:
    """An executable with kernels in it, or that of an estimate."""

    devices: list[int]
    executable: object = None
    # Its kernels, as the registry and as the session know them.
    keys: list[int] = dataclasses.field(default_factory=list)
    calls: list[int] = dataclasses.field(default_factory=list)
    # For each of those, which kernel of the lowered module it is.
    kernel_places: dict[int, int] = dataclasses.field(default_factory=dict)
    # The session's number for what plans.py has made of it.
    plan: int | None = None
    plan_json: str = ""
    peak_hbm_bytes: int = 0
    # See waypoints.py, meshes.py and callbacks.py.
    has_waypoints: bool = False
    has_hidden_collectives: bool = False
    callback_errors: list[BaseException] = dataclasses.field(default_factory=list)


class Target:
    def __init__(
        self, session: _engine.Session, *, custom_chip: bool, rounds_f32: bool, xla_parity: bool
    ) -> None:
        self.session = session
        self.registry = Registry(session, depth=len(targets))
        self.chip = session.chip()
        # The chip comes from the user's file, whose figures then replace those that JAX knows.
        self.custom_chip = custom_chip
        # The f32 matmuls outside kernels round their operands to bf16, as on the chip.
        self.rounds_f32 = rounds_f32
        # Whether xla_parity.py is on.
        self.xla_parity = xla_parity
        # These four are the run's options, and the last is what undefined/ keeps for the run.
        self.follows_undefined = True
        self.fills_nan = False
        self.is_strict = False
        self.is_timing_only = False
        self.follower: Any = None
        # For each device: its chip's coordinates, and its number on the chip.
        self.places = session.places()
        # The programs with kernels, by the `id` of their executables.
        self.programs: dict[int, Program] = {}
        # The session follows one program of several devices at a time.
        self.slice_lock = threading.RLock()
        # Each execution of a program with kernels is inside this context.
        self.around_program: Callable[[], contextlib.AbstractContextManager[None]] = (
            contextlib.nullcontext
        )
        # Whether kernels get the notes that the debugger needs; see frames.py.
        self.notes_variables = False
        # The debugger runs each program with kernels on another thread, and meanwhile prompts.
        self.attend: Callable[[Callable[[], Any]], Any] | None = None
        # This raises once kernels cannot be compiled or run any longer.
        self.require_usable: Callable[[], None] = lambda: None
        # These two are for `compare`. The first may change each kernel's op before it is compiled.
        self.edit_kernel: Callable[[Any], None] | None = None
        self.marks_pipeline_steps = False
        # The most that each device's arrays have taken in HBM, as far as that was seen.
        self.peak_hbm_bytes: dict[int, int] = {}
        # See profiles.py. Programs without kernels have a time from the run's first profile on.
        self.profile: Any = None
        self.times_every_program = False
        # The number of kernels that the program gave to JAX's own interpreter.
        self.interpreted = 0
        # The kinds of the errors that the program has been told of.
        self.raised: set[str] = set()

    def settle(self) -> None:
        """Reports the undefined results that a later program could still have sliced or masked."""
        if self.follower is not None:
            self.follower.settle()


# JAX's state is global, so this is too. The last one is current.
targets: list[Target] = []


def current() -> Target:
    return targets[-1]
