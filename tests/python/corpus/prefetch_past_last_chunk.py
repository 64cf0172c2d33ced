"""The double-buffered loop always prefetches the next chunk, so its last iteration reads HBM
beyond the end of the input, even though that data is never used."""

# chip: 7x
# devices: 1
# expect: out-of-bounds
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
CHUNKS, SUBCORES, WIDTH = 5, 16, 128


def kernel(x_hbm, o_hbm, buf, total, sems):
    s = jax.lax.axis_index("subcore")

    def fetch(i):
        chunk = i if BUG else jnp.minimum(i, CHUNKS - 1)
        return pltpu.make_async_copy(x_hbm.at[chunk, s], buf.at[i % 2], sems.at[i % 2])  # here

    fetch(0).start()
    total[...] = jnp.zeros_like(total)

    @pl.loop(0, CHUNKS, init_carry=0)
    def fetched(i, _):
        fetch(i + 1).start()  # here
        fetch(i).wait()
        total[...] += buf[i % 2]
        return i + 1

    fetch(fetched).wait()
    pltpu.async_copy(total, o_hbm.at[s]).wait()


@jax.jit
def run(x):
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(x.shape[1:], x.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[
            pltpu.VMEM((2, WIDTH), x.dtype),
            pltpu.VMEM((WIDTH,), x.dtype),
            pltpu.SemaphoreType.DMA((2,)),
        ],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (CHUNKS, SUBCORES, WIDTH), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x.sum(0))
