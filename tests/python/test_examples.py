"""The examples check their own results. These tests run them."""

import runpy
import sys
from pathlib import Path

import pytest

import pallas_sim

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch, capsys):
    def run_example(name, *arguments):
        path = ROOT / "examples" / f"{name}.py"
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        monkeypatch.syspath_prepend(path.parent)
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    return run_example


@pytest.mark.parametrize("name", ["matmul", "flash_decode", "sparsecore_gather"])
def test_an_example_is_right_and_clean(run, example, name):
    assert "right" in example(name)
    assert (len(run.kernels), run.findings) == (1, [])


@pytest.mark.parametrize(("chip", "devices"), [("v6e", 2), ("v5p", 8)])
@pytest.mark.parametrize(
    "name", ["permute", "all_gather", "all_reduce", "reduce_scatter", "collective_matmul"]
)
def test_a_collective_is_right_and_clean(start_run, example, name, chip, devices):
    run = start_run(chip, devices=devices)
    assert f"right on {devices} devices" in example(f"collectives/{name}")
    assert (len(run.kernels), run.findings) == (1, [])


def test_the_layer_of_experts_takes_less_than_the_sum_of_its_parts(run, example):
    assert "right" in example("mixture_of_experts")
    program, (dispatch, _) = run.program, run.kernels
    assert program.cycles < program.kernel_cycles + program.xla_cycles - dispatch.cycles / 2
    assert run.findings == []


def test_the_handover_has_a_race_until_it_is_fixed(run, example):
    with pallas_sim.expect_finding("race", match="`batch`") as found:
        example("mpmd_handover")
    assert "pltpu.sync_copy(batch.at[me], row)" in found[0].text
    assert "right" in example("mpmd_handover", "--fixed")
    assert run.findings == []
