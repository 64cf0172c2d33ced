"""A private name that JAX has moved costs only what it served, and is never lost in silence."""

import contextlib
import re

import jax
import numpy as np
import pytest
import sample_kernels as kernels
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from sample_kernels import TILE

import pallas_sim
from pallas_sim import _self_test
from pallas_sim._jax import names, seam

ROWS = [row for row in seam.ROWS if row.applies()]
NEEDED = {name for row in ROWS if row.serves == seam.REQUIRED for name in (row.name, *row.uses)}
OPTIONAL = {name for row in ROWS for name in (row.name, *row.uses)} - NEEDED


@pytest.fixture(autouse=True)
def past_the_warning_of_an_untested_jax():
    _self_test.require_pass()


@contextlib.contextmanager
def run_without(*moved):
    """The names are gone only while the run starts, since JAX itself still needs them."""
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name in moved:
                patch.delattr(*seam.find(name))
            run = stack.enter_context(pallas_sim.simulate())
        yield run


def last_word(name):
    return re.split("[:.]", name)[-1]


def race_message():
    """JAX itself gives the engine no name for a scoped ref."""

    def kernel(x_hbm, out_ref):
        def body(buffer, sem):
            copy = pltpu.async_copy(x_hbm, buffer, sem)
            out_ref[...] = buffer[...]
            copy.wait()

        pl.run_scoped(body, pltpu.VMEM(TILE.shape, TILE.dtype), pltpu.SemaphoreType.DMA)

    with pallas_sim.expect_finding("race") as found:
        pl.pallas_call(kernel, kernels.like(TILE), in_specs=[kernels.HBM])(TILE)
    return found[0].message


def values_of_all_names():
    return [vars(owner)[attribute] for owner, attribute in map(seam.find, NEEDED | OPTIONAL)]


def test_this_jax_has_every_name_and_gets_each_back():
    before = values_of_all_names()
    with pallas_sim.simulate():
        assert "`buffer`" in race_message()
    assert not seam.losses
    assert all(old is new for old, new in zip(before, values_of_all_names(), strict=True))


@pytest.mark.parametrize("name", sorted(NEEDED))
def test_without_a_required_name_the_run_is_refused_in_one_line(name):
    with pytest.raises(pallas_sim.UsageError) as raised, run_without(name):
        pass
    assert re.fullmatch(
        rf"JAX .* private name .*{last_word(name)}.*: install .*", str(raised.value)
    )
    assert jax.default_backend() == "cpu"


@pytest.mark.parametrize("name", sorted(OPTIONAL))
def test_without_an_optional_name_kernels_are_checked_after_one_warning(name):
    with pytest.warns(RuntimeWarning) as caught, run_without(name):
        assert race_message()
    [warning] = [str(w.message) for w in caught if w.category is RuntimeWarning]
    assert last_word(name) in warning
    served = {row.serves for row in ROWS if name in (row.name, *row.uses)}
    assert set(warning.split("without: ")[1].split("; ")) == served


def test_without_any_optional_name_values_and_findings_are_still_right():
    with pytest.warns(RuntimeWarning) as caught, run_without(*OPTIONAL):
        np.testing.assert_array_equal(kernels.clean(TILE), TILE)
        assert "`buffer`" not in race_message()
    assert [w.category for w in caught].count(RuntimeWarning) == 1


def test_a_required_parameter_that_was_renamed_is_named(monkeypatch):
    monkeypatch.setattr("jax._src.compiler.compile_or_get_cached", lambda backend, program: None)
    with pytest.raises(pallas_sim.UsageError, match=r"compile_or_get_cached\(computation\)"):
        pallas_sim.simulate().__enter__()


def test_a_field_that_was_renamed_costs_the_check_of_pipelines(monkeypatch):
    fields = getattr(*seam.find(".pallas.mosaic.pipeline:BufferedRef")).__dataclass_fields__
    with pytest.warns(RuntimeWarning, match="sem_sends.*without: the check of emit_pipeline"):
        with monkeypatch.context() as patch:
            # A copy, because the order of the fields must stay as it is.
            others = {name: field for name, field in fields.items() if name != "sem_sends"}
            patch.setattr(
                "jax._src.pallas.mosaic.pipeline.BufferedRef.__dataclass_fields__", others
            )
            with pallas_sim.simulate():
                kernels.clean(TILE)


def test_a_change_that_shows_only_in_a_kernel_costs_only_names(run, monkeypatch):
    def changed(jaxpr):
        return jaxpr.debug_info.a_field_that_is_gone

    monkeypatch.setattr(names, "_argument_names", changed)
    with pytest.warns(RuntimeWarning, match="a_field_that_is_gone.*names of refs") as caught:
        np.testing.assert_array_equal(kernels.clean(TILE), TILE)
        assert "`buffer`" not in race_message()
    assert [w.category for w in caught].count(RuntimeWarning) == 1
