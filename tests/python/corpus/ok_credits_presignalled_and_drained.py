"""Each chip grants its sender one credit per inbox slot up front and one more after every chunk,
including the last. The spare credits are drained before the kernel ends."""

# chip: v6e
# devices: 4
# expect: none
import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

N, CHUNKS, SLOTS = 4, 6, 2
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(x_ref, o_ref, inbox, send_sem, recv_sems, credits):
    me = jax.lax.axis_index("x")
    left, right = {"x": (me + N - 1) % N}, {"x": (me + 1) % N}
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, 1, device_id=left)
    pl.semaphore_signal(barrier, 1, device_id=right)
    pl.semaphore_wait(barrier, 2)
    pl.semaphore_signal(credits, SLOTS, device_id=left)

    @pl.loop(0, CHUNKS)
    def _(i):
        slot = i % SLOTS
        pl.semaphore_wait(credits, 1)
        pltpu.async_remote_copy(
            x_ref.at[i], inbox.at[slot], send_sem, recv_sems.at[slot], right
        ).wait()
        o_ref[i] = x_ref[i] + inbox[slot]
        pl.semaphore_signal(credits, 1, device_id=left)

    pl.semaphore_wait(credits, SLOTS)


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    sem = pltpu.SemaphoreType
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[
            pltpu.VMEM((SLOTS, 8, 128), x.dtype),
            sem.DMA,
            sem.DMA((SLOTS,)),
            sem.REGULAR,
        ],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * CHUNKS, 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
np.testing.assert_array_equal(out, x + np.roll(x, CHUNKS, axis=0))
