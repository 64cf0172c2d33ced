"""One core signals itself and takes the signal. `scale` multiplies the rounds.

It moves no data and computes nothing, so it is the worst case for whatever watches a run.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

ROUNDS = 1_000


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    def kernel(x_ref: jax.Ref, out_ref: jax.Ref, sem: jax.Ref) -> None:
        @pl.loop(0, ROUNDS * scale)
        def _(_: jax.Array) -> None:
            pl.semaphore_signal(sem)
            pl.semaphore_wait(sem)

        out_ref[...] = x_ref[...]

    x = jnp.ones((8, 128))
    like_x = jax.ShapeDtypeStruct(x.shape, x.dtype)
    call = pl.pallas_call(kernel, like_x, scratch_shapes=[pltpu.SemaphoreType.REGULAR])
    return jax.jit(call), (x,), lambda x: x
