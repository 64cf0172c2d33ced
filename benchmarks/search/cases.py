"""Other projects' kernels, each with a strategy that keeps to its documented preconditions.

A case gives a strategy, a function that launches the kernel, and one that checks its result. The
floats are fixed, and a few shapes and static options are drawn, since each costs a compilation.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

from pallas_sim import strategies

LANES = 128


@dataclasses.dataclass(frozen=True)
class Case:
    chip: str
    strategy: st.SearchStrategy[tuple[Any, ...]]
    launch: Callable[..., Any]
    # It gets the result, and then the arguments.
    check: Callable[..., None]


@functools.cache
def numbers(dtype: str, *shape: int) -> Any:
    """Small whole numbers, whose products and sums are exact."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(jnp.dtype(dtype))


def as_floats(array: Any) -> Any:
    return np.asarray(array).astype(np.float32)


def tokamax(name: str) -> Any:
    return importlib.import_module(f"tokamax._src.ops.{name}")


def ragged_paged_attention() -> Case:
    """As `dynamic_validate_inputs` asks: 0 < q_len <= kv_len, and the lengths fit the tables."""
    from jax.experimental.pallas.ops.tpu.ragged_paged_attention import kernel

    sequences, tokens, page, pages, heads = 4, 64, 16, 40, 4

    @st.composite
    def inputs(draw: st.DrawFn) -> tuple[Any, ...]:
        dtype, columns, kv_block, q_block, window = draw(
            st.sampled_from(
                [
                    ("float32", 8, 2, 16, None),
                    ("bfloat16", 6, 4, 8, None),
                    ("bfloat16", 8, 8, 32, 24),
                    ("float32", 7, 3, 24, 5),
                ]
            )
        )
        count = draw(st.integers(0, sequences))
        starts = [0]
        if count:
            starts = list(draw(strategies.offsets(count, tokens, least=1, block=q_block)))
        kv_lens = [
            draw(strategies.length(columns * page, least=int(q_len), block=page))
            for q_len in np.diff(starts)
        ]
        return (
            (dtype, kv_block, q_block, window),
            np.pad(np.array(kv_lens, np.int32), (0, sequences - count)),
            draw(strategies.page_tables(sequences, columns, pages, shared=True)),
            np.pad(np.array(starts, np.int32), (0, sequences - count)),
            np.array([count], np.int32),
        )

    def arrays(dtype: str) -> tuple[Any, Any]:
        return numbers(dtype, tokens, heads, LANES), numbers(dtype, pages, page, heads, LANES)

    def launch(options: tuple[Any, ...], *tables: Any) -> Any:
        dtype, kv_block, q_block, window = options
        kernel.dynamic_validate_inputs(*arrays(dtype), *tables)
        return kernel.ragged_paged_attention(
            *arrays(dtype),
            *tables,
            sm_scale=1 / 16,
            sliding_window=window,
            num_kv_pages_per_block=kv_block,
            num_queries_per_block=q_block,
        )

    def check(out: Any, options: Any, kv_lens: Any, table: Any, starts: Any, count: Any) -> None:
        (q, cache), window = map(as_floats, arrays(options[0])), options[3] or np.inf
        for i in range(count[0]):
            rows = slice(starts[i], starts[i + 1])
            kv = cache[table[i]].reshape(-1, heads, LANES)[: kv_lens[i]]
            k, v = (np.repeat(kv[:, side::2], 2, axis=1).swapaxes(0, 1) for side in (0, 1))
            scores = q[rows].swapaxes(0, 1) @ k.mT / 16
            age = np.arange(kv_lens[i])[rows.start - rows.stop :, None] - np.arange(kv_lens[i])
            weights = np.exp(scores) * ((age >= 0) & (age < window))
            expected = (weights @ v / weights.sum(-1, keepdims=True)).swapaxes(0, 1)
            # Slicing in JAX would compile for each length, and the other rows are undefined.
            np.testing.assert_allclose(as_floats(out)[rows], expected, atol=0.05)

    return Case("v6e", inputs(), launch, check)


def _grouped(multiply: Callable[..., Any], tilings: list[tuple[int, int, int]], m: int) -> Case:
    """The sizes add up to at most the rows, and the right side may hold only some of the groups."""
    groups, k, n = 6, 256, 256

    @st.composite
    def inputs(draw: st.DrawFn) -> tuple[Any, ...]:
        tiling, own = draw(st.sampled_from(tilings)), draw(st.sampled_from([groups, 2]))
        sizes = strategies.group_sizes(groups, m, exact=draw(st.booleans()), block=tiling[0])
        return tiling, own, draw(sizes), draw(st.integers(0, groups - own))

    def arrays(own: int) -> tuple[Any, Any]:
        return numbers("bfloat16", m, k), numbers("bfloat16", own, k, n)

    def launch(tiling: Any, own: int, sizes: Any, first: int) -> Any:
        return multiply(*arrays(own), sizes, np.array([first], np.int32), tiling)

    def check(out: Any, _: Any, own: int, sizes: Any, first: int) -> None:
        (lhs, rhs), starts = map(as_floats, arrays(own)), np.cumsum([0, *sizes])
        for group in range(own):
            rows = slice(starts[first + group], starts[first + group + 1])
            np.testing.assert_array_equal(np.asarray(out)[rows], lhs[rows] @ rhs[group])

    return Case("v6e", inputs(), launch, check)


