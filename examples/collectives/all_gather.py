"""A ring all-gather: in each step, a device passes on the shard that it got last.

pallas-sim run --devices 4 examples/collectives/all_gather.py
"""

import jax
import ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def all_gather_kernel(x_hbm: jax.Ref, out_hbm: jax.Ref, sent: jax.Ref, arrived: jax.Ref) -> None:
    pltpu.sync_copy(x_hbm, out_hbm.at[ring.position()])
    ring.wait_for_right_neighbour()

    @pl.loop(0, jax.lax.axis_size(ring.AXIS) - 1)
    def _(step: jax.Array) -> None:
        shard = out_hbm.at[ring.position(-step)]
        # The left neighbour may be steps ahead, so each step has a semaphore of its own.
        copy = ring.copy_to_right(shard, shard, sent, arrived.at[step])
        copy.start()
        copy.wait()


def all_gather(x: jax.Array) -> jax.Array:
    size = jax.lax.axis_size(ring.AXIS)
    return pl.pallas_call(
        all_gather_kernel,
        out_shape=jax.ShapeDtypeStruct((size, *x.shape), x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec(memory_space=pl.ANY),
        scratch_shapes=[pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.DMA((size,))],
        compiler_params=ring.PARAMS,
    )(x)


if __name__ == "__main__":
    ring.check(all_gather, lambda x: jax.lax.all_gather(x, ring.AXIS), (8, 128))
