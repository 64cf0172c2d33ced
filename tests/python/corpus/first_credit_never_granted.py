"""The scalar subcore waits for a free slot before every fill, but the vector subcore only frees
the slot after consuming one, so each waits for the other from the start."""

# chip: v6e
# devices: 1
# expect: deadlock
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
CORES, ROUNDS = 2, 4
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=CORES)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=CORES, num_subcores=1
)


def scalar(x_hbm, o_hbm, slot, tile, full, free):
    core = jax.lax.axis_index("core")

    @pl.loop(0, ROUNDS)
    def _(r):
        pl.semaphore_wait(free, 1)  # here
        pltpu.sync_copy(x_hbm.at[core, r], slot)
        pl.semaphore_signal(full, 1, device_id={"core": core, "subcore": 0})


def vector(x_hbm, o_hbm, slot, tile, full, free):
    core = jax.lax.axis_index("core")

    @pl.loop(0, ROUNDS)
    def _(r):
        if not BUG:
            pl.semaphore_signal(free, 1, device_id={"core": core})
        pl.semaphore_wait(full, 1)  # here
        pltpu.sync_copy(slot, tile)
        if BUG:
            pl.semaphore_signal(free, 1, device_id={"core": core})
        tile[...] = -tile[...]
        pltpu.async_copy(tile, o_hbm.at[core, r]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        [scalar, vector],
        mesh=[scalar_mesh, vector_mesh],
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_types=[
            pltpu.VMEM_SHARED(x.shape[2:], x.dtype),
            pltpu.VMEM(x.shape[2:], x.dtype) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ scalar_mesh,
        ],
    )(x)


x = np.random.default_rng(0).integers(1, 1000, (CORES, ROUNDS, 8, 128)).astype(np.float32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, -x)
