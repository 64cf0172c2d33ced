"""Every device sends its shard to its right neighbour, from HBM to HBM.

pallas-sim run --devices 4 examples/collectives/permute.py
"""

import jax
import ring
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def permute_kernel(x_hbm: jax.Ref, out_hbm: jax.Ref, sent: jax.Ref, arrived: jax.Ref) -> None:
    ring.wait_for_right_neighbour()
    copy = ring.copy_to_right(x_hbm, out_hbm, sent, arrived)
    copy.start()
    copy.wait()


def permute(x: jax.Array) -> jax.Array:
    return pl.pallas_call(
        permute_kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec(memory_space=pl.ANY),
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
        compiler_params=ring.PARAMS,
    )(x)


if __name__ == "__main__":
    pairs = [(i, (i + 1) % jax.device_count()) for i in range(jax.device_count())]
    ring.check(permute, lambda x: jax.lax.ppermute(x, ring.AXIS, pairs), (8, 128))
