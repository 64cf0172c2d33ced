"""The all-gather turns off the default device barrier and has none of its own, so it can write to
the memory and semaphores of a neighbour that is still running the previous kernel."""

# chip: v5e
# devices: 4
# expect: missing-barrier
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
    left, right = {"x": (me + N - 1) % N}, {"x": (me + 1) % N}
    if not BUG:
        barrier = pltpu.get_barrier_semaphore()
        pl.semaphore_signal(barrier, 1, device_id=left)
        pl.semaphore_wait(barrier, 1)
    o_ref[me] = x_ref[...]
    for step in range(N - 1):
        slot = o_ref.at[(me + N - step) % N]
        send_sem, recv_sem = send_sems.at[step], recv_sems.at[step]
        copy = pltpu.async_remote_copy(slot, slot, send_sem, recv_sem, right)  # here
        copy.wait()


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
def run(x):
    params = (
        pltpu.CompilerParams(skip_device_barrier=True)
        if BUG
        else pltpu.CompilerParams(collective_id=0)
    )
    return pl.pallas_call(  # here
        kernel,
        out_shape=jax.ShapeDtypeStruct((N, *x.shape), x.dtype),
        scratch_shapes=[pltpu.SemaphoreType.DMA((N - 1,)), pltpu.SemaphoreType.DMA((N - 1,))],
        compiler_params=params,
    )(x)


x = np.random.default_rng(0).integers(0, 1000, (N * 8, 128), dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, np.tile(x.reshape(N, 8, 128), (N, 1, 1)))
