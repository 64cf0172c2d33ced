"""The staging row is rewritten before wait_read on the push stream that is sending it, so HBM can
receive the next step's values."""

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
SUBCORES, STEPS, WIDTH = 16, 4, 128


def kernel(x_hbm, o_hbm, row, stage, read_sem):
    s = jax.lax.axis_index("subcore")
    pltpu.sync_copy(x_hbm.at[s], row)
    pushes = []
    for step in range(STEPS):
        stage[...] = row[...] * (step + 1)  # here
        pushes.append(pltpu.async_copy(stage, o_hbm.at[s, step], src_sem=read_sem))  # here
        if not BUG:
            pushes[-1].wait_read()
    for push in pushes:
        if BUG:
            push.wait_read()
        push.wait_write()


@jax.jit
def run(x):
    row = pltpu.VMEM((WIDTH,), x.dtype)
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct((SUBCORES, STEPS, WIDTH), x.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[row, row, pltpu.SemaphoreType.DMA],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(1, 1000, (SUBCORES, WIDTH), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x[:, None] * np.arange(1, STEPS + 1)[:, None])
