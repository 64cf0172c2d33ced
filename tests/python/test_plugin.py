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
