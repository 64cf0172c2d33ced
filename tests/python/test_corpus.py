"""Each script of corpus/ is clean as it is. With --bug it gives the finding that its header names,
at a line marked `# here`, and no other finding unless ALL_FINDINGS lists it."""

import contextlib
import re
import runpy
import sys
from pathlib import Path

import jax
import pytest
from twins.kit import skipped_if_jax_is_too_old

import pallas_sim

SCRIPTS = sorted((Path(__file__).parent / "corpus").glob("*.py"))
# These bugs give something other than one error of their header's kind. Each finding is true.
ALL_FINDINGS = {
    "accumulator_never_zeroed": ["warning[uninitialized-read]"],
    "aliased_outputs_never_written": ["warning[uninitialized-read]"],
    "carry_in_from_jnp_empty": ["warning[uninitialized-read]"],
    "missing_subcore_barrier": ["error[race]"],
    "positions_wrap_in_int16": ["warning[numeric]"],
    "recv_never_awaited": ["error[dma-in-flight]", "error[semaphore-not-drained]"],
    "recv_wait_too_small": ["error[dma-in-flight]", "error[race]", "error[semaphore-not-drained]"],
    "reduction_axis_marked_parallel": ["error[false-independence]"],
    "two_neighbour_barrier_reused": ["error[race]"] * 2,
}


def header(script, key):
    return re.search(rf"(?m)^# {key}: (.+)$", script.read_text())[1]


def options_of(script):
    numerics = "# flags: --numerics" in script.read_text()
    devices = int(header(script, "devices"))
    return {"chip": header(script, "chip"), "devices": devices, "numerics": numerics}


def findings_of(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    with (
        skipped_if_jax_is_too_old(script.read_text()),
        pallas_sim.simulate(**options_of(script)) as run,
    ):
        with contextlib.suppress(*[jax.errors.JaxRuntimeError] * len(arguments)):
            runpy.run_path(str(script))
    assert run.kernels or run.findings
    return run.findings


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_correct_kernel_is_right_and_clean(script, monkeypatch):
    assert [finding.text for finding in findings_of(script, monkeypatch)] == []


@pytest.mark.parametrize(
    "script", [s for s in SCRIPTS if header(s, "expect") != "none"], ids=lambda script: script.stem
)
def test_a_bug_is_reported_at_its_line_with_no_false_finding(script, monkeypatch):
    lines = enumerate(script.read_text().splitlines(), 1)
    marked = {(str(script), number) for number, line in lines if line.endswith("# here")}
    findings = findings_of(script, monkeypatch, "--bug")
    report = "\n".join(finding.text for finding in findings)
    expected = ALL_FINDINGS.get(script.stem, [f"error[{header(script, 'expect')}]"])
    assert sorted(f"{finding.severity}[{finding.kind}]" for finding in findings) == expected, report
    assert any(
        finding.kind in header(script, "expect").split(" | ")
        and marked & {(site.file, site.line) for site in finding.sites}
        for finding in findings
    ), report
