"""The Perfetto trace, read with Perfetto's own protos, and the analysis that it must agree with."""

import contextlib
import itertools
import runpy
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sample_kernels
import timeline_kernels as kernels
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from perfetto_trace import Timeline
from sample_kernels import TILE
from timeline_kernels import STEPS, line_of

import pallas_sim

EXAMPLES = Path(__file__).parents[2] / "examples"
CORE = "tensor core 0"


@pytest.fixture
def traced(tmp_path):
    """`traced(program, **options)` gives the run and its trace. The program may have findings."""

    def run_traced(program, **options):
        with pallas_sim.simulate(trace=tmp_path / "t.pftrace", **options) as run:
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                program()
        return run, Timeline(tmp_path / "t.pftrace")

    return run_traced


@pytest.fixture
def example(monkeypatch):
    def program(name, *arguments):
        path = EXAMPLES / f"{name}.py"
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        monkeypatch.syspath_prepend(path.parent)
        return lambda: runpy.run_path(str(path), run_name="__main__")

    return program


def cycles_of(slices, *categories):
    return sum(s.args["cycles"] for s in slices if s.category in categories)


def assert_adds_up(launch, trace):
    """The trace and the analysis are made apart, by different code."""
    assert sum(entry.cycles for entry in launch.critical_path) == launch.cycles
    assert all(entry.cycles > 0 for entry in launch.critical_path)
    for core in launch.cores:
        slices = trace.find(device=launch.slowest_device, track=core.core.split(", ", 1)[1])
        assert cycles_of(slices, "compute", "overhead") == core.busy
        assert cycles_of(slices, "wait", "deadlock") == core.stalled
        assert cycles_of(slices, "idle") <= core.idle
        assert core.busy + core.stalled + core.idle == launch.cycles
    launcher = trace.find(device=launch.slowest_device, track=CORE)
    [span] = [s for s in launcher if s.category == "kernel"]
    assert span.end - span.begin == pytest.approx(launch.seconds * 1e9, abs=1)
    if not launch.halted:
        assert cycles_of(launcher, "compute", "overhead", "wait", "idle") == launch.cycles


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("matmul", {"chip": "v5p"}),
        ("mpmd_handover", {}),
        ("mpmd_handover", {"seed": 3}),
        ("sparsecore_gather", {}),
        ("collectives/all_reduce", {"devices": 8}),
        ("collectives/collective_matmul", {"chip": "7x", "devices": 8, "seed": 5}),
    ],
    ids=str,
)
def test_the_slices_and_the_critical_path_add_up_to_the_kernels_cycles(
    traced, example, name, options
):
    run, trace = traced(example(name), **options)
    [launch] = run.kernels
    assert_adds_up(launch, trace)
    assert len(trace.flows) >= len(trace.find(category="copy")) > 0


def test_slices_name_their_line_buffers_and_bytes_and_nest_in_steps_and_scopes(traced):
    _, trace = traced(kernels.stepped)
    copies = trace.find(category="copy", line=line_of("start"), file=kernels.__file__)
    assert [(s.args["source"], s.args["target"], s.args["bytes"]) for s in copies] == [
        ("x_hbm (HBM)", "rows (VMEM)", 256 * 256 * 4)
    ] * STEPS
    assert [(s.args["source slice"], s.args["target slice"]) for s in copies] == [
        (f"[{step}, 0:256, 0:256]", "[0:256, 0:256]") for step in range(STEPS)
    ]
    dots = trace.find(track=CORE, category="compute", line=line_of("dot"))
    assert [s.parents for s in dots if "multiply" in s.parents] == [
        ("stepped", f"step ({step})", "multiply") for step in range(STEPS)
    ]
    assert len(trace.find(track=f"{CORE}: MXU")) >= STEPS


def test_an_arrow_runs_from_each_dma_to_the_wait_that_it_ends(traced):
    run, trace = traced(kernels.stepped)
    waits = trace.find(category="wait", line=line_of("wait"))
    arrows = [(start, end) for start, end in trace.flows if start.line == line_of("start")]
    assert [(start.end, end.begin, end.line) for start, end in arrows] == [
        (wait.end, wait.end, wait.line) for wait in waits
    ]
    cause = f"the DMA started at timeline_kernels.py:{line_of('start')} (into `rows`)"
    assert [wait.args["ended by"] for wait in waits] == [cause] * STEPS
    stall = run.kernels[0].stalls[0]
    assert (stall.count, stall.cycles) == (STEPS, cycles_of(waits, "wait"))
    assert f"% waiting at timeline_kernels.py:{line_of('wait')} for {cause}" in str(run)


