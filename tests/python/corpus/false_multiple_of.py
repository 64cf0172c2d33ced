"""Segments are packed on 4-row boundaries but the kernel promises the compiler multiples of 8, so
the aligned load it emits fetches the wrong rows."""

# chip: v6e
# devices: 1
# expect: check-failed
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
ALIGN = 4 if BUG else 8


def kernel(starts_ref, packed_ref, o_ref):
    @pl.loop(0, starts_ref.shape[0])
    def _(i):
        start = pl.multiple_of(starts_ref[i], 8)  # here
        o_ref[i] = packed_ref[pl.ds(start, 8), :]  # here


@jax.jit
def run(starts, packed):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((starts.size, 8, 128), packed.dtype),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pltpu.VMEM)],
    )(starts, packed)


lengths = np.array([16, 8, 11, 9])
padded = -(-lengths // ALIGN) * ALIGN
starts = (np.cumsum(padded) - padded).astype(np.int32)
packed = np.random.default_rng(0).integers(0, 100, (64, 128)).astype(np.float32)
out = jax.block_until_ready(run(starts, packed))
if not BUG:
    np.testing.assert_array_equal(out, np.stack([packed[s : s + 8] for s in starts]))
