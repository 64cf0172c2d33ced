"""What the debugger's commands say, for real kernels."""

import contextlib
import functools
import io
import itertools
import re
import sys
from pathlib import Path

import debugged_kernels as kernels
import jax
import numpy as np
import pytest
import test_twins
from dialogues import EXAMPLES, converse, line_of, place_of, run_script

import pallas_sim
from pallas_sim import _cli

CORPUS = Path(__file__).parent / "corpus"
line = functools.partial(line_of, kernels.__file__)
place = functools.partial(place_of, kernels.__file__)
X = kernels.X


def test_variables_have_the_authors_names_types_and_values():
    def dialogue(console):
        yield f"b {place('total = state.total')}, i == 2"
        yield "c"
        np.testing.assert_array_equal(console.value("state.total"), X)
        assert (yield "p i, state.count, half, OFFSET") == "(2, 2, 0.5, 7)"
        assert f"`total` is not computed yet: line {line('total = state.total')}" in (yield "total")
        yield "b scaled, factor == 3"
        assert "scaled()" in (yield "c")
        np.testing.assert_array_equal(console.value("value"), (3 * X + 3) * 2 + 1)
        assert "y = scaled(y, factor)" in (yield "up")
        assert (yield "p total").startswith("*** `total` is gone: it has a value at")
        assert (yield "p top").startswith("*** `top` is not computed yet")
        assert (yield "p type(factor), y.shape") == "(<class 'int'>, (8, 128))"
        yield f"b {place('o_ref[...] = jnp.where')}"
        yield "c"
        assert (yield "whatis bits") == "uint32[8, 128]"
        assert (yield "whatis top") == "bfloat16[4, 128], a ref in VMEM of device 0"
        assert (yield "p is_large[0, 3:5].tolist(), top[0, 0]") == "([False, True], 40)"
        assert (yield "p narrow.mask.all(axis=1).tolist()[:7]") == str(
            [True] * 2 + [False] * 4 + [True]
        )
        assert "[--, 40" in (yield "p narrow[1:3, 0]")
        # Each word has two rows, of which the first is its low half.
        halves = console.value("narrow[2:4, 9]").data.view(np.uint16).tolist()
        assert console.value("words[1, 9]") == halves[0] + (halves[1] << 16)
        assert (yield "why words[1, 9]").count(f"store at {place('top[...] =')}") == 2
        assert "`unused` was optimised away before the IR" in (yield "p unused")
        assert (yield "why top[1, 5]").startswith("top[1, 5] = 2432 was written by the store")

    converse(kernels.run_many_names, dialogue)


def test_bad_input_returns_to_the_prompt_and_changes_nothing():
    results = []

    def dialogue(_):
        for text in ("why x", "cores", "where", "watch x", "reverse-continue"):
            assert (yield text) == "*** no kernel has been launched yet"
        assert "has only" in (yield f"b {kernels.__file__}:9999")
        assert "neither [file:]line nor" in (yield "b 3 + 4")
        assert "SyntaxError" in (yield f"b {place('is_large =')}, 1 +")
        yield f"b {place('# A comment')}"
        yield f"b {place('def with_scratch')}"
        yield "b absent.py:3"
        moves = yield "c"
        assert (
            f"{place('# A comment')} has no op, so breakpoint 1 moves to {place('y = scaled')}"
            in moves
        )
        assert f"breakpoint 2 moves to {place('top[...] =')}" in moves
        refusals = {
            "p 1 / 0": "ZeroDivisionError",
            "p nothing": "NameError",
            "p (": "SyntaxError",
            "raise SystemExit": "SystemExit",
            "x_ref[0, 0] = 5": "read-only",
            "y = 5": "`y` is the kernel's",
            "why x_ref[8, 0]": "IndexError",
            "why x_ref[0:0]": "has no elements",
            "why 3": "is no ref or value",
            "watch y": "is not in memory",
            "follow 9": "no",
            "core 1": "there is no core 1",
            "device x": "not a whole number",
            "disable 9": "there is no breakpoint 9",
            "jump 3": "changes nothing",
            "p run_count()": "no kernel can be launched from the prompt",
        }
        for text, refusal in refusals.items():
            answer = yield text
            assert answer.startswith("*** ") and refusal in answer, text
        yield "condition 1 nothing > 0"
        assert "*** the condition `nothing > 0`: NameError" in (yield "c")
        yield "clear 1 2"
        assert "Breakpoint 3 at absent.py:3 is in no kernel that has run" in (yield "c")

    converse(lambda: results.append(kernels.run_many_names()), dialogue)
    with pallas_sim.simulate():
        np.testing.assert_array_equal(results[0], kernels.run_many_names())


