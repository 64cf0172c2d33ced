"""The equal-sized K and V fetches share a semaphore and K is used after one wait. A semaphore only
counts bytes, so V's can satisfy that wait while K is still arriving."""

# chip: v5e
# devices: 1
# expect: race
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv


def kernel(q_ref, k_hbm, v_hbm, o_ref, k, v, sems):
    k_copy = pltpu.async_copy(k_hbm, k, sems.at[0])  # here
    v_copy = pltpu.async_copy(v_hbm, v, sems.at[0 if BUG else 1])
    k_copy.wait()
    scores = jnp.dot(q_ref[...], k[...], preferred_element_type=jnp.float32)  # here
    v_copy.wait()
    o_ref[...] = jnp.dot(scores, v[...], preferred_element_type=jnp.float32)


@jax.jit
def run(q, k, v):
    in_hbm = pl.BlockSpec(memory_space=pl.ANY)
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(q.shape, q.dtype),
        in_specs=[pl.BlockSpec(memory_space=pltpu.VMEM), in_hbm, in_hbm],
        scratch_shapes=[
            pltpu.VMEM(k.shape, k.dtype),
            pltpu.VMEM(v.shape, v.dtype),
            pltpu.SemaphoreType.DMA((2,)),
        ],
    )(q, k, v)


rng = np.random.default_rng(0)
q, k, v = (rng.integers(-1, 2, (rows, 128)).astype(np.float32) for rows in (8, 128, 128))
out = jax.block_until_ready(run(q, k, v))
if not BUG:
    np.testing.assert_array_equal(out, q @ k @ v)
