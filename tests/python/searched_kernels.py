"""Kernels that fail only for some inputs. The first three follow bugs that were reported in public:
vllm-project/tpu-inference#412, AI-Hypercomputer/maxtext#3946 and vllm-project/vllm#14597.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

HBM = pl.BlockSpec(memory_space=pl.ANY)
SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
TILE = jax.ShapeDtypeStruct((8, 128), np.float32)
TILES = np.ones((16, 8, 128), np.float32)
with_twin = functools.partial(jax.jit, static_argnames="fixed")


@with_twin
def prefetches(offsets, fixed=False):
    """If every request is empty, nothing waits for the first block."""

    def kernel(offsets, x_hbm, o_ref, buffer, sems):
        def fetch(i):
            return pltpu.make_async_copy(x_hbm.at[i], buffer.at[i % 2], sems.at[i % 2])

        total = offsets[4]
        o_ref[...] = jnp.zeros_like(o_ref)
        pl.when(offsets[0] < total if fixed else True)(fetch(offsets[0]).start)

        @pl.loop(0, 4)
        def _(request):
            @pl.loop(offsets[request], offsets[request + 1])
            def _(i):
                pl.when(i + 1 < total)(fetch(i + 1).start)
                fetch(i).wait()
                o_ref[...] += buffer[i % 2]

    scratch = [pltpu.VMEM((2, 8, 128), np.float32), pltpu.SemaphoreType.DMA((2,))]
    call = pl.pallas_call(kernel, TILE, in_specs=[SMEM, HBM], scratch_shapes=scratch)
    return call(offsets, TILES)


@with_twin
def parks(lengths, fixed=False):
    """Steps past a row's length park on its last full block, which for a short row is block -1."""

    def parked(row, step, lengths):
        last = lengths[row] // 8 - 1
        return (
            jnp.where(8 * step < lengths[row], step, jnp.maximum(last, 0) if fixed else last),
            0,
            0,
        )

    def kernel(lengths, x_ref, o_ref):
        o_ref[...] = x_ref[...]

    spec = pltpu.PrefetchScalarGridSpec(1, (2, 3), [pl.BlockSpec((None, 8, 128), parked)])
    return pl.pallas_call(kernel, TILE, grid_spec=spec)(lengths, TILES)


@with_twin
def fetches_pages(table, fixed=False):
    """It takes four pages at a time, also from a row that is no multiple of four."""

    def kernel(table, pages_hbm, o_ref):
        @pl.loop(0, pl.cdiv(table.shape[1], 4))
        def _(group):
            for j in range(4):
                pltpu.sync_copy(pages_hbm.at[table[0, group * 4 + j]], o_ref)

    table = jnp.pad(table, ((0, 0), (0, -table.shape[1] % 4))) if fixed else table
    return pl.pallas_call(kernel, TILE, in_specs=[SMEM, HBM])(table, TILES)


@jax.jit
def locked(digits):
    """Each right digit opens one more branch, and behind the last is a signal too many."""

    def kernel(digits, o_ref, sem):
        def unlock(at):
            if at == 6:
                return pl.semaphore_signal(sem)
            return pl.when(digits[at] == (3 * at + 5) % 10)(lambda: unlock(at + 1))

        o_ref[...] = jnp.zeros_like(o_ref)
        unlock(0)

    scratch = [pltpu.SemaphoreType.REGULAR]
    return pl.pallas_call(kernel, TILE, in_specs=[SMEM], scratch_shapes=scratch)(digits)


@jax.jit
def reads_row(n):
    """It goes out of bounds from 32,769 on."""

    def kernel(n, x_hbm, o_ref):
        pltpu.sync_copy(x_hbm.at[(n[0] + 4095) // 4096 + 7], o_ref)

    return pl.pallas_call(kernel, TILE, in_specs=[SMEM, HBM])(jnp.array([n]), TILES)


@jax.jit
def leaves_copy(n):
    """One kernel starts a copy, and the next waits for it only below 50."""

    def start(x_hbm, o_hbm, sem):
        pltpu.async_copy(x_hbm, o_hbm, sem)

    def finish(n, x_hbm, _, sem, o_hbm):
        pl.when(n[0] < 50)(pltpu.make_async_copy(x_hbm, o_hbm, sem).wait)

    x, semaphore = jnp.asarray(TILES[0]), pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
    results = (TILE, pltpu.SemaphoreType.DMA(()))
    out, sem = pl.pallas_call(start, results, in_specs=[HBM], out_specs=(HBM, semaphore))(x)
    specs = {"in_specs": [SMEM, HBM, HBM, semaphore], "out_specs": HBM}
    call = pl.pallas_call(finish, TILE, input_output_aliases={2: 0}, **specs)
    return call(jnp.array([n]), x, out, sem)


@functools.partial(jax.jit, static_argnames="use")
def multiplies(n, use="store"):
    """Its product is 128 * n everywhere. Each use but the first goes wrong from 50 on."""

    def kernel(n, x_ref, o_ref, unwritten, sem):
        ones = jnp.ones((128, 128), np.float32)
        product = jnp.dot(x_ref[...] * n[0].astype(np.float32), ones)
        o_ref[...] = product
        if use == "branch":
            pl.when(jnp.max(product) >= 50 * 128)(lambda: pl.semaphore_signal(sem))
        elif use == "check":
            pl.debug_check(jnp.max(product) < 50 * 128, "too large")
        elif use == "undefined":

            @pl.when(n[0] >= 50)
            def _():
                o_ref[...] = jnp.dot(unwritten[...], ones)

    specs = [SMEM, pl.BlockSpec(memory_space=pltpu.VMEM)]
    scratch = [pltpu.VMEM(TILE.shape, TILE.dtype), pltpu.SemaphoreType.REGULAR]
    call = pl.pallas_call(kernel, TILE, in_specs=specs, scratch_shapes=scratch)
    return call(jnp.array([n]), TILES[0])
