import datetime
import enum
from collections.abc import Sequence

from pallas_sim import _engine

# A line, and then its callers.
type Lines = list[tuple[str, int]]

NEVER: int

class CoreId:
    device: int
    # 0 is a TensorCore, 1 a scalar subcore, and 2 a vector subcore.
    kind: int
    core: int
    subcore: int

class Buffer:
    name: str
    operand: int
    owner: CoreId
    space: str
    # In bits.
    width: int
    shape: list[int]
    def is_same(self, other: Buffer, /) -> bool: ...

class Ref:
    buffer: Buffer
    shape: list[int]
    type: str
    def element_at(self, bit: int, /) -> int | None: ...
    def bits_of(self, elements: Sequence[int], /) -> list[tuple[int, int]]: ...

class Value:
    type: str
    shape: list[int]
    data: bytes
    undefined: bytes

class Extent:
    first: int
    last: int
    count: int

class TransferKind(enum.Enum):
    dma = 0
    pipeline = 1
    remote = 2
    push = 3
    pull = 4
    gather = 5
    scatter = 6

class TermKind(enum.Enum):
    unknown = 0
    constant = 1
    grid = 2
    label = 3
    device = 4
    core = 5
    subcore = 6
    core_kind = 7
    cycle = 8
    add = 9
    subtract = 10
    multiply = 11
    floor_divide = 12
    modulo = 13
    equal = 14
    less = 15
    both = 16
    either = 17

class Term:
    def __init__(self, kind: TermKind, number: int, /) -> None: ...

class Trap:
    def __init__(
        self, call: int, statement: int, core: CoreId | None, condition: Sequence[Term], /
    ) -> None: ...

class Watch:
    def __init__(
        self, buffer: Buffer, bits: Sequence[tuple[int, int]], is_exact: bool, /
    ) -> None: ...

class Goal:
    def __init__(
        self, moment: int, traps: Sequence[Trap], watches: Sequence[Watch], round_ends: bool, /
    ) -> None: ...

class Write:
    watch: int
    moment: int
    moment_of_step: int
    accesses: int
    core: CoreId
    grid_step: list[int]
    cycle: int
    adds: bool
    buffer: Buffer
    extent: Extent
    bit: int
    transfer: TransferKind | None
    source: Buffer
    source_extent: Extent
    source_bit: int
    lines: Lines
    index_map: Lines

class Reason(enum.Enum):
    statement = 0
    round_end = 1
    round_begin = 2
    finding = 3
    failure = 4

class Stop:
    reason: Reason
    moment: int
    core: CoreId | None
    writes: list[Write]
    is_paused: bool
    error: str

class Kernel:
    number: int
    name: str
    lines: Lines
    def place_in_mesh(self, device: int, /) -> str: ...
    def statements(self) -> list[tuple[int, bool, bytes, Lines]]: ...

class Semaphore:
    name: str
    owner: CoreId
    counts_bytes: bool
    holds: int
    under_way: int

class Core:
    id: CoreId
    kernel: Kernel
    statement: int
    grid_step: list[int]
    cycle: int
    moment_of_step: int
    has_ended: bool
    only_launches: bool
    awaited: Semaphore | None
    wanted: int
    waits_at: Lines

class Copy:
    kind: TransferKind
    issuer: CoreId
    source: Buffer
    target: Buffer
    source_extent: Extent
    target_extent: Extent
    started_at: int
    written_at: int
    semaphore: str
    lines: Lines

class NamedRef:
    ref: Ref
    array: Ref | None

class Operand:
    maker: Op | None
    result: int
    scalar: Value | None
    ref: Ref | None

class Op:
    name: str
    lines: Lines
    kind: str
    attributes: dict[str, list[int]]
    is_load: bool
    is_store: bool
    moment: int
    accesses: int
    operands: list[Operand]
    results: list[Value]

class Cursor:
    def wait(self, patience: datetime.timedelta | float, /) -> Stop | None: ...
    def resume(self, goal: Goal, /) -> None: ...
    def pause(self) -> None: ...
    def wake(self) -> None: ...
    def cores(self) -> list[Core]: ...
    def core(self, id: CoreId, /) -> Core | None: ...
    def semaphores(self) -> list[Semaphore]: ...
    def copies(self) -> list[Copy]: ...
    def refs(self, id: CoreId, /) -> list[NamedRef]: ...
    def read(self, ref: Ref, /) -> Value: ...
    def slice(self, ref: Ref, dim: int, start: int, size: int, step: int, /) -> Ref: ...
    def reshape(self, ref: Ref, shape: Sequence[int], /) -> Ref: ...
    def bitcast(self, ref: Ref, type: str, /) -> Ref: ...
    def variable(self, id: CoreId, statement: int, label: int, /) -> int | Value | Ref | None: ...
    def last_begun(self, id: CoreId, statements: Sequence[int], moment: int, /) -> int: ...

class Recording:
    is_lost: bool
    bytes: int
    def kernels(self) -> list[Kernel]: ...

class LiveRun(Cursor):
    def __init__(self, most_kept_bytes: int, /) -> None: ...
    def debug(self, options: _engine.SessionOptions, /) -> None: ...
    def set_steered(self, is_steered: bool, /) -> None: ...
    def recording(self) -> Recording: ...
    def findings(self) -> str: ...
    def place_of_finding(self) -> tuple[CoreId | None, Lines, list[int], int]: ...
    def source(self, file: str, /) -> bytes: ...

class Search:
    def __init__(self, accesses: int, traced_core: CoreId | None, first_moment: int, /) -> None: ...

class Replay(Cursor):
    def __init__(
        self, session: _engine.Session, recording: Recording, search: Search | None, /
    ) -> None: ...
    def last_writes(self) -> list[Write | None]: ...
    def unwritten(self) -> list[bool]: ...
    def last_op(self) -> Op | None: ...
    def operand(self, id: CoreId, statement: int, label: int, /) -> Operand | None: ...
