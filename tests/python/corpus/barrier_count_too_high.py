"""The all-to-all's barrier signals every other chip but waits for as many signals as there are
chips, one more than will ever come."""

# chip: v5e
# devices: 4
# expect: deadlock
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BUG = "--bug" in sys.argv
N = 4
mesh = jax.sharding.Mesh(jax.devices()[:N], ("x",))


def kernel(x_ref, o_ref, send_sems, recv_sems):
    me = jax.lax.axis_index("x")
    peers = [(me + distance) % N for distance in range(1, N)]
    barrier = pltpu.get_barrier_semaphore()
    for peer in peers:
        pl.semaphore_signal(barrier, 1, device_id={"x": peer})
    pl.semaphore_wait(barrier, N if BUG else N - 1)  # here
    copies = [
        pltpu.async_remote_copy(
            x_ref.at[peer], o_ref.at[me], send_sems.at[i], recv_sems.at[i], {"x": peer}
        )
        for i, peer in enumerate(peers)
    ]
    o_ref[me] = x_ref[me]
    for copy in copies:
        copy.wait()


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[pltpu.SemaphoreType.DMA((N - 1,)), pltpu.SemaphoreType.DMA((N - 1,))],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * N, 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x.reshape(N, N, 8, 128).swapaxes(0, 1).reshape(x.shape))
