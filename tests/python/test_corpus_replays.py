"""Every bug of the corpus, captured and replayed natively."""

import contextlib
import runpy
import sys

import jax
import pytest
from replays import OTHER_REPLAY, assert_replays_alike, capturing
from test_corpus import SCRIPTS, header, options_of

import pallas_sim

BUGS = [script for script in SCRIPTS if header(script, "expect") != "none"]


@pytest.mark.parametrize("script", BUGS, ids=lambda script: script.stem)
def test_a_bug_replays_to_the_same_report_and_timelines(script, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [str(script), "--bug"])
    with pallas_sim.simulate(**options_of(script), **capturing(tmp_path)) as run:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            runpy.run_path(str(script))
    done = assert_replays_alike(tmp_path)
    assert any(f"[{kind}]" in done.stderr for kind in header(script, "expect").split(" | "))
    assert done.returncode == (3 if any(f.severity == "error" for f in run.findings) else 0)


if OTHER_REPLAY:

    @pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
    def test_a_correct_kernel_takes_the_same_cycles_on_another_build(script, monkeypatch, tmp_path):
        monkeypatch.setattr(sys, "argv", [str(script)])
        with pallas_sim.simulate(**options_of(script), **capturing(tmp_path)):
            runpy.run_path(str(script))
        assert assert_replays_alike(tmp_path).returncode == 0
