"""The native engine. python/extension/module.cc defines it, and the C++ headers document it."""

import datetime
import enum
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn, SupportsIndex

import numpy as np
from numpy.typing import NDArray

version: str

class TensorCore:
    per_chip: int
    sublanes: int
    lanes: int
    mxus: int
    mxu_side: int
    vmem_bytes: int
    smem_bytes: int

class SparseCore:
    per_device: int
    subcores: int
    lanes: int
    vmem_bytes: int

class Chip:
    name: str
    device_kind: str
    generation: int
    clock_hz: float
    hbm_bytes: int
    cmem_bytes: int
    hbm_bytes_per_second: float
    tensor_core: TensorCore
    sparse_core: SparseCore
    tensor_cores_per_device: int
    devices_per_chip: int

class AllowRule:
    def __init__(
        self, kind: str, file: str, line: int, kernel: str, /, source: str = ""
    ) -> None: ...

class FindingPolicy:
    def __init__(self, strict: bool, allow: list[AllowRule], /) -> None: ...

class MatmulPrecision(enum.Enum):
    host = 0
    device = 1

class EngineOptions:
    seed: int
    precision: MatmulPrecision
    xla_parity: bool
    reference: bool
    numerics: bool
    witness: bool
    orders: int | None
    label_prints: bool
    timing_only: bool
    track_undefined: bool
    fill_nan: bool
    spin_budget: int
    threads: int

class RecorderOptions:
    trace_path: str
    html_path: str
    kernel_glob: str
    devices: list[int]
    from_seconds: float
    to_seconds: float
    process_name: str
    process_number: int

class SessionOptions:
    chip: str
    devices: int
    topology: str
    engine: EngineOptions
    checks: bool
    policy: FindingPolicy
    recorder: RecorderOptions
    capture_path: str
    hash_results: bool
    counts_coverage: bool
    can_skip_products: bool
    launch_timeout: datetime.timedelta

class Site:
    file: str
    line: int
    def __init__(
        self, file: str, line: int, column: int, end_line: int, end_column: int, /
    ) -> None: ...

class KernelSpec:
    name: str
    ir: str
    call_stack: list[Site]
    devices: list[int]
    conditional: bool
    result_count: int
    aliases: list[tuple[int, int]]
    resident_operands: list[int]
    resident_results: list[int]
    has_communication: bool
    collective_id: int | None
    skip_device_barrier: bool
    disable_semaphore_checks: bool
    disable_bounds_checks: bool
    vmem_limit_bytes: int | None
    tensor_core_tiling: bool
    mesh_axes: list[tuple[str, int]]

class WaypointKind(enum.Enum):
    collective = 0
    shard_map_end = 1
    program_end = 2

class Waypoint:
    def __init__(
        self,
        kind: WaypointKind,
        groups: Sequence[Sequence[int]],
        pairs: Sequence[tuple[int, int]],
        site: Site,
        /,
    ) -> None: ...

class Provenance:
    # Its cause and the line where that lies, which stay the same from kernel to kernel.
    beginning: str
    @staticmethod
    def of_empty(call_stack: Sequence[Site], /) -> Provenance: ...

class UndefinedElements:
    UNTOUCHED: int
    STORED: int
    MOST_ELEMENTS: int
    marks: NDArray[np.uint8]
    untouched: Provenance | None
    stored: Provenance | None
    is_placeholder: bool

class LaunchResult:
    values: bytes
    undefined: UndefinedElements | None

class FinishedLaunch:
    device: int
    call: int
    results: list[LaunchResult]

class Trails:
    id: int
    def take(self, run: int, /) -> tuple[list[FinishedLaunch], bool]: ...
    def follow_from_start(self, begins: bool, /) -> None: ...
    def clear(self) -> None: ...

def trails_of(session: Session, /) -> Trails: ...
def set_follower(follower: Callable[[int, int, int, int, bool], Sequence[object]], /) -> None: ...
def marked_region_text(name: str, marks: NDArray[np.uint8], /) -> str: ...
def report_undefined(
    session: Session,
    provenance: Provenance,
    effect: str,
    call_stack: Sequence[Site],
    text: str,
    is_error: bool,
    /,
) -> None: ...
def take_new_errors(session: Session, /) -> tuple[str, list[str]]: ...

class Capture:
    options: SessionOptions
    @staticmethod
    def parse(data: bytes, /) -> Capture: ...
    @staticmethod
    def read(path: str, /) -> Capture: ...
    def open(self, seed: int, orders: int, share: int, shares: int, threads: int, /) -> Session: ...
    def replay(self, session: Session, /) -> None: ...

class Finding:
    kind: str
    key: str
    is_error: bool
    is_fault: bool
    nested: bool
    origin: str
    allowed: bool
    test: str
    def add_note(self, note: str, /) -> None: ...
    def json(self) -> str: ...
    def describe(self, color: bool, /) -> str: ...

