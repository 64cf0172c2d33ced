"""Ten value bugs of different kinds, each planted in an example or a workload.

Whoever hunts one knows only that its test fails. The first command is always `compare`, and up to
four of the debugger's may follow. Each takes its lines and indices from what was printed before.
"""

import contextlib
import io
import re
import shutil
import sys
from pathlib import Path

import pytest

from pallas_sim import _cli

ROOT = Path(__file__).parents[2]
MOST_COMMANDS = 5
SCRIPT = """
import sys, jax, numpy as np, pallas_sim, {module} as m
normal = lambda *shape: np.random.default_rng(0).standard_normal(shape, np.float32)
{setup}
if "explain" in sys.argv:
    print(pallas_sim.compare(fn, reference, *args, rtol=tolerance, atol=tolerance))
else:
    got, expected = (np.asarray(jax.jit(f)(*args), np.float32) for f in (fn, reference))
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
"""
ON_A_RING = """
mesh, spec = jax.make_mesh((4,), (m.ring.AXIS,)), jax.P(m.ring.AXIS)
fn, reference = (
    jax.shard_map(f, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False) for f in pair
)
args = jax.device_put(args, jax.NamedSharding(mesh, spec))
"""
DECODE = "examples/flash_decode.py", "fn, reference, args = m.decode, m.reference, m.inputs()"


class Hunt:
    def __init__(self, folder, file, setup, old, new, *, tolerance=1e-4, devices=1):
        source = ROOT / file
        assert source.read_text().count(old) == 1
        self._file, self._script = folder / source.name, folder / "case.py"
        self._flags = ["--quiet", "--devices", str(devices)]
        self._file.write_text(source.read_text().replace(old, new))
        shutil.copy(ROOT / "examples/collectives/ring.py", folder)
        setup = f"{setup}\ntolerance = {tolerance}"
        self._script.write_text(SCRIPT.format(module=source.stem, setup=setup))
        self.bug = self.place_of(new)
        assert "Not equal to tolerance" in self._command("run", self._script)
        self.compared = self._command("run", self._script, "explain")

    def place_of(self, text):
        lines = enumerate(self._file.read_text().splitlines(), 1)
        [number] = (number for number, line in lines if text in line)
        return f"{self._file.name}:{number}"

    def find(self, pattern):
        found = re.search(pattern, self.compared)
        assert found, self.compared
        return found[1]

    def debug(self, *commands):
        """What each command prints."""
        assert 1 + len(commands) <= MOST_COMMANDS
        words = [word for command in commands for word in ("-c", command, "-c", "p '----'")]
        return self._command("debug", *words, "-c", "quit", self._script).split("'----'\n")[:-1]

    def _command(self, name, *words):
        """It runs in this process, which saves importing JAX."""
        output = io.StringIO()
        with pytest.MonkeyPatch.context() as patches:
            patches.setitem(sys.modules, "__main__", sys.modules["__main__"])
            patches.setattr(sys, "argv", sys.argv[:])
            patches.setattr(sys, "path", sys.path[:])
            for module in (self._file.stem, "ring"):
                patches.setitem(sys.modules, module, None)
                del sys.modules[module]
            with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
                _cli.main([name, *self._flags, *map(str, words)])
        print(output.getvalue())
        return output.getvalue()


def test_a_nan_from_a_block_that_is_all_masked(tmp_path):
    hunt = Hunt(tmp_path, *DECODE, "exp(scores - shift)", "exp(scores - new_max)")
    assert hunt.find(r"a subtraction makes a NaN.*\s+--> .*/(.*):\d+") == hunt.bug


def test_a_wrong_index_map(tmp_path):
    spec = "v_spec = pl.BlockSpec((None, BLOCK, DEPTH), lambda s, step, _: ({}, step, 0))"
    hunt = Hunt(tmp_path, *DECODE, spec.format("s"), spec.format(0))
    unread = hunt.find(r"nothing of (\w+)\[1:3, 0:512, 0:128\] goes into")
    assert hunt.find(rf"{unread}\[0, 0:512, 0:128\]: .*, by (.*)") == hunt.bug


def test_a_bf16_accumulator(tmp_path):
    hunt = Hunt(tmp_path, *DECODE, "(HEADS, DEPTH), jnp.float32", "(HEADS, DEPTH), jnp.bfloat16")
    assert hunt.find("rounding +(explains it): with f32 in the place of bf16")
    # A scratch shape has no line in a kernel, so this is the line that rounds to it.
    assert hunt.find(r"most error enters at (\S+)") == hunt.place_of("astype(acc_ref.dtype)")


