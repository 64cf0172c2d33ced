"""benchmarks/suites/run.py, on a suite of its own."""

import subprocess
import sys
from pathlib import Path

RUNNER = Path(__file__).parents[2] / "benchmarks" / "suites" / "run.py"
SUITE = """
import os, pathlib, jax, pytest

def test_passes():
    with pathlib.Path(__file__).with_name("runs").open("a") as runs:
        runs.write("x")

def test_fails(): raise ValueError("the cause")
def test_crashes(): os._exit(7)
def test_skips_itself(): pytest.skip("no such type")
def test_finds_no_tpu(): pytest.skip("Test requires TPUs")
def test_wants_too_many(): pytest.skip("requires eight local TPU devices")

def test_wants_one_device():
    if jax.device_count() > 1:
        pytest.skip("Only 1 device is supported.")

class TestInterpret:
    def test_left_out(self): raise AssertionError
"""


def run_suite(folder, *flags):
    words = [sys.executable, RUNNER, "--state", folder / "state", "--devices", "2,1", *flags]
    done = subprocess.run([*words, folder], capture_output=True, text=True, check=False)
    head, _, row = ([c.strip() for c in line.split("|")] for line in done.stdout.splitlines()[:3])
    counts = {name: int(cell) for name, cell in zip(head[2:-1], row[2:-1], strict=True)}
    return done, {name: count for name, count in counts.items() if count}


def test_each_outcome_is_counted_a_crash_is_survived_and_nothing_runs_twice(tmp_path):
    (tmp_path / "some_test.py").write_text(SUITE)
    want = {"cases": 8, "interpreter": 1, "passed": 2, "failed": 2, "our skips": 2, "own skips": 1}
    for _ in range(2):
        done, counts = run_suite(tmp_path)
        assert (done.returncode, counts) == (1, want)
    assert "ValueError: the cause" in done.stdout
    assert "ended with status 7" in done.stdout
    assert (tmp_path / "runs").read_text() == "x"

    _, counts = run_suite(tmp_path, "--no-run", "--devices", "2,1,8")
    assert (counts["our skips"], counts["not run"]) == (1, 1)

    _, counts = run_suite(tmp_path, "--sample", "2")
    assert sum(counts.get(name, 0) for name in ("passed", "failed", "our skips")) == 2


def test_a_case_that_takes_too_much_memory_fails_and_the_run_goes_on(tmp_path):
    (tmp_path / "some_test.py").write_text(
        "import time\n"
        "def test_small(): pass\n"
        "def test_large(): held = b'x' * 1_200_000_000; time.sleep(60)\n"
    )
    done, counts = run_suite(tmp_path, "--memory", "1")
    assert counts == {"cases": 2, "passed": 1, "failed": 1}
    assert "out of host memory, with 1 GB allowed" in done.stdout
