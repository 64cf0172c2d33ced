"""Sixteen vector subcores and the scalar subcore all read one region of shared VMEM at once, with
no order among them. Its only write was awaited before any of them began."""

# chip: 7x
# devices: 1
# expect: none
import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

CORES, SUBCORES = 2, 16
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=CORES)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=CORES
)


def scalar(w_hbm, o_hbm, echo_hbm, shared, tile, ready):
    core = jax.lax.axis_index("core")
    pltpu.sync_copy(w_hbm, shared)
    for s in range(SUBCORES):
        pl.semaphore_signal(ready, 1, device_id={"core": core, "subcore": s})
    pltpu.sync_copy(shared, echo_hbm.at[core])


def vector(w_hbm, o_hbm, echo_hbm, shared, tile, ready):
    worker = jax.lax.axis_index("core") * SUBCORES + jax.lax.axis_index("subcore")
    pl.semaphore_wait(ready, 1)
    pltpu.sync_copy(shared, tile)
    tile[...] *= worker
    pltpu.async_copy(tile, o_hbm.at[worker]).wait()


@jax.jit
def run(w):
    return pl.kernel(
        [scalar, vector],
        mesh=[scalar_mesh, vector_mesh],
        out_type=[jax.ShapeDtypeStruct((n, *w.shape), w.dtype) for n in (CORES * SUBCORES, CORES)],
        scratch_types=[
            pltpu.VMEM_SHARED(w.shape, w.dtype),
            pltpu.VMEM(w.shape, w.dtype) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ vector_mesh,
        ],
    )(w)


w = np.random.default_rng(0).integers(0, 1000, (8, 128), dtype=np.int32)
out, echo = jax.block_until_ready(run(w))
np.testing.assert_array_equal(out, w * np.arange(CORES * SUBCORES)[:, None, None])
np.testing.assert_array_equal(echo, np.stack([w] * CORES))
