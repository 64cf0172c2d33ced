"""Causal flash attention, forward pass. `scale` multiplies the heads."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

HEADS, LENGTH, DEPTH = 4, 1024, 128
BLOCK_Q, BLOCK_KV = 128, 256
MASKED = -1e30


def last_visible_block(q_block: jax.Array) -> jax.Array:
    """The last key block that any query of `q_block` may attend to."""
    return lax.div(q_block * BLOCK_Q + BLOCK_Q - 1, BLOCK_KV)


def attention_kernel(
    q_ref: jax.Ref,
    k_ref: jax.Ref,
    v_ref: jax.Ref,
    out_ref: jax.Ref,
    max_ref: jax.Ref,
    sum_ref: jax.Ref,
    acc_ref: jax.Ref,
) -> None:
    i, j = pl.program_id(1), pl.program_id(2)

    @pl.when(j == 0)
    def _() -> None:
        max_ref[...] = jnp.full_like(max_ref, MASKED)
        sum_ref[...] = jnp.zeros_like(sum_ref)
        acc_ref[...] = jnp.zeros_like(acc_ref)

    @pl.when(j <= last_visible_block(i))
    def _() -> None:
        scores = DEPTH**-0.5 * lax.dot_general(
            q_ref[...],
            k_ref[...],
            (((1,), (1,)), ((), ())),
            preferred_element_type=jnp.float32,
        )
        q_pos = i * BLOCK_Q + lax.broadcasted_iota(jnp.int32, scores.shape, 0)
        k_pos = j * BLOCK_KV + lax.broadcasted_iota(jnp.int32, scores.shape, 1)
        scores = jnp.where(k_pos <= q_pos, scores, MASKED)

        old_max = max_ref[...]
        new_max = jnp.maximum(old_max, scores.max(axis=1, keepdims=True))
        decay = jnp.exp(old_max - new_max)
        weights = jnp.exp(scores - new_max)
        max_ref[...] = new_max
        sum_ref[...] = decay * sum_ref[...] + weights.sum(axis=1, keepdims=True)
        acc_ref[...] = decay * acc_ref[...] + jnp.dot(
            weights.astype(v_ref.dtype), v_ref[...], preferred_element_type=jnp.float32
        )

    @pl.when(j == pl.num_programs(2) - 1)
    def _() -> None:
        out_ref[...] = (acc_ref[...] / sum_ref[...]).astype(out_ref.dtype)


def attention(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    heads, length, depth = q.shape
    q_spec = pl.BlockSpec((None, BLOCK_Q, depth), lambda h, i, j: (h, i, 0))
    # Skipped steps repeat the previous block index, so nothing is fetched for them.
    kv_spec = pl.BlockSpec(
        (None, BLOCK_KV, depth),
        lambda h, i, j: (h, jnp.minimum(j, last_visible_block(i)), 0),
    )
    return pl.pallas_call(
        attention_kernel,
        out_shape=jax.ShapeDtypeStruct(q.shape, q.dtype),
        grid=(heads, length // BLOCK_Q, length // BLOCK_KV),
        in_specs=[q_spec, kv_spec, kv_spec],
        out_specs=q_spec,
        scratch_shapes=[
            pltpu.VMEM((BLOCK_Q, 1), jnp.float32),
            pltpu.VMEM((BLOCK_Q, 1), jnp.float32),
            pltpu.VMEM((BLOCK_Q, depth), jnp.float32),
        ],
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "arbitrary")
        ),
    )(q, k, v)


def reference(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    scores = DEPTH**-0.5 * jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type=jnp.float32)
    causal = jnp.tri(q.shape[1], dtype=bool)
    weights = jax.nn.softmax(jnp.where(causal, scores, MASKED), axis=-1)
    out = jnp.einsum("hqk,hkd->hqd", weights.astype(v.dtype), v, preferred_element_type=jnp.float32)
    return out.astype(q.dtype)


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    shape = (HEADS * scale, LENGTH, DEPTH)
    keys = jax.random.split(jax.random.key(0), 3)
    args = tuple(jax.random.normal(key, shape, jnp.bfloat16) for key in keys)
    return jax.jit(attention), args, reference


if __name__ == "__main__":
    fn, args, reference_fn = make()
    got = np.asarray(fn(*args), np.float32)
    want = np.asarray(reference_fn(*args), np.float32)
    np.testing.assert_allclose(got, want, rtol=2e-2, atol=1e-2)
    print("attention ok")
