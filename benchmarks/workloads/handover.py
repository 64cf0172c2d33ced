"""Vector subcores hand tiles to a scalar subcore through HBM. `scale` multiplies the rounds.

Nearly all of the work is signals, waits and small copies, on three cores of each SparseCore.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

# JAX 0.12 says this of its own `sync_copy`.
warnings.filterwarnings("ignore", "Destination semaphore is ignored for push streams")

ROUNDS = 50_000
CORES, WRITERS, SLOTS, WIDTH = 2, 2, 64, 128


def stamp(first: jax.Array, turn: jax.Array, writer: int) -> jax.Array:
    return first + turn * WRITERS + writer


def digest(total: jax.Array, value: jax.Array) -> jax.Array:
    return (total * 31 + value) & 0xFFFFF


def write(
    first_hbm: jax.Ref,
    out_hbm: jax.Ref,
    mailbox: jax.Ref,
    tile: jax.Ref,
    seen: jax.Ref,
    fetched: jax.Ref,
    free: jax.Ref,
    full: jax.Ref,
    *,
    rounds: int,
) -> None:
    core, me = lax.axis_index("core"), lax.axis_index("subcore")
    pltpu.sync_copy(first_hbm, tile)
    first = tile[pl.ds(0, pltpu.get_tpu_info().sparse_core.num_lanes)][0]

    @pl.loop(0, rounds)
    def _(turn: jax.Array) -> None:
        tile[...] = jnp.full((WIDTH,), stamp(first, turn, me))

        @pl.when(turn > 0)
        def _() -> None:
            pl.semaphore_wait(free)

        pltpu.sync_copy(tile, mailbox.at[core, me, lax.rem(turn, SLOTS)])
        pl.semaphore_signal(full.at[me], device_id={"core": core})


def read(
    first_hbm: jax.Ref,
    out_hbm: jax.Ref,
    mailbox: jax.Ref,
    tile: jax.Ref,
    seen: jax.Ref,
    fetched: jax.Ref,
    free: jax.Ref,
    full: jax.Ref,
    *,
    rounds: int,
) -> None:
    core = lax.axis_index("core")

    def take(turn: jax.Array, total: jax.Array) -> jax.Array:
        copies = []
        for writer in range(WRITERS):
            pl.semaphore_wait(full.at[writer])
            letter = mailbox.at[core, writer, lax.rem(turn, SLOTS)]
            copies.append(pltpu.async_copy(letter, seen.at[writer], fetched.at[writer]))
        for writer, copy in enumerate(copies):
            copy.wait()
            total = digest(total, seen[writer, 0])

        @pl.when(turn + 1 < rounds)
        def _() -> None:
            for writer in range(WRITERS):
                pl.semaphore_signal(free, device_id={"core": core, "subcore": writer})

        return total

    total = lax.fori_loop(0, rounds, take, jnp.int32(0))

    @pl.loop(0, WIDTH)
    def _(i: jax.Array) -> None:
        seen[0, i] = total

    pltpu.sync_copy(seen.at[0], out_hbm.at[core])


def handover(first: jax.Array, *, rounds: int) -> jax.Array:
    readers = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=CORES)
    writers = plsc.VectorSubcoreMesh(
        core_axis_name="core", subcore_axis_name="subcore", num_cores=CORES, num_subcores=WRITERS
    )
    return pl.kernel(
        [functools.partial(write, rounds=rounds), functools.partial(read, rounds=rounds)],
        mesh=[writers, readers],
        out_type=jax.ShapeDtypeStruct((CORES, WIDTH), jnp.int32),
        scratch_types=[
            pltpu.HBM((CORES, WRITERS, SLOTS, WIDTH), jnp.int32),
            pltpu.VMEM((WIDTH,), jnp.int32) @ writers,
            pltpu.SMEM((WRITERS, WIDTH), jnp.int32) @ readers,
            pltpu.SemaphoreType.DMA((WRITERS,)) @ readers,
            pltpu.SemaphoreType.REGULAR(()) @ writers,
            pltpu.SemaphoreType.REGULAR((WRITERS,)) @ readers,
        ],
    )(first)


def reference(first: jax.Array, *, rounds: int) -> jax.Array:
    def take(turn: jax.Array, total: jax.Array) -> jax.Array:
        for writer in range(WRITERS):
            total = digest(total, stamp(first[0], turn, writer))
        return total

    return jnp.full((CORES, WIDTH), lax.fori_loop(0, rounds, take, jnp.int32(0)))


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    rounds = int(ROUNDS * scale)
    fn = jax.jit(functools.partial(handover, rounds=rounds))
    return fn, (jnp.full((WIDTH,), 7, jnp.int32),), functools.partial(reference, rounds=rounds)
