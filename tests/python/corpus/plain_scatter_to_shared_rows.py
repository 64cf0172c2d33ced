"""A segment sum scatters without add=True. Scatter-adds from many subcores combine, but plain
scatters of different values to one row leave whichever lands last."""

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
SUBCORES, UPDATES, SEGMENTS, WIDTH = 16, 8, 24, 32


def kernel(x_hbm, ids_hbm, initial_hbm, o_hbm, updates, ids, sums):
    s = jax.lax.axis_index("subcore")
    pltpu.sync_copy((x_hbm.at[s], ids_hbm.at[s]), (updates, ids))

    @pl.when(s == 0)
    def _():
        pltpu.sync_copy(initial_hbm, sums)

    plsc.subcore_barrier()
    pltpu.sync_copy(updates, sums.at[ids], add=not BUG)  # here
    plsc.subcore_barrier()

    @pl.when(s == 0)
    def _():
        pltpu.sync_copy(sums, o_hbm)


@jax.jit
def run(x, ids, initial):
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(initial.shape, x.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[
            pltpu.VMEM((UPDATES, WIDTH), x.dtype),
            pltpu.VMEM((UPDATES,), ids.dtype),
            pltpu.VMEM_SHARED(initial.shape, x.dtype),
        ],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x, ids, initial)


rng = np.random.default_rng(0)
x = rng.integers(1, 1000, (SUBCORES, UPDATES, WIDTH), dtype=np.int32)
ids = np.stack([rng.permutation(SEGMENTS)[:UPDATES] for _ in range(SUBCORES)]).astype(np.int32)
initial = np.zeros((SEGMENTS, WIDTH), np.int32)
out = jax.block_until_ready(run(x, ids, initial))
if not BUG:
    np.testing.assert_array_equal(
        out, np.stack([x[ids == segment].sum(0) for segment in range(SEGMENTS)])
    )
