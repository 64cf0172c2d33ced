"""Copies one tile and waits for it, again and again. `scale` multiplies the copies."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

COPIES = 1_000


def make(scale=1):
    def kernel(x_hbm, out_ref, sem):
        @pl.loop(0, COPIES * scale)
        def _(_):
            pltpu.async_copy(x_hbm, out_ref, sem).wait()

    x = jnp.ones((8, 128))
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.SemaphoreType.DMA],
    )
    return jax.jit(call), (x,), lambda x: x
