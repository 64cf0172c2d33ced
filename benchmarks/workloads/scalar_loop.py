"""Random walk through an SMEM table, counting visits. `scale` multiplies the steps.

Each step depends on the one before, so all the work falls on the scalar unit.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

STEPS = 2_000
BINS = 256


def bin_of(state: jax.Array) -> jax.Array:
    return (state >> 8) & (BINS - 1)


def advance(state: jax.Array, entry: jax.Array, step: jax.Array) -> jax.Array:
    # Stays below 2**31 for any step count in use: 20 bits times 10 bits, plus small terms.
    return ((state ^ (state >> 7)) * 1021 + entry + step) & 0xFFFFF


def walk_kernel(table_ref: jax.Ref, visits_ref: jax.Ref, *, steps: int) -> None:
    @pl.loop(0, BINS)
    def _(i: jax.Array) -> None:
        visits_ref[i] = 0

    def visit(step: jax.Array, state: jax.Array) -> jax.Array:
        i = bin_of(state)
        visits_ref[i] += 1
        return advance(state, table_ref[i], step)

    lax.fori_loop(0, steps, visit, jnp.int32(1))


def walk(table: jax.Array, *, steps: int) -> jax.Array:
    return pl.pallas_call(
        functools.partial(walk_kernel, steps=steps),
        out_shape=jax.ShapeDtypeStruct((BINS,), jnp.int32),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM)],
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
    )(table)


def reference(table: jax.Array, *, steps: int) -> jax.Array:
    def visit(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        state, visits = carry
        i = bin_of(state)
        return advance(state, table[i], step), visits.at[i].add(1)

    return lax.fori_loop(0, steps, visit, (jnp.int32(1), jnp.zeros(BINS, jnp.int32)))[1]


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    steps = int(STEPS * scale)
    table = jax.random.randint(jax.random.key(0), (BINS,), 0, 1 << 20, jnp.int32)
    fn = jax.jit(functools.partial(walk, steps=steps))
    return fn, (table,), functools.partial(reference, steps=steps)


if __name__ == "__main__":
    fn, args, reference_fn = make()
    np.testing.assert_array_equal(fn(*args), reference_fn(*args))
    print("scalar_loop ok")
