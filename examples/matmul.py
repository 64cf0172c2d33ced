"""A blocked matmul, pipelined by its BlockSpecs.

pallas-sim run --html matmul.html examples/matmul.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BLOCK = 512


def matmul_kernel(x_ref: jax.Ref, y_ref: jax.Ref, out_ref: jax.Ref, total: jax.Ref) -> None:
    step = pl.program_id(2)

    @pl.when(step == 0)
    def _() -> None:
        total[...] = jnp.zeros_like(total)

    total[...] += jnp.dot(x_ref[...], y_ref[...], preferred_element_type=jnp.float32)

    @pl.when(step == pl.num_programs(2) - 1)
    def _() -> None:
        out_ref[...] = total[...].astype(out_ref.dtype)


@jax.jit
def matmul(x: jax.Array, y: jax.Array) -> jax.Array:
    (m, k), (_, n) = x.shape, y.shape
    return pl.pallas_call(
        matmul_kernel,
        out_shape=jax.ShapeDtypeStruct((m, n), x.dtype),
        grid=(m // BLOCK, n // BLOCK, k // BLOCK),
        in_specs=[
            pl.BlockSpec((BLOCK, BLOCK), lambda i, j, step: (i, step)),
            pl.BlockSpec((BLOCK, BLOCK), lambda i, j, step: (step, j)),
        ],
        out_specs=pl.BlockSpec((BLOCK, BLOCK), lambda i, j, step: (i, j)),
        scratch_shapes=[pltpu.VMEM((BLOCK, BLOCK), jnp.float32)],
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "arbitrary")
        ),
    )(x, y)


if __name__ == "__main__":
    x, y = np.random.default_rng(0).normal(size=(2, 1024, 1024)).astype(jnp.bfloat16)
    expected = x.astype(np.float32) @ y.astype(np.float32)
    np.testing.assert_allclose(matmul(x, y).astype(np.float32), expected, rtol=2**-8, atol=1e-3)
    print("matmul: right")
