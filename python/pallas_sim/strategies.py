"""Hypothesis strategies for what kernels take, for `pallas_sim.search` or for `hypothesis.given`.

All arrays are NumPy's, of int32. They lean to what breaks kernels: empty, one, full, and next to a
multiple of `block`. Without a `block`, that is any power of two. They shrink towards empty.

Where a size is a strategy, the shape varies, and each shape costs a compilation.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pallas_sim._errors import UsageError
from pallas_sim._search import require_hypothesis

require_hypothesis()

from hypothesis import strategies as st  # noqa: E402

__all__ = ["group_sizes", "length", "lengths", "offsets", "page_tables", "routing_ids"]

type Size = int | st.SearchStrategy[int]
type Array = NDArray[np.int32]

# The first is what shrinks best.
_EDGES = ("any", "any", "any", "least", "least", "one more", "most", "before", "at", "past", "past")
# A table is made of a seed, since Hypothesis allows an input only some thousand choices.
_SEEDS = st.integers(0, 2**32 - 1)


@st.composite
def length(draw: st.DrawFn, most: Size, *, least: int = 0, block: int | None = None) -> int:
    """One integer from `least` to `most`."""
    return _length(draw, least, _size(draw, "most", most, least), block)


@st.composite
def lengths(
    draw: st.DrawFn, count: Size, most: Size, *, least: int = 0, block: int | None = None
) -> Array:
    """The lengths of `count` sequences, each from `least` to `most`."""
    count, most = _size(draw, "count", count), _size(draw, "most", most, least)
    return np.array([_length(draw, least, most, block) for _ in range(count)], np.int32)


@st.composite
def group_sizes(
    draw: st.DrawFn,
    count: Size,
    total: Size,
    *,
    exact: bool = True,
    least: int = 0,
    block: int | None = None,
) -> Array:
    """`count` sizes from `least` up, that add up to `total`, or to no more unless `exact`."""
    count = _size(draw, "count", count, 1)
    spare = _size(draw, "total", total, count * least) - count * least
    sizes: list[int] = []
    for _ in range(count - 1 if exact else count):
        # Half of them end next to a block's edge, and do not just have such a size.
        start = sum(sizes) if draw(st.booleans()) else 0
        # Otherwise the first few of many would always take all.
        room = spare if draw(st.booleans()) else min(spare, 2 * spare // (count - len(sizes)) + 1)
        sizes.append(_length(draw, start + least, start + least + room, block) - start)
        spare -= sizes[-1] - least
    return np.array([*sizes, least + spare] if exact else sizes, np.int32)


def offsets(
    count: Size, total: Size, *, exact: bool = False, least: int = 0, block: int | None = None
) -> st.SearchStrategy[Array]:
    """Where `count` sequences begin, from 0, and where the last ends. See `group_sizes`."""
    sizes = group_sizes(count, total, exact=exact, least=least, block=block)
    return sizes.map(lambda each: np.cumsum([0, *each], dtype=np.int32))


@st.composite
def page_tables(
    draw: st.DrawFn, sequences: Size, pages_per_sequence: Size, pages: Size, *, shared: bool = False
) -> Array:
    """A row of page numbers, from 0 to `pages - 1`, for each sequence.

    No page comes twice, unless `shared`. They are in order, reversed from the last, or scattered.
    """
    rows = _size(draw, "sequences", sequences)
    columns = _size(draw, "pages_per_sequence", pages_per_sequence)
    pages = _size(draw, "pages", pages, 1 if shared else rows * columns)
    orders = ("ascending", "descending", "scattered", *(("prefix", "one page") if shared else ()))
    order, generator = draw(st.sampled_from(orders)), np.random.default_rng(draw(_SEEDS))
    numbers = {"ascending": np.arange(pages), "descending": np.arange(pages)[::-1]}.get(order)
    numbers = generator.permutation(pages) if numbers is None else numbers
    table = np.resize(numbers[:1] if order == "one page" else numbers, (rows, columns))
    if order == "prefix":
        common = _length(draw, 0, columns, None)
        table[:, :common] = table[:1, :common]
    return table.astype(np.int32)


@st.composite
def routing_ids(
    draw: st.DrawFn, tokens: Size, experts: Size, *, top_k: int = 1, block: int | None = None
) -> Array:
    """For each token, `top_k` different experts from 0 to `experts - 1`: shape (tokens, top_k).

    The numbers of tokens that choose each expert first are `group_sizes`.
    """
    tokens, top_k = _size(draw, "tokens", tokens), _size(draw, "top_k", top_k, 1)
    experts = _size(draw, "experts", experts, top_k)
    # Reversed, they shrink towards expert 0.
    loads = draw(group_sizes(experts, tokens, block=block))[::-1]
    first = np.repeat(np.arange(experts), loads)[:, None]
    # With neighbours as the further choices, some experts stay without tokens.
    distances: Any = np.arange(top_k)
    generator = np.random.default_rng(draw(_SEEDS))
    if draw(st.booleans()):
        first = generator.permutation(first)
    if draw(st.booleans()):
        others = generator.random((tokens, experts - 1)).argsort(axis=1)[:, : top_k - 1] + 1
        distances = np.pad(others, ((0, 0), (1, 0)))
    return np.asarray((first + distances) % experts, np.int32)


def _size(draw: st.DrawFn, name: str, size: Size, least: int = 0) -> int:
    value = draw(size) if isinstance(size, st.SearchStrategy) else size
    if not isinstance(value, int | np.integer) or not least <= value < 2**31:
        raise UsageError(f"{name} must be an integer from {least} to 2**31 - 1: {value!r}")
    return int(value)


def _length(draw: st.DrawFn, least: int, most: int, block: int | None) -> int:
    """The value is always the last choice, so it stays as it is when the edge shrinks to "any"."""
    edge = draw(st.sampled_from(_EDGES))
    if block is None:
        boundary = 1 << draw(st.integers(0, most.bit_length()))
    else:
        block = _size(draw, "block", block, 1)
        boundary = block * draw(st.integers(least // block + 1, most // block + 1))
    values = {"least": least, "one more": least + 1, "most": most}
    values |= {"before": boundary - 1, "at": boundary, "past": boundary + 1}
    if edge in values:
        least = most = min(max(values[edge], least), most)
    return draw(st.integers(least, most))
