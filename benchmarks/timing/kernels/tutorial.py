# mypy: allow-untyped-decorators
"""Kernels that make the transfers which ayaka14732/pallas-tpu-tutorial times on v4.

Most of its times are for one round of a loop, from two runs with more and fewer rounds.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from benchmarks.timing.program import Accounts, Program, array, size_of
from benchmarks.timing.rows import Row

_LANES = 128
_ROWS_PER_KIB = 2
_ROUNDS = (4, 8)
_CHIPS = 4
_Dma = pltpu.SemaphoreType.DMA


def _tiles(*shape: int) -> Any:
    return pltpu.VMEM((*shape, _LANES), jnp.float32)


def _per_round(
    one_round: Callable[..., None],
    x: Any,
    scratch: Sequence[Any],
    accounts: Accounts,
    ring: Sequence[int] = (),
) -> Program:
    """`one_round` takes the input, the output and the scratch. It runs on one core of each chip."""

    def run(rounds: int, x: Any) -> Any:
        return pl.kernel(
            lambda *refs: pl.loop(0, rounds)(lambda _: one_round(*refs)),
            out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
            mesh=pltpu.TensorCoreMesh(axis_name="core", num_cores=1),
            scratch_types=scratch,
            compiler_params=pltpu.CompilerParams(collective_id=0 if ring else None),
        )(x)

    def both(x: Any) -> Any:
        return [run(rounds, x) for rounds in _ROUNDS]

    function: Callable[..., Any] = both
    if ring:
        mesh = jax.sharding.Mesh(np.array(jax.devices())[list(ring)], ("chip",))
        whole = jax.P()
        function = jax.shard_map(both, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    share = 1 / (_ROUNDS[1] - _ROUNDS[0])
    return Program(function, (x,), dataclasses.replace(accounts, weights=(-share, share)))


def _pipeline(row: Row) -> Program:
    x, size, style = (
        array("f32", *row.config["shape"]),
        row.config["tile_rows"],
        row.config["style"],
    )
    count = x.shape[0] // size
    prefetches, defers = style != "serial", style == "both double-buffered"

    def one_pass(source: Any, target: Any, ins: Any, outs: Any, arrived: Any, left: Any) -> None:
        def fetch(tile: Any) -> Any:
            slot = tile % 2 if prefetches else 0
            rows = source.at[pl.ds(tile * size, size)]
            return pltpu.make_async_copy(rows, ins.at[slot], arrived.at[slot])

        def put(tile: Any) -> Any:
            slot = tile % 2 if defers else 0
            rows = target.at[pl.ds(tile * size, size)]
            return pltpu.make_async_copy(outs.at[slot], rows, left.at[slot])

        if prefetches:
            fetch(0).start()

        @pl.loop(0, count)
        def _(tile: Any) -> None:
            if not prefetches:
                fetch(tile).start()
            fetch(tile).wait()
            if prefetches:
                pl.when(tile < count - 1)(lambda: fetch(tile + 1).start())
            if defers:
                pl.when(tile > 1)(lambda: put(tile - 2).wait())
            outs[tile % 2 if defers else 0] = 2 * ins[tile % 2 if prefetches else 0] + 1
            put(tile).start()
            if not defers:
                put(tile).wait()

        for tile in (count - 2, count - 1) if defers else ():
            put(tile).wait()

    scratch = [_tiles(2, size), _tiles(2, size), _Dma((2,)), _Dma((2,))]
    return _per_round(one_pass, x, scratch, Accounts(hbm_bytes=2 * size_of(x)))


def _overlap(row: Row) -> Program:
    x = array("f32", row.config["tile_kib"] * _ROWS_PER_KIB, _LANES)
    # Copies that are in flight together make one word.
    words = {
        "read": "r",
        "write": "w",
        "read then write": "r w",
        "read with write": "rw",
        "two reads together": "rr",
    }[row.config["pattern"]].split()

    def one_tile(source: Any, target: Any, buffers: Any, done: Any) -> None:
        for word in words:
            ends = [
                (source, buffers.at[i]) if letter == "r" else (buffers.at[i], target)
                for i, letter in enumerate(word)
            ]
            for copy in [pltpu.async_copy(*pair, done.at[i]) for i, pair in enumerate(ends)]:
                copy.wait()

    accounts = Accounts(hbm_bytes=size_of(x) * len("".join(words)))
    return _per_round(one_tile, x, [_tiles(2, x.shape[0]), _Dma((2,))], accounts)


def _two_core_matmul(row: Row) -> Program:
    """Each core keeps half of the left operand, and streams columns of the right one past it."""
    config = row.config
    m, k, n, width, panels = (config[key] for key in ("m", "k", "n", "block", "panels"))
    staged, split_last = config.get("staged", False), config.get("split_last", False)
    half, blocks = m // 2, n // width
    height = half // panels

    def kernel(*refs: Any) -> None:
        x_hbm, y_hbm, out_hbm, x, y, out, x_done, y_done, out_done, panel_done = refs
        top = jax.lax.axis_index("core") * half

        def fetch_x(panel: int) -> Any:
            source = x_hbm.at[pl.ds(top + panel * height, height)]
            return pltpu.make_async_copy(
                source, x.at[pl.ds(panel * height, height)], x_done.at[panel]
            )

        def fetch_y(block: int) -> Any:
            source = y_hbm.at[:, pl.ds(block * width, width)]
            return pltpu.make_async_copy(source, y.at[block % 2], y_done.at[block % 2])

        def put(block: int, done: Any, first: int = 0, rows: int = half) -> Any:
            target = out_hbm.at[pl.ds(top + first, rows), pl.ds(block * width, width)]
            return pltpu.async_copy(out.at[block % 2, pl.ds(first, rows)], target, done)

        def multiply(block: int, first: int = 0, rows: int = half) -> None:
            step = min(config["chunk"], rows)

            @pl.loop(first, first + rows, step=step)
            def _(at: Any) -> None:
                part = pl.ds(pl.multiple_of(at, step), step)
                product = jnp.dot(x[part], y[block % 2], preferred_element_type=jnp.float32)
                out[block % 2, part] = product

        for panel in range(1 if staged else panels):
            fetch_x(panel).start()
        fetch_y(0).start()
        leaving: list[Any] = []
        for block in range(blocks):
            fetch_y(block).wait()
            if block < blocks - 1:
                fetch_y(block + 1).start()
            if block > 1:
                leaving.pop(0).wait()
            if block == blocks - 1 and split_last:
                for panel in range(panels):
                    multiply(block, panel * height, height)
                    leaving.append(put(block, panel_done.at[panel], panel * height, height))
                continue
            if block > 0:
                multiply(block)
            for panel in range(panels if block == 0 else 0):
                fetch_x(panel).wait()
                if staged and panel < panels - 1:
                    fetch_x(panel + 1).start()
                multiply(block, panel * height, height)
            leaving.append(put(block, out_done.at[block % 2]))
        for copy in leaving:
            copy.wait()

    lhs, rhs, result = array("bf16", m, k), array("bf16", k, n), array("f32", m, n)
    buffers = [
        pltpu.VMEM((half, k), lhs.dtype),
        pltpu.VMEM((2, k, width), rhs.dtype),
        pltpu.VMEM((2, half, width), result.dtype),
    ]
    call = pl.kernel(
        kernel,
        out_type=result,
        mesh=pltpu.TensorCoreMesh(axis_name="core", num_cores=2),
        scratch_types=[*buffers, *(_Dma((count,)) for count in (panels, 2, 2, panels))],
    )
    return Program(call, (lhs, rhs), Accounts(2 * m * k * n, size_of(lhs, rhs, result)))


def _chip(position: Any) -> dict[str, Any]:
    return {"chip": position % _CHIPS, "core": 0}


def _meet() -> None:
    everyone = pltpu.get_barrier_semaphore()
    for position in range(_CHIPS):
        pl.semaphore_signal(everyone, device_id=_chip(position))
    pl.semaphore_wait(everyone, _CHIPS)


def _send(source: Any, target: Any, done: Any, position: Any) -> Any:
    return pltpu.make_async_remote_copy(
        source, target, done.at[0], done.at[1], device_id=_chip(position)
    )


def _all_at_once(copies: Sequence[Any]) -> None:
    for copy in copies:
        copy.start()
    for copy in copies:
        copy.wait()


def _shard(row: Row) -> Any:
    return array("f32", row.config.get("kib", 4) * _ROWS_PER_KIB, _LANES)


def _barrier(row: Row) -> Program:
    return _per_round(lambda *_: _meet(), _shard(row), [], Accounts(), row.config["ring"])


def _exchange(row: Row, offsets: Sequence[int] = ()) -> Program:
    """Each chip sends all that it has to those so far along the ring, and adds what it gets."""
    x, offsets = _shard(row), offsets or row.config["offsets"]

    def one_round(_x: Any, _out: Any, own: Any, received: Any, done: Any) -> None:
        here = jax.lax.axis_index("chip")
        _meet()
        _all_at_once(
            [
                _send(own, received.at[i], done.at[i], here + offset)
                for i, offset in enumerate(offsets)
            ]
        )
        received[0] = sum((received[i] for i in range(len(offsets))), own[...])

    scratch = [_tiles(x.shape[0]), _tiles(len(offsets), x.shape[0]), _Dma((len(offsets), 2))]
    # A chip of this slice has two links.
    accounts = Accounts(link_bytes=size_of(x) * max(1, len(offsets) / 2))
    return _per_round(one_round, x, scratch, accounts, row.config["ring"])


def _ring(row: Row, signs: Sequence[int]) -> Program:
    """A reduce-scatter and an all-gather, with a credit for each step, in each direction."""
    x = _shard(row)
    size = x.shape[0] // len(signs) // _CHIPS

    def one_round(x: Any, _: Any, own: Any, received: Any, done: Any, credits: Any) -> None:
        here = jax.lax.axis_index("chip")

        def piece(way: int, behind: int) -> Any:
            return own.at[
                pl.ds((way * _CHIPS + (here - signs[way] * behind) % _CHIPS) * size, size)
            ]

        def await_credits() -> None:
            for way in range(len(signs)):
                pl.semaphore_wait(credits.at[way])

        pltpu.async_copy(x, own, done.at[0, 0]).wait()
        _meet()
        for step in range(2 * (_CHIPS - 1)):
            reduces = step < _CHIPS - 1
            copies = []
            for way, sign in enumerate(signs):
                target = received.at[way] if reduces else piece(way, step)
                copies.append(_send(piece(way, step), target, done.at[way], here + sign))
            _all_at_once(copies)
            for way, sign in enumerate(signs):
                if reduces:
                    piece(way, step + 1)[...] += received[way]
                pl.semaphore_signal(credits.at[way], device_id=_chip(here - sign))
            await_credits()

    ways = len(signs)
    credits = pltpu.SemaphoreType.REGULAR((ways,))
    scratch = [_tiles(x.shape[0]), _tiles(ways, size), _Dma((ways, 2)), credits]
    accounts = Accounts(link_bytes=size_of(x) * 2 * (_CHIPS - 1) / _CHIPS / ways)
    return _per_round(one_round, x, scratch, accounts, row.config["ring"])


def _all_reduce(row: Row) -> Program:
    builders: dict[str, Callable[[Row], Program]] = {
        "one_shot": functools.partial(_exchange, offsets=(1, 2, 3)),
        "one_shot, diagonal last": functools.partial(_exchange, offsets=(1, 3, 2)),
        "ring": functools.partial(_ring, signs=(1,)),
        "bidirectional ring": functools.partial(_ring, signs=(1, -1)),
    }
    return builders[row.config["algorithm"]](row)


def _flows(row: Row) -> Program:
    """Only the listed pairs of chips send, in the listed order."""
    x, flows = _shard(row), row.config["flows"]

    def one_round(_x: Any, _out: Any, own: Any, received: Any, done: Any) -> None:
        here = jax.lax.axis_index("chip")
        _meet()
        copies = [_send(own, received.at[i], done.at[i], to) for i, (_, to) in enumerate(flows)]
        for action, end in (("start", 0), ("wait_send", 0), ("wait_recv", 1)):
            for copy, flow in zip(copies, flows, strict=True):
                pl.when(here == flow[end])(getattr(copy, action))

    scratch = [_tiles(x.shape[0]), _tiles(len(flows), x.shape[0]), _Dma((len(flows), 2))]
    return _per_round(one_round, x, scratch, Accounts(link_bytes=size_of(x)), row.config["ring"])


BUILDERS = {
    "manual_pipeline_2x_plus_1": _pipeline,
    "dma_overlap": _overlap,
    "two_core_matmul": _two_core_matmul,
    "four_chip_barrier": _barrier,
    "one_shot_exchange": _exchange,
    "all_reduce": _all_reduce,
    "ici_flow_order": _flows,
}