class Report:
    # Reading it gives copies.
    findings: list[Finding]
    launch_count: int
    interpreted: int
    not_checked: set[str]
    timing_only: bool
    def launches_json(self, skip: int, /) -> tuple[list[str], list[int]]: ...
    def orders_tried(self) -> tuple[int, bool]: ...
    def drop_launches(self) -> None: ...
    def drop_rules(self) -> None: ...
    def merge(self, other: Report, /) -> None: ...
    def set_origin(self, origin: str, nested: bool, /) -> None: ...
    def serialize(self) -> str: ...
    @staticmethod
    def deserialize(text: str, /) -> Report: ...
    def status(self, script_failed: bool, /) -> int: ...
    def cautions(self) -> list[str]: ...
    def summary(self) -> str: ...
    def describe(self, color: bool, timing: bool, /) -> str: ...
    def write(self, path: str, /) -> None: ...

class Session:
    def bind(self, key: int, number: int, /) -> None: ...
    @staticmethod
    def unbind(key: int, /) -> None: ...
    def chip(self) -> Chip: ...
    def topology(self) -> str: ...
    def places(self) -> list[tuple[list[int], int]]: ...
    def register(self, spec: KernelSpec, /) -> int: ...
    def report_refusal(self, call: int) -> tuple[str, list[str]]: ...
    def unregister(self, call: int, /) -> None: ...
    def needed_operands(self, call: int, /) -> list[bool]: ...
    def add_source(self, file: str, text: str, /) -> None: ...
    def add_waypoint(self, waypoint: Waypoint, /) -> int: ...
    def take_kinds(self, calls: list[int], /) -> list[str]: ...
    def begin_program(self, devices: list[int], has_hidden_collectives: bool, /) -> None: ...
    def stop_program(self) -> None: ...
    def end_program(self, failed: bool, /) -> tuple[str, list[str]]: ...
    def interrupt(self) -> None: ...
    def progress(self) -> tuple[int, str, int]: ...
    def findings(self, restart: FindingPolicy | None, /) -> Report: ...
    def launches(self, skip: int, /) -> Report: ...
    def result_hashes(self) -> list[tuple[str, str, int, int, int, int, int]]: ...
    def finish(self) -> None: ...

class TracedArray:
    name: str
    shape: tuple[int, ...]
    type: str
    device: int
    launch: int
    operand: int

class TracedPosition:
    device: int
    core: str
    grid_step: tuple[int, ...]
    pipeline_step: tuple[int, ...]
    loops: tuple[int, ...]

class TracedResult:
    array: int
    nodes: _Numbers
    values: bytes

class TracedLaunch:
    name: str
    line: int
    device: int
    call: int
    # Such as "x=1", and the device's number in the order of its mesh.
    place: str
    rank: int
    results: list[TracedResult]

type _Numbers = NDArray[np.integer]

class Lineage:
    PIPELINE_STEP: str
    is_full: bool
    launch_count: int
    def subscribe(self, options: SessionOptions, /) -> None: ...
    def belong_to(self, session: Session, /) -> None: ...
    def launch(self, number: int, /) -> TracedLaunch: ...
    def array(self, number: SupportsIndex, /) -> TracedArray: ...
    def position(self, number: SupportsIndex, /) -> TracedPosition: ...
    def line(self, number: SupportsIndex, /) -> tuple[str, int]: ...
    def acts_of(self, nodes: _Numbers, /) -> _Numbers: ...
    def first_parents(self, nodes: _Numbers, /) -> _Numbers: ...
    def acts_behind(self, nodes: _Numbers, /) -> _Numbers: ...
    def fields(self, acts: _Numbers, /) -> _Numbers: ...
    def sources(self, acts: _Numbers, /) -> _Numbers: ...
    def targets(self, acts: _Numbers, /) -> _Numbers: ...

def vector_target() -> str: ...
def chip_names() -> list[str]: ...
def load_chip(name_or_path: str, /) -> Chip: ...
def lower_as_open_source(ir: str, chip: str, /) -> tuple[dict[str, float], list[str]]: ...
def simulated_ops() -> list[str]: ...
def finding_kinds() -> list[str]: ...
def open_session(options: SessionOptions, /) -> Session: ...
def replay_capture(path: str, chip: str, vmem_limit_bytes: int | None, /) -> Session: ...
def launch_handler() -> object: ...
def waypoint_handler() -> object: ...
def schedule_dependent(
    policy: FindingPolicy, kernel: str, site: Site, device: int, first_seed: int, seed: int, /
) -> Report: ...
def take_coverage(session: Session, /) -> Report: ...
def drop_coverage(report: Report, /) -> None: ...
def coverage_counts(report: Report, /) -> list[tuple[int, int]]: ...
def coverage_totals(report: Report, /) -> str: ...
def coverage_summary(report: Report, /) -> list[str]: ...
def lcov(report: Report, /) -> bytes: ...
def start_afresh(session: Session, /) -> None: ...
def skip_products(session: Session, skips: bool, /) -> int: ...
def wants_color(is_terminal: bool, /) -> bool: ...
def write_file(path: str, pieces: Iterable[bytes], /) -> None: ...
def interrupt_on_signals(sessions: list[Session], /) -> None: ...
def wait_for_signal() -> int: ...
def end_wait_for_signal() -> None: ...
def is_terminating() -> bool: ...
def end_process_soon(status: int, /) -> None: ...
def die_of_signal(signal: int, /) -> NoReturn: ...
