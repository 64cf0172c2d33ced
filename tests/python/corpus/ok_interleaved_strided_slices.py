"""Every subcore writes one column stripe of the same output with no synchronisation. The address
ranges of the strided copies interleave, but no element is written twice."""

# chip: v6e
# devices: 1
# expect: none
import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

ROWS, SUBCORES, STRIPE = 8, 16, 32


def kernel(x_hbm, o_hbm, stripe):
    s = jax.lax.axis_index("subcore")
    pltpu.sync_copy(x_hbm.at[s], stripe)

    @pl.loop(0, ROWS)
    def _(r):
        stripe[r] += s

    pltpu.async_copy(stripe, o_hbm.at[:, pl.ds(s * STRIPE, STRIPE)]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct((ROWS, SUBCORES * STRIPE), x.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[pltpu.VMEM((ROWS, STRIPE), x.dtype)],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (SUBCORES, ROWS, STRIPE), dtype=np.int32)
out = jax.block_until_ready(run(x))
np.testing.assert_array_equal(out, np.concatenate([x[s] + s for s in range(SUBCORES)], axis=1))
