"""Kernels whose timelines the tests of the trace and of the page look at."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from sample_kernels import HBM, TILE, like, on_each_device

STEPS = 3


def line_of(marker):
    with open(__file__) as file:
        return next(n for n, line in enumerate(file, 1) if line.rstrip().endswith(f"# {marker}"))


def stepped(name="stepped", scope="multiply"):
    """Each grid step fetches a block, waits for it at once, and multiplies it."""

    def kernel(x_hbm, out_ref, rows, sem):
        copy = pltpu.make_async_copy(x_hbm.at[pl.program_id(0)], rows, sem)
        copy.start()  # start
        copy.wait()  # wait
        with jax.named_scope(scope):
            out_ref[...] = jnp.dot(rows[...], rows[...])  # dot

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((STEPS * 256, 256), jnp.float32),
        grid=(STEPS,),
        in_specs=[HBM],
        out_specs=pl.BlockSpec((256, 256), lambda i: (i, 0)),
        scratch_shapes=[pltpu.VMEM((256, 256), jnp.float32), pltpu.SemaphoreType.DMA],
        name=name,
    )(np.ones((STEPS, 256, 256), np.float32))


def ring(stuck=False):
    """Each device signals its left neighbour, and sends a tile to its right one.

    If `stuck`, each then waits for a second signal before it sends that.
    """

    def kernel(x_ref, out_ref, sent, arrived):
        me, size = jax.lax.axis_index("x"), jax.lax.axis_size("x")
        barrier = pltpu.get_barrier_semaphore()
        pl.semaphore_signal(barrier, device_id={"x": (me + size - 1) % size})  # signal
        pl.semaphore_wait(barrier)
        if stuck:
            pl.semaphore_wait(barrier)  # for ever
            pl.semaphore_signal(barrier, device_id={"x": (me + size - 1) % size})
        pltpu.async_remote_copy(x_ref, out_ref, sent, arrived, {"x": (me + 1) % size}).wait()

    permute = pl.pallas_call(
        kernel,
        like(TILE),
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
        compiler_params=pltpu.CompilerParams(collective_id=0),
        name="ring",
    )
    return jax.jit(on_each_device(permute))(np.tile(TILE, (jax.device_count(), 1)))


def burst(copies):
    """Starts all of its copies before it waits for any."""

    def kernel(x_hbm, out_ref, rows, sem):
        def copy(i):
            return pltpu.make_async_copy(x_hbm, rows.at[i], sem)

        pl.loop(0, copies)(lambda i: copy(i).start())
        pl.loop(0, copies)(lambda i: copy(i).wait())
        out_ref[...] = rows[0]

    scratch = [pltpu.VMEM((copies, *TILE.shape), TILE.dtype), pltpu.SemaphoreType.DMA]
    return pl.pallas_call(kernel, like(TILE), in_specs=[HBM], scratch_shapes=scratch)(TILE)


def one_by_one(copies):
    def kernel(x_hbm, out_ref, sem):
        pl.loop(0, copies)(lambda _: pltpu.async_copy(x_hbm, out_ref, sem).wait())

    scratch = [pltpu.SemaphoreType.DMA]
    return pl.pallas_call(kernel, like(TILE), in_specs=[HBM], scratch_shapes=scratch)(TILE)


def signals(count):
    """A core signals itself and takes the signal, again and again: about five events a round."""

    def kernel(out_ref, sem):
        @pl.loop(0, count)
        def _(i):
            pl.semaphore_signal(sem)
            pl.semaphore_wait(sem)

        out_ref[...] = jnp.zeros_like(out_ref)

    return pl.pallas_call(kernel, like(TILE), scratch_shapes=[pltpu.SemaphoreType.REGULAR])()


def failing_subcore():
    """A scalar subcore copies one row after another, and runs past the last."""

    def kernel(x_hbm, out_hbm):
        pl.loop(0, len(TILE) + 1)(lambda i: pltpu.sync_copy(x_hbm.at[i], out_hbm.at[0]))

    mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
    return pl.kernel(kernel, mesh=mesh, out_type=like(TILE))(TILE)


def registers():
    def kernel(x_ref, out_ref, shifted_ref):
        doubled = x_ref[...] * 2
        out_ref[...] = doubled - doubled.max(axis=0, keepdims=True)
        shifted_ref[:1, :] = x_ref[:1, :]
        shifted_ref[1:, :] = x_ref[:-1, :]

    x = jnp.ones((512, 512), jnp.float32)
    return pl.pallas_call(kernel, (x, x))(x)
