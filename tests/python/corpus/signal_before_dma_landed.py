"""The scalar subcore tells the vector subcores to go as soon as it has started the DMA into shared
VMEM. A signal does not queue behind a DMA, so they can read before the data lands."""

# chip: v6e
# devices: 1
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
CORES, SUBCORES = 2, 16
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=CORES)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=CORES
)


def scalar(x_hbm, o_hbm, shared, tile, dma_sem, ready):
    core = jax.lax.axis_index("core")
    copy = pltpu.async_copy(x_hbm.at[core], shared, dma_sem)  # here
    if not BUG:
        copy.wait()
    for s in range(SUBCORES):
        pl.semaphore_signal(ready, 1, device_id={"core": core, "subcore": s})
    if BUG:
        copy.wait()


def vector(x_hbm, o_hbm, shared, tile, dma_sem, ready):
    core, s = jax.lax.axis_index("core"), jax.lax.axis_index("subcore")
    pl.semaphore_wait(ready, 1)
    pltpu.sync_copy(shared.at[s], tile)  # here
    tile[...] += 7
    pltpu.async_copy(tile, o_hbm.at[core, s]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        [scalar, vector],
        mesh=[scalar_mesh, vector_mesh],
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_types=[
            pltpu.VMEM_SHARED(x.shape[1:], x.dtype),
            pltpu.VMEM(x.shape[2:], x.dtype) @ vector_mesh,
            pltpu.SemaphoreType.DMA(()) @ scalar_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ vector_mesh,
        ],
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (CORES, SUBCORES, 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x + 7)
