"""Copies one tile and waits for it, again and again. `scale` multiplies the copies."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

COPIES = 1_000


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    def kernel(x_hbm: jax.Ref, out_ref: jax.Ref, sem: jax.Ref) -> None:
        @pl.loop(0, COPIES * scale)
        def _(_: jax.Array) -> None:
            pltpu.async_copy(x_hbm, out_ref, sem).wait()

    x = jnp.ones((8, 128))
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.SemaphoreType.DMA],
    )
    return jax.jit(call), (x,), lambda x: x
