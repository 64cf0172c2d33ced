"""The native engine. python/extension/module.cc defines it, and the C++ headers document it."""

import enum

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
    def __init__(self, kind: str, file: str, line: int, kernel: str, /) -> None: ...

class FindingPolicy:
    def __init__(self, strict: bool, allow: list[AllowRule], /) -> None: ...

class MatmulPrecision(enum.Enum):
    host = 0
    device = 1

class EngineOptions:
    seed: int
    precision: MatmulPrecision
    timing_only: bool
    track_undefined: bool
    spin_budget: int
    threads: int

class RecorderOptions:
    trace_path: str
    html_path: str
    kernel_glob: str
    devices: list[int]
    from_seconds: float
    to_seconds: float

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

class Session:
    id: int
    def chip(self) -> Chip: ...
    def topology(self) -> str: ...
    def places(self) -> list[tuple[list[int], int]]: ...
    def register(self, spec: KernelSpec, /) -> int: ...
    def report_refusal(self, call: int) -> str: ...
    def unregister(self, call: int, /) -> None: ...
    def needed_operands(self, call: int, /) -> list[bool]: ...
    def take_held_error(self) -> str: ...
    def progress(self) -> tuple[int, str, int]: ...
    def findings_json(self) -> str: ...
    def kernels_json(self, skip: int, /) -> str: ...
    def restart_findings(self, policy: FindingPolicy, /) -> None: ...
    def result_hashes(self) -> list[tuple[str, str, int, int, int, int, int]]: ...
    def finish(self) -> None: ...

def chip_names() -> list[str]: ...
def load_chip(name_or_path: str, /) -> Chip: ...
def simulated_ops() -> list[str]: ...
def finding_kinds() -> list[str]: ...
def open_session(options: SessionOptions, /) -> Session: ...
def replay_capture(path: str, chip: str, vmem_limit_bytes: int | None, /) -> Session: ...
def interrupt_on_sigint(session: Session | None, /) -> None: ...
def launch_handler() -> object: ...
