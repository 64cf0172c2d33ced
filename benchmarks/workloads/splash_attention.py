"""JAX's own splash attention, causal, forward pass. `scale` multiplies the heads."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention as splash

HEADS, LENGTH, DEPTH = 2, 4096, 128
BLOCK = 512


def reference(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    def one_head(qkv: tuple[jax.Array, ...]) -> jax.Array:
        q, k, v = qkv
        scores = jnp.einsum("qd,kd->qk", q, k, preferred_element_type=jnp.float32)
        weights = jax.nn.softmax(jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -1e30))
        return jnp.dot(weights, v.astype(jnp.float32)).astype(q.dtype)

    return jax.lax.map(one_head, (q, k, v))


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    heads = HEADS * scale
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.CausalMask((LENGTH, LENGTH))] * heads),
        block_sizes=splash.BlockSizes(block_q=BLOCK, block_kv=BLOCK),
    )
    keys = jax.random.split(jax.random.key(0), 3)
    q, k, v = (jax.random.normal(key, (heads, LENGTH, DEPTH), jnp.bfloat16) for key in keys)
    return jax.jit(lambda q, k, v: kernel(q, k, v)), (q * DEPTH**-0.5, k, v), reference
