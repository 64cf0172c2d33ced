"""Both TensorCores add their partial sum to one total in HBM without taking turns, so one core's
write-back can erase the other's."""

# chip: v5p
# devices: 1
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv


def kernel(x_hbm, total_hbm, part, total, turn):
    core = jax.lax.axis_index("core")
    pltpu.sync_copy(x_hbm.at[core], part)

    if not BUG:

        @pl.when(core == 1)
        def _():
            pl.semaphore_wait(turn, 1)

    pltpu.sync_copy(total_hbm, total)  # here
    total[...] += part[0] + part[1]
    pltpu.sync_copy(total, total_hbm)  # here

    if not BUG:

        @pl.when(core == 0)
        def _():
            pl.semaphore_signal(turn, 1, device_id={"core": 1})


@jax.jit
def run(x, total):
    total_ref = jax.new_ref(total)
    pl.kernel(
        kernel,
        mesh=pltpu.TensorCoreMesh(axis_name="core", num_cores=2),
        scratch_types=[
            pltpu.VMEM(x.shape[1:], x.dtype),
            pltpu.VMEM(total.shape, x.dtype),
            pltpu.SemaphoreType.REGULAR,
        ],
    )(x, total_ref)
    return jax.freeze(total_ref)


rng = np.random.default_rng(0)
x = rng.integers(1, 100, (2, 2, 8, 128), dtype=np.int32)
total = rng.integers(1, 100, (8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x, total))
if not BUG:
    np.testing.assert_array_equal(out, total + x.sum((0, 1)))
