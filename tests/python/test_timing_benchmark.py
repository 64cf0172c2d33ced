"""The benchmark of accuracy is sound, on those of its rows that need no other project."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def timing(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        import benchmarks.timing.accuracy
        import benchmarks.timing.families

        patch.setattr(benchmarks.timing.recording, "CACHE", tmp_path_factory.mktemp("cache"))
        yield benchmarks.timing


def test_each_family_is_halved_and_no_problem_is_in_both_halves(timing):
    rows = [row for row in timing.rows.read() if not row.given_family]
    for group in {(row.chip, row.family) for row in rows}:
        own = [row for row in rows if (row.chip, row.family) == group]
        fitted, held_out = ({r.problem for r in own if r.held_out == x} for x in (False, True))
        assert not fitted & held_out
        assert len(fitted) - len(held_out) in (0, 1)


def test_only_what_the_script_fits_is_marked_as_fitted(timing):
    with_rows = {row.chip for row in timing.rows.read()}
    for path in (ROOT / "chips").glob("*.toml"):
        if path.stem not in with_rows:
            assert not re.search(r"\bfitted =", path.read_text())
            continue
        fitted = timing.chips.ChipFile(path.stem).fitted()
        assert 0 < len(fitted) <= 15
        assert set(fitted) <= timing.refit.RANGES.keys()


def test_the_median_held_out_row_of_v4_is_within_a_tenth_and_the_rooflines_is_not(timing):
    rows = [row for row in timing.rows.read() if row.chip == "v4" and row.held_out]
    timing.record.record(rows, None)
    results, failures = timing.accuracy.evaluate(rows)
    assert failures == {}
    simulated, roofline = np.abs(
        np.array([(x.simulated, x.roofline) for x in results]).T / [r.seconds for r in rows] - 1
    )
    assert np.median(simulated) <= 0.1 < np.median(roofline)


def test_a_refit_finds_the_figure_that_made_the_fitted_rows_and_ignores_the_others(timing):
    chip = timing.chips.ChipFile("v4")
    text = chip.text.replace("fitted =", "assumed =")
    text = re.sub(r"(?m)^read_latency = \{ measured", "read_latency = { fitted", text)
    chip = timing.chips.ChipFile("v4", text)
    rows = [row for row in timing.rows.read() if row.kernel == "dma_overlap"]
    timing.record.record(rows, None)
    times = timing.predict.simulated(rows, chip.with_values({"dma.read_latency": 1300}))
    rows = [
        dataclasses.replace(row, seconds=time * (9 if row.held_out else 1))
        for row, time in zip(rows, times, strict=True)
    ]
    assert timing.refit.refit(chip, rows)["dma.read_latency"] == pytest.approx(1300, rel=0.01)


def test_compute_bound_rows_and_microbenchmarks_of_v5e_are_within_a_tenth(timing):
    # Two kinds of attention, a matmul, threefry, an int8 matmul, copies and chains of additions.
    ids = ["n0014", "n0130", "n0040", "n0066", "n0193", "n0252", "n0275", "n0280", "n0285"]
    # Attention with large blocks, whose keys take two passes of the MXUs and one.
    ids += ["n0225", "n0226"]
    rows = [row for row in timing.rows.read() if row.id in ids]
    timing.record.record(rows, None)
    times = timing.families.left_out(rows, refits=False)
    assert times == {row.id: pytest.approx(row.seconds, rel=0.1) for row in rows}
    assert len(rows) == len(ids)


def test_the_order_of_an_exchanges_copies_matters_as_it_does_on_v4(timing):
    # The far copy comes second, last and first.
    rows = [row for row in timing.rows.read() if row.id in ("m100", "m102", "m104")]
    timing.record.record(rows, None)
    times = timing.families.left_out(rows, refits=False)
    assert times == {row.id: pytest.approx(row.seconds, rel=0.05) for row in rows} != {}


def test_a_family_that_is_left_out_has_no_say_in_its_own_figures(timing):
    rows = [row for row in timing.rows.read() if row.kernel in ("dma_overlap", "ici_flow_order")]
    timing.record.record(rows, None)
    slower = [
        dataclasses.replace(row, seconds=2 * row.seconds) if row.family == "collectives" else row
        for row in rows
    ]
    before, after = (timing.families.left_out(x) for x in (rows, slower))
    own = [row.id for row in rows if row.family == "collectives"]
    assert [before[key] for key in own] == [after[key] for key in own]
