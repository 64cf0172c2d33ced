"""`pallas-sim diff`."""

import json
import runpy
from pathlib import Path

import jax
import pytest

import pallas_sim
from pallas_sim import _cli

EXAMPLE = Path(__file__).parents[2] / "examples" / "double_buffering.py"
RELEASED = Path(__file__).parent / "released" / "90a181b" / "neighbour_runs_ahead.json"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """The second is of a copy of the example in which all lines have moved."""
    folder = tmp_path_factory.mktemp("reports")
    (folder / "edited.py").write_text("\n\n\n" + EXAMPLE.read_text())
    for script, name in ((EXAMPLE, "single"), (folder / "edited.py", "double")):
        example = runpy.run_path(str(script))
        x, w = (8, example["ROWS"], example["WIDTH"]), (example["WIDTH"],) * 2
        pallas_sim.estimate(
            lambda *arrays, e=example, n=name: e["sum_of_products"](e[n], *arrays),
            *(jax.ShapeDtypeStruct(shape, "bfloat16") for shape in (x, w)),
            report=folder / f"{name}.json",
        )
    return folder / "single.json", folder / "double.json"


@pytest.fixture
def diff(capsys):
    def run(*words):
        status = _cli.main(["diff", *map(str, words)])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def report_of(tmp_path):
    def write(name, *launches, **more):
        kernels = [{"cycles": 1000 * us, "seconds": us / 1e6, **rest} for us, rest in launches]
        (tmp_path / name).write_text(json.dumps({"version": 1, "kernels": kernels, **more}))
        return tmp_path / name

    return write


def test_a_kernel_and_its_lines_are_found_again_after_an_edit(reports, diff):
    status, text = diff(*reports)
    single, double = (json.loads(path.read_text())["kernels"][0]["seconds"] for path in reports)
    [heading] = [line for line in text.splitlines() if "single -> double" in line]
    assert status == 0
    times = [f"{single * 1e6:.2f}", "us", f"{double * 1e6:.2f}", "us"]
    assert heading.split()[:5] == [*times, f"{double / single - 1:+.1%}"]
    [fetch] = [line for line in text.splitlines() if "fetch of `w_ref`" in line]
    assert "-" not in fetch.split()
    [copy] = [line for line in text.splitlines() if "double_buffering.py:26" in line]
    assert copy.endswith("(was double_buffering.py:26): copy(0).start()")
    assert "whole program" in text


def test_only_a_slowdown_fails_and_only_when_asked(reports, diff):
    single, double = reports
    assert diff(double, single)[0] == 0
    assert diff(single, double, "--fail-slower", "0")[0] == 0
    assert diff(single, single, "--fail-slower", "0")[0] == 0
    assert diff(double, single, "--fail-slower", "500%")[0] == 0
    status, text = diff(double, single, "--fail-slower", "5")
    assert status == 1
    assert "FAILED: single" in text


def test_lines_are_matched_by_their_code(report_of, diff):
    def launch(us, line):
        path = [{"text": f"computing at k.py:{line}", "code": "y = f(x)", "cycles": 1000 * us}]
        return us, {"name": "k", "critical_path": path}

    _, text = diff(report_of("a", launch(10, 7)), report_of("b", launch(12, 9)))
    assert "10.00 us  12.00 us  +2.00 us    computing at k.py:9 (was k.py:7): y = f(x)" in text


def test_one_kernels_gain_does_not_hide_anothers_loss(report_of, diff):
    a = report_of("a", (10, {"name": "k", "test": "one"}), (90, {"name": "k", "test": "two"}))
    b = report_of("b", (20, {"name": "k", "test": "one"}), (40, {"name": "k", "test": "two"}))
    status, text = diff(a, b, "--fail-slower=10")
    assert (status, text.count("FAILED")) == (1, 1)
    assert "FAILED: k in one: +100.0%" in text


def test_a_run_that_broke_off_does_not_pass_for_a_quick_one(report_of, diff):
    whole = report_of("a", (10, {"name": "k"}))
    assert diff(whole, report_of("b"), "--fail-slower=1")[0] == 1
    assert (
        diff(whole, report_of("b", (1, {"name": "k", "halted": True})), "--fail-slower=1")[0] == 1
    )


def test_a_released_report_reads_alike_as_windows_saves_it(diff, tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(RELEASED.read_text(), encoding="utf-8-sig", newline="\r\n")
    status, text = diff(RELEASED, saved, "--fail-slower=0")
    assert status == 0
    assert "7.37 us  7.37 us  same" in text
    assert "XLA's ops around the kernels are left out" in text


def test_names_do_not_steer_the_terminal(report_of, diff):
    report = report_of("a", (1, {"name": "\x1b[2Jk"}))
    assert "\\x1b[2Jk" in diff(report, report)[1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (None, "No such file"),
        ("{", "line 1"),
        ("[]", '"kernels"'),
        ('{"version": 2, "kernels": []}', "version 2"),
        ('{"version": 1, "kernels": 3}', "not a report"),
        ('{"version": 1, "kernels": [{"name": "k"}]}', "no 'seconds'"),
        ('{"version": 1, "kernels": [{"name": "k", "cycles": 1, "seconds": NaN}]}', "nan"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(diff, tmp_path, text, reason):
    if text is not None:
        (tmp_path / "bad.json").write_text(text)
    status, printed = diff(RELEASED, tmp_path / "bad.json")
    assert status == 2
    assert "bad.json" in printed
    assert reason in printed
