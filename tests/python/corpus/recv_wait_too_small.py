"""K and V travel in one copy but the receiver waits for the size of K alone, so it reads a half-
arrived buffer and leaves half the bytes on the semaphore."""

# chip: 7x
# devices: 2
# expect: race | semaphore-not-drained | dma-in-flight
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
N = 2
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(kv_ref, o_ref, inbox, send_sem, recv_sem):
    peer = {"x": 1 - jax.lax.axis_index("x")}
    send = pltpu.async_remote_copy(kv_ref, inbox, send_sem, recv_sem, peer)  # here
    incoming = inbox.at[0] if BUG else inbox
    pltpu.make_async_remote_copy(incoming, incoming, send_sem, recv_sem, peer).wait_recv()  # here
    o_ref[...] = inbox[0] * inbox[1]  # here
    send.wait_send()


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P(None, "x"), out_specs=jax.P("x"), check_vma=False)
def run(kv):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(kv.shape[1:], kv.dtype),
        scratch_shapes=[
            pltpu.VMEM(kv.shape, kv.dtype),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA,
        ],
    )(kv)


kv = np.random.default_rng(0).integers(0, 100, (2, N * 16, 128)).astype(np.float32)
out = jax.block_until_ready(run(kv))
if not BUG:
    np.testing.assert_array_equal(out, np.roll(kv[0] * kv[1], 16, axis=0))
