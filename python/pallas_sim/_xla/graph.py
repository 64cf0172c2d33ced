"""One device's program as a graph of ops, with every call inlined."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

type Shape = tuple[int, ...]
# The dimensions that lie along a tile's sublanes and along its lanes. NO_DIMENSION fills in.
type Tiling = tuple[int, int]
type Place = tuple[str, int]

NO_DIMENSION = -1

# These hold a value and run nothing. A "part" is one result of an op that has several.
HOLDERS = frozenset({"parameter", "part", "empty", "barrier"})
# These compute no element, and only choose where each one is read from.
VIEWS = frozenset(
    {
        *("broadcast_in_dim", "reshape", "transpose", "reverse"),
        *("slice", "dynamic_slice", "pad", "concatenate"),
    }
)
MATMULS = frozenset({"dot_general", "convolution", "ragged_dot"})
COLLECTIVES = frozenset(
    {
        *("all_gather", "all_reduce", "all_to_all", "reduce_scatter"),
        *("collective_permute", "collective_broadcast"),
    }
)
CONTAINERS = frozenset({"while", "case"})
# These change their first operand where it lies.
UPDATES = frozenset({"dynamic_update_slice", "scatter"})
# Each of these is the root of a fusion, which may also compute its operands. A "retile" is a
# copy that leaves each element in its lane.
ROOTS = MATMULS | UPDATES | {"retile", "reduce", "reduce_window", "select_and_scatter"}
# These take their operands from memory. A "copy" changes an array's layout, or saves it from an
# update, and "unknown" stands for every op without a model.
UNFUSED = COLLECTIVES | CONTAINERS | {"kernel", "gather", "sort", "top_k", "fft", "copy", "unknown"}
_NOT_IN_LOOPS = HOLDERS | ROOTS | UNFUSED


def nowhere() -> Place:
    return "", 0


@dataclasses.dataclass(eq=False, slots=True)
class Op:
    """An op, and the array that it gives. Names are StableHLO's, unless this file explains them."""

    name: str
    operands: list["Op"]
    shape: Shape
    # As NumPy names it.
    dtype: str
    bits: int
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Finding the author's line is slow, and few ops need it.
    place: Callable[[], Place] = nowhere
    # JAX's stack of names, for a profile.
    names: Callable[[], str] = str
    # A loop's condition and body, or a branch's arms.
    bodies: tuple["Body", ...] = ()
    # The value of all its elements, where that is a known integer.
    value: int | None = None
    # The tilings that its array can be given at no cost, the likeliest first. None means any.
    tilings: tuple[Tiling, ...] | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def is_fusible(self) -> bool:
        """Whether a fusion can compute any element of it where that is needed."""
        return self.name not in _NOT_IN_LOOPS

    @property
    def overwritten(self) -> dict[int, int]:
        """For each result that takes an operand's memory, the number of that operand."""
        return {0: 0} if self.name in UPDATES else self.facts.get("aliases", {})


@dataclasses.dataclass(eq=False)
class Body:
    """The ops of a program, of a loop's trip or of a branch's arm, each after its operands."""

    ops: list[Op]
    results: list[Op]

    def all_ops(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for body in op.bodies:
                yield from body.all_ops()

    @property
    def has_kernels(self) -> bool:
        return any(op.name == "kernel" for op in self.all_ops())

    def users(self) -> dict[Op, list[Op]]:
        users: dict[Op, list[Op]] = {op: [] for op in self.ops}
        for op in self.ops:
            for operand in dict.fromkeys(op.operands):
                users[operand].append(op)
        return users


def without_dead_ops(ops: list[Op], results: list[Op]) -> Body:
    live = set(results)
    for op in reversed(ops):
        if op in live or op.facts.get("has_effect"):
            live.update(op.operands, [op])
    return Body([op for op in ops if op in live], results)
