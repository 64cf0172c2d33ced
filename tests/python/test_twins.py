"""Each correct kernel of twins/ is right and clean, and its broken twin is reported."""

import contextlib
import inspect

import jax
import numpy as np
import pytest
from twins import copies, devices, pipelines, sparse_cores, values  # noqa: F401 (they register)
from twins.kit import PAIRS

import pallas_sim


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("name", PAIRS)
def test_only_the_broken_twin_is_reported_with_its_lines_and_names(name, seed):
    pair = PAIRS[name]
    with pallas_sim.simulate(seed=seed, **pair.options) as run:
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
