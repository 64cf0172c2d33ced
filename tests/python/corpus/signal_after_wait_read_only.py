"""The vector subcores signal after wait_read, which only says that their source may be reused.
Their writes to HBM need not have retired when the scalar subcore reads them."""

# chip: 7x
# devices: 1
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
SUBCORES, WIDTH = 2, 128
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
vector_mesh = plsc.VectorSubcoreMesh(
    core_axis_name="core", subcore_axis_name="subcore", num_cores=1, num_subcores=SUBCORES
)


def vector(x_hbm, squares_hbm, sums_hbm, row, read_sem, scalars, done):
    s = jax.lax.axis_index("subcore")
    pltpu.sync_copy(x_hbm.at[s], row)
    row[...] = row[...] * row[...]
    push = pltpu.async_copy(row, squares_hbm.at[s], src_sem=read_sem)  # here
    push.wait_read()
    if not BUG:
        push.wait_write()
    pl.semaphore_signal(done.at[s], 1, device_id={"core": 0})
    if BUG:
        push.wait_write()


def scalar(x_hbm, squares_hbm, sums_hbm, row, read_sem, scalars, done):
    for s in range(SUBCORES):
        pl.semaphore_wait(done.at[s], 1)
        pltpu.sync_copy(squares_hbm.at[s], scalars)  # here

        @pl.loop(1, WIDTH)
        def _(i):
            scalars[i] += scalars[i - 1]

        pltpu.sync_copy(scalars, sums_hbm.at[s])


@jax.jit
def run(x):
    return pl.kernel(
        [vector, scalar],
        mesh=[vector_mesh, scalar_mesh],
        out_type=[jax.ShapeDtypeStruct(x.shape, x.dtype)] * 2,
        scratch_types=[
            pltpu.VMEM((WIDTH,), x.dtype) @ vector_mesh,
            pltpu.SemaphoreType.DMA(()) @ vector_mesh,
            pltpu.SMEM((WIDTH,), x.dtype) @ scalar_mesh,
            pltpu.SemaphoreType.REGULAR((SUBCORES,)) @ scalar_mesh,
        ],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(1, 100, (SUBCORES, WIDTH), dtype=np.int32)
squares, sums = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(squares, x * x)
    np.testing.assert_array_equal(sums, np.cumsum(x * x, axis=1))
