"""A ring all-reduce alternates between two slots with no capacity semaphore. A remote write needs
no consent, so a neighbour one step ahead overwrites the slot that is still being sent on."""

# chip: v6e
# devices: 4
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
N = 4
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(x_ref, o_ref, buf, send_sem, recv_sems, capacity):
    me = jax.lax.axis_index("x")
    left, right = {"x": (me + N - 1) % N}, {"x": (me + 1) % N}
    o_ref[...] = x_ref[...]
    buf[0] = x_ref[...]
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, 1, device_id=left)
    pl.semaphore_wait(barrier, 1)
    for step in range(N - 1):
        src, dst = step % 2, (step + 1) % 2
        if step > 0 and not BUG:
            pl.semaphore_wait(capacity, 1)
        recv_sem = recv_sems.at[dst]
        pltpu.async_remote_copy(buf.at[src], buf.at[dst], send_sem, recv_sem, right).wait()  # here
        if step < N - 2 and not BUG:
            pl.semaphore_signal(capacity, 1, device_id=left)
        o_ref[...] += buf[dst]  # here


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    sem = pltpu.SemaphoreType
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[pltpu.VMEM((2, *x.shape), x.dtype), sem.DMA, sem.DMA((2,)), sem.REGULAR],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, np.tile(x.reshape(N, 8, 128).sum(0), (N, 1)))
