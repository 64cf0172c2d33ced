"""Every chip waits for its left neighbour's block before sending its own, so the whole ring waits
and nobody sends."""

# chip: v6e
# devices: 8
# expect: deadlock
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
N = 8
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(x_ref, o_ref, inbox, send_sem, recv_sem):
    right = {"x": (jax.lax.axis_index("x") + 1) % N}
    copy = pltpu.make_async_remote_copy(x_ref, inbox, send_sem, recv_sem, right)
    if not BUG:
        copy.start()
    copy.wait_recv()  # here
    o_ref[...] = x_ref[...] - inbox[...]
    if BUG:
        copy.start()
    copy.wait_send()


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[
            pltpu.VMEM(x.shape, x.dtype),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA,
        ],
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x - np.roll(x, 8, axis=0))