def gmm() -> Case:
    module = importlib.import_module("jax.experimental.pallas.ops.tpu.megablox.gmm")

    def multiply(lhs: Any, rhs: Any, sizes: Any, first: Any, tiling: Any) -> Any:
        return module.gmm(lhs, rhs, sizes, tiling=tiling, group_offset=first[0])

    return _grouped(multiply, [(128, 128, 128), (32, 256, 256), (64, 384, 128)], m=384)


def tokamax_gmm_v2() -> Case:
    module = tokamax("gmm_v2.gmm_v2")

    def multiply(lhs: Any, rhs: Any, sizes: Any, first: Any, tiling: Any) -> Any:
        tiles = module.TileSizes(*tiling, bucket_base=tiling[0])
        options = {"tile_info": tiles, "preferred_element_type": jnp.float32}
        return module.gmm_v2(lhs, rhs, sizes, group_offset=first, **options)

    return _grouped(multiply, [(128, 128, 128), (32, 256, 256), (64, 256, 128)], m=320)


def tokamax_ragged_gather() -> Case:
    """On SparseCores. Every index is a row of the table, and 0 <= start <= end <= their number."""
    module = tokamax("ragged_gather.pallas_mosaic_tpu_kernel")
    rows = 96

    @st.composite
    def inputs(draw: st.DrawFn) -> tuple[Any, ...]:
        dtype, count, subchunks = draw(
            st.sampled_from([("float32", 600, 1), ("bfloat16", 1100, 2), ("int8", 1536, 1)])
        )
        _, start, end = draw(strategies.offsets(2, count))
        indices = draw(strategies.page_tables(1, count, rows, shared=True))[0]
        return dtype, subchunks, indices, np.array([start]), np.array([end])

    def launch(dtype: str, subchunks: int, *tables: Any) -> Any:
        table = numbers(dtype, rows, 2 * LANES)
        return module.ragged_gather_pallas(table, *tables, max_row_subchunks=subchunks)

    def check(out: Any, dtype: str, _: int, indices: Any, start: Any, end: Any) -> None:
        span = slice(start[0], end[0])
        expected = numbers(dtype, rows, 2 * LANES)[indices[span]]
        np.testing.assert_array_equal(as_floats(out)[span], as_floats(expected))

    return Case("7x", inputs(), launch, check)


def tokamax_causal_conv1d() -> Case:
    """Each sequence has a slot of its own, or the documented -1. Its reference is tokamax's."""
    module = tokamax("experimental.ragged_causal_conv1d.causal_conv1d")
    sequences, slots, taps = 5, 7, 4
    kernel = jax.jit(module.ragged_causal_conv1d, static_argnames=("tile_size", "interpret"))
    reference = jax.jit(module.ragged_causal_conv1d_jax)

    @st.composite
    def inputs(draw: st.DrawFn) -> tuple[Any, ...]:
        shape = draw(st.sampled_from([("float32", 48, 16), ("bfloat16", 70, 32)]))
        flags = st.lists(st.booleans(), min_size=sequences, max_size=sequences).map(np.array)
        starts = draw(strategies.offsets(sequences, shape[1], block=shape[2]))
        places = draw(strategies.page_tables(1, sequences, slots))[0]
        places[draw(flags) & draw(flags)] = -1
        active = draw(st.integers(0, sequences))
        return shape, starts, places, draw(flags), np.array([0, active, active], np.int32)

    def arrays(dtype: str, tokens: int, _: int) -> tuple[Any, ...]:
        shapes = [(slots, taps - 1, LANES), (LANES, 1, taps), (LANES,)]
        return numbers(dtype, tokens, LANES), *(numbers("float32", *shape) for shape in shapes)

    def launch(shape: Any, *tables: Any) -> Any:
        return kernel(*arrays(*shape), *tables, tile_size=shape[2], interpret=False)

    def check(results: Any, shape: Any, *tables: Any) -> None:
        (out, state), (expected, expected_state) = results, reference(*arrays(*shape), *tables)
        rows = slice(tables[0][tables[3][2]])
        np.testing.assert_array_equal(as_floats(out)[rows], as_floats(expected)[rows])
        np.testing.assert_array_equal(state, expected_state)

    return Case("v6e", inputs(), launch, check)


CASES = {
    case.__name__: case
    for case in (
        ragged_paged_attention,
        gmm,
        tokamax_gmm_v2,
        tokamax_ragged_gather,
        tokamax_causal_conv1d,
    )
}
