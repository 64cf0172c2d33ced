"""The matmul adds into a VMEM scratch accumulator that it never clears, so the result includes
whatever an earlier kernel left there."""

# chip: v5e
# devices: 1
# expect: uninitialized-read
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
M, K, N, TILE = 128, 384, 128, 128


def kernel(a_ref, b_ref, o_ref, acc):
    k = pl.program_id(0)

    if not BUG:

        @pl.when(k == 0)
        def _():
            acc[...] = jnp.zeros_like(acc)

    acc[...] += jnp.dot(a_ref[...], b_ref[...], preferred_element_type=jnp.float32)  # here

    @pl.when(k == pl.num_programs(0) - 1)
    def _():
        o_ref[...] = acc[...]  # here


@jax.jit
def run(a, b):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((M, N), jnp.float32),
        grid=(K // TILE,),
        in_specs=[
            pl.BlockSpec((M, TILE), lambda k: (0, k)),
            pl.BlockSpec((TILE, N), lambda k: (k, 0)),
        ],
        out_specs=pl.BlockSpec((M, N), lambda k: (0, 0)),
        scratch_shapes=[pltpu.VMEM((M, N), jnp.float32)],
    )(a.astype(jnp.bfloat16), b.astype(jnp.bfloat16))


rng = np.random.default_rng(0)
a = rng.integers(-4, 5, (M, K)).astype(np.float32)
b = rng.integers(-4, 5, (K, N)).astype(np.float32)
out = jax.block_until_ready(run(a, b))
if not BUG:
    np.testing.assert_array_equal(out, a @ b)
