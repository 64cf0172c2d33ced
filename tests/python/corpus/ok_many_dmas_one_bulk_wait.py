"""Eight page fetches share a semaphore and are awaited by one descriptor that was never started. A
DMA semaphore counts bytes, so a wait the size of the whole buffer covers them all."""

# chip: v6e
# devices: 1
# expect: none
import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

PAGES, WANTED = 32, 8


def kernel(ids, pool_hbm, o_ref, buf, sem):
    @pl.loop(0, WANTED)
    def _(i):
        pltpu.async_copy(pool_hbm.at[ids[i]], buf.at[i], sem)

    pltpu.make_async_copy(pool_hbm.at[pl.ds(0, WANTED)], buf, sem).wait()
    o_ref[...] = 2 * buf[...]


@jax.jit
def run(ids, pool):
    shape = (WANTED, *pool.shape[1:])
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(shape, pool.dtype),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.VMEM(shape, pool.dtype), pltpu.SemaphoreType.DMA],
    )(ids, pool)


ids = np.array([30, 2, 17, 17, 9, 31, 0, 12], np.int32)
pool = np.random.default_rng(0).integers(0, 100, (PAGES, 8, 128)).astype(np.float32)
out = jax.block_until_ready(run(ids, pool))
np.testing.assert_array_equal(out, 2 * pool[ids])