def test_pdbs_habits():
    def dialogue(console):
        assert "out[0] = 0" in (yield "s")
        assert "@pl.loop" in (yield "n")
        assert "twice = 2 * i" in (yield "n")
        assert (yield "display i") == "display i: 0"
        assert (yield "r").startswith("--Return--")
        assert (yield "n").endswith("display i: 1  [old: 0]")
        yield "undisplay"
        assert "out[0] +=" in (yield "until")
        assert "out[1] = 1" in (yield "until")
        assert (yield "p out[0];; p grid") == "30\n(0, 0)"
        yield "kept = out[0] + 1"
        yield "alias plus p kept + %1"
        assert (yield "plus 2") == "33"
        yield f"tbreak {line('twice = 2')}"
        yield "ignore 1 2"
        yield "c"
        assert (yield "p grid, i") == "((0, 1), 2)"
        assert (yield "b") == "There are no breakpoints."
        assert re.search(rf"{line('twice = 2')} +->\s+twice", (yield "ll"))
        yield f"b {line('out[1] = 1')}"
        yield "commands;; silent;; p grid;; end"
        assert (yield "c") == "(0, 1)"
        assert (yield "") == "(0, 2)"
        assert "already hit 2 times" in (yield "b")
        yield "disable 2"
        assert "why EXPR" in (yield "help") and "reverse-step" in (yield "h rs")
        assert "The program has finished" in (yield "c")
        assert "--Return--" in (yield "rs") and console.value("grid") == (1, 2)

    converse(kernels.run_count, dialogue)


def test_the_engines_share_of_a_condition_loses_no_stop():
    conditions = [
        "grid == (1, 2) and i >= 4",
        "grid != (0, 0) and not twice",
        "(i - 3) // 2 == -1 and (grid[1] - 2) % 3 == 1",
        "1 < i <= 2 or grid[-1] * i == 10",
        "i in (1, 5) and core_kind == 'tensor' and device == 0",
        "i + OFFSET == 12 or twice / 2 == 1",
        "grid == (1,) or -i > -1",
    ]
    passes = list(itertools.product(range(2), range(3), range(6)))

    def dialogue(console):
        yield "end"
        for condition in conditions:
            names = {"core_kind": "tensor", "device": 0, "OFFSET": kernels.OFFSET}
            holds = functools.partial(eval, condition, names)
            wanted = [
                ((a, b), i) for a, b, i in passes if holds({"grid": (a, b), "i": i, "twice": 2 * i})
            ]
            yield "clear"
            yield f"b {place('out[0] +=')}, {condition}"
            stops = []
            while "No breakpoint comes earlier" not in (yield "reverse-continue"):
                stops.insert(0, console.value("grid, i"))
            assert stops == wanted != [], condition
            yield "clear"
            yield "end"

    converse(kernels.run_count, dialogue)


def test_a_watch_stops_after_stores_and_copies_to_its_region_in_both_directions():
    def dialogue(console):
        yield "s"
        yield "watch o_ref[3, 5:9], grid != (1,)"
        stop = yield "c"
        assert f"o_ref[3, 5:9] is written by the store at {place('@ jnp.ones')}" in stop
        assert not np.ma.is_masked(console.value("o_ref[3, 5]"))
        yield "watch whole.o_ref[12]"
        assert "whole.o_ref[12] is written by the pipeline's copy" in (yield "c")
        assert "grid step (2,)" in (yield "c")
        assert "Watchpoint 2" in (yield "rc")
        assert "Watchpoint 1" in (yield "rc") and console.value("grid") == (0,)

    converse(kernels.run_softmax_with_a_masked_row, dialogue)


