"""The reduction is the outer grid dimension, so each output block is left and visited again later.
The pipeline never reads an output block back, so the second visit adds to another block's stale
buffer."""

# chip: v6e
# devices: 1
# expect: output-revisited
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

BUG = "--bug" in sys.argv
DEPTH, BLOCKS = 4, 3


def coordinates(outer, inner):
    return (inner, outer) if BUG else (outer, inner)


def kernel(x_ref, o_ref):
    _, depth = coordinates(pl.program_id(0), pl.program_id(1))

    @pl.when(depth == 0)
    def _():
        o_ref[...] = jnp.zeros_like(o_ref)

    o_ref[...] += x_ref[...]  # here


@jax.jit
def run(x):
    return pl.pallas_call(  # here
        kernel,
        out_shape=jax.ShapeDtypeStruct((BLOCKS, 8, 128), x.dtype),
        grid=coordinates(BLOCKS, DEPTH),
        in_specs=[pl.BlockSpec((None, None, 8, 128), lambda i, j: (*coordinates(i, j), 0, 0))],
        out_specs=pl.BlockSpec((None, 8, 128), lambda i, j: (coordinates(i, j)[0], 0, 0)),  # here
    )(x)


x = np.random.default_rng(0).integers(0, 100, (BLOCKS, DEPTH, 8, 128)).astype(np.float32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x.sum(1))
