"""The bias is read before the wait on the DMA that fetches it, so the sum uses whatever part of it
has landed."""

# chip: v6e
# devices: 1
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
BLOCKS = 4


def kernel(x_ref, bias_hbm, o_ref, bias, sem):
    copy = pltpu.async_copy(bias_hbm.at[pl.program_id(0)], bias, sem)  # here
    scaled = 2 * x_ref[...]
    if not BUG:
        copy.wait()
    o_ref[...] = scaled + bias[...]  # here
    if BUG:
        copy.wait()


@jax.jit
def run(x, bias):
    block = pl.BlockSpec((8, 128), lambda i: (i, 0))
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(BLOCKS,),
        in_specs=[block, pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=block,
        scratch_shapes=[pltpu.VMEM((8, 128), x.dtype), pltpu.SemaphoreType.DMA],
    )(x, bias)


rng = np.random.default_rng(0)
x = rng.integers(0, 100, (BLOCKS * 8, 128)).astype(np.float32)
bias = rng.integers(0, 100, (BLOCKS, 8, 128)).astype(np.float32)
out = jax.block_until_ready(run(x, bias))
if not BUG:
    np.testing.assert_array_equal(out, 2 * x + bias.reshape(x.shape))
