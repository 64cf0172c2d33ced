"""Kernels and XLA's ops on one clock."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import replays
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from timed_kernels import HBM, mapped, matmul, on_sparse_cores, shape

import pallas_sim

X = shape(512, 512)
ROWS = shape(4096, 128, dtype=jnp.float32)

pytestmark = pytest.mark.filterwarnings("ignore:Destination semaphore is ignored")


def events(program, kind):
    return [event for event in program.timeline if event.kind == kind]


def count_of(program, name):
    return sum(op.count for op in program.ops if op.name == name)


def test_xlas_ops_count_for_the_program_and_not_for_the_kernels():
    alone, after = (pallas_sim.estimate(f, X) for f in (mapped, lambda x: mapped(x @ x)))
    # The product stays in VMEM, which spares the kernel its reads.
    assert alone.program_seconds == alone.seconds > after.seconds
    product, launch = after.program.timeline
    assert (product.name, product.begin, launch.begin) == ("matmul", 0, product.cycles)
    assert after.program.cycles == product.cycles + after.cycles


def test_a_kernel_forces_the_copy_of_a_transposed_operand():
    program = pallas_sim.estimate(lambda x: mapped(x.T), X).program
    assert [op.name for op in program.ops] == ["layout copy"]


def test_the_launches_tell_how_often_a_loop_ran_and_which_arm(run):
    @jax.jit
    def program(x, trips):
        def trip(i, x):
            return lax.cond(i % 3 == 0, lambda: mapped(jnp.sin(x)), lambda: mapped(jnp.cos(x)))

        return jnp.tanh(lax.fori_loop(0, trips, trip, x))

    program(jnp.ones((8, 128)), 7)
    assert [count_of(run.program, name) for name in ("sine", "cosine", "tanh")] == [3, 4, 1]
    assert run.program.cycles == run.program.kernel_cycles + run.program.xla_cycles


def test_a_counted_loop_also_counts_the_trips_that_launch_nothing(run):
    def trip(i, x):
        return lax.cond(i == 2, mapped, lambda x: x, jnp.sin(x))

    jax.jit(lambda x: lax.fori_loop(0, 6, trip, x))(jnp.ones((8, 128)))
    assert (len(run.kernels), count_of(run.program, "sine")) == (1, 6)


@pytest.mark.parametrize(
    "function",
    [
        lambda rows, x: (on_sparse_cores(rows), matmul(x, x)),
        lambda rows, x: (matmul(x, x), on_sparse_cores(rows)),
    ],
    ids=["first", "last"],
)
def test_a_sparse_core_kernel_runs_beside_an_independent_kernel(function):
    estimate = pallas_sim.estimate(function, ROWS, X)
    parts = pallas_sim.estimate(on_sparse_cores, ROWS), pallas_sim.estimate(matmul, X, X)
    assert estimate.cycles == sum(part.cycles for part in parts)
    assert estimate.program.cycles == max(part.cycles for part in parts)


def test_a_kernel_waits_for_the_sparse_cores_result_and_an_independent_one_goes_first(run):
    @jax.jit
    def program(rows, x):
        return mapped(on_sparse_cores(rows)), matmul(x, x)

    rows, _ = program(jnp.ones((1024, 128)), jnp.ones((128, 128)))
    np.testing.assert_array_equal(rows, 2)
    sparse, independent, waiting = events(run.program, "kernel")
    assert (sparse.lane, independent.begin) == ("sparse_core", sparse.begin)
    assert waiting.begin == sparse.begin + sparse.cycles
    assert run.findings == []


def test_both_kinds_of_core_share_hbm():
    rows, x = shape(1 << 15, 1024, dtype=jnp.float32), shape(16384, 8192)
    program = pallas_sim.estimate(lambda r, x: (on_sparse_cores(r), x + 1), rows, x).program
    assert "HBM is shared" in [event.name for event in events(program, "wait")]
    assert program.seconds > 6 * 2**27 / 1.64e12
    assert program.cycles < program.kernel_cycles + program.xla_cycles


def test_a_copy_between_two_kernels_goes_on_during_xlas_ops():
    semaphore = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def program(rows, x, work):
        out, done = pl.pallas_call(
            lambda *refs: pltpu.make_async_copy(*refs).start(),
            (ROWS, pltpu.SemaphoreType.DMA(())),
            in_specs=[HBM],
            out_specs=(HBM, semaphore),
        )(rows)
        x = work(x)
        return x, pl.pallas_call(
            lambda *refs: pltpu.make_async_copy(*refs[:3]).wait(),
            ROWS,
            in_specs=[HBM, HBM, semaphore],
            out_specs=HBM,
            input_output_aliases={1: 0},
        )(rows, out, done)

    idle, busy = (
        pallas_sim.estimate(program, ROWS, shape(2048, 2048), work).kernels[1].cycles
        for work in (lambda x: None, lambda x: x @ x)
    )
    assert busy < idle / 2


def test_a_replay_has_the_same_program(tmp_path):
    with pallas_sim.simulate(**replays.capturing(tmp_path)):
        jax.jit(lambda rows: (on_sparse_cores(rows), mapped(rows.T @ rows)))(jnp.ones((1024, 128)))
    program = json.loads((tmp_path / "run.json").read_text())["program"]
    assert program["cycles"] < program["kernel_cycles"] + program["xla_cycles"]
    assert "XLA's own ops" in replays.assert_replays_alike(tmp_path).stderr


def test_a_program_without_kernels_can_win_a_tuning():
    def square(x, block):
        return matmul(x, x, block, block, block) if block else x @ x

    tuning = pallas_sim.tune(square, {"block": [128, None]}, X, workers=1, progress=False)
    assert (tuning.by, tuning.best) == ("program_seconds", {"block": None})
    assert 0 < tuning.ranked[0].program_seconds < tuning.ranked[1].program_seconds
    with pytest.raises(pallas_sim.UsageError, match="`by` must be"):
        pallas_sim.tune(square, {"block": [128]}, X, by="speed")


def test_the_cost_analysis_counts_a_kernel_without_an_estimate(run):
    lowered = jax.jit(matmul).lower(X, X)
    for analysis in (lowered.cost_analysis(), lowered.compile().cost_analysis()):
        assert analysis["flops"] == 2 * 512**3
        assert analysis["optimal_seconds"] == pytest.approx(analysis["bytes accessed"] / 1.64e12)


def test_memory_stats_follow_the_arrays(run):
    [device] = jax.devices()
    before = device.memory_stats()["bytes_in_use"]
    x = jnp.ones((1024, 1000))
    assert device.memory_stats()["bytes_in_use"] == before + 4 * 1024 * 1000
    x.delete()
    stats = device.memory_stats()
    assert stats["bytes_in_use"] == before < stats["peak_bytes_in_use"]
    assert stats["bytes_limit"] == 34_400_000_000