def test_an_accumulator_that_is_not_reset(tmp_path):
    setup = (
        "fn, reference = m.matmul, jax.numpy.matmul\nargs = normal(512, 1024), normal(1024, 1024)"
    )
    old, new = "@pl.when(step == 0)", "@pl.when((step == 0) & (pl.program_id(1) == 0))"
    hunt = Hunt(tmp_path, "examples/matmul.py", setup, old, new, tolerance=1e-3)
    block = hunt.find(r"block \((.*)\) is the reference's plus what the kernel gave for block")
    adds = hunt.find(r"(\S+)  total\[...\] \+=")
    # The step that should begin afresh comes to its sum straight from the condition.
    *_, came_from = hunt.debug(f"break {adds}, grid == ({block}, 0)", "continue", "reverse-step")
    assert "{}({})".format(*hunt.bug.split(":")) in came_from


def test_a_copy_from_the_wrong_rows(tmp_path):
    setup = "fn, args, reference = m.make(1 / 64)"
    old, new = "x_hbm.at[rows(step)]", "x_hbm.at[rows(step - slot)]"
    hunt = Hunt(tmp_path, "benchmarks/workloads/manual_dma.py", setup, old, new)
    block = hunt.find(r"block \((\d), 0\) is equal to the reference's block")
    starts = hunt.find(r"inputs +x_hbm.*, by (\S+)\n")
    *_, entered = hunt.debug(f"break {starts}, step + 1 == {block}", "continue", "step", "next")
    assert "{}({})".format(*hunt.bug.split(":")) in entered


def test_subcores_that_take_anothers_share(tmp_path):
    setup = "fn, reference = m.gather, lambda table, ids: table[ids]\n"
    setup += "args = normal(2048, 128), 2 * np.arange(1024, dtype=np.int32)"
    new = 'ids_hbm.at[pl.ds(jax.lax.axis_index("subcore") * ROWS_EACH, ROWS_EACH)]'
    hunt = Hunt(tmp_path, "examples/sparsecore_gather.py", setup, "ids_hbm.at[share]", new)
    unread = hunt.find(r"nothing of (\w+)\[512:1024\] goes into")
    assert hunt.find(rf"{unread}\[0:512\], by (.*)") == hunt.bug


def test_a_ring_that_adds_the_wrong_chunk(tmp_path):
    setup = "pair = m.reduce_scatter, lambda x: jax.lax.psum_scatter(x, m.ring.AXIS)\n"
    setup += "args = (normal(16, 8, 128),)" + ON_A_RING
    file = "examples/collectives/reduce_scatter.py"
    hunt = Hunt(tmp_path, file, setup, "position(-2 - step)", "position(-1 - step)", devices=4)
    assert hunt.find(r"nothing of chunks\[(0), 0:8, 0:128\] of device 0")
    assert hunt.find(r"written by +(\S+)") == hunt.bug


def test_a_ring_that_stores_in_the_wrong_direction(tmp_path):
    setup = "pair = m.collective_matmul, lambda x, w: jax.lax.all_gather(x, m.ring.AXIS) @ w\n"
    setup += "args = normal(32, 128), normal(512, 128)" + ON_A_RING
    file = "examples/collectives/collective_matmul.py"
    hunt = Hunt(tmp_path, file, setup, "position(-step)", "position(step)", devices=4)
    assert hunt.find(r"block \(1, 0, 0\) of device 0 .* (is equal) to the reference's block \(3, ")
    assert hunt.find(r"written by +(\S+)") == hunt.bug


def test_a_count_that_is_overwritten(tmp_path):
    file, setup = "benchmarks/workloads/scalar_loop.py", "fn, args, reference = m.make()"
    hunt = Hunt(tmp_path, file, setup, "visits_ref[i] += 1", "visits_ref[i] = 1")
    assert hunt.find("all of them are (.*)") == "1"
    assert hunt.find(r"written by +(\S+)") == hunt.bug


def test_a_causal_mask_that_is_off_by_one(tmp_path):
    setup = "fn, args, reference = m.make()\nargs = [x[:1, :256] for x in args]"
    old, new = "k_pos <= q_pos", "k_pos <= q_pos + 1"
    hunt = Hunt(tmp_path, "benchmarks/workloads/attention.py", setup, old, new, tolerance=2e-2)
    assert hunt.find("rounding +(in the kernels is not the cause)")
    row = int(hunt.find(r"worst +result\[0, (\d+), "))
    adds = hunt.find(r"(\S+)  acc_ref\[...\] = decay")
    *_, attended, why = hunt.debug(
        f"break {adds}, grid == (0, 0, 0)",
        "continue",
        f"p np.flatnonzero(weights[{row}])[-1]",
        f"why scores[{row}, {row + 1}]",
    )
    assert int(attended) == row + 1
    assert f"True = cmpi at {hunt.bug}" in why
