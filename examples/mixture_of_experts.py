"""A layer of experts, whose tokens are sorted on the SparseCores while a shared expert runs.

pallas-sim run --html moe.html examples/mixture_of_experts.py

Nothing asks for the overlap. The shared expert needs nothing of the dispatch, and that is enough.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from sparsecore_gather import gather

TOKENS, WIDTH, EXPERTS, HIDDEN, SHARED_HIDDEN = 1024, 1024, 4, 512, 4096
# Each expert chooses this many tokens.
CAPACITY = TOKENS // EXPERTS


def mlp(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    hidden = jax.nn.relu(jnp.dot(x.astype(up.dtype), up, preferred_element_type=jnp.float32))
    return jnp.dot(hidden.astype(down.dtype), down, preferred_element_type=jnp.float32)


def experts_kernel(x: jax.Ref, up: jax.Ref, down: jax.Ref, out: jax.Ref) -> None:
    out[...] = mlp(x[...], up[...], down[...])


def routed_experts(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    tokens = pl.BlockSpec((CAPACITY, WIDTH), lambda expert: (expert, 0))
    weights = [
        pl.BlockSpec((None, *w.shape[1:]), lambda expert: (expert, 0, 0)) for w in (up, down)
    ]
    return pl.pallas_call(
        experts_kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(EXPERTS,),
        in_specs=[tokens, *weights],
        out_specs=tokens,
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
    )(x, up, down)


def route(x: jax.Array, router: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The tokens that the experts choose, one expert after another, and their weights."""
    gates, chosen = jax.lax.top_k(jax.nn.softmax(x @ router).T, CAPACITY)
    return chosen.reshape(-1), gates.reshape(-1, 1)


@jax.jit
def layer(x: jax.Array, weights: dict[str, jax.Array]) -> jax.Array:
    chosen, gates = route(x, weights["router"])
    dispatched = gather(x, chosen)
    routed = routed_experts(dispatched, weights["up"], weights["down"])
    shared = mlp(x, weights["shared_up"], weights["shared_down"])
    return shared.at[chosen].add(gates * routed)


def reference(x: jax.Array, weights: dict[str, jax.Array]) -> jax.Array:
    chosen, gates = route(x, weights["router"])
    routed = jax.vmap(mlp)(x[chosen].reshape(EXPERTS, -1, WIDTH), weights["up"], weights["down"])
    shared = mlp(x, weights["shared_up"], weights["shared_down"])
    return shared.at[chosen].add(gates * routed.reshape(-1, WIDTH))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    shapes = {
        "router": (WIDTH, EXPERTS),
        "up": (EXPERTS, WIDTH, HIDDEN),
        "down": (EXPERTS, HIDDEN, WIDTH),
        "shared_up": (WIDTH, SHARED_HIDDEN),
        "shared_down": (SHARED_HIDDEN, WIDTH),
    }
    weights = {
        name: jnp.asarray(rng.standard_normal(shape, np.float32) / 32, jnp.bfloat16)
        for name, shape in shapes.items()
    }
    x = jnp.asarray(rng.standard_normal((TOKENS, WIDTH), np.float32))
    np.testing.assert_allclose(layer(x, weights), jax.jit(reference)(x, weights), atol=0.02)
    print("mixture of experts: right")
