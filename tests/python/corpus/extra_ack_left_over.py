"""The vector subcores acknowledge every round but the scalar subcore collects acknowledgements
only before a refill, so the last round's stay on the semaphore and the kernel ends with it non-
zero."""

# chip: 7x
# devices: 1
# expect: semaphore-not-drained
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
ROUNDS, SUBCORES = 3, 4
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=1, num_subcores=SUBCORES
)


def scalar(x_hbm, o_hbm, shared, tile, full, free):
    for r in range(ROUNDS):
        if r > 0:
            pl.semaphore_wait(free, SUBCORES)  # here
        pltpu.sync_copy(x_hbm.at[r], shared)
        for s in range(SUBCORES):
            pl.semaphore_signal(full, 1, device_id={"core": 0, "subcore": s})


def vector(x_hbm, o_hbm, shared, tile, full, free):
    s = jax.lax.axis_index("subcore")
    for r in range(ROUNDS):
        pl.semaphore_wait(full, 1)
        pltpu.sync_copy(shared.at[s], tile)
        if BUG or r + 1 < ROUNDS:
            pl.semaphore_signal(free, 1, device_id={"core": 0})  # here
        tile[...] += r
        pltpu.async_copy(tile, o_hbm.at[r, s]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        [scalar, vector],
        mesh=[scalar_mesh, vector_mesh],
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_types=[
            pltpu.VMEM_SHARED(x.shape[1:], x.dtype),
            pltpu.VMEM(x.shape[2:], x.dtype) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ scalar_mesh,
        ],
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (ROUNDS, SUBCORES, 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x + np.arange(ROUNDS).reshape(-1, 1, 1, 1))
