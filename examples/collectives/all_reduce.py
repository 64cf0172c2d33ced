"""A ring all-reduce: every shard visits every device, through an inbox of two slots.

pallas-sim run --devices 4 examples/collectives/all_reduce.py
"""

import jax
import ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def all_reduce_kernel(
    x_ref: jax.Ref,
    total: jax.Ref,
    inbox: jax.Ref,
    sent: jax.Ref,
    arrived: jax.Ref,
    slot_free: jax.Ref,
) -> None:
    steps = jax.lax.axis_size(ring.AXIS) - 1
    total[...] = inbox[0] = x_ref[...]
    ring.wait_for_right_neighbour()

    @pl.loop(0, steps)
    def _(step: jax.Array) -> None:
        held, incoming = step % 2, (step + 1) % 2

        # The neighbour sent from its slot `incoming` in the last step.
        @pl.when(step > 0)
        def _() -> None:
            pl.semaphore_wait(slot_free)

        copy = ring.copy_to_right(inbox.at[held], inbox.at[incoming], sent, arrived.at[incoming])
        copy.start()
        copy.wait()

        @pl.when(step < steps - 1)
        def _() -> None:
            pl.semaphore_signal(slot_free, device_id={ring.AXIS: ring.position(-1)})

        total[...] += inbox[incoming]


def all_reduce(x: jax.Array) -> jax.Array:
    return pl.pallas_call(
        all_reduce_kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[
            pltpu.VMEM((2, *x.shape), x.dtype),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA((2,)),
            pltpu.SemaphoreType.REGULAR,
        ],
        compiler_params=ring.PARAMS,
    )(x)


if __name__ == "__main__":
    ring.check(all_reduce, lambda x: jax.lax.psum(x, ring.AXIS), (8, 128))