def test_counters_agree_with_the_report(traced):
    run, trace = traced(kernels.stepped)
    [launch] = run.kernels

    def values(track):
        return [value for _, value in trace.counters[0, track]]

    assert values(f"{CORE}: semaphore sem") == [256 * 256 * 4, 0] * STEPS
    assert values(f"{CORE}: VMEM in use") == [launch.peak_vmem_bytes, 0]
    samples = trace.counters[0, "HBM bandwidth"]
    moved = sum((end - begin) * rate for (begin, rate), (end, _) in itertools.pairwise(samples))
    assert moved == pytest.approx(launch.hbm_bytes, rel=0.02)
    assert launch.hbm_bytes == 2 * STEPS * 256 * 256 * 4


def test_scoped_memory_and_traced_values_are_counters(traced):
    def kernel(out_ref):
        def body(scratch):
            scratch[...] = jnp.ones_like(scratch)
            out_ref[...] = scratch[:8]

        pl.run_scoped(body, pltpu.VMEM((64, 128), jnp.float32))
        pltpu.trace_value("answer", jnp.float32(0.5))

    _, trace = traced(pl.pallas_call(kernel, sample_kernels.like(TILE)))
    before, during, after, end = (v for _, v in trace.counters[0, f"{CORE}: VMEM in use"])
    assert (during - before, after, end) == (64 * 128 * 4, before, 0)
    assert [value for _, value in trace.counters[0, f"{CORE}: answer"]] == [0.5]


def test_a_ring_has_a_process_for_each_device_links_and_arrows_between_devices(traced):
    _, trace = traced(kernels.ring, devices=4)
    assert trace.processes == {device: f"device {device} (x={device}, v6e)" for device in range(4)}
    crossing = {(a.category, a.device, b.device) for a, b in trace.flows if a.device != b.device}
    assert crossing == {("signal", d, (d - 1) % 4) for d in range(4)} | {
        ("copy", d, (d + 1) % 4) for d in range(4)
    }
    # On a 2x2 slice, two of the four neighbours are two hops apart.
    hops = trace.find(category="link")
    assert sorted(hop.args["from device"] for hop in hops) == [0, 1, 1, 2, 3, 3]
    assert {hop.args["bytes"] for hop in hops} == {TILE.nbytes}


def test_more_copies_than_lanes_and_than_a_semaphore_lists_keep_their_arrows(traced):
    run, trace = traced(lambda: kernels.burst(1500))
    assert_adds_up(run.kernels[0], trace)
    copies = trace.find(category="copy", name="copy x_hbm to rows")
    assert len(copies) == 1500
    assert sum(start.name == "copy x_hbm to rows" for start, _ in trace.flows) == 1500


def test_launches_follow_each_other_and_a_finding_is_a_marker(traced):
    def program():
        # This takes the finding out of the engine's log, as the end of each test does under pytest.
        with pallas_sim.expect_finding("race"):
            sample_kernels.race(TILE)
        sample_kernels.add_one(TILE)

    _, trace = traced(program)
    first, second = trace.find(category="kernel")
    assert (first.name, second.name, first.end) == ("fetch", "add_one", second.begin)
    [marker] = trace.find(category="finding")
    assert marker.name.startswith("error[race]: ")
    assert marker.line == sample_kernels.line_of("racy read")
    assert first.begin < marker.begin < first.end


def test_a_deadlock_leaves_a_whole_trace_that_ends_in_the_waits(traced):
    run, trace = traced(lambda: kernels.ring(stuck=True), devices=4)
    assert run.kernels[0].halted
    assert_adds_up(run.kernels[0], trace)
    stuck = trace.find(category="deadlock", line=line_of("for ever"))
    assert sorted(wait.device for wait in stuck) == [0, 1, 2, 3]


