"""Kernels with one wrong block each, and how to find the lines that tests expect to be named."""

import inspect
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

ANY = pl.BlockSpec(memory_space=pl.ANY)
BLOCK = pl.BlockSpec((8, 128), lambda i, j: (i, j))


def random(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def line_of(function, text):
    """As a comparison names the function's one line that has the text."""
    lines, first = inspect.getsourcelines(function)
    [offset] = (i for i, line in enumerate(lines) if text in line and "line_of" not in line)
    return f"{Path(inspect.getsourcefile(function)).name}:{first + offset}"


def blocked(kernel, x, in_spec=BLOCK):
    grid = (pl.cdiv(x.shape[0], 8), pl.cdiv(x.shape[1], 128))
    return pl.pallas_call(kernel, x, grid=grid, in_specs=[in_spec], out_specs=BLOCK)(x)


def double(x):
    return 2 * x


def double_but_at(step, x):
    def kernel(x_ref, o_ref):
        o_ref[...] = 2 * x_ref[...]

        @pl.when((pl.program_id(0) == step[0]) & (pl.program_id(1) == step[1]))
        def _():
            o_ref[...] = 3 * x_ref[...]

    return blocked(kernel, x)


def by_hand(x):
    def kernel(x_hbm, o_hbm, rows):
        @pl.loop(0, 4)
        def _(i):
            pltpu.sync_copy(x_hbm.at[pl.ds(jnp.minimum(i, 2) * 8, 8)], rows)
            rows[...] = 2 * rows[...]
            pltpu.sync_copy(rows, o_hbm.at[pl.ds(i * 8, 8)])

    scratch = [pltpu.VMEM((8, 128), x.dtype)]
    return pl.pallas_call(kernel, x, in_specs=[ANY], out_specs=ANY, scratch_shapes=scratch)(x)


def inner_pipeline(x):
    def body(x_ref, o_ref):
        is_wrong = (pl.program_id(0) == 1) & (pl.program_id(1) == 0)
        o_ref[...] = 2 * x_ref[...] + is_wrong

    def kernel(x_hbm, o_hbm):
        pltpu.emit_pipeline(body, grid=(2, 2), in_specs=[BLOCK], out_specs=[BLOCK])(x_hbm, o_hbm)

    return pl.pallas_call(kernel, x, in_specs=[ANY], out_specs=ANY)(x)


def on_subcores(table, ids):
    def kernel(table_hbm, ids_hbm, o_hbm, own_ids, rows):
        me = jax.lax.axis_index("subcore")
        pltpu.sync_copy(ids_hbm.at[pl.ds(jnp.where(me == 3, 2, me) * 8, 8)], own_ids)
        pltpu.sync_copy(table_hbm.at[own_ids], rows)
        pltpu.sync_copy(rows, o_hbm.at[pl.ds(me * 8, 8)])

    mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore", num_cores=1)
    scratch = [pltpu.VMEM((8,), ids.dtype), pltpu.VMEM((8, 128), table.dtype)]
    out_type = jax.ShapeDtypeStruct((ids.size, 128), table.dtype)
    return pl.kernel(kernel, out_type=out_type, mesh=mesh, scratch_types=scratch)(table, ids)


def on_devices(function, x):
    mesh = jax.sharding.Mesh(np.array(jax.devices())[[0, 1, 3, 2]], ("ring",))
    spec = jax.P("ring")
    return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)(x)


def pass_on(x):
    """Each device doubles its shard for its right neighbour, but the third does not."""

    def kernel(x_ref, o_ref, doubled, sent, arrived):
        me = jax.lax.axis_index("ring")
        barrier = pltpu.get_barrier_semaphore()
        pl.semaphore_signal(barrier, device_id={"ring": (me + 3) % 4})
        pl.semaphore_wait(barrier)
        doubled[...] = jnp.where(me == 2, 1, 2) * x_ref[...]
        copy = pltpu.make_async_remote_copy(doubled, o_ref, sent, arrived, {"ring": (me + 1) % 4})
        copy.start()
        copy.wait()

    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.DMA]
    params = pltpu.CompilerParams(collective_id=0)
    out_shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(kernel, out_shape, scratch_shapes=scratch, compiler_params=params)(x)


def summed(x, accumulator, *, skips=False):
    """The sum over the first dimension, plus a half."""

    def kernel(x_ref, o_ref, total):
        step = pl.program_id(0)

        @pl.when(step == 0)
        def _():
            total[...] = jnp.full_like(total, 0.5)

        @pl.when(step != (3 if skips else -1))
        def _():
            term = x_ref[...].astype(accumulator)
            total[...] += term

        o_ref[...] = total[...].astype(o_ref.dtype)

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape[1:], x.dtype),
        grid=x.shape[:1],
        in_specs=[pl.BlockSpec((None, *x.shape[1:]), lambda step: (step, 0, 0))],
        scratch_shapes=[pltpu.VMEM(x.shape[1:], accumulator)],
    )(x)


def plain_sum(x):
    return x.astype(np.float32).sum(0) + 0.5
