"""A ring shift waits for its own send but not for the incoming copy, so the kernel can end with
its output still arriving and its receive semaphore is never brought back to zero."""

# chip: v5e
# devices: 4
# expect: dma-in-flight | semaphore-not-drained
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
N = 4
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(x_hbm, o_hbm, send_sem, recv_sem):
    me = jax.lax.axis_index("x")
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, 1, device_id={"x": (me + N - 1) % N})
    pl.semaphore_wait(barrier, 1)
    copy = pltpu.async_remote_copy(x_hbm, o_hbm, send_sem, recv_sem, {"x": (me + 1) % N})  # here
    copy.wait_send()
    if not BUG:
        copy.wait_recv()


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec(memory_space=pl.ANY),
        scratch_shapes=[pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.DMA],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * 16, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, np.roll(x, 16, axis=0))
