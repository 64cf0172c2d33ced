"""`estimate` and `--timing-only` keep the cycles and the findings, and skip the values."""

import runpy
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sample_kernels
from jax.experimental import pallas as pl
from timed_kernels import gather_tiles, mapped, matmul, shape

import pallas_sim

ROOT = Path(__file__).parents[2]
TABLE = shape(64, 8, 128, dtype=jnp.float32)
INDICES = np.arange(16, dtype=np.int32)


def count(n):
    return np.array([n], np.int32)


def outcome(program, **options):
    """The cycles of each launch, and the kind and sites of each finding."""
    with pallas_sim.simulate(**options) as run:
        try:
            program()
        except jax.errors.JaxRuntimeError:
            assert run.findings
        except AssertionError:
            assert options["timing_only"], "only results that were not computed may be wrong"
    findings = [(finding.kind, finding.severity, finding.sites) for finding in run.findings]
    return [launch.cycles for launch in run.kernels], findings


@pytest.mark.parametrize(
    ("name", "options", "kinds"),
    [
        ("matmul", {"chip": "v5p"}, []),
        ("sparsecore_gather", {"chip": "7x"}, []),
        ("mpmd_handover", {}, ["race"]),
        ("collectives/reduce_scatter", {"chip": "v4", "devices": 4, "seed": 3}, []),
    ],
)
def test_an_example_has_the_same_cycles_and_findings_without_values(
    monkeypatch, name, options, kinds
):
    path = ROOT / "examples" / f"{name}.py"
    monkeypatch.setattr(sys, "argv", [str(path)])
    monkeypatch.syspath_prepend(path.parent)

    def program():
        runpy.run_path(str(path), run_name="__main__")

    cycles, findings = outcome(program, timing_only=False, **options)
    assert cycles and sorted({kind for kind, *_ in findings}) == kinds
    assert outcome(program, timing_only=True, **options) == (cycles, findings)


def loop_until_small(x):
    """Its time depends on vector arithmetic."""

    def kernel(x_ref, out_ref):
        out_ref[...] = jax.lax.while_loop(lambda v: v.max() > 1, lambda v: v / 2, x_ref[...])

    return pl.pallas_call(kernel, sample_kernels.like(x))(x)


@pytest.mark.parametrize(
    "program",
    [
        lambda: loop_until_small(sample_kernels.TILE),
        lambda: sample_kernels.polls(sample_kernels.TILE),
        lambda: sample_kernels.race(sample_kernels.TILE),
        lambda: gather_tiles(count(9), INDICES, jnp.zeros(TABLE.shape)),
        lambda: gather_tiles(count(9), 8 * INDICES, jnp.zeros(TABLE.shape)),
    ],
    ids=["vector loop", "polling", "race", "gather", "gather out of bounds"],
)
def test_what_decides_control_flow_or_addresses_is_still_computed(program):
    full = outcome(program, timing_only=False)
    assert full[0]
    assert outcome(program, timing_only=True) == full


def test_results_that_were_not_computed_are_nan_and_the_run_says_what_it_skipped():
    with pallas_sim.simulate(timing_only=True) as run:
        result = sample_kernels.add_one(sample_kernels.TILE)
    assert np.isnan(result).all()
    assert "uninitialized-read" in str(run)
    assert "check-failed" in str(run)


def test_an_estimate_has_the_cycles_of_a_full_run():
    x = jnp.ones((256, 256), jnp.bfloat16)
    cycles, _ = outcome(lambda: mapped(matmul(x, x)), chip="v5e", timing_only=False)
    estimate = pallas_sim.estimate(lambda x: mapped(matmul(x, x)), shape(256, 256), chip="v5e")
    assert [launch.cycles for launch in estimate.kernels] == cycles
    assert estimate.cycles == sum(cycles)
    assert estimate.seconds == pytest.approx(sum(cycles) / 1.5e9)


def test_arrays_larger_than_the_host_are_estimated():
    x = shape(1 << 17, 1 << 17)  # 34 GB, and as much again for the result.
    estimate = pallas_sim.estimate(lambda x: mapped(2 * x, block=(2048, 2048)), x, chip="7x")
    assert estimate.kernels[0].hbm_bytes == 2 * 2 * (1 << 34)


def test_arrays_that_decide_the_work_change_the_estimate():
    few, many = (pallas_sim.estimate(gather_tiles, count(n), INDICES, TABLE) for n in (2, 16))
    assert few.cycles < many.cycles


def test_an_argument_whose_values_are_needed_is_named():
    with pytest.raises(pallas_sim.UsageError, match=r"values of args\[1\]"):
        pallas_sim.estimate(gather_tiles, count(2), shape(16, dtype=jnp.int32), TABLE)


def routed(x, table):
    """Two kernels work out how many tiles the third one copies."""
    return gather_tiles(mapped(mapped(x))[0, :1], INDICES, table)


@pytest.mark.parametrize("tiles", [2, 16])
def test_a_kernels_small_result_steers_a_later_kernel(tiles):
    estimate = pallas_sim.estimate(routed, np.full((8, 128), tiles - 2, np.int32), TABLE)
    alone = pallas_sim.estimate(gather_tiles, count(tiles), INDICES, TABLE)
    # XLA leaves the count that it has cut out in VMEM, which saves a few cycles.
    assert estimate.kernels[2].cycles == pytest.approx(alone.cycles, abs=10)


def test_an_argument_that_a_steering_kernel_needs_is_named():
    with pytest.raises(pallas_sim.UsageError, match=r"values of args\[0\]"):
        pallas_sim.estimate(routed, shape(8, 128, dtype=jnp.int32), TABLE)


def test_a_large_result_that_decides_a_later_kernel_is_refused():
    def program(x, table):
        return gather_tiles(mapped(x, block=(512, 4096))[0, :1], INDICES, table)

    with pytest.raises(pallas_sim.UsageError, match="a kernel's result decides"):
        pallas_sim.estimate(program, shape(4096, 4096, dtype=jnp.int32), TABLE)


def test_an_error_finding_is_raised():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"\[race\]"):
        pallas_sim.estimate(sample_kernels.race, shape(8, 128))


def test_a_kernel_in_a_scan_counts_each_time():
    def program(x):
        return jax.lax.scan(lambda x, _: (mapped(x), None), x, length=5)[0]

    once = pallas_sim.estimate(mapped, shape(8, 128))
    assert pallas_sim.estimate(program, shape(8, 128)).cycles == 5 * once.cycles


@pytest.mark.simulate(chip="v5p", devices=4)
def test_an_estimate_inside_a_run_takes_its_slice(run):
    estimate = pallas_sim.estimate(
        lambda x: sample_kernels.on_each_device(mapped)(x), shape(64, 128)
    )
    assert estimate.kernels[0].devices == 4
    assert estimate.seconds == pytest.approx(estimate.cycles / 1.75e9)
    assert run.kernels == []


def test_a_bad_chip_file_is_refused_with_its_line(tmp_path):
    chip = tmp_path / "mine.toml"
    chip.write_text('version = 1\nbase = "v6e"\n\n[matrix]\neficiency = 0.5\n')
    with pytest.raises(pallas_sim.UsageError, match=r"mine.toml:5: .*`matrix.efficiency`"):
        pallas_sim.estimate(mapped, shape(8, 128), chip=chip)
