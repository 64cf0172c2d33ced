"""The scratch is sized for the longest supported sequence instead of one block. That is 128 MiB on
a core with 64 MiB of VMEM, so the kernel cannot be allocated."""

# chip: 7x
# devices: 1
# expect: memory-exceeded
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
MAX_SEQUENCE, BLOCK, WIDTH = 32768, 16, 1024


def kernel(x_ref, o_ref, hidden):  # here
    rows = pl.ds(pl.multiple_of(pl.program_id(0) * BLOCK, BLOCK) if BUG else 0, BLOCK)
    hidden[rows, :] = jnp.maximum(x_ref[...], 0.0)
    o_ref[...] = hidden[rows, :] * hidden[rows, :]


@jax.jit
def run(x):
    block = pl.BlockSpec((BLOCK, WIDTH), lambda i: (i, 0))
    return pl.pallas_call(  # here
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(x.shape[0] // BLOCK,),
        in_specs=[block],
        out_specs=block,
        scratch_shapes=[pltpu.VMEM((MAX_SEQUENCE if BUG else BLOCK, WIDTH), x.dtype)],  # here
    )(x)


x = np.random.default_rng(0).integers(-20, 20, (2 * BLOCK, WIDTH)).astype(np.float32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, np.maximum(x, 0) ** 2)
