"""A result's elements, laid out as they were in the output of the kernel that they come from."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from pallas_sim import _engine
from pallas_sim._compare import words
from pallas_sim._compare.acts import Acts, Kind, distinct
from pallas_sim._compare.differences import Array, Difference
from pallas_sim._compare.words import Box, Index
from pallas_sim._jax.origins import Origins

# A view leaves out launches beyond this many elements.
_MOST_ELEMENTS = 1 << 25
_LEAST_IN_A_BLOCK = 8


@dataclasses.dataclass(eq=False)
class View:
    """Its arrays have one dimension for the launches, and then those of the output."""

    difference: Difference
    name: str
    # For each element, where it is in the flattened result, or -1 if it is not there.
    places: Array
    # These two are empty for a result that is not traced to a kernel. The nodes are the lineage's.
    launches: list[_engine.TracedLaunch] = dataclasses.field(default_factory=list)
    nodes: Array = dataclasses.field(default_factory=lambda: np.empty(0, np.uint32))
    # The shape of the blocks that the kernel writes the output in, if those make a grid.
    block: Index | None = None
    launches_left_out: int = 0

    @staticmethod
    def of_result(difference: Difference) -> "View":
        places = np.arange(difference.got.size).reshape(1, *difference.got.shape or (1,))
        return View(difference, difference.name, places)

    @property
    def shape(self) -> Index:
        return tuple(self.places.shape[1:])

    @functools.cached_property
    def is_result(self) -> bool:
        """Whether it has all of the result's elements, in their own order."""
        places = self.places.ravel()
        is_whole = places.size == self.difference.got.size and places[0] == 0
        return bool(is_whole and (places[1:] > places[:-1]).all())

    @functools.cached_property
    def seen(self) -> Array:
        return self.places >= 0

    @functools.cached_property
    def wrong(self) -> Array:
        return self._take(self.difference.wrong, False)

    @functools.cached_property
    def got(self) -> Array:
        return self._take(self.difference.got, 0)

    @functools.cached_property
    def want(self) -> Array:
        return self._take(self.difference.want, 0)

    def _take(self, result: Array, otherwise: int) -> Array:
        if self.is_result:
            return result.reshape(self.places.shape)
        return np.where(self.seen, result.ravel()[self.places], otherwise)

    def in_blocks(self, array: Array, block: Index) -> Array:
        """Its dimensions become the launch, the block's index, and the index within the block."""
        grid = [-(-size // side) for size, side in zip(self.shape, block, strict=True)]
        missing = [
            (0, n * side - size) for n, side, size in zip(grid, block, self.shape, strict=True)
        ]
        padded = np.pad(array, [(0, 0), *missing]) if np.any(missing) else array
        split = padded.reshape(len(array), *np.ravel([grid, block], "F"))
        return split.transpose(0, *range(1, split.ndim, 2), *range(2, split.ndim, 2))

    def any_in_blocks(self, marks: Array, block: Index) -> Array:
        return np.asarray(self.in_blocks(marks, block).any(tuple(range(-len(block), 0))))

    def box_of(self, index: Index, block: Index) -> Box:
        begin = np.multiply(index, block)
        return Box(tuple(begin.tolist()), tuple(np.minimum(begin + block, self.shape).tolist()))

    def launch_name(self, launch: int) -> str:
        """What tells it from the others, such as "device 2". It is empty if there are none."""
        devices = [one.device for one in self.launches]
        if len(devices) < 2:
            return ""
        device = devices[launch]
        parts = [words.devices([device], places_of(self.launches))] * (len(set(devices)) > 1)
        parts += [f"launch {devices[:launch].count(device)}"] * (devices.count(device) > 1)
        return ", ".join(parts)

    def of_launch(self, launch: int) -> str:
        return f" of {name}" if (name := self.launch_name(launch)) else ""


def places_of(launches: Iterable[_engine.TracedLaunch]) -> dict[int, str]:
    """Each device's place in its mesh."""
    return {launch.device: launch.place for launch in launches}


def views_of(
    difference: Difference, tags: Array, origins: Origins, lineage: _engine.Lineage
) -> Iterator[View]:
    """One for each output of a kernel that wrong elements come from."""
    outputs, elements = origins.locate(tags.ravel())
    order = np.argsort(outputs, kind="stable")
    counts = np.bincount(outputs + 1)
    wrong = difference.wrong.ravel()
    groups: dict[tuple[int, int], list[tuple[_engine.TracedLaunch, Array]]] = {}
    for output, places in enumerate(np.split(order, np.cumsum(counts))[1:-1]):
        if places.size:
            number, result = origins.outputs[output]
            launch = lineage.launch(number)
            groups.setdefault((launch.call, result), []).append((launch, places))
    for (_, result), members in groups.items():
        if not any(wrong[places].any() for _, places in members):
            continue
        array = lineage.array(members[0][0].results[result].array)
        size = math.prod(array.shape)
        left_out = max(0, len(members) - max(1, _MOST_ELEMENTS // size))
        if left_out:
            members = sorted(members, key=lambda member: not wrong[member[1]].any())[:-left_out]
        members.sort(key=lambda member: member[0].rank)
        all_places = np.full((len(members), size), -1)
        nodes = np.zeros((len(members), size), np.uint32)
        for i, (launch, places) in enumerate(members):
            # Of the places that one element is broadcast to, a wrong one stands for it.
            for chosen in (places, places[wrong[places]]):
                all_places[i, elements[chosen]] = chosen
            if (known := launch.results[result].nodes).size:
                nodes[i] = known
        shape = array.shape or (1,)
        yield View(
            difference,
            array.name,
            all_places.reshape(-1, *shape),
            [launch for launch, _ in members],
            nodes.reshape(-1, *shape),
            _block_of(lineage, nodes, array.shape),
            left_out,
        )


def _block_of(lineage: _engine.Lineage, nodes: Array, shape: Index) -> Index | None:
    """The last copies to an output give its blocks, or else the stores before one copy of all."""
    level = distinct(nodes)
    while level.size and shape:
        acts = Acts(lineage, np.unique(lineage.acts_of(level)))
        if any(lineage.array(array).shape != shape for array in np.unique(acts.target)):
            return None
        exact, begins, ends = acts.regions(lineage.targets, len(shape))
        block = (ends - begins).max(0)
        if tuple(block) != shape:
            is_grid = (
                block.prod() >= _LEAST_IN_A_BLOCK and exact.all() and not (begins % block).any()
            )
            return tuple(block.tolist()) if is_grid else None
        if (acts.kind == Kind.STORE).any():
            return None
        level = distinct(lineage.first_parents(level))
    return None
