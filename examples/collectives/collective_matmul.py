"""all_gather(x) @ weights, where a shard of x is multiplied while it is being passed on.

pallas-sim run --devices 4 examples/collectives/collective_matmul.py
"""

import jax
import jax.numpy as jnp
import ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def collective_matmul_kernel(
    x_ref: jax.Ref,
    weights: jax.Ref,
    out_ref: jax.Ref,
    shards: jax.Ref,
    sent: jax.Ref,
    arrived: jax.Ref,
) -> None:
    steps = jax.lax.axis_size(ring.AXIS)
    shards[0] = x_ref[...]
    ring.wait_for_right_neighbour()

    def multiply(step: jax.Array | int) -> None:
        out_ref[ring.position(-step)] = jnp.dot(shards[step], weights[...])

    @pl.loop(0, steps - 1)
    def _(step: jax.Array) -> None:
        copy = ring.copy_to_right(shards.at[step], shards.at[step + 1], sent, arrived.at[step])
        copy.start()
        multiply(step)
        copy.wait()

    multiply(steps - 1)


def collective_matmul(x: jax.Array, weights: jax.Array) -> jax.Array:
    size = jax.lax.axis_size(ring.AXIS)
    return pl.pallas_call(
        collective_matmul_kernel,
        out_shape=jax.ShapeDtypeStruct((size, x.shape[0], weights.shape[1]), x.dtype),
        scratch_shapes=[
            pltpu.VMEM((size, *x.shape), x.dtype),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA((size,)),
        ],
        compiler_params=ring.PARAMS,
    )(x, weights)


if __name__ == "__main__":
    shapes = (128, 256), (256, 1024)
    ring.check(collective_matmul, lambda x, w: jax.lax.all_gather(x, ring.AXIS) @ w, *shapes)
