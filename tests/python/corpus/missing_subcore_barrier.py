"""Each subcore publishes a row in shared VMEM and reads its neighbour's with no barrier in
between. Subcores run independently, so the neighbour may not have written it yet."""

# chip: v6e
# devices: 1
# expect: race | uninitialized-read
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
SUBCORES, LANES, WIDTH = 16, 8, 128


def kernel(x_hbm, o_hbm, mine, theirs, shared):
    s = jax.lax.axis_index("subcore")
    pltpu.sync_copy(x_hbm.at[s], mine)
    pltpu.async_copy(mine, shared.at[s]).wait()  # here
    if not BUG:
        plsc.subcore_barrier()
    pltpu.sync_copy(shared.at[(s + 1) % SUBCORES], theirs)  # here

    @pl.loop(0, WIDTH, step=LANES)
    def _(i):
        mine[pl.ds(i, LANES)] += theirs[pl.ds(i, LANES)]

    pltpu.async_copy(mine, o_hbm.at[s]).wait()


@jax.jit
def run(x):
    row = pltpu.VMEM((WIDTH,), x.dtype)
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[row, row, pltpu.VMEM_SHARED(x.shape, x.dtype)],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (SUBCORES, WIDTH), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x + np.roll(x, -1, axis=0))
