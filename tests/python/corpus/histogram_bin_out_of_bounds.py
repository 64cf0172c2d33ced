"""A value equal to the top of the range falls in a bin one past the last, so the scalar subcore
increments the SMEM word after the histogram."""

# chip: v5p
# devices: 1
# expect: out-of-bounds
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
CORES, VALUES, BINS, BIN_WIDTH = 4, 64, 16, 10


def kernel(x_hbm, o_hbm, values, counts):
    core = jax.lax.axis_index("core")
    pltpu.sync_copy(x_hbm.at[core], values)

    @pl.loop(0, BINS)
    def _(i):
        counts[i] = 0

    @pl.loop(0, VALUES)
    def _(i):
        index = jax.lax.div(values[i], BIN_WIDTH)
        counts[index if BUG else jnp.minimum(index, BINS - 1)] += 1  # here

    pltpu.sync_copy(counts, o_hbm.at[core])


@jax.jit
def run(x):
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct((CORES, BINS), jnp.int32),
        mesh=plsc.ScalarSubcoreMesh(axis_name="core", num_cores=CORES),
        scratch_types=[pltpu.SMEM((VALUES,), jnp.int32), pltpu.SMEM((BINS,), jnp.int32)],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(0, BINS * BIN_WIDTH, (CORES, VALUES), dtype=np.int32)
x[2, 41] = BINS * BIN_WIDTH
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(
        out, [np.histogram(row, BINS, (0, BINS * BIN_WIDTH))[0] for row in x]
    )
