"""How close each race is, and the schedule that makes it happen."""

import contextlib
import json

import jax
import ml_dtypes
import numpy as np
import ordered_kernels as kernels
import pytest
from ordered_kernels import X
from replays import assert_replays_alike, capturing, replay
from test_twins import PAIRS
from twins.kit import skipped_if_jax_is_too_old

import pallas_sim

# Their races cannot reach an output in any schedule; docs/schedules.md says why.
HARMLESS = {
    "columns_beside_those_of_a_copy",
    "strided_rows_around_that_of_a_copy",
    "rows_beside_a_slice_of_a_reshape",
    "words_that_pack_the_rows_beside_a_copy",
    "credit_returned_before_the_slot_is_read",
    "one_lapse_in_two_thousand_rounds",
    "inner_pipeline_that_both_cores_run_whole",
    "late_signal_that_could_have_paid_for_the_first_wait",
    "own_push_read_back_without_a_fence",
    "own_scatter_read_back_without_a_fence",
    "pushes_to_one_place_need_only_their_reads_awaited",
}


def findings_of(function, *args, **options):
    with pallas_sim.simulate(**options) as run, contextlib.suppress(jax.errors.JaxRuntimeError):
        function(*args)
    return run.findings


def test_slack_grows_with_the_time_between_the_two_accesses():
    [near], [far], [at_once] = (
        findings_of(kernels.store_after_a_delay, nanoseconds) for nanoseconds in (4000, 8000, 0)
    )
    # A v6e has 1.75 cycles a nanosecond.
    assert far.slack_cycles - near.slack_cycles == 7000
    assert at_once.slack_cycles < 0 < near.slack_cycles
    gap = f"{near.slack_cycles / 1750:.3g} us"
    assert f"ends {gap} before this store; a slower HBM or a larger block closes that" in near.text
    assert "they overlap in the timing model too" in at_once.text
    assert "witness" not in near


def test_slack_counts_the_arithmetic_before_a_store():
    [brief], [long] = (findings_of(kernels.store_after_arithmetic, n) for n in (1, 400))
    assert brief.slack_cycles < 0 < long.slack_cycles


def test_races_come_in_the_order_of_their_slack_also_across_launches(run):
    for launch in (lambda: kernels.store_after_a_delay(4000), kernels.far_race_then_near_race):
        with pytest.raises(jax.errors.JaxRuntimeError) as raised:
            launch()
        run._simulation.keep(run._simulation.take_findings())
    assert [finding.message.split("`")[1] for finding in run.findings] == ["near", "buf", "far"]
    assert str(raised.value).index("`near`") < str(raised.value).index("`far`")


@pytest.mark.parametrize("dtype", [np.float32, np.int32, ml_dtypes.bfloat16])
def test_a_witness_gives_the_elements_that_change_and_what_had_to_be_slow(dtype):
    x = ((X - 1) % 64 + 1).astype(dtype)
    [race] = findings_of(kernels.store_after_a_delay, 4000, x, witness=True)
    [change] = race["witness"]["changes"]
    assert race["witness"]["outcome"] == "changes-result"
    assert (change["from"], change["to"], change["of"]) == ([2, 0], [4, 128], X.size)
    assert change["elements"] == 256
    assert (change["plain"], change["witnessed"], change["largest_difference"]) == (
        "64",
        "192",
        128,
    )
    assert f"takes {(race.slack_cycles + 1) / 1750:.3g} us longer" in race["witness"]["slow"]
    assert race["witness"]["slow"] in race.text


def test_a_race_that_does_no_damage_with_these_inputs_stays_an_error():
    [race] = findings_of(kernels.store_after_a_delay, 4000, 0 * X, witness=True)
    assert (race.severity, race["witness"]["outcome"]) == ("error", "same-result")


@pytest.mark.parametrize(
    ("use", "outcome", "words"),
    [("wait", "hangs", "waits for ever at line"), ("index", "changes-result", "out of bounds")],
)
def test_a_witness_can_hang_or_stop_the_kernel(use, outcome, words):
    [race] = findings_of(kernels.stale_count, use, witness=True)
    assert race["witness"]["outcome"] == outcome
    assert words in race["witness"]["effect"]


def test_the_raised_error_has_the_witness_and_the_cycles_stay(start_run):
    cycles = []
    for witness in (False, True):
        run = start_run(witness=witness)
        with pytest.raises(jax.errors.JaxRuntimeError) as raised:
            kernels.store_after_a_delay(4000)
        assert ("note: witness:" in str(raised.value)) == witness
        cycles.append([launch.cycles for launch in run.kernels])
    assert cycles[0] == cycles[1]


@pytest.mark.parametrize("name", [name for name, pair in PAIRS.items() if pair.kind == "race"])
def test_the_race_of_each_twin_happens(name):
    pair = PAIRS[name]
    with skipped_if_jax_is_too_old():
        findings = findings_of(pair.function, True, witness=True, **pair.options)
    outcomes = {finding["witness"]["outcome"] for finding in findings if finding.kind == "race"}
    assert outcomes == {"same-result" if name in HARMLESS else "changes-result"}


@pytest.mark.parametrize(
    "name",
    [
        "next_round_overwrites_what_a_neighbour_still_reads",
        "copy_from_an_earlier_launch_used_before_its_wait",
    ],
)
def test_a_capture_replays_its_witness_and_its_page(name, tmp_path):
    findings_of(PAIRS[name].function, True, witness=True, **capturing(tmp_path))
    assert "note: witness:" in assert_replays_alike(tmp_path).stderr
    assert "page" not in json.loads((tmp_path / "run.json").read_text())["findings"][0]["witness"]


def test_a_replay_can_be_asked_for_a_witness(tmp_path):
    findings_of(kernels.store_after_a_delay, 4000, capture=tmp_path / "c")
    assert "witness" not in replay(tmp_path / "c").stderr.replace(__name__, "")
    assert "256 of 1,024 elements of `o_hbm` change" in replay("--witness", tmp_path / "c").stderr


def test_a_witness_needs_values():
    with pytest.raises(pallas_sim.UsageError, match="a witness needs the values"):
        findings_of(print, witness=True, timing_only=True)
