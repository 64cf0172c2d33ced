"""`jax.profiler.trace` gives the simulated devices, as XProf and people's scripts read them."""

import gzip
import importlib.util
import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sample_kernels as kernels

import pallas_sim

X = np.ones((512, 512), np.float32)
RUNS = 3
# Only XProf's converters are imported, which open no connection for a local file. Its server and
# its command bring in the clients of cloud services.
CONVERT = """
import json, sys
from xprof.convert import raw_to_tool_data
convert = lambda tool: json.loads(raw_to_tool_data.xspace_to_tool_data([sys.argv[1]], tool, {})[0])
json.dump({tool: convert(tool) for tool in sys.argv[2:]}, sys.stdout)
"""


@jax.jit
def step(x):
    with jax.named_scope("first"):
        x = jax.jit(kernels.add_one, static_argnums=1)(x, "grow")
    with jax.named_scope('se"cond é'):
        return kernels.add_one((x @ x)[:8], "small")


def events_of(folder, device=0):
    [path] = folder.rglob("*.xplane.pb")
    plane = jax.profiler.ProfileData.from_file(str(path)).find_plane_with_name(
        f"/device:TPU:{device}"
    )
    return {line.name: list(line.events) for line in plane.lines}


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    """The folder, and the seconds of each kernel and of the program."""
    folder = tmp_path_factory.mktemp("profile")
    with pallas_sim.simulate() as run:
        program_seconds = pallas_sim.estimate(step, X).program_seconds
        step(X)
        with jax.profiler.trace(folder):
            for _ in range(RUNS):
                step(X)
    return folder, {launch.name: launch.seconds for launch in run.kernels}, program_seconds


def test_the_planes_have_the_traced_runs_in_simulated_time(profiled):
    folder, seconds, program_seconds = profiled
    lines = events_of(folder)
    assert [event.name.partition("(")[0] for event in lines["XLA Modules"]] == ["jit_step"] * RUNS
    for module in lines["XLA Modules"]:
        assert module.duration_ns == pytest.approx(program_seconds * 1e9, abs=1)
    for name, kernel_seconds in seconds.items():
        times = [event.duration_ns for event in lines["XLA Ops"] if f"%{name}." in event.name]
        assert times == pytest.approx([kernel_seconds * 1e9] * RUNS, abs=1)


def test_a_script_finds_device_times_by_their_named_scopes(profiled):
    folder, seconds, _ = profiled
    [path] = folder.rglob("*.trace.json.gz")
    events = [
        e.get("args", {}) for e in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    ]

    def times(scope):
        return [int(e["device_duration_ps"]) / 1e12 for e in events if scope in e.get("tf_op", "")]

    assert times("jit(step)/first/") == pytest.approx([seconds["grow"]] * RUNS, abs=1e-11)
    assert len(times('se"cond é/dot_general')) == RUNS


@pytest.mark.skipif(not importlib.util.find_spec("xprof"), reason="scripts/test installs XProf")
def test_xprofs_own_converters_give_each_kernels_time(profiled):
    folder, seconds, program_seconds = profiled
    [path] = folder.rglob("*.xplane.pb")
    words = [sys.executable, "-c", CONVERT, path, "hlo_stats", "trace_viewer", "overview_page"]
    tools = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    columns = [column["id"] for column in tools["hlo_stats"]["cols"]]
    rows = [
        dict(zip(columns, (cell["v"] for cell in row["c"]), strict=True))
        for row in tools["hlo_stats"]["rows"]
    ]
    for name, kernel_seconds in seconds.items():
        [row] = [row for row in rows if row["hlo_op_name"].startswith(f"{name}.")]
        assert (row["category"], row["occurrences"]) == ("custom-call", RUNS)
        assert row["avg_time"] == pytest.approx(kernel_seconds * 1e6, rel=1e-4)
    modules = [e for e in tools["trace_viewer"]["traceEvents"] if "jit_step(" in e.get("name", "")]
    assert [e["dur"] for e in modules] == pytest.approx([program_seconds * 1e6] * RUNS, rel=1e-4)
    assert "simulated by pallas-sim" in json.dumps(tools["overview_page"])


def test_a_program_without_kernels_is_there_however_it_was_compiled(run, tmp_path):
    def plain(x):
        return jnp.tanh(x @ x)

    warmed, ahead_of_time = jax.jit(plain), jax.jit(plain).lower(X).compile()
    warmed(X), ahead_of_time(X)
    with jax.profiler.trace(tmp_path):
        np.testing.assert_array_equal(warmed(X), ahead_of_time(X))
    times = [module.duration_ns for module in events_of(tmp_path)["XLA Modules"]]
    expected = pallas_sim.estimate(plain, X).program_seconds * 1e9
    assert times == pytest.approx([expected] * 2, abs=1)


@pytest.mark.simulate(devices=4)
def test_each_device_has_its_plane_with_the_collectives(run, tmp_path):
    mesh = jax.make_mesh((4,), ("x",), (jax.sharding.AxisType.Auto,))

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P(), check_vma=False)
    def summed(x):
        return jax.lax.psum(kernels.add_one(x), "x")

    with jax.profiler.trace(tmp_path):
        summed(X)
    for device in range(4):
        names = [event.name.split(".")[0] for event in events_of(tmp_path, device)["XLA Ops"]]
        assert names == ["%add_one", "%all-reduce"]
