"""The loop consumes the slot it has just begun to prefetch into, not the one it waited for, so it
reads under a running DMA."""

# chip: v6e
# devices: 1
# expect: race
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
CHUNKS = 6


def kernel(x_hbm, o_ref, buf, sems):
    def fetch(i):
        return pltpu.make_async_copy(x_hbm.at[i], buf.at[i % 2], sems.at[i % 2])

    fetch(0).start()
    o_ref[...] = jnp.zeros_like(o_ref)

    @pl.loop(0, CHUNKS)
    def _(i):
        @pl.when(i + 1 < CHUNKS)
        def _():
            fetch(i + 1).start()  # here

        fetch(i).wait()
        slot = (i + 1) % 2 if BUG else i % 2
        o_ref[...] += buf[slot]  # here


@jax.jit
def run(x):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape[1:], x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.VMEM((2, *x.shape[1:]), x.dtype), pltpu.SemaphoreType.DMA((2,))],
    )(x)


x = np.random.default_rng(0).integers(0, 100, (CHUNKS, 8, 256)).astype(np.float32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x.sum(0))
