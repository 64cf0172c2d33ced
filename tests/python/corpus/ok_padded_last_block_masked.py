"""The last block hangs over the end of the array, and its garbage rows are loaded and squared.
They are replaced by zeros before the sum, so none of it reaches the output."""

# chip: v5e
# devices: 1
# expect: none
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

ROWS, BLOCK = 100, 32


def kernel(x_ref, o_ref):
    i = pl.program_id(0)

    @pl.when(i == 0)
    def _():
        o_ref[...] = jnp.zeros_like(o_ref)

    row = i * BLOCK + jax.lax.broadcasted_iota(jnp.int32, x_ref.shape, 0)
    squares = x_ref[...] * x_ref[...]
    o_ref[...] += jnp.where(row < ROWS, squares, 0.0).sum(0, keepdims=True)


@jax.jit
def run(x):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((1, 128), x.dtype),
        grid=(pl.cdiv(ROWS, BLOCK),),
        in_specs=[pl.BlockSpec((BLOCK, 128), lambda i: (i, 0))],
        out_specs=pl.BlockSpec((1, 128), lambda i: (0, 0)),
    )(x)


x = np.random.default_rng(0).integers(-20, 20, (ROWS, 128)).astype(np.float32)
out = jax.block_until_ready(run(x))
np.testing.assert_array_equal(out, (x * x).sum(0, keepdims=True))
