"""These kernels have parameters that the tests of the timing model vary."""

import os
import signal

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

HBM = pl.BlockSpec(memory_space=pl.ANY)


def shape(*sizes, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(sizes, dtype)


def matmul(x, y, bm=128, bk=128, bn=128, precision=None):
    (m, k), (_, n) = x.shape, y.shape
    wide = jnp.int32 if jnp.issubdtype(x.dtype, jnp.integer) else jnp.float32

    def kernel(x_ref, y_ref, out_ref):
        @pl.when(pl.program_id(2) == 0)
        def _():
            out_ref[...] = jnp.zeros_like(out_ref)

        out_ref[...] += jnp.dot(
            x_ref[...], y_ref[...], preferred_element_type=wide, precision=precision
        )

    return pl.pallas_call(
        kernel,
        shape(m, n, dtype=wide),
        grid=(m // bm, n // bn, k // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, step: (i, step)),
            pl.BlockSpec((bk, bn), lambda i, j, step: (step, j)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, step: (i, j)),
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "arbitrary")
        ),
    )(x, y)


def mapped(x, function=lambda x: x + 1, block=None):
    def kernel(x_ref, out_ref):
        out_ref[...] = function(x_ref[...])

    block = block or x.shape
    spec = pl.BlockSpec(block, lambda i, j: (i, j))
    grid = (x.shape[0] // block[0], x.shape[1] // block[1])
    out = shape(*x.shape, dtype=x.dtype)
    return pl.pallas_call(kernel, out, grid=grid, in_specs=[spec], out_specs=spec)(x)


def on_sparse_cores(x):
    """Each of 32 vector subcores copies its share of the rows, 32 at a time."""

    def sparse_copy(x_hbm, out_hbm, rows):
        worker = jax.lax.axis_index("core") * 16 + jax.lax.axis_index("subcore")

        @pl.loop(worker * 32, x.shape[0], step=1024)
        def _(first):
            share = pl.ds(pl.multiple_of(first, 32), 32)
            pltpu.sync_copy(x_hbm.at[share], rows)
            pltpu.sync_copy(rows, out_hbm.at[share])

    return pl.kernel(
        sparse_copy,
        out_type=shape(*x.shape, dtype=x.dtype),
        mesh=plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore"),
        scratch_types=[pltpu.VMEM((32, x.shape[1]), x.dtype)],
    )(x)


def gather_tiles(count, indices, table):
    """Copies the first `count[0]` of the tiles that `indices` names, all in flight together."""

    def kernel(count_ref, indices_ref, table_hbm, out_ref, sem):
        def copy(i):
            return pltpu.make_async_copy(table_hbm.at[indices_ref[i]], out_ref.at[i], sem)

        out_ref[...] = jnp.zeros_like(out_ref)
        pl.loop(0, count_ref[0])(lambda i: copy(i).start())
        pl.loop(0, count_ref[0])(lambda i: copy(i).wait())

    scalars = pl.BlockSpec(memory_space=pltpu.SMEM)
    return pl.pallas_call(
        kernel,
        shape(len(indices), *table.shape[1:], dtype=table.dtype),
        in_specs=[scalars, scalars, HBM],
        scratch_shapes=[pltpu.SemaphoreType.DMA],
    )(count, indices, table)


def tunable(x, rows, trouble=None, parent=0):
    """Adds one, `rows` at a time. `trouble` is what goes wrong."""
    if trouble == "dies":
        os._exit(1)
    if trouble == "interrupts":
        os.kill(parent, signal.SIGINT)
        signal.pause()

    def kernel(x_hbm, out_ref, buffer, sem):
        copy = pltpu.async_copy(x_hbm.at[pl.ds(pl.program_id(0) * rows, rows)], buffer, sem)
        if trouble != "races":
            copy.wait()
        out_ref[...] = jnp.sort(buffer[...]) if trouble == "does not lower" else buffer[...] + 1
        if trouble == "races":
            copy.wait()

    return pl.pallas_call(
        kernel,
        shape(*x.shape, dtype=x.dtype),
        grid=(x.shape[0] // rows,),
        in_specs=[HBM],
        out_specs=pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0)),
        scratch_shapes=[pltpu.VMEM((rows, x.shape[1]), x.dtype), pltpu.SemaphoreType.DMA],
    )(x)
