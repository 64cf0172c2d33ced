"""The scalar subcore's wake-up loop runs over the number of lanes instead of the number of
subcores, so half of the vector subcores wait for ever."""

# chip: v6e
# devices: 1
# expect: deadlock
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
info = plsc.get_sparse_core_info()
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=1
)


def scalar(x_hbm, o_hbm, shared, tile, ready):
    pltpu.sync_copy(x_hbm, shared)

    @pl.loop(0, info.num_lanes if BUG else info.num_subcores)
    def _(s):
        pl.semaphore_signal(ready, 1, device_id={"core": 0, "subcore": s})  # here


def vector(x_hbm, o_hbm, shared, tile, ready):
    s = jax.lax.axis_index("subcore")
    pl.semaphore_wait(ready, 1)  # here
    pltpu.sync_copy(shared.at[s], tile)
    tile[...] = jnp.maximum(tile[...], 0.0)
    pltpu.async_copy(tile, o_hbm.at[s]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        [scalar, vector],
        mesh=[scalar_mesh, vector_mesh],
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_types=[
            pltpu.VMEM_SHARED(x.shape, x.dtype),
            pltpu.VMEM(x.shape[1:], x.dtype) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ vector_mesh,
        ],
    )(x)


x = np.random.default_rng(0).integers(-100, 100, (info.num_subcores, 8, 128)).astype(np.float32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, np.maximum(x, 0))
