"""The stores and copies that the engine has taken down; see traces/lineage/history.h."""

import enum
from collections.abc import Callable, Iterator

import numpy as np

from pallas_sim import _engine
from pallas_sim._compare.differences import Array


class Kind(enum.IntEnum):
    NONE = 0
    STORE = 1
    COPY = 2
    PIPELINE_COPY = 3
    READ = 4


def distinct(nodes: Array) -> Array:
    """Those that are not 0, sorted. Most of an array's nodes are the same as the one before."""
    flat = nodes.ravel()
    found = np.unique(np.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]]))
    return np.asarray(found[found != 0])


class Acts:
    """Some of them, with an array for each field."""

    def __init__(self, lineage: _engine.Lineage, numbers: Array) -> None:
        self.lineage = lineage
        self.numbers = np.ascontiguousarray(numbers, np.uint32)
        fields = lineage.fields(self.numbers).reshape(-1, 5).T
        self.kind, self.line, self.position, self.source, self.target = fields

    @staticmethod
    def behind(lineage: _engine.Lineage, nodes: Array) -> "Acts":
        """All that the nodes have their data from."""
        return Acts(lineage, lineage.acts_behind(distinct(nodes)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: Array) -> "Acts":
        return Acts(self.lineage, self.numbers[chosen])

    def by(self, keys: Array) -> Iterator["Acts"]:
        """Groups those with equal keys, in the order of each group's first."""
        _, firsts = np.unique(keys, return_index=True)
        return (self[keys == keys[first]] for first in sorted(firsts))

    def of_inputs(self) -> "Acts":
        """Those that read an operand of a launch."""
        operands = [a for a in np.unique(self.source) if self.lineage.array(a).operand >= 0]
        return self[np.isin(self.source, operands)]

    def regions(self, end: Callable[[Array], Array], rank: int) -> tuple[Array, Array, Array]:
        """For each, whether it fills its slice of the array at one end, and that slice's bounds."""
        rows = end(self.numbers).reshape(len(self), 1 + 2 * rank)
        return rows[:, 0] != 0, rows[:, 1 : 1 + rank], rows[:, 1 + rank :]


def writers_of(lineage: _engine.Lineage, nodes: Array) -> tuple[Acts, Acts]:
    """The acts that put the nodes' data in place, and the copies that have carried it on since.

    The first are stores, and copies of what no kernel has written, such as an input.
    """
    makers: list[Array] = [np.empty(0, np.uint32)]
    carriers = makers[:]
    level = distinct(nodes)
    while level.size:
        acts, parents = Acts(lineage, lineage.acts_of(level)), lineage.first_parents(level)
        carries = (acts.kind != Kind.STORE) & (parents != 0)
        makers.append(acts.numbers[~carries])
        carriers.append(acts.numbers[carries])
        level = np.unique(parents[carries])
    first, later = (Acts(lineage, np.unique(np.concatenate(x))) for x in (makers, carriers))
    return first, later
