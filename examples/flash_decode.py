"""Attention for one new token of each sequence, over a cache that is read a block at a time.

pallas-sim run examples/flash_decode.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

HEADS, DEPTH, BLOCK = 8, 128, 128


def decode_kernel(
    first_ref: jax.Ref,
    q_ref: jax.Ref,
    k_ref: jax.Ref,
    v_ref: jax.Ref,
    out_ref: jax.Ref,
    max_ref: jax.Ref,
    sum_ref: jax.Ref,
    acc_ref: jax.Ref,
) -> None:
    sequence, step = pl.program_id(0), pl.program_id(1)

    @pl.when(step == 0)
    def _() -> None:
        max_ref[...] = jnp.full_like(max_ref, -jnp.inf)
        sum_ref[...] = jnp.zeros_like(sum_ref)
        acc_ref[...] = jnp.zeros_like(acc_ref)

    scores = q_ref[...] @ k_ref[...].T * DEPTH**-0.5
    position = step * BLOCK + jax.lax.broadcasted_iota(jnp.int32, scores.shape, 1)
    scores = jnp.where(position >= first_ref[sequence], scores, -jnp.inf)
    new_max = jnp.maximum(max_ref[...], scores.max(1, keepdims=True))
    # The first blocks of a short sequence are all padding.
    shift = jnp.where(new_max == -jnp.inf, 0, new_max)
    weights = jnp.exp(scores - shift)
    rescale = jnp.exp(max_ref[...] - shift)
    max_ref[...] = new_max
    sum_ref[...] = rescale * sum_ref[...] + weights.sum(1, keepdims=True)
    acc_ref[...] = (rescale * acc_ref[...] + weights @ v_ref[...]).astype(acc_ref.dtype)

    @pl.when(step == pl.num_programs(1) - 1)
    def _() -> None:
        out_ref[...] = acc_ref[...] / sum_ref[...]


@jax.jit
def decode(first: jax.Array, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """The cache is padded on the left: `first` has each sequence's first position in it."""
    sequences, length, _ = k.shape
    q_spec = pl.BlockSpec((None, HEADS, DEPTH), lambda s, step, _: (s, 0, 0))
    k_spec = pl.BlockSpec((None, BLOCK, DEPTH), lambda s, step, _: (s, step, 0))
    v_spec = pl.BlockSpec((None, BLOCK, DEPTH), lambda s, step, _: (s, step, 0))
    grid_spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(sequences, length // BLOCK),
        in_specs=[q_spec, k_spec, v_spec],
        out_specs=q_spec,
        scratch_shapes=[
            pltpu.VMEM((HEADS, 1), jnp.float32),
            pltpu.VMEM((HEADS, 1), jnp.float32),
            pltpu.VMEM((HEADS, DEPTH), jnp.float32),
        ],
    )
    out_shape = jax.ShapeDtypeStruct(q.shape, q.dtype)
    return pl.pallas_call(decode_kernel, out_shape, grid_spec=grid_spec)(first, q, k, v)


def reference(first: jax.Array, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    scores = jnp.einsum("shd,std->sht", q, k) * DEPTH**-0.5
    is_token = jnp.arange(k.shape[1]) >= first[:, None, None]
    return jax.nn.softmax(scores, where=is_token) @ v


def inputs() -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    q = rng.standard_normal((3, HEADS, DEPTH), np.float32)
    k, v = rng.standard_normal((2, 3, 4 * BLOCK, DEPTH), np.float32)
    return np.array([0, 40, 200], np.int32), q, k, v


if __name__ == "__main__":
    np.testing.assert_allclose(decode(*inputs()), reference(*inputs()), atol=1e-5)
    print("decode: right")