def test_a_nan_stops_at_its_line_and_is_followed_from_a_result_to_where_it_began():
    def dialogue(console):
        stop = yield "c"
        assert "warning[numeric]" in stop and "grid step (1,)]\n-> weights_ref[...] =" in stop
        assert np.isinf(console.value("x[3]")).all()
        assert "has finished" in (yield "c")
        answer = yield "why o_ref"
        assert "the first that is not finite is o_ref[11, 0]" in answer
        assert (
            f"store at {place('@ jnp.ones')}, on device 0, tensor core 0, grid step (1,)" in answer
        )
        trail = yield "follow"
        assert "matmul at" in trail and f"store at {place('jnp.exp(')}" in trail
        assert f"f32 nan = subf at {place('jnp.exp(')}   <- it begins here" in trail
        assert re.search(r"\[1\] f32 -inf = x_ref\[3, 0\]", trail)
        assert (yield "follow 1").endswith(
            "x_ref[11, 0] (HBM of device 0) is an element of the launch's input 0."
        )
        yield "why o_ref[20, 0]"
        assert "grid step (2,)]\n-> o_ref[...] =" in (yield "goto")

    converse(kernels.run_softmax_with_a_masked_row, dialogue)


def test_an_element_is_followed_through_ops_that_only_move_it():
    def dialogue(console):
        yield "end"
        for row, lane in itertools.product(range(1, 32, 3), (2, 7)):
            yield f"why o_ref[{row}, {lane}]"
            source = re.search(r"x_ref\[(\d+), (\d+)\] \(HBM.* input 0.$", (yield "follow"))
            assert X[int(source[1]), int(source[2])] == console.value("o_ref")[row, lane]

    converse(kernels.run_shuffle, dialogue)


def test_an_element_is_followed_through_a_gather_on_a_sparse_core():
    def dialogue(console):
        yield "end"
        out = next(name for name in console.navigator.scope().data_refs() if "out" in name)
        yield f"why {out}[-1, 5]"
        trail = yield "follow"
        assert "written by the gather" in trail
        source = re.search(r"(\w+\[\d+, 5\]) \(HBM.* input 0.$", trail)
        assert console.value(source[1]) == console.value(f"{out}[-1, 5]")

    converse(EXAMPLES / "sparsecore_gather.py", dialogue)


@pytest.mark.filterwarnings("ignore:pltpu.emit_pipeline without")
def test_grid_has_the_step_of_an_inner_pipeline():
    def dialogue(console):
        yield f"b {place('x_ref[...] * 2')}, grid == (2,)"
        yield "c"
        assert console.value("x_ref[0, 0]") == 16 * 128 + 1
        yield "end"
        yield "why o_hbm[9, 0]"
        assert f"store at {place('x_ref[...] * 2')}" in (trail := (yield "follow"))
        assert "grid step (1,)" in trail

    converse(kernels.run_inner_pipeline, dialogue)


def test_breakpoint_in_a_kernel_stops_there_with_values_and_a_ref_from_outside():
    def dialogue(console):
        assert "tripled = buffer" in (yield "c")
        yield "end"
        np.testing.assert_array_equal(console.value("outer"), 3 * X)
        # The launch has written over its input, and a replay starts from the old one.
        yield "reverse-continue"
        yield "n"
        np.testing.assert_array_equal(console.value("outer + tripled"), 4 * X)

    converse(lambda: kernels.run_with_an_outer_ref(X), dialogue)


