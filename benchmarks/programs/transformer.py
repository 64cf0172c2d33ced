"""Times `estimate` itself, on a training step of a transformer at production shapes.

python -m benchmarks.programs.transformer [--layers 32] [--forward]
"""

import argparse
import resource
import time
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention as splash

import pallas_sim

# Those of Llama 3 8B.
WIDTH, HIDDEN, HEADS, KV_HEADS, DEPTH, VOCABULARY = 4096, 14336, 32, 8, 128, 128256
LENGTH = 4096
BLOCK = 1024


def weights_of(layers: int) -> dict[str, Any]:
    def array(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.bfloat16)

    layer = {
        **dict.fromkeys(("attention_scale", "mlp_scale"), array(WIDTH)),
        **dict.fromkeys(("k", "v"), array(WIDTH, KV_HEADS, DEPTH)),
        **dict.fromkeys(("gate", "up"), array(WIDTH, HIDDEN)),
        "q": array(WIDTH, HEADS, DEPTH),
        "out": array(HEADS, DEPTH, WIDTH),
        "down": array(HIDDEN, WIDTH),
    }
    return {"embedding": array(VOCABULARY, WIDTH), "layers": [layer] * layers}


def normalised(x: jax.Array, scale: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(
        x.dtype
    ) * scale


def rotated(x: jax.Array) -> jax.Array:
    angles = jnp.arange(LENGTH)[:, None] * 5e5 ** -jnp.linspace(0, 1, DEPTH // 2)
    a, b = jnp.split(x, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1).astype(x.dtype)


def loss(weights: dict[str, Any], tokens: jax.Array) -> jax.Array:
    blocks = splash.BlockSizes(*[BLOCK] * 6, use_fused_bwd_kernel=True)
    mask = splash.MultiHeadMask([splash.CausalMask((LENGTH, LENGTH))] * HEADS)
    attend = splash.make_splash_mha_single_device(mask, block_sizes=blocks)
    x = weights["embedding"][tokens]
    for w in weights["layers"]:
        h = normalised(x, w["attention_scale"])
        q, k, v = (jnp.einsum("tw,whd->htd", h, w[name]) for name in "qkv")
        x += jnp.einsum("htd,hdw->tw", attend(rotated(q), rotated(k), v), w["out"])
        h = normalised(x, w["mlp_scale"])
        x += (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"]
    scores = jax.nn.log_softmax((x @ weights["embedding"].T).astype(jnp.float32))
    return -jnp.take_along_axis(scores, jnp.roll(tokens, -1)[:, None], axis=1).mean()


def train(weights: dict[str, Any], tokens: jax.Array) -> Any:
    return jax.tree.map(lambda w, g: w - 1e-3 * g, weights, jax.grad(loss)(weights, tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--forward", action="store_true", help="leave out the gradients")
    flags = parser.parse_args()
    traced_at = []

    def step(*args: Any) -> Any:
        results = (loss if flags.forward else train)(*args)
        traced_at.append((time.perf_counter(), time.process_time()))
        return results

    tokens = jax.ShapeDtypeStruct((LENGTH,), jnp.int32)
    estimate = pallas_sim.estimate(step, weights_of(flags.layers), tokens, chip="v5p")
    [(wall, cpu)] = traced_at
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(estimate.program)
    print(f"after tracing: {wall:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MiB at most")


if __name__ == "__main__":
    main()
