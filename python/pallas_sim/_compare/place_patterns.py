"""What the places of a view's wrong elements have in common."""

from collections.abc import Iterator

import numpy as np

from pallas_sim._compare import words
from pallas_sim._compare.differences import Array
from pallas_sim._compare.views import View, places_of


def patterns(view: View) -> Iterator[str]:
    yield from _of_launches(view)
    if view.block is not None:
        yield from _of_blocks(view, view.block)
    yield from _within_blocks(view, view.block or view.shape)


def _of_launches(view: View) -> Iterator[str]:
    if len(view.launches) < 2:
        return
    wrong = words.along(view.wrong, 0)
    devices = {view.launches[launch].device for launch in wrong}
    count = len({launch.device for launch in view.launches})
    if len(devices) < count:
        yield f"only on {words.devices(devices, places_of(view.launches))}, of {count}"
    elif len(wrong) < len(view.launches):
        yield f"only in {words.some([view.launch_name(launch) for launch in wrong])}"
    else:
        yield "on every device" if count > 1 else "in every launch"


def _of_blocks(view: View, block: words.Index) -> Iterator[str]:
    by_launch = view.any_in_blocks(view.wrong, block)
    wrong, seen = by_launch.any(0), view.any_in_blocks(view.seen, block).any(0)
    if (by_launch[words.along(by_launch, 0)] != wrong).any():
        yield "not the same blocks in each launch"
        return
    if np.array_equal(wrong, seen):
        if np.count_nonzero(seen) > 1:
            yield "every block"
        return
    choices = [(d, words.along(wrong, d)) for d in range(wrong.ndim)]
    choices = [(d, used) for d, used in choices if len(used) < len(words.along(seen, d))]
    chosen = seen.copy()
    for d, used in choices:
        chosen &= np.isin(np.indices(seen.shape, sparse=True)[d], used)
    listed = words.indices("block", map(tuple, np.argwhere(wrong).tolist()))
    if len(choices) == 1 and np.array_equal(wrong, chosen):
        [(d, used)] = choices
        which = _which(used, seen.shape[d])
        is_partial = view.shape[d] % block[d] != 0 and used.tolist() == [seen.shape[d] - 1]
        if which:
            lines = "" if np.count_nonzero(wrong) == len(used) else _of_lines(d, seen.shape)
            yield f"only {which}{lines}{', which is partial' * is_partial}: {listed}"
            return
    long = [d for d, size in enumerate(seen.shape) if size > 1]
    if len(long) == 2:
        grid = np.indices(seen.shape, sparse=True)
        if np.array_equal(wrong, seen & (grid[long[0]] != grid[long[1]])):
            yield f"every block that is not on the diagonal: {listed}"
            return
    yield f"only {listed}, of {np.count_nonzero(seen):,}"


def _which(used: Array, count: int) -> str:
    all_ = np.arange(count)
    names = {
        "the last block": all_[-1:],
        "the first block": all_[:1],
        "the blocks after the first": all_[1:],
        "the blocks before the last": all_[:-1],
    }
    if len(used) > 1:
        names |= {"the odd blocks": all_[1::2], "the even blocks": all_[::2]}
    return next((name for name, its in names.items() if np.array_equal(its, used)), "")


def _of_lines(dimension: int, grid: words.Index) -> str:
    if dimension == len(grid) - 1:
        return " of each row"
    is_column = dimension == len(grid) - 2 and grid[-1] > 1
    return " of each column" if is_column else f" along dimension {dimension}"


def _within_blocks(view: View, block: words.Index) -> Iterator[str]:
    rank = len(block)
    blocks = view.any_in_blocks(view.wrong, block)
    wrong, seen = (view.in_blocks(marks, block)[blocks] for marks in (view.wrong, view.seen))
    parts, chosen = [], seen
    for d in range(rank):
        used = words.along(wrong, 1 + d)
        count = len(words.along(seen, 1 + d))
        # Some elements are right by chance.
        if len(used) < count and (2 * len(used) <= count or len(set(np.diff(used))) == 1):
            chosen = chosen & np.isin(np.indices(block, sparse=True)[d], used)
            noun = {1: "column" if rank > 1 else "element", 2: "row"}.get(rank - d)
            text = _evenly(noun or "position", used, block[d])
            parts.append(text if noun else f"{text} of dimension {d}")
    # Scattered errors miss some rows, too.
    if parts and 2 * np.count_nonzero(wrong) > np.count_nonzero(chosen):
        whose = f" of {'each' if len(wrong) > 1 else 'that'} block" if view.block else ""
        yield f"only {', '.join(parts)}{whose}"


def _evenly(noun: str, used: Array, count: int) -> str:
    steps = set(np.diff(used).tolist())
    if len(used) > 2 and len(steps) == 1 and steps != {1}:
        return f"{noun}s {used[0]}:{min(used[-1] + min(steps), count)}:{min(steps)}"
    return words.numbered(noun, used)
