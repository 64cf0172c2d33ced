"""`pytest --pallas-sim`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = """
import jax, pytest, pallas_sim
import sample_kernels as kernels
from sample_kernels import TILE

DEVICES = jax.devices()

def test_sees_the_slice_on_import():
    assert [device.device_kind for device in DEVICES] == ["TPU v5 lite"] * 2

def test_never_reads_a_racy_result():
    kernels.race(TILE)

def test_after_a_failure():
    assert (kernels.clean(TILE) == TILE).all()

def test_catches_the_error():
    with pytest.raises(jax.errors.JaxRuntimeError, match="race"):
        kernels.race(TILE)

@pytest.mark.pallas_sim_allow("race", kernel="fetch", reason="on purpose")
def test_allows_the_race():
    kernels.race(TILE)

def test_is_not_covered_by_that_marker():
    kernels.race(TILE)

def test_expects_the_race():
    with pallas_sim.expect_finding("race"):
        kernels.race(TILE)

def test_warns():
    kernels.warning(TILE)
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(source, *flags):
        (tmp_path / "test_suite.py").write_text(source)
        path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        outer = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-rf", *flags],
            cwd=tmp_path,
            env={**outer, "PYTHONPATH": path},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.mark.parametrize("workers", ["0", "2"])
def test_findings_fail_their_own_tests_and_end_in_one_report(run_pytest, tmp_path, workers):
    flags = ["--pallas-sim=v5e", "--pallas-sim-devices=2", "--pallas-sim-report=report.json"]
    done = run_pytest(SUITE, *flags, "-n", workers)
    failed = set(re.findall(r"^FAILED test_suite.py::(\w+)", done.stdout, re.MULTILINE))
    assert failed == {"test_never_reads_a_racy_result", "test_is_not_covered_by_that_marker"}
    assert "2 failed, 6 passed" in done.stdout
    assert "warning[uninitialized-read]" in done.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    counts = {finding["kind"]: finding["count"] for finding in report["findings"]}
    assert counts == {"race": 3, "uninitialized-read": 1}
    assert (len(report["kernels"]), report["allowed"]) == (7, 1)


def test_without_its_flag_the_plugin_does_not_even_import_jax(run_pytest):
    done = run_pytest("import sys\ndef test_it(): assert 'jax' not in sys.modules")
    assert done.returncode == 0
    assert "NOTHING WAS CHECKED" not in done.stdout


def test_an_unknown_chip_is_a_usage_error(run_pytest):
    done = run_pytest("", "--pallas-sim=v9")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "v6e" in done.stderr


TIMED_SUITE = """
import numpy as np, pallas_sim
import sample_kernels as kernels

def test_grows(pallas_sim_launches):
    assert not pallas_sim_launches
    kernels.add_one(np.zeros((ROWS, 128), np.float32))
    [launch] = pallas_sim_launches
    assert (launch.name, launch.test) == ("add_one", "test_suite.py::test_grows")

def test_estimates(pallas_sim_launches):
    estimate = pallas_sim.estimate(kernels.clean, kernels.TILE)
    assert [launch.cycles for launch in pallas_sim_launches] == [estimate.cycles]
"""


def test_a_baseline_fails_the_test_that_has_become_slower(run_pytest, tmp_path):
    flags = ["--pallas-sim=v6e", "--pallas-sim-baseline=cycles.json", "--pallas-sim-report=r.json"]
    stored = run_pytest("ROWS = 8" + TIMED_SUITE, *flags, "--pallas-sim-update-baseline", "-n", "1")
    assert "2 passed" in stored.stdout
    baseline = (tmp_path / "cycles.json").read_text()
    launches = json.loads((tmp_path / "r.json").read_text())["kernels"]
    [tests] = json.loads(baseline)["slices"].values()
    assert tests == {launch["test"]: {launch["name"]: launch["cycles"]} for launch in launches}

    new_test = "def test_new(): kernels.clean(kernels.TILE)"
    slower = run_pytest("ROWS = 4096" + TIMED_SUITE + new_test, *flags)
    assert re.findall(r"(?m)^FAILED test_suite.py::(\w+)", slower.stdout) == ["test_grows"]
    assert f"`add_one`: {tests['test_suite.py::test_grows']['add_one']:,} -> " in slower.stdout
    assert "NOT GUARDED: 1 test" in slower.stdout
    assert (tmp_path / "cycles.json").read_text() == baseline


def test_a_baseline_that_is_missing_is_a_usage_error(run_pytest):
    done = run_pytest("", "--pallas-sim=v6e", "--pallas-sim-baseline=cycles.json")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "--pallas-sim-update-baseline" in done.stderr
