"""Two programs in one launch, with a bug to find.

The scalar subcore fetches one batch after another into shared VMEM, and each vector subcore adds up
its row of them. `ready` says that a batch has arrived, and `taken` that a subcore is done with it.

pallas-sim run examples/mpmd_handover.py            finds the race
pallas-sim run examples/mpmd_handover.py --fixed
"""

import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

# JAX 0.12 says this of its own `sync_copy`.
warnings.filterwarnings("ignore", "Destination semaphore is ignored for push streams")

FIXED = "--fixed" in sys.argv
BATCHES, SUBCORES, WIDTH = 4, 4, 128
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=1, num_subcores=SUBCORES
)


def fetch(
    batches_hbm: jax.Ref,
    sums_hbm: jax.Ref,
    batch: jax.Ref,
    row: jax.Ref,
    total: jax.Ref,
    ready: jax.Ref,
    taken: jax.Ref,
) -> None:
    @pl.loop(0, BATCHES)
    def _(step: jax.Array) -> None:
        pltpu.sync_copy(batches_hbm.at[step], batch)
        for subcore in range(SUBCORES):
            pl.semaphore_signal(ready, device_id={"core": 0, "subcore": subcore})
        pl.semaphore_wait(taken, SUBCORES)


def add_up(
    batches_hbm: jax.Ref,
    sums_hbm: jax.Ref,
    batch: jax.Ref,
    row: jax.Ref,
    total: jax.Ref,
    ready: jax.Ref,
    taken: jax.Ref,
) -> None:
    me = jax.lax.axis_index("subcore")
    lanes = pltpu.get_tpu_info().sparse_core.num_lanes
    pieces = [pl.ds(start, lanes) for start in range(0, WIDTH, lanes)]
    for piece in pieces:
        total[piece] = jnp.zeros(lanes, total.dtype)

    @pl.loop(0, BATCHES)
    def _(step: jax.Array) -> None:
        pl.semaphore_wait(ready)
        if not FIXED:
            pl.semaphore_signal(taken, device_id={"core": 0})
        pltpu.sync_copy(batch.at[me], row)
        if FIXED:
            pl.semaphore_signal(taken, device_id={"core": 0})
        for piece in pieces:
            total[piece] += row[piece]

    pltpu.sync_copy(total, sums_hbm.at[me])


@jax.jit
def sum_batches(batches: jax.Array) -> jax.Array:
    return pl.kernel(
        [fetch, add_up],
        mesh=[scalar_mesh, vector_mesh],
        out_type=jax.ShapeDtypeStruct((SUBCORES, WIDTH), batches.dtype),
        scratch_types=[
            pltpu.VMEM_SHARED((SUBCORES, WIDTH), batches.dtype),
            pltpu.VMEM((WIDTH,), batches.dtype) @ vector_mesh,
            pltpu.VMEM((WIDTH,), batches.dtype) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ vector_mesh,
            pltpu.SemaphoreType.REGULAR(()) @ scalar_mesh,
        ],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(batches)


if __name__ == "__main__":
    batches = np.random.default_rng(0).integers(100, size=(BATCHES, SUBCORES, WIDTH), dtype="int32")
    np.testing.assert_array_equal(sum_batches(batches), batches.sum(axis=0))
    print("handover: right")