def test_a_fault_on_a_subcore_leaves_a_whole_trace_and_a_whole_critical_path(traced):
    run, trace = traced(kernels.failing_subcore)
    assert [finding.kind for finding in run.findings] == ["out-of-bounds"]
    assert run.kernels[0].halted
    assert_adds_up(run.kernels[0], trace)


def test_a_signal_that_nobody_takes_still_has_an_arrow_with_two_ends(traced):
    def kernel(out_ref, sem):
        pl.semaphore_signal(sem)
        out_ref[...] = jnp.zeros_like(out_ref)

    scratch = [pltpu.SemaphoreType.REGULAR]
    _, trace = traced(pl.pallas_call(kernel, sample_kernels.like(TILE), scratch_shapes=scratch))
    [end] = [end for start, end in trace.flows if start.category == "signal"]
    assert end.track == f"{CORE}: arrivals at sem"


def test_the_limits_keep_a_kernel_some_devices_and_leave_the_analysis_whole(traced):
    def program():
        sample_kernels.add_one(TILE)
        kernels.ring()

    run, trace = traced(program, devices=4, trace_kernel="ri*", trace_devices=[1, 2])
    assert [(launch.name, launch.devices) for launch in run.kernels] == [
        ("add_one", 1),
        ("ring", 4),
    ]
    assert [(s.name, s.device) for s in trace.find(category="kernel")] == [("ring", 1), ("ring", 2)]
    assert {s.device for s in trace.slices} == set(trace.processes) == {1, 2}


@pytest.mark.parametrize(("start", "stop"), [(0, 0.4), (0.3, 0.6), (0.55, 2)])
def test_a_window_keeps_the_part_of_each_slice_that_lies_in_it(traced, start, stop):
    run, whole = traced(kernels.stepped)
    seconds = run.kernels[0].seconds
    _, part = traced(kernels.stepped, trace_window=(start * seconds, stop * seconds))
    begin, end = start * seconds * 1e9, stop * seconds * 1e9

    def long_slices(trace):
        clipped = [(s.name, max(s.begin, begin), min(s.end, end)) for s in trace.slices]
        return sorted(s for s in clipped if s[2] - s[1] > 20)

    assert all(begin - 2 <= s.begin <= s.end <= end + 2 for s in part.slices)
    assert long_slices(part) == [pytest.approx(s, abs=2) for s in long_slices(whole)]
    assert part.counters[0, f"{CORE}: VMEM in use"][0][1] == run.kernels[0].peak_vmem_bytes


def test_both_files_have_the_same_bytes_in_every_run(tmp_path):
    def outputs(threads):
        trace, page = tmp_path / "t.pftrace", tmp_path / "t.html"
        with pallas_sim.simulate(devices=8, seed=7, threads=threads, trace=trace, html=page):
            # These devices do not communicate, so they come in any order. Each fills some buffers
            # of the writer.
            apart = sample_kernels.on_each_device(lambda x: x + kernels.signals(4000))
            jax.jit(apart)(np.tile(TILE, (8, 1)))
            kernels.ring()
        return trace.read_bytes(), page.read_bytes()

    assert outputs(1) == outputs(2)


def test_names_stay_text(traced):
    _, trace = traced(lambda: kernels.stepped(scope="a\x1b[2J\nb\u202e"))
    assert {s.name for s in trace.find(category="scope")} == {"a\\x1b[2J\\x0ab\\u202e"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"html": "missing/t.html", "trace": "t.pftrace"}, "cannot write .*missing/t.html"),
        ({"trace": "."}, "cannot write"),
        ({"trace": "same", "html": "same"}, "share one file|same file"),
        ({"trace": "t.pftrace", "trace_devices": [1]}, "cannot trace device 1"),
    ],
)
def test_a_bad_output_is_refused_before_the_run(tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pallas_sim.UsageError, match=complaint):
        pallas_sim.simulate(**options).__enter__()
    assert not list(tmp_path.iterdir())


def test_a_second_buffer_takes_away_the_stall_that_the_words_name(run, example):
    example("double_buffering")()
    single, double = run.kernels
    assert (single.bound, double.bound) == ("dma-latency", "mxu")
    stall = single.stalls[0]
    waits = [entry for entry in double.stalls if "the DMA started" in entry.text]
    assert sum(entry.cycles for entry in waits) < stall.cycles / 4
    assert single.cycles - double.cycles > stall.cycles / 2
