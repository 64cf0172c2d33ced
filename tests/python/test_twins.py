"""Each correct kernel of twins/ is right and clean, and its broken twin gives just its findings."""

import contextlib
import inspect
from collections import Counter

import jax
import numpy as np
import pytest
from twins import (  # noqa: F401 (they register)
    copies,
    devices,
    numerics,
    pipelines,
    programs,
    promises,
    sparse_cores,
    values,
)
from twins.kit import PAIRS, skipped_if_jax_is_too_old

import pallas_sim


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("name", PAIRS)
def test_only_the_broken_twin_is_reported_with_its_lines_and_names(name, seed):
    pair = PAIRS[name]
    with (
        skipped_if_jax_is_too_old(pair.source),
        pallas_sim.simulate(seed=seed, **pair.options) as run,
    ):
        np.testing.assert_array_equal(*pair.function(bug=False))
        assert not run.findings, run.findings[0].text
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            pair.function(bug=True)

    def is_the_fault(finding):
        file = inspect.getfile(pair.function)
        return (
            (finding.kind, finding.severity) == (pair.kind, pair.severity)
            and pair.words in finding.message
            and pair.marked_lines <= {site.line for site in finding.sites if site.file == file}
        )

    assert any(map(is_the_fault, run.findings)), f"lines {pair.marked_lines}, but got:\n{run}"
    found = Counter(f"{finding.severity}[{finding.kind}]" for finding in run.findings)
    certain = Counter([f"{pair.severity}[{pair.kind}]", *pair.also])
    assert certain <= found <= certain + Counter(pair.if_unlucky), str(run)


def test_a_finding_on_every_device_is_reported_once(start_run):
    run = start_run(devices=devices.N)
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        PAIRS["barrier_that_signals_the_wrong_neighbour"].function(bug=True)
    [finding] = run.findings
    assert "seen 8 times in kernel `kernel` on devices 0-7" in finding.text


def test_a_barrier_left_over_fails_its_own_program_and_not_the_next(start_run):
    start_run(devices=devices.N)
    with pallas_sim.expect_finding("semaphore-not-drained"):
        PAIRS["barrier_signalled_twice_and_awaited_once"].function(bug=True)
    np.testing.assert_array_equal(
        *PAIRS["barrier_that_signals_the_wrong_neighbour"].function(False)
    )
