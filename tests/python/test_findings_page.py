"""Runs the kernels of docs/findings.md, and compares their whole reports with golden/.

After a change of wording, write the files anew with `UPDATE_GOLDEN=1`, and review the difference.
"""

import contextlib
import os
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import pytest

import pallas_sim
from pallas_sim import _engine

PAGE = (Path(__file__).parents[2] / "docs" / "findings.md").read_text()
PREAMBLE = re.search(r"(?s)```python\n(.*?)```", PAGE)[1]
DIFFS = dict(re.findall(r"(?s)\n### ([a-z-]+)\n.*?```diff\n(.*?)```", PAGE))


def without_times(text):
    return re.sub(r"[\d.]+ [nu]s\b", "N ns", re.sub(r"cycle \d+", "cycle N", text))


def report_of(kind, sign, folder):
    """`sign` picks the lines before the fix, or those after it."""
    lines = [line[1:] for line in DIFFS[kind].splitlines() if line[:1] in (sign, " ", "")]
    script = folder / "kernel.py"
    script.write_text(PREAMBLE + "\n" + "\n".join(lines) + "\n")
    devices = re.search(r"--devices (\d+)|$", DIFFS[kind])[1] or 1
    with contextlib.chdir(folder), pallas_sim.simulate(devices=int(devices)) as run:
        # On a thread of its own, so that this file's lines are not among the kernel's callers.
        with contextlib.suppress(jax.errors.JaxRuntimeError), ThreadPoolExecutor() as thread:
            thread.submit(runpy.run_path, str(script)).result()
        assert run.kernels or run.findings
        # The timing model may change without a review of the wording.
        return without_times("\n".join(f.text for f in run.findings))


def test_every_fault_of_a_kernel_has_an_example():
    # One run cannot show the last; test_command.py has it.
    others = {"not-simulated", "interrupted", "schedule-dependent"}
    assert set(DIFFS) == set(_engine.finding_kinds()) - others


@pytest.mark.parametrize("kind", DIFFS)
def test_the_broken_kernel_gives_the_golden_report(kind, tmp_path):
    report = report_of(kind, "-", tmp_path)
    golden = Path(__file__).parent / "golden" / f"{kind}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(report)
    assert f"[{kind}]" in report
    assert report == golden.read_text()


@pytest.mark.parametrize("kind", DIFFS)
def test_the_fix_leaves_no_finding(kind, tmp_path):
    assert report_of(kind, "+", tmp_path) == ""


def test_the_report_on_the_page_is_the_golden_one():
    shown = re.search(r"(?s)```text\n(.*?)```", PAGE)[1]
    golden = Path(__file__).parent / "golden" / "race.txt"
    assert without_times(shown) == golden.read_text()
