"""The barrier between steps counts both neighbours on one semaphore. A fast left neighbour can
supply both counts, from two successive steps, and the next copy then overwrites an inbox that the
right neighbour is still reading."""

# chip: v5e
# devices: 8
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
N, STEPS = 8, 3
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(x_ref, o_ref, inbox, send_sem, recv_sem, done):
    me = jax.lax.axis_index("x")
    left, right = {"x": (me + N - 1) % N}, {"x": (me + 1) % N}
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, 1, device_id=left)
    pl.semaphore_signal(barrier, 1, device_id=right)
    pl.semaphore_wait(barrier, 2)
    o_ref[...] = x_ref[...]

    @pl.loop(0, STEPS)
    def _(step):
        pltpu.async_remote_copy(o_ref, inbox, send_sem, recv_sem, right).wait()  # here
        o_ref[...] += inbox[...]  # here
        pl.semaphore_signal(done.at[0], 1, device_id=left)
        pl.semaphore_signal(done.at[0 if BUG else 1], 1, device_id=right)
        if BUG:
            pl.semaphore_wait(done.at[0], 2)  # here
        else:
            pl.semaphore_wait(done.at[0], 1)
            pl.semaphore_wait(done.at[1], 1)


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    sem = pltpu.SemaphoreType
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[pltpu.VMEM(x.shape, x.dtype), sem.DMA, sem.DMA, sem.REGULAR((2,))],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    for _ in range(STEPS):
        x = x + np.roll(x, 8, axis=0)
    np.testing.assert_array_equal(out, x)
