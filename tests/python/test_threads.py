"""The number of host threads shows in nothing but the time that a run takes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

DEVICES, ROWS, DEPTH, COLUMNS = 4, 296, 384, 256


def kernel(x_ref, w_ref, out_ref, inbox, unwritten, sent, arrived):
    """Large enough for each kind of op to be shared, and with a warning to report."""
    me = jax.lax.axis_index("ring")
    barrier = pltpu.get_barrier_semaphore()
    pl.semaphore_signal(barrier, device_id={"ring": (me + DEVICES - 1) % DEVICES})
    pl.semaphore_wait(barrier)
    copy = pltpu.make_async_remote_copy(x_ref, inbox, sent, arrived, {"ring": (me + 1) % DEVICES})
    copy.start()
    copy.wait()
    scores = jnp.dot(inbox[...], w_ref[...], preferred_element_type=jnp.float32)
    weights = jnp.exp(scores - scores.max(axis=1, keepdims=True))
    out_ref[0] = weights / weights.sum(axis=1, keepdims=True)
    out_ref[1] = scores + unwritten[...]


def outcome(threads, dtype, folder):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(DEVICES * ROWS, DEPTH)).astype(dtype)
    w = rng.normal(size=(DEVICES * DEPTH, COLUMNS)).astype(dtype)
    report, trace = folder / "report.json", folder / "trace.pftrace"
    with pallas_sim.simulate(devices=DEVICES, threads=threads, report=report, trace=trace) as run:
        call = pl.pallas_call(
            kernel,
            out_shape=jax.ShapeDtypeStruct((2, ROWS, COLUMNS), jnp.float32),
            scratch_shapes=[
                pltpu.VMEM((ROWS, DEPTH), dtype),
                pltpu.VMEM((ROWS, COLUMNS), jnp.float32),
                pltpu.SemaphoreType.DMA,
                pltpu.SemaphoreType.DMA,
            ],
            compiler_params=pltpu.CompilerParams(collective_id=0),
        )
        mesh, spec = jax.make_mesh((DEVICES,), ("ring",)), jax.P("ring")
        on_ring = jax.shard_map(call, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        result = jax.jit(on_ring)(*jax.device_put((x, w), jax.NamedSharding(mesh, spec)))
    assert [finding.kind for finding in run.findings] == ["uninitialized-read"]
    return np.asarray(result).tobytes(), report.read_bytes(), trace.read_bytes()


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_results_findings_and_traces_are_the_same_on_any_number_of_threads(dtype, tmp_path):
    one, two, five = (outcome(threads, dtype, tmp_path) for threads in (1, 2, 5))
    assert one == two == five
