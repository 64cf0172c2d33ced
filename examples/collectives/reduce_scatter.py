"""A ring reduce-scatter: each chunk's sum grows on its way to the device that keeps it.

pallas-sim run --devices 4 examples/collectives/reduce_scatter.py
"""

import jax
import ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def reduce_scatter_kernel(
    chunks: jax.Ref, partial_sum: jax.Ref, inbox: jax.Ref, sent: jax.Ref, arrived: jax.Ref
) -> None:
    partial_sum[...] = chunks[ring.position(-1)]
    ring.wait_for_right_neighbour()

    @pl.loop(0, jax.lax.axis_size(ring.AXIS) - 1)
    def _(step: jax.Array) -> None:
        copy = ring.copy_to_right(partial_sum, inbox.at[step], sent, arrived.at[step])
        copy.start()
        copy.wait()
        partial_sum[...] = inbox[step] + chunks[ring.position(-2 - step)]


def reduce_scatter(chunks: jax.Array) -> jax.Array:
    return pl.pallas_call(
        reduce_scatter_kernel,
        out_shape=jax.ShapeDtypeStruct(chunks.shape[1:], chunks.dtype),
        scratch_shapes=[
            pltpu.VMEM(chunks.shape, chunks.dtype),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA(chunks.shape[:1]),
        ],
        compiler_params=ring.PARAMS,
    )(chunks)


if __name__ == "__main__":
    shape = (jax.device_count(), 8, 128)
    ring.check(reduce_scatter, lambda x: jax.lax.psum_scatter(x, ring.AXIS), shape)
