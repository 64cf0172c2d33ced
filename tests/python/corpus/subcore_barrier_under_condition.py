"""The barrier sits inside the branch that only subcores with a row take. It needs all sixteen, so
those twelve wait for ever."""

# chip: 7x
# devices: 1
# expect: deadlock
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
ROWS, WIDTH = 12, 128


def kernel(x_hbm, o_hbm, row, shared):
    s = jax.lax.axis_index("subcore")

    @pl.when(s < ROWS)
    def _():
        pltpu.sync_copy(x_hbm.at[s], row)
        row[...] = 2 * row[...]
        pltpu.async_copy(row, shared.at[s]).wait()
        if BUG:
            plsc.subcore_barrier()  # here

    if not BUG:
        plsc.subcore_barrier()

    @pl.when(s < ROWS)
    def _():
        pltpu.sync_copy(shared.at[ROWS - 1 - s], row)
        pltpu.async_copy(row, o_hbm.at[s]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[pltpu.VMEM((WIDTH,), x.dtype), pltpu.VMEM_SHARED(x.shape, x.dtype)],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (ROWS, WIDTH), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, 2 * x[::-1])
