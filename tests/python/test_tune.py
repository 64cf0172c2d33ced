"""`tune` ranks what works, sets aside what does not, and loses nothing that has finished."""

import concurrent.futures
import functools
import html
import multiprocessing
import os
import re
from pathlib import Path

import cloudpickle
import pytest
import timed_kernels
from timed_kernels import shape, tunable

import pallas_sim

X = shape(1 << 16, 256)


@pytest.fixture(autouse=True)
def kernels_travel_by_value():
    """As those of a script or a notebook do: a worker need not be able to import them."""
    cloudpickle.register_pickle_by_value(timed_kernels)
    yield
    cloudpickle.unregister_pickle_by_value(timed_kernels)


@pytest.fixture
def threads():
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        yield executor


def reasons(tuning):
    return [trial.reason for trial in tuning.rejected]


def test_local_workers_rank_what_works_and_give_a_reason_for_the_rest(capsys):
    candidates = [
        {"rows": 128},
        {"rows": 1 << 16},
        {"rows": 128, "trouble": "does not lower"},
        {"rows": 128, "trouble": "dies"},
        {"rows": 128, "trouble": "races"},
        {"rows": 2048},
    ]
    tuning = pallas_sim.tune(tunable, candidates, X, workers=1)
    assert [trial.config for trial in tuning.ranked] == [{"rows": 2048}, {"rows": 128}]
    assert tuning.best == {"rows": 2048}
    assert tuning.ranked[0].seconds == pallas_sim.estimate(lambda x: tunable(x, 2048), X).seconds
    assert reasons(tuning) == ["memory-exceeded", "lowering-failed", "worker-died", "race"]
    assert "sort" in tuning.rejected[1].message
    assert tuning.unfinished == []
    assert "tried 6 of 6, 4 set aside" in capsys.readouterr().err


def test_an_interrupt_keeps_what_has_finished_and_leaves_no_worker():
    stop = {"rows": 128, "trouble": "interrupts", "parent": os.getpid()}
    tuning = pallas_sim.tune(tunable, [{"rows": 512}, stop, {"rows": 256}], X, workers=1)
    assert tuning.best == {"rows": 512}
    assert tuning.unfinished == [stop, {"rows": 256}]
    assert multiprocessing.active_children() == []


def test_a_dask_cluster_runs_the_trials_and_outlives_a_worker(tmp_path, dask_client):
    chip = tmp_path / "slow.toml"
    chip.write_text('version = 1\nbase = "v6e"\nhbm_bytes_per_second = 1e11\n')
    candidates = [{"rows": 128}, {"rows": 128, "trouble": "dies"}, {"rows": 2048}]
    tuning = pallas_sim.tune(tunable, candidates, X, chip=chip, executor=dask_client.get_executor())
    with pytest.raises(pallas_sim.UsageError, match="get_executor"):
        pallas_sim.tune(tunable, candidates[:1], X, executor=dask_client)
    assert [trial.config["rows"] for trial in tuning.ranked] == [2048, 128]
    assert tuning.ranked[0].seconds > 2 * X.size * X.dtype.itemsize / 1e11
    assert [trial.config for trial in tuning.rejected] == [candidates[1]]
    assert "Attempted to run task" in tuning.rejected[0].message


def test_local_workers_take_over_from_an_executor_that_breaks():
    with concurrent.futures.ThreadPoolExecutor(1, initializer=lambda: 1 / 0) as broken:
        assert pallas_sim.tune(tunable, [{"rows": 512}], X, executor=broken).best == {"rows": 512}


def test_a_dict_gives_every_combination(threads, capsys):
    candidates = {"rows": [512, 2048], "trouble": [None, "races"]}
    tuning = pallas_sim.tune(tunable, candidates, X, executor=threads, progress=False)
    assert [trial.config["rows"] for trial in tuning.ranked] == [2048, 512]
    assert reasons(tuning) == ["race", "race"]
    assert len(str(tuning).splitlines()) == 4
    assert capsys.readouterr().err == ""


def test_a_finding_that_is_allowed_sets_nothing_aside(threads):
    racy = {"rows": 512, "trouble": "races"}
    tuning = pallas_sim.tune(tunable, [racy], X, executor=threads, allow=[{"kind": "race"}])
    assert tuning.best == racy


def test_without_a_working_candidate_there_is_no_best_but_the_reasons(threads):
    tuning = pallas_sim.tune(tunable, [{"rowz": 8}], X, executor=threads)
    with pytest.raises(pallas_sim.UsageError, match="unexpected keyword argument 'rowz'"):
        _ = tuning.best


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        ([128, 256], {}, "list of keyword arguments"),
        ({"rows": 128}, {}, "list of keyword arguments"),
        ({"trouble": "races"}, {}, "list of keyword arguments"),
        ([{"rows": 8}], {"workers": 0}, "workers"),
        ([{"rows": 8}], {"chip": "v9"}, "unknown chip"),
        ([{"rows": 8}], {"report": "r.json"}, "writes no files"),
        ([{"rows": (n for n in [8])}], {}, "cannot send"),
    ],
)
def test_bad_arguments_are_refused_before_any_trial(candidates, options, message):
    with pytest.raises(pallas_sim.UsageError, match=message):
        pallas_sim.tune(tunable, candidates, X, **options)


def test_the_code_in_the_manual_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs/timing.md").read_text()
    exec("".join(re.findall(r"(?s)```python\n(.*?)```", manual)), {})
    lines = capsys.readouterr().out.splitlines()
    assert lines[-2].split()[0] == "memory-exceeded"
    assert lines[-1] == "{'rows': 128}"


def test_trials_keep_their_analysis_and_a_notebook_shows_it_as_text(threads):
    candidates = [{"rows": 128}, {"rows": 2048}, {"rows": "<script>"}]
    tuning = pallas_sim.tune(tunable, candidates, X, executor=threads, progress=False)
    page = tuning._repr_html_()
    for trial in tuning.ranked:
        [launch] = trial.kernels
        assert launch.seconds == trial.seconds
        assert html.escape(launch.text) in page
    assert (len(tuning.ranked), reasons(tuning)) == (2, ["lowering-failed"])
    assert "&lt;script&gt;" in page
    assert "<script>" not in page

    estimate = pallas_sim.estimate(functools.partial(tunable, rows=128), X)
    assert f"{estimate.seconds * 1e6:,.1f} us" in estimate._repr_html_()
    assert html.escape(estimate.kernels[0].text) in estimate._repr_html_()
