"""Which lines and steps wrote the wrong elements of a view, and what those steps read."""

import collections
import math
from collections.abc import Iterator, Mapping

import numpy as np

from pallas_sim import _engine, _terminal
from pallas_sim._compare import words
from pallas_sim._compare.acts import Acts, Kind, distinct, writers_of
from pallas_sim._compare.differences import Array
from pallas_sim._compare.views import View
from pallas_sim._compare.words import Box
from pallas_sim._jax.origins import Origins

_MOST_LINES = 8
_MOST_BLOCKS = 3
_MOST_SLICES = 3
# An input beyond this size is not searched for the parts that nothing reads.
_MOST_ELEMENTS = 1 << 27


class Writers:
    def __init__(
        self, view: View, lineage: _engine.Lineage, origins: Origins, places: Mapping[int, str]
    ) -> None:
        """`places` has the devices that ran kernels."""
        self._view, self._lineage, self._places = view, lineage, places
        self._origins = origins
        self._has_devices = list(places) != [0]
        self._nodes = distinct(view.nodes[view.wrong])
        self._makers, self._carriers = writers_of(lineage, self._nodes)
        self._behind = Acts.behind(lineage, self._nodes)

    def rows(self, *, with_blocks: bool) -> list[tuple[str, list[str]]]:
        behind, carriers = self._behind, self._carriers
        earlier = behind[~np.isin(behind.numbers, [*self._makers.numbers, *carriers.numbers])]
        # A pipeline's fetches are among the reads.
        earlier = earlier[(earlier.kind == Kind.STORE) | (earlier.kind == Kind.COPY)]
        earlier = earlier[~np.isin(earlier.numbers, earlier.of_inputs().numbers)]
        unwritten = int(np.count_nonzero(self._view.nodes[self._view.wrong] == 0))
        none = [f"no line writes {_terminal.counted(unwritten, 'wrong element')}"] * (unwritten > 0)
        return [
            ("written by", none + self._lines(self._makers)),
            ("then", self._lines(carriers)),
            ("before that", self._lines(earlier)),
            ("inputs", [*self._reads(behind, in_full=True), *self._unused()]),
            ("upstream", list(self._upstream())),
            ("blocks", list(self._blocks()) if with_blocks else []),
        ]

    def patterns(self) -> Iterator[str]:
        """What the wrong elements have in common, and the right ones lack."""
        view, lineage = self._view, self._lineage
        right = np.setdiff1d(distinct(view.nodes[view.seen]), self._nodes)
        if not right.any() or not len(self._makers):
            return
        stores = self._behind[np.isin(self._behind.kind, [Kind.STORE, Kind.COPY])]
        own = np.setdiff1d(stores.line, Acts.behind(lineage, right).line)
        if own.size:
            lines = words.some([words.place(*lineage.line(line)) for line in own])
            yield f"only wrong elements depend on {lines}"
        cores, others = (
            {lineage.position(position).core for position in np.unique(acts.position)}
            for acts in (self._makers, writers_of(lineage, right)[0])
        )
        if len(cores) == 1 and others and not others & cores:
            yield f"only what {cores.pop()} writes"

    def _lines(self, acts: Acts) -> list[str]:
        groups = list(acts.by(acts.line * len(Kind) + acts.kind))
        lines = []
        for group in groups[-_MOST_LINES:]:
            lines.append(words.quoted(*self._lineage.line(group.line[0])))
            lines.append(f"  {self._deed(group)}{self._when(group)}")
        more = len(groups) - _MOST_LINES
        return [f"({_terminal.counted(more, 'earlier line')}, and)"] * (more > 0) + lines

    def _deed(self, acts: Acts) -> str:
        sources, targets = (
            words.some(
                list(dict.fromkeys(f"`{self._lineage.array(a).name}`" for a in np.unique(x)))
            )
            for x in (acts.source, acts.target)
        )
        if acts.kind[0] == Kind.STORE:
            return f"stores to {targets}"
        # An `emit_pipeline` names its buffers after their arrays.
        is_pipeline = acts.kind[0] == Kind.PIPELINE_COPY or sources.startswith("`blocks(")
        if is_pipeline and not len(acts.of_inputs()):
            is_empty = np.isin(acts.numbers, self._makers.numbers).any()
            return f"writes {targets} back" + ", with nothing stored to it," * bool(is_empty)
        pairs = np.unique([acts.source, acts.target], axis=1).T
        ends = [[self._lineage.array(array).device for array in pair] for pair in pairs]
        receivers = [target for source, target in ends if source != target]
        far = f" of {words.devices(receivers, self._places)}," if receivers else ""
        return f"copies {sources} to {targets}{far}"

    def _when(self, acts: Acts) -> str:
        positions = [self._lineage.position(number) for number in np.unique(acts.position)]
        parts = [
            f" {preposition} {words.indices(noun, found)}"
            for preposition, noun, found in (
                ("at", "grid step", [p.grid_step for p in positions if p.grid_step]),
                (
                    "at emit_pipeline's",
                    "grid step",
                    [p.pipeline_step for p in positions if p.pipeline_step],
                ),
                ("in", "loop iteration", [p.loops for p in positions if p.loops]),
            )
            if found
        ]
        if self._has_devices:
            parts.append(f" on {words.devices((p.device for p in positions), self._places)}")
        cores = list(dict.fromkeys(position.core for position in positions))
        if cores != ["tensor core 0"]:
            parts.append(f" on {cores[0] if len(cores) == 1 else f'{len(cores)} cores'}")
        return ",".join(parts)

    def _reads(self, acts: Acts, *, in_full: bool) -> Iterator[str]:
        reads = acts.of_inputs()
        arrays = {number: self._lineage.array(number) for number in np.unique(reads.source)}
        kinds = {number: (a.operand, a.name, a.shape) for number, a in arrays.items()}
        for kind in sorted(set(kinds.values())):
            group = reads[np.isin(reads.source, [n for n in kinds if kinds[n] == kind])]
            text = self._slices(group, *kind[1:], in_full)
            if self._has_devices:
                owners = (arrays[number].device for number in np.unique(group.source))
                text += f" of {words.devices(owners, self._places)}"
            lines = [words.place(*self._lineage.line(line)) for line in np.unique(group.line)]
            yield text + f", by {words.some(lines)}" * in_full

    def _slices(self, reads: Acts, name: str, shape: words.Index, with_blocks: bool) -> str:
        exact, begins, ends = reads.regions(self._lineage.sources, len(shape))
        boxes = _boxes(begins, ends)
        hull = Box(tuple(begins.min(0).tolist()), tuple(ends.max(0).tolist()))
        if sum(box.size for box in boxes) >= hull.size and _covered(shape, boxes, hull):
            boxes = [hull]
        text = words.some([f"{name}{box}" for box in boxes], _MOST_SLICES)
        text = text if exact.all() else f"part of {text}"
        block = self._lineage.array(reads.target[0]).shape
        is_blocked = (reads.kind == Kind.PIPELINE_COPY).all() and len(block) == len(shape)
        if with_blocks and is_blocked and block != shape and not (begins % block).any():
            text += f": {words.indices('block', map(tuple, (begins // block).tolist()))}"
        return text

    def _unused(self) -> Iterator[str]:
        """The parts of inputs that go into no element of the output, if they make a slice."""
        view, told = self._view, set()
        if view.launches_left_out:
            return
        reads = Acts.behind(self._lineage, view.nodes).of_inputs()
        for group in reads.by(reads.source):
            array = self._lineage.array(group.source[0])
            is_read = group.source[0] in self._behind.source
            if not is_read or array.name in told or math.prod(array.shape) > _MOST_ELEMENTS:
                continue
            told.add(array.name)
            boxes = _boxes(*group.regions(self._lineage.sources, len(array.shape))[1:])
            unused = ~_marked(array.shape, boxes)
            if unused.any() and (box := Box.around(unused)).size == np.count_nonzero(unused):
                whose = f" of {words.devices([array.device], self._places)}" * self._has_devices
                yield f"nothing of {array.name}{box}{whose} goes into `{view.name}`"

    def _upstream(self) -> Iterator[str]:
        """The lines of earlier kernels that wrote what was read of the inputs."""
        lineage, reads = self._lineage, self._behind.of_inputs()
        found: dict[tuple[str, str, int], list[Array]] = collections.defaultdict(list)
        for group in reads.by(reads.source):
            array = lineage.array(group.source[0])
            if (tags := self._origins.operands.get((array.launch, array.operand))) is None:
                continue
            boxes = _boxes(*group.regions(lineage.sources, len(array.shape))[1:])
            outputs, elements = self._origins.locate(
                tags.ravel()[_marked(array.shape, boxes).ravel()]
            )
            for output in np.unique(outputs[outputs >= 0]):
                number, result = self._origins.outputs[output]
                launch = lineage.launch(number)
                if (nodes := launch.results[result].nodes).size:
                    found[array.name, launch.name, launch.line].append(
                        nodes[elements[outputs == output]]
                    )
        for (name, kernel, line), parts in found.items():
            yield f"`{name}` comes from the kernel `{kernel}` at {words.place(*lineage.line(line))}"
            yield from self._lines(writers_of(lineage, np.concatenate(parts))[0])

    def _blocks(self) -> Iterator[str]:
        """What went into each of the first wrong blocks, if there are several."""
        view = self._view
        block = view.block or view.shape
        found = np.argwhere(view.any_in_blocks(view.wrong, block)).tolist()
        if len(found) < 2:
            return
        for launch, *index in found[:_MOST_BLOCKS]:
            box = view.box_of(tuple(index), block)
            wrong = view.wrong[launch][box.window]
            nodes = view.nodes[launch][box.window][wrong]
            names = [view.launch_name(launch), f"block {words.index(index)}" * bool(view.block)]
            yield (
                f"{', '.join(filter(None, names))}: {view.name}{box}, "
                f"{np.count_nonzero(wrong):,} of {box.size:,} wrong"
            )
            makers = writers_of(self._lineage, nodes)[0]
            for group in list(makers.by(makers.line))[:_MOST_SLICES]:
                line = words.place(*self._lineage.line(group.line[0]))
                yield f"  written by {line}{self._when(group)}"
            if reads := list(self._reads(Acts.behind(self._lineage, nodes), in_full=False)):
                yield f"  from {'; '.join(reads)}"
        if len(found) > _MOST_BLOCKS:
            yield f"and {len(found) - _MOST_BLOCKS:,} more"


def _boxes(begins: Array, ends: Array) -> list[Box]:
    pairs = zip(map(tuple, begins.tolist()), map(tuple, ends.tolist()), strict=True)
    return [Box(*pair) for pair in dict.fromkeys(pairs)]


def _marked(shape: words.Index, boxes: list[Box]) -> Array:
    marks = np.zeros(shape, bool)
    for box in boxes:
        marks[box.window] = True
    return marks


def _covered(shape: words.Index, boxes: list[Box], hull: Box) -> bool:
    return math.prod(shape) <= _MOST_ELEMENTS and bool(_marked(shape, boxes)[hull.window].all())
