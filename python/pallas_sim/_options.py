"""What a run can be asked to do, and the flags that ask for it."""

import argparse
import dataclasses
import datetime
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pallas_sim import _engine
from pallas_sim._errors import UsageError

type Path = str | os.PathLike[str]

OUTPUTS = ("report", "sarif", "trace", "html", "capture", "coverage")
_RANGES = {
    "devices": (1, 2**31),
    "seed": (0, 2**63),
    "orders": (0, 2**31),
    "spin_budget": (1, 2**63),
    "threads": (1, 1025),
    "watchdog": (1, 10**9),
}


def _device_list(text: str) -> list[int]:
    devices: list[int] = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        span = range(int(first), int(last or first) + 1) if _are_counts(first, last or "0") else ()
        if not span:
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of devices such as 0,4-7")
        devices += span
    return devices


def _are_counts(*texts: str) -> bool:
    return all(text.isdecimal() and len(text) < 7 for text in texts)


def _window(text: str) -> tuple[float, float]:
    try:
        start, end = text.split(":")
        return float(start or 0), float(end or math.inf)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a window such as 0:50e-6") from None


def _option(default: Any, text: str, metavar: str = "", parse: Callable[[str], Any] = str) -> Any:
    switch = {"action": "store_false" if default is True else "store_true"}
    flag = {"metavar": metavar, "type": parse} if metavar else switch
    return dataclasses.field(default=default, metadata={"help": text, **flag})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A field with metadata is also a flag, of the command and of pytest."""

    chip: Path = "v6e"
    devices: int | None = _option(None, "devices in the slice (default: 1)", "N", int)
    topology: str = _option("", "the slice's shape in chips, such as 4x4x8", "SHAPE")
    seed: int = _option(0, "perturb latencies and the order of ties; 0 does not", "S", int)
    strict: bool = _option(False, "treat warnings as errors")
    numerics: bool = _option(False, "also look for overflow, wrapped integers and lost sums")
    witness: bool = _option(False, "make each race happen, and say what comes of it")
    orders: int | None = _option(
        None,
        "the most orders of polls and waiters to try of a launch (default: a second's worth)",
        "N",
        int,
    )
    advise: bool = _option(
        False, "make the experiments behind the advice on every launch, however long"
    )
    label_prints: bool = _option(
        False, "begin each debug_print with its line, device, core and grid step"
    )
    timing_only: bool = _option(False, "keep the cycles, skip the values")
    fill_nan: bool = _option(False, "fill undefined memory with NaN, or -1, and not with zero")
    precision: str = _option(
        "host",
        "f32 matmuls as on the CPU (default), or in bf16 as on the chip: in kernels, or all",
        "{host,device,device-all}",
    )
    xla_parity: bool = _option(True, "do not imitate the last bits of XLA's results on a CPU")
    spin_budget: int | None = _option(
        None, "rounds of one while loop that count as spinning for ever (default: 1e7)", "N", int
    )
    threads: int | None = _option(
        None, "host threads for arithmetic and copies (default: all cores)", "N", int
    )
    watchdog: int = _option(
        600, "seconds of silence after which to give up on a device (default: 600)", "S", int
    )
    report: Path | None = _option(None, "write findings and launches as JSON", "F.json")
    sarif: Path | None = _option(None, "write findings as SARIF, for code scanning", "F.sarif")
    trace: Path | None = _option(None, "write a Perfetto trace", "F.pftrace")
    html: Path | None = _option(None, "write a timeline page", "F.html")
    capture: Path | None = _option(None, "store the launches for pallas-sim-replay", "F")
    coverage: Path | None = _option(
        None, "write the kernels' lines and branches that ran, as LCOV", "F.info"
    )
    trace_kernel: str = _option("", "keep only these kernels in the timelines", "GLOB")
    trace_devices: Sequence[int] = _option(
        (), "keep only these devices in the timelines", "0,4-7", _device_list
    )
    trace_window: tuple[float, float] = _option(
        (0.0, math.inf), "keep only these simulated seconds in the timelines", "FROM:TO", _window
    )
    allow: Sequence[Mapping[str, Any]] = ()
    # Not public: the first measures what the checks cost, and other schedules use the next two.
    _no_checks: bool = _option(False, argparse.SUPPRESS)
    _hash_results: bool = False
    _schedules: int = 1
    # Runs the engine without its fast paths, as docs/extending.md describes.
    _reference: bool = _option(False, argparse.SUPPRESS)
    # The name of a worker of pytest-xdist, such as "gw0".
    _worker: str = ""
    # `coverage` sets the first, which child processes and workers keep. The second is for `search`.
    _counts_coverage: bool = False
    _can_skip_products: bool = False
    # It takes down which line wrote each element, for `compare`.
    _lineage: _engine.Lineage | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value < high):
                raise UsageError(f"{name} must be an integer from {low} to {high - 1}: {value!r}")
        if self.precision not in ("host", "device", "device-all"):
            raise UsageError(f"precision must be host, device or device-all: {self.precision!r}")
        if not 0 <= self.trace_window[0] < self.trace_window[1]:
            raise UsageError(f"the trace window is empty: {self.trace_window}")
        if self.coverage:
            object.__setattr__(self, "_counts_coverage", True)
        # The program may change the working directory.
        for name in OUTPUTS:
            if path := getattr(self, name):
                object.__setattr__(self, name, os.path.abspath(path))

    @property
    def has_chip_file(self) -> bool:
        return os.fspath(self.chip).lower().endswith(".toml")

    def for_children(self) -> dict[str, Any]:
        """The options that a child process takes over, as JSON can hold them."""
        own = (
            "chip",
            "allow",
            "trace_kernel",
            "trace_devices",
            "trace_window",
            "_worker",
            "_lineage",
            *OUTPUTS,
        )
        shared = {name: value for name, value in vars(self).items() if name not in own}
        return {
            **shared,
            "chip": os.path.abspath(self.chip) if self.has_chip_file else os.fspath(self.chip),
        }

    def for_session(self) -> _engine.SessionOptions:
        session = _engine.SessionOptions()
        session.chip = os.fspath(self.chip)
        session.devices = self.devices or 0
        session.topology = self.topology
        session.checks = session.engine.track_undefined = not self._no_checks
        session.capture_path = os.fspath(self.capture or "")
        session.counts_coverage = self._counts_coverage
        session.can_skip_products = self._can_skip_products
        session.hash_results = self._hash_results or self._schedules > 1
        session.launch_timeout = datetime.timedelta(seconds=self.watchdog)
        session.engine.seed = self.seed
        session.engine.precision = _engine.MatmulPrecision[self.precision.removesuffix("-all")]
        session.engine.xla_parity = bool(self.xla_parity)
        session.engine.reference = self._reference
        session.engine.numerics = bool(self.numerics)
        session.engine.witness = bool(self.witness)
        session.engine.orders = self.orders
        session.engine.label_prints = bool(self.label_prints)
        session.engine.timing_only = bool(self.timing_only)
        session.engine.fill_nan = bool(self.fill_nan)
        session.engine.spin_budget = self.spin_budget or session.engine.spin_budget
        session.engine.threads = self.threads or fair_share_of_cores()
        session.recorder.trace_path = os.fspath(self.trace or "")
        session.recorder.html_path = os.fspath(self.html or "")
        session.recorder.advises_fully = bool(self.advise)
        session.recorder.kernel_glob = self.trace_kernel
        session.recorder.devices = list(self.trace_devices)
        session.recorder.from_seconds, session.recorder.to_seconds = self.trace_window
        if self._lineage is not None:
            self._lineage.subscribe(session)
        if self._worker:
            session.recorder.process_name = self._worker
            session.recorder.process_number = 1 + int(re.sub(r"\D", "", self._worker) or 0)
        return session


def fair_share_of_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))


def _flag_fields() -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(Options) if field.metadata]


def add_flags(add: Callable[..., object], prefix: str = "") -> None:
    """`add` is like argparse's `add_argument`. The chip's flag is left to the caller."""
    for field in _flag_fields():
        negation = "no_" if field.default is True else ""
        flag = "--" + (prefix + negation + field.name.lstrip("_")).replace("_", "-")
        add(flag, dest=prefix + field.name, default=field.default, **field.metadata)


def from_flags(flags: argparse.Namespace, prefix: str = "", **more: Any) -> Options:
    return Options(**{f.name: getattr(flags, prefix + f.name) for f in _flag_fields()}, **more)
