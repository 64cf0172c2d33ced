"""One kernel twice: it multiplies blocks of rows by the same weights, and adds up the products.

pallas-sim run --html single.html examples/double_buffering.py single
pallas-sim run --html double.html examples/double_buffering.py double
"""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BLOCKS, ROWS, WIDTH = 8, 512, 1024


def single(x_hbm: jax.Ref, w_ref: jax.Ref, total: jax.Ref, rows: jax.Ref, sems: jax.Ref) -> None:
    total[...] = jnp.zeros_like(total)

    @pl.loop(0, BLOCKS)
    def _(i: jax.Array) -> None:
        copy = pltpu.make_async_copy(x_hbm.at[i], rows.at[0], sems.at[0])
        copy.start()
        copy.wait()
        total[...] += jnp.dot(rows[0], w_ref[...], preferred_element_type=jnp.float32)


def double(x_hbm: jax.Ref, w_ref: jax.Ref, total: jax.Ref, rows: jax.Ref, sems: jax.Ref) -> None:
    def copy(i: jax.Array | int) -> Any:
        return pltpu.make_async_copy(x_hbm.at[i], rows.at[i % 2], sems.at[i % 2])

    copy(0).start()
    total[...] = jnp.zeros_like(total)

    @pl.loop(0, BLOCKS)
    def _(i: jax.Array) -> None:
        pl.when(i + 1 < BLOCKS)(lambda: copy(i + 1).start())
        copy(i).wait()
        total[...] += jnp.dot(rows[i % 2], w_ref[...], preferred_element_type=jnp.float32)


def sum_of_products(kernel: Callable[..., Any], x: jax.Array, w: jax.Array) -> jax.Array:
    buffers = 2 if kernel is double else 1
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((ROWS, WIDTH), jnp.float32),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.VMEM)],
        scratch_shapes=[
            pltpu.VMEM((buffers, ROWS, WIDTH), x.dtype),
            pltpu.SemaphoreType.DMA((buffers,)),
        ],
        name=kernel.__name__,
    )(x, w)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = rng.integers(-2, 3, (BLOCKS, ROWS, WIDTH)).astype(np.float32)
    w = rng.integers(-2, 3, (WIDTH, WIDTH)).astype(np.float32)
    for name in sys.argv[1:] or ["single", "double"]:
        kernel = {"single": single, "double": double}[name]
        got = sum_of_products(kernel, x.astype(jnp.bfloat16), w.astype(jnp.bfloat16))
        np.testing.assert_array_equal(got, x.sum(axis=0) @ w)
        print(f"{name}: right")
