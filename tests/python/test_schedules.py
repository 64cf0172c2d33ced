"""The orders that a launch leaves open, other seeds, and `explore`."""

import json
from pathlib import Path

import numpy as np
import ordered_kernels as kernels
import pytest
import sample_kernels
from test_witnesses import findings_of
from twins.kit import numbers

import pallas_sim

SAMPLES = Path(__file__).with_name("sample_kernels.py")


def explored(function, *args, folder, **options):
    """The report's entry for the kernel, and the run's text."""
    with pallas_sim.simulate(report=folder / "r.json", **options) as run:
        function(*args)
    assert not run.findings, str(run)
    [entry] = json.loads((folder / "r.json").read_text())["explored"]
    return entry, str(run)


@pytest.mark.parametrize(
    ("function", "args", "kind", "order"),
    [
        (kernels.tickets_that_collide_in_one_order, (), "race", "vector subcore 2 passes line"),
        (kernels.adds_that_happen_to_order, (4, True), "race", "vector subcore 0 is slow"),
        (kernels.look_before_waiting, (True,), "race", "before the copy from line"),
        (kernels.ticket_that_decides_a_wait, (), "deadlock", "vector subcore 1 passes line"),
    ],
)
def test_a_bug_that_needs_another_order_is_found_with_that_order(function, args, kind, order):
    assert findings_of(function, *args, orders=0) == []
    findings = findings_of(function, *args, witness=True)
    [finding] = [finding for finding in findings if finding.kind == kind]
    assert "this shows only in another order" in finding.text
    assert order in finding.text
    if kind == "race":
        assert finding["witness"]["outcome"] == "changes-result"


@pytest.mark.parametrize(
    ("function", "args", "orders"),
    [
        (kernels.tickets_that_deal_out_rows, (3,), 6),
        (kernels.tickets_that_deal_out_rows, (4,), 24),
        # One for each core, and not 16!.
        (kernels.adds_that_happen_to_order, (16, False), 17),
        (kernels.look_before_waiting, (False,), 2),
    ],
)
def test_a_correct_kernel_has_just_the_orders_that_can_matter(function, args, orders, tmp_path):
    entry, text = explored(function, *args, folder=tmp_path)
    assert (entry["orders"], entry["complete"], entry["results_differ"]) == (orders, True, False)
    assert f"tried {orders} orders of `{entry['kernel']}`, which is all that can matter" in text


@pytest.mark.parametrize(
    ("function", "args"), [(kernels.poll_until_signalled, ()), (sample_kernels.polls, (kernels.X,))]
)
def test_a_poll_that_only_waits_for_a_change_is_no_choice(function, args, tmp_path):
    entry, _ = explored(function, *args, folder=tmp_path)
    assert entry["complete"]
    assert entry["orders"] <= 2


def test_orders_that_are_left_out_are_named(tmp_path, capsys):
    entry, _ = explored(kernels.tickets_that_deal_out_rows, 16, folder=tmp_path, orders=20)
    assert (entry["orders"], entry["complete"]) == (20, False)
    assert "NOT ALL ORDERS CHECKED: tried 20 orders" in capsys.readouterr().err


def test_other_orders_and_witnesses_add_nothing_to_the_coverage(tmp_path):
    for name, options in {"plain": {"orders": 0}, "again": {"witness": True}}.items():
        with pallas_sim.simulate(coverage=tmp_path / name, **options):
            kernels.tickets_that_deal_out_rows(3)
            with pallas_sim.expect_finding("race"):
                kernels.store_after_a_delay(0)
    assert "DA:" in (tmp_path / "plain").read_text()
    assert (tmp_path / "again").read_text() == (tmp_path / "plain").read_text()


def test_the_program_gets_the_results_of_the_plain_order(run):
    np.testing.assert_array_equal(kernels.tickets_that_order_rows(), numbers(3, 8))
    assert not run.findings
    assert "its results depend on the order" in str(run)


def test_results_that_depend_on_the_order_are_a_warning_on_request_that_can_be_allowed():
    [warning] = findings_of(kernels.tickets_that_order_rows, orders=100)
    assert (warning.kind, warning.severity) == ("schedule-dependent", "warning")
    assert "of 24 elements of `o_hbm` change, by up to" in warning.text
    allow = [{"kind": "schedule-dependent"}]
    assert findings_of(kernels.tickets_that_order_rows, orders=100, allow=allow, strict=True) == []


def test_schedules_name_results_that_depend_on_timing_and_run_the_script_once(command, tmp_path):
    script = f"""
        import runpy
        open("runs", "a").write("x")
        runpy.run_path({str(SAMPLES)!r}, run_name="__main__")
    """
    done = command(script, "--schedules", "20", args=["warning", "polls", "unseeded"])
    assert (done.status, done.kinds) == (0, ["uninitialized-read", "schedule-dependent"])
    assert (tmp_path / "runs").read_text() == "x"
    assert "--seed 0 reproduces it" in done.stderr
    assert "--seed 0 and --seed 1 differ" in done.stderr
    assert [finding["kernel"] for finding in done.report["findings"]][1] == "kernel"


def test_schedule_dependent_results_can_be_allowed_in_pyproject(command, tmp_path):
    rule = '[tool.pallas-sim]\nallow = [{kind = "schedule-dependent", file = "sample_kernels.py"}]'
    (tmp_path / "pyproject.toml").write_text(rule)
    script = f"import runpy; runpy.run_path({str(SAMPLES)!r}, run_name='__main__')"
    done = command(script, "--schedules", "2", "--strict", args=["polls"])
    assert (done.status, done.kinds, done.report["allowed"]) == (0, [], 1)
    assert "matched nothing" not in done.stderr


def test_schedules_reach_child_processes_and_leave_expected_findings_alone(command):
    script = f"""
        import subprocess, sys, pallas_sim
        sys.path.insert(0, {str(SAMPLES.parent)!r})
        import ordered_kernels
        with pallas_sim.expect_finding("race"):
            ordered_kernels.store_after_a_delay(0)
        subprocess.run([sys.executable, {str(SAMPLES)!r}, "polls"], check=True)
    """
    done = command(script, "--schedules", "2")
    assert (done.status, done.kinds) == (0, ["schedule-dependent"]), done.stderr
    assert done.report["findings"][0]["origin"] == "a child process"


def test_explore_divides_the_orders_among_local_processes():
    whole = pallas_sim.explore(kernels.tickets_that_deal_out_rows, 5, workers=2, schedules=3)
    assert (whole.findings, whole.complete) == ([], True)
    # Both try the first few, which tell them how to divide the rest.
    assert 120 <= whole.orders < 140
    assert "which is all that can matter" in str(whole)


def test_explore_runs_on_any_executor_and_returns_errors(dask_client):
    found = pallas_sim.explore(
        kernels.tickets_that_collide_in_one_order, executor=dask_client.get_executor(), workers=2
    )
    assert "race" in [finding.kind for finding in found.findings]
    assert not found.complete


@pytest.mark.parametrize("options", [{"orders": 0}, {"workers": -1}, {"html": "p.html"}])
def test_explore_refuses_bad_options(options):
    with pytest.raises(pallas_sim.UsageError):
        pallas_sim.explore(kernels.tickets_that_order_rows, **options)
