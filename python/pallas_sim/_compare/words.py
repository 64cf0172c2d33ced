"""Indices, slices, steps and lines as the kernel's author would write them."""

import dataclasses
import linecache
import math
import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pallas_sim._compare.differences import Array

type Index = tuple[int, ...]

_MOST_LISTED = 8
_LONGEST_QUOTE = 72


@dataclasses.dataclass(frozen=True)
class Box:
    """A slice of an array."""

    begin: Index
    end: Index

    @staticmethod
    def around(marks: Array) -> "Box":
        """The least that has all the marked elements, of which there must be one."""
        used = [along(marks, axis) for axis in range(marks.ndim)]
        return Box(tuple(int(u[0]) for u in used), tuple(int(u[-1]) + 1 for u in used))

    @property
    def size(self) -> int:
        return math.prod(end - begin for begin, end in zip(self.begin, self.end, strict=True))

    @property
    def window(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.begin, self.end))

    def __str__(self) -> str:
        return f"[{', '.join(map(span, self.begin, self.end))}]" if self.begin else ""


def along(marks: Array, axis: int) -> Array:
    """The indices of one dimension that have a marked element."""
    return np.flatnonzero(marks.any(tuple(d for d in range(marks.ndim) if d != axis)))


def span(begin: int, end: int) -> str:
    return str(begin) if end == begin + 1 else f"{begin}:{end}"


def region(name: str, marks: Array) -> str:
    box = Box.around(marks)
    return f"{'' if box.size == np.count_nonzero(marks) else 'part of '}{name}{box}"


def index(numbers: Iterable[int]) -> str:
    """As findings and timelines give a grid step."""
    return f"({', '.join(map(str, numbers))})"


def some(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else noun + "s"


def indices(noun: str, found: Iterable[Index]) -> str:
    """Such as "blocks (0, 1), (1, 1)", or for many that fill a slice "blocks (0:16, 1)"."""
    all_ = sorted(set(found))
    listed = some([index(one) for one in all_])
    if len(all_) > _MOST_LISTED and len(set(map(len, all_))) == 1:
        box = Box(tuple(np.min(all_, 0).tolist()), tuple((np.max(all_, 0) + 1).tolist()))
        listed = f"({str(box)[1:-1]})" if box.size == len(all_) else listed
    return f"{plural(noun, len(all_))} {listed}"


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """Such as "devices 0, 2" or "rows 4 to 7"."""
    all_ = sorted(set(map(int, numbers)))
    runs = np.split(all_, np.flatnonzero(np.diff(all_) > 1) + 1)
    parts = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"{plural(noun, len(all_))} {some(parts)}"


def devices(found: Iterable[int], places: Mapping[int, str]) -> str:
    """A single one comes with its place in the mesh, as in findings."""
    all_ = set(found)
    in_mesh = places.get(min(all_), "") if len(all_) == 1 else ""
    return numbered("device", all_) + f" ({in_mesh})" * bool(in_mesh)


def place(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}" if line else "an unknown line"


def quoted(file: str, line: int) -> str:
    """The place, and its source."""
    source = linecache.getline(file, line).strip()
    if len(source) > _LONGEST_QUOTE:
        source = source[:_LONGEST_QUOTE] + "..."
    return f"{place(file, line)}  {source}".rstrip()


def number(value: float) -> str:
    return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.7g}"


def table(rows: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Each heading stands beside the first of its lines, and is left out if it has none."""
    return "\n".join(
        f"  {'' if i else heading:<12}{line}"
        for heading, lines in rows
        for i, line in enumerate(lines)
    )
