"""Tiled bf16 matmul with an f32 accumulator. `scale` multiplies the rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

SIZE = 1024
BLOCK = 256


def matmul_kernel(a_ref: jax.Ref, b_ref: jax.Ref, out_ref: jax.Ref, acc_ref: jax.Ref) -> None:
    k = pl.program_id(2)

    @pl.when(k == 0)
    def _() -> None:
        acc_ref[...] = jnp.zeros_like(acc_ref)

    acc_ref[...] += jnp.dot(a_ref[...], b_ref[...], preferred_element_type=jnp.float32)

    @pl.when(k == pl.num_programs(2) - 1)
    def _() -> None:
        out_ref[...] = acc_ref[...].astype(out_ref.dtype)


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    (m, k), n = a.shape, b.shape[1]
    return pl.pallas_call(
        matmul_kernel,
        out_shape=jax.ShapeDtypeStruct((m, n), a.dtype),
        grid=(m // BLOCK, n // BLOCK, k // BLOCK),
        in_specs=[
            pl.BlockSpec((BLOCK, BLOCK), lambda i, j, k: (i, k)),
            pl.BlockSpec((BLOCK, BLOCK), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((BLOCK, BLOCK), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((BLOCK, BLOCK), jnp.float32)],
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "arbitrary")
        ),
    )(a, b)


def reference(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.dot(a, b, preferred_element_type=jnp.float32).astype(a.dtype)


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    key_a, key_b = jax.random.split(jax.random.key(0))
    a = jax.random.normal(key_a, (SIZE * scale, SIZE), jnp.bfloat16)
    b = jax.random.normal(key_b, (SIZE, SIZE), jnp.bfloat16)
    return jax.jit(matmul), (a, b), reference


if __name__ == "__main__":
    fn, args, reference_fn = make()
    got = np.asarray(fn(*args), np.float32)
    want = np.asarray(reference_fn(*args), np.float32)
    np.testing.assert_allclose(got, want, rtol=1e-2, atol=1e-2)
    print("matmul ok")