def test_a_deadlock_has_every_core_in_place():
    script = CORPUS / "everyone_waits_before_sending.py"

    def dialogue(_):
        assert "error[deadlock]" in (yield "c")
        waits = f"waits at {place_of(script, 'wait_recv()  # here')} for 8,192 bytes of `recv_sem`"
        assert (yield "cores").count(waits) == 4
        for device in range(4):
            assert "wait_recv()" in (yield f"device {device}")
            assert (yield "p device, inbox.mask.all(), recv_sem") == f"({device}, True, 0)"
        # The devices are busy, so JAX has to compute this elsewhere.
        assert (yield "p int(jax.numpy.asarray(x_ref).sum() - x_ref.sum())") == "0"
        assert "has not been written" in (yield "why inbox[0, 0]")
        assert "has failed for its finding: deadlock" in (yield "c")

    run, error = converse(script, dialogue, "--bug", devices=4)
    assert isinstance(error, jax.errors.JaxRuntimeError) and run.findings[0].kind == "deadlock"


def test_undefined_data_in_a_result_stops_where_it_was_read_also_in_a_nested_run():
    script = CORPUS / "accumulator_never_zeroed.py"

    def nested():
        with pallas_sim.simulate("v5e"):
            run_script(script, "--bug")

    def dialogue(_):
        stop = yield "c"
        assert "warning[uninitialized-read]" in stop and f".py({line_of(script, '# here')})" in stop
        assert (yield "p grid, acc.mask.all()") == "((0,), True)"

    converse(nested, dialogue)


def test_devices_that_do_not_communicate_can_be_looked_at_after_their_launches():
    def dialogue(console):
        yield "c"
        for device in (0, 1, 0):
            yield f"device {device}"
            assert console.value("device, o_ref[0, 0]") == (device, 2 * (1 + device * 8 * 128))
        assert "device 2 is not in this launch" in (yield "device 2")

    converse(kernels.run_each_alone, dialogue, devices=2)


def test_a_timing_only_run_says_that_it_has_no_values():
    def dialogue(_):
        yield f"b {place('@ jnp.ones')}"
        yield "c"
        for name in ("x", "weights_ref"):
            assert (yield f"p {name}") == "*** --timing-only does not compute this value"

    converse(kernels.run_softmax_with_a_masked_row, dialogue, timing_only=True)


def twin(name):
    pair = test_twins.PAIRS[name]
    return lambda: pair.function(bug=True), pair.options


PROGRAMS = {
    "two cores with a finding": twin("flag_that_the_second_core_never_sets"),
    "a copy that outlasts its launch": twin("copy_that_no_later_launch_awaits"),
    "devices that are a launch apart": (kernels.run_a_launch_apart, {"devices": 2}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_looking_everywhere_changes_no_result_finding_or_cycle(name):
    (function, options), outcomes = PROGRAMS[name], []

    def program():
        outcomes.append(None)
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            outcomes[-1] = jax.tree.map(np.asarray, function())

    def dialogue(console):
        def all_that_shows():
            return [(yield "cores"), (yield "semaphores"), (yield "locals")]

        while "The program has" not in (yield "s"):
            shown, here = (yield from all_that_shows()), console.navigator.place
            if not here.is_between_moments:
                console.navigator.show(here.episode.place_at(here.moment), console.navigator.core)
                assert (yield from all_that_shows()) == shown

    debugged, _ = converse(program, dialogue, seed=5, **options)
    with pallas_sim.simulate(seed=5, **options) as plain:
        program()
    np.testing.assert_equal(*outcomes)
    assert debugged.kernels == plain.kernels
    found = [
        [(f.kind, f.message, f.cycle, f["count"]) for f in r.findings] for r in (debugged, plain)
    ]
    assert found[0] == found[1]


def test_a_capture_of_an_earlier_release_has_lines_and_refs(capsys, monkeypatch):
    capture = Path(__file__).parent / "released/90a181b/missing_subcore_barrier.capture"
    monkeypatch.setattr(sys, "stdin", io.StringIO("s\nlocals\nn\nlist\nc\n"))
    assert _cli.main(["debug", str(capture)]) == 3
    printed = capsys.readouterr().out
    assert "vector subcore" in printed and " undefined\n" in printed and " ->\t" in printed
    assert "error[race]" in printed and "***" not in printed
    assert _cli.main(["debug", "--devices", "2", str(capture)]) == 2
