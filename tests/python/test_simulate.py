"""simulate(), expect_finding() and the rules that allow findings."""

import concurrent.futures
import json
import sys

import jax
import numpy as np
import pytest
import sample_kernels as kernels
from sample_kernels import TILE

import pallas_sim


def test_a_run_lists_its_launches_during_and_after_the_block():
    with pallas_sim.simulate(chip="v5e") as run:
        np.testing.assert_array_equal(kernels.add_one(TILE), TILE + 1)
        assert [launch.name for launch in run.kernels] == ["add_one"]
        kernels.clean(TILE)
    assert [launch["name"] for launch in run.kernels] == ["add_one", "fetch"]
    assert all(launch.cycles > 0 and launch.seconds > 0 for launch in run.kernels)
    assert run.findings == []


def test_an_error_is_raised_though_the_result_is_never_read_and_the_next_kernel_is_clean(run):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"error\[race\].*`buffer`"):
        kernels.race(TILE)
    np.testing.assert_array_equal(kernels.clean(TILE), TILE)
    [finding] = run.findings
    assert (finding.kind, finding.severity) == ("race", "error")
    assert kernels.line_of("racy read") in [site.line for site in finding.sites]
    assert "colored_text" not in finding


def test_a_warning_is_printed_at_the_end_and_raised_only_when_strict(capsys):
    with pallas_sim.simulate():
        kernels.warning(TILE)
    assert "warning[uninitialized-read]" in capsys.readouterr().err
    with pallas_sim.simulate(strict=True), pytest.raises(jax.errors.JaxRuntimeError):
        kernels.warning(TILE)


def test_leaving_restores_jax_and_keeps_arrays_usable_on_both_sides():
    before = jax.numpy.asarray(TILE)
    settings = dict(jax.config.values)
    function = jax.jit(kernels.add_one)
    with pallas_sim.simulate():
        inside = function(before)
    assert (jax.default_backend(), jax.devices()[0].device_kind) == ("cpu", "cpu")
    assert jax.config.values == settings
    np.testing.assert_array_equal(inside - before, np.ones_like(TILE))
    with pytest.raises(ValueError, match="Only interpret mode"):
        function(before)


def test_a_jitted_function_is_compiled_again_for_each_run_and_runs_nest():
    function = jax.jit(kernels.add_one)
    with pallas_sim.simulate(chip="v4") as outer:
        function(TILE)
        with pallas_sim.simulate(chip="7x") as inner:
            assert jax.devices()[0].device_kind == "TPU7x"
            function(TILE)
        assert jax.devices()[0].device_kind == "TPU v4"
        function(TILE)
    assert (len(outer.kernels), len(inner.kernels)) == (2, 1)


def test_an_executable_of_an_ended_run_is_refused():
    with pallas_sim.simulate():
        compiled = jax.jit(kernels.add_one).lower(TILE).compile()
    with pytest.raises(jax.errors.JaxRuntimeError, match="has ended"):
        compiled(TILE).block_until_ready()


def test_threads_inside_one_run_share_it(run):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(kernels.add_one, [TILE, TILE * 2, TILE * 3]))
    np.testing.assert_array_equal(results, [TILE * n + 1 for n in (1, 2, 3)])
    assert len(run.kernels) == 3


def test_threads_with_a_run_each_take_turns():
    def launches(count):
        with pallas_sim.simulate() as run:
            for _ in range(count):
                kernels.add_one(TILE)
        return len(run.kernels)

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert list(pool.map(launches, [1, 2, 3])) == [1, 2, 3]


def test_a_run_that_checked_nothing_says_so(capsys):
    with pallas_sim.simulate():
        np.testing.assert_array_equal(kernels.interpreted(TILE), TILE + 1)
    assert "NOTHING WAS CHECKED: 1 kernel went to JAX's own interpreter" in capsys.readouterr().err


def test_an_expected_finding_is_handed_over_and_left_out_of_the_run(run):
    with pallas_sim.expect_finding("race", match="buffer") as found:
        kernels.race(TILE)
    assert [finding.kind for finding in found] == ["race"]
    assert run.findings == []


@pytest.mark.parametrize(
    ("kernel", "match", "complaint"),
    [(kernels.clean, "", "but got none"), (kernels.race, "other_buffer", r"error\[race\]")],
)
def test_a_missing_finding_fails_the_expectation(run, kernel, match, complaint):
    with pytest.raises(AssertionError, match=complaint):
        with pallas_sim.expect_finding("race", match=match):
            kernel(TILE)


def test_a_rule_allows_a_finding_only_at_its_place(tmp_path):
    rule = {"kind": "race", "file": "sample_kernels.py", "line": kernels.line_of("racy read")}
    with pallas_sim.simulate(allow=[rule], report=tmp_path / "report.json"):
        kernels.race(TILE)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["findings"], report["allowed"]) == ([], 1)
    with pallas_sim.simulate(allow=[{**rule, "line": 1}]), pallas_sim.expect_finding("race"):
        kernels.race(TILE)


def test_rules_come_from_the_nearest_pyproject(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[[tool.pallas-sim.allow]]\nkernel = "fet*"')
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    with pallas_sim.simulate() as run:
        kernels.race(TILE)
    assert str(run).endswith("1 launch, no findings, 1 allowed")


def test_a_misspelt_table_of_rules_is_not_passed_over(tmp_path, monkeypatch):
    text = '[[tool.pallas_sim.allow]]\nkind = "race"'
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8-sig")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pallas_sim.UsageError, match=r"must be spelt \[tool.pallas-sim\]"):
        pallas_sim.simulate().__enter__()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"chip": "v9"}, "v9.*v6e"),
        ({"devices": 0}, "devices must be"),
        ({"seed": -1}, "seed must be"),
        ({"precision": "high"}, "host, device or"),
        ({"allow": [{"kind": "raec"}]}, "the kinds are race"),
        ({"allow": [{"kind": "not-simulated"}]}, "cannot be allowed"),
        ({"allow": [{"lines": 3}]}, "unknown key 'lines'"),
        ({"allow": [{"reason": "all"}]}, "names no kind"),
        ({"report": "/no/such/folder/report.json"}, "cannot write"),
    ],
)
def test_a_bad_option_is_named_and_leaves_jax_alone(options, complaint):
    with pytest.raises(pallas_sim.UsageError, match=complaint), pallas_sim.simulate(**options):
        pass
    assert jax.default_backend() == "cpu"


def test_a_jax_that_is_too_old_is_one_line(monkeypatch):
    monkeypatch.setattr(jax, "__version__", "0.9.2")
    with pytest.raises(pallas_sim.UsageError, match=r"0\.9\.2 is not supported: install JAX 0"):
        pallas_sim.simulate().__enter__()


def test_a_private_name_that_moved_is_one_line_and_leaves_jax_alone(monkeypatch):
    monkeypatch.delattr("jax._src.compiler.compile_or_get_cached")
    with pytest.raises(pallas_sim.UsageError, match=r"private name.*compile_or_get_cached"):
        pallas_sim.simulate().__enter__()
    assert jax.default_backend() == "cpu"


def test_a_private_name_that_is_first_used_by_a_kernel_is_named_too(run, monkeypatch):
    monkeypatch.delattr("jax._src.cache_key.get")
    with pytest.raises(pallas_sim.UsageError, match=r"private name.*cache_key"):
        jax.jit(kernels.add_one)(TILE)


def test_a_notebook_shows_the_timeline_and_names_stay_text(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    with pallas_sim.simulate() as run:
        kernels.add_one(TILE, name="<script>")
    page = run._repr_html_()
    assert "<iframe" in page
    assert "<script>" not in page
