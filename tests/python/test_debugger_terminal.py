"""Drives `pallas-sim debug` and `pytest --pallas-sim-debug` as processes, mostly in a terminal."""

import json
import os
import re
import signal
import subprocess
import sys

import pexpect
import pytest
from dialogues import EXAMPLES, line_of, place_of

from pallas_sim._debug.console import PROMPT

MATMUL, HANDOVER = EXAMPLES / "matmul.py", EXAMPLES / "mpmd_handover.py"
ALL_GATHER, RING = EXAMPLES / "collectives/all_gather.py", EXAMPLES / "collectives/ring.py"
ENVIRONMENT = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
# The child only starts another program.
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


class Terminal:
    def __init__(self, *words, cwd=None):
        self.child = pexpect.spawn(
            sys.executable,
            ["-m", *map(str, words)],
            cwd=cwd,
            env={**ENVIRONMENT, "TERM": "dumb"},
            dimensions=(50, 200),
            encoding="utf-8",
            timeout=120,
        )
        self.child.delaybeforesend = None
        self.until_prompt()

    def until_prompt(self):
        self.child.expect_exact(PROMPT)
        return self.child.before.replace("\r", "")

    def __call__(self, line):
        """What it prints, without the echo."""
        self.child.sendline(line)
        return self.until_prompt().partition("\n")[2].strip()

    def end(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus, self.child.before


@pytest.fixture
def terminal():
    started = []
    yield lambda *words, **options: started.append(Terminal(*words, **options)) or started[-1]
    for one in started:
        one.child.close(force=True)


def test_a_pipeline_forwards_and_backwards(terminal):
    adds, casts = place_of(MATMUL, "total[...] +="), place_of(MATMUL, "out_ref[...] =")
    ask = terminal("pallas_sim", "debug", "-c", f"b {adds}, grid == (1, 0, 1)", MATMUL)
    assert f"matmul.py({line_of(MATMUL, 'total[...] +=')})matmul_kernel()" in ask("c")
    assert (
        ask("p grid, step, total.shape, x_ref.dtype.name")
        == "((1, 0, 1), 1, (512, 512), 'bfloat16')"
    )
    assert ask("p out_ref.mask.all()") == "True"
    assert re.search(r"B->\s+total\[...\] \+=", ask("l"))
    assert "x_ref[512:1024, 0:512] (HBM of device 0) -> x_ref[0:512, 0:512]" in ask("copies")
    assert f"store at {adds}, on device 0, tensor core 0, grid step (1, 0, 0)" in ask(
        "why total[3, 17]"
    )
    before = ask("p total[3, 17]")
    assert "@pl.when" in ask("n") and ask("p total[3, 17]") != before
    assert "+=" in ask("reverse-next") and ask("p total[3, 17]") == before
    # The up arrow brings back a line, and Tab completes a name.
    assert ask("\x1b[A") == before
    assert ask("p out_r\t.shape") == "(512, 512)"
    ask("n")
    assert "out_ref[...] =" in ask("")
    assert "At the end of `matmul_kernel`" in ask("end")
    assert f"store at {casts}, on device 0, tensor core 0, grid step (1, 1, 1)" in ask(
        "why out_ref[700, 600]"
    )
    assert "matmul: right" in ask("c")
    assert ask.end("\x04")[0] == 0


def test_an_mpmd_kernel_with_scalar_and_vector_subcores(terminal):
    ask = terminal("pallas_sim", "debug", HANDOVER)
    ask(f"b {line_of(HANDOVER, 'batch.at[me], row')}, me == 2 and step == 0")
    assert "sparse core 0, vector subcore 2]" in ask("c")
    assert ask("p core_kind, subcore, row.mask.all(), total.sum()") == "('vector', 2, True, 0)"
    waits = f"scalar subcore: waits at {place_of(HANDOVER, 'wait(taken')} for 4 of `taken`"
    assert waits in ask("cores")
    assert "taken of device 0, sparse core 0, scalar subcore holds" in ask("semaphores")
    assert "pl.semaphore_wait(taken, SUBCORES)" in ask("core scalar subcore")
    assert ask("p step, subcore, SUBCORES") == "(0, 3, 4)"
    assert "error[race]: `batch` is written while" in ask("c")
    assert "pltpu.sync_copy(batches_hbm.at[step], batch)" in ask("w")
    status, printed = ask.end("q\n")
    assert status == 3 and "error[race]" in printed


def test_a_ring_of_four_devices(terminal):
    ask = terminal("pallas_sim", "debug", "--devices", 4, ALL_GATHER)
    ask(f"b {line_of(ALL_GATHER, 'copy.wait()')}, device == 3 and step == 2")
    assert "[device 3, tensor core 0]" in ask("c")
    # The ring goes round the chips of a square: 0, 1, 3, 2.
    waits = f"device 2, tensor core 0 (ring=3): waits at {place_of(ALL_GATHER, 'copy.wait()')}"
    assert waits in ask("cores")
    assert "(HBM of device 3) -> out_hbm[0, 0:8, 0:128] (HBM of device 2)" in ask("copies")
    starts = place_of(ALL_GATHER, "copy.start()")
    assert f"remote copy at {starts}, on device 1" in ask("why out_hbm[0, 2, 3]")
    trail = ask("follow")
    assert f"remote copy at {starts}, on device 0" in trail
    assert trail.endswith("x_hbm[2, 3] (HBM of device 0) is an element of the launch's input 0.")
    value, note = ask("p shard[2, 3]").splitlines()
    assert note == "note: out_hbm[3, 0:8, 0:128] shows already what a copy in flight will bring"
    assert "[device 0, tensor core 0]" in ask("device 0")
    assert ask("p device, x_hbm[2, 3]") == f"(0, {value})"
    ask(f"b {place_of(RING, 'pl.semaphore_wait(barrier)')}, device == 0")
    assert "wait_for_right_neighbour()  [device 0" in ask("reverse-continue")
    assert "ring.wait_for_right_neighbour()" in ask("up")
    ask("clear")
    assert "right on 4 devices" in ask("c")
    assert ask.end("c\n")[0] == 0


ENDLESS = """
import jax, jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def kernel(out):
    out[0] = 0
    pl.debug_print("it runs")
    @pl.loop(0, 2**31 - 1)
    def _(i):
        @pl.loop(0, 2**31 - 1)
        def _(j):
            out[0] += j

out = jax.ShapeDtypeStruct((1,), jnp.int32)
pl.pallas_call(kernel, out, out_specs=pl.BlockSpec(memory_space=pltpu.SMEM))()
"""


def test_ctrl_c_returns_to_the_prompt(terminal, tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    ask = terminal("pallas_sim", "debug", "endless.py", cwd=tmp_path)

    def interrupted(line, sign):
        ask.child.send(line)
        ask.child.expect(sign)
        ask.child.sendintr()
        return ask.until_prompt()

    assert "Interrupted" in interrupted("c\n", "it runs")
    assert "KeyboardInterrupt" in interrupted("half a li", "half a li")
    endless = "p print('it', 'counts'), [0 for _ in iter(int, 1) if False]\n"
    assert "KeyboardInterrupt" in interrupted(endless, "it counts")
    assert ask("p out.shape") == "(1,)"
    ask.child.kill(signal.SIGTERM)
    assert "1 launch, interrupted" in ask.end("")[1]


TESTS = """
import sys
import numpy as np
sys.path.insert(0, {examples!r})
from matmul import matmul

x = np.ones((512, 1024), np.float32)

def test_wrong():
    assert matmul(x, x.T)[0, 0] == 0

def test_right():
    assert matmul(x, x.T)[0, 0] == 1024
"""


def test_pytest_stops_at_a_breakpoint_and_after_a_failure(terminal, tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS.format(examples=str(EXAMPLES)))
    ask = terminal("pytest", "--pallas-sim-debug", "-p", "no:cacheprovider", cwd=tmp_path)
    casts = place_of(MATMUL, "out_ref[...] =")
    ask(f"tbreak {casts}")
    assert "grid step (0, 0, 1)" in ask("c")
    assert ask("p total[0, 0]") == "1024.0"
    assert "test_it.py::test_wrong has failed with AssertionError" in ask("c")
    assert f"store at {casts}" in ask("why out_ref[0, 0]")
    status, printed = ask.end("c\n")
    assert status == 1 and "1 failed, 1 passed" in re.sub(r"\x1b\[\d*m", "", printed)


def without_terminal(*words, cwd, typed=None):
    """With nothing typed, standard input is closed."""
    done = subprocess.run(
        [sys.executable, "-m", "pallas_sim", *map(str, words)],
        cwd=cwd,
        env=ENVIRONMENT,
        input=typed,
        preexec_fn=None if typed else lambda: os.close(0),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


def test_a_capture_and_a_module_with_input_piped_or_closed(tmp_path):
    script = tmp_path / "copied.py"
    script.write_text(MATMUL.read_text())
    adds = place_of(script, "total[...] +=")
    commands = [f"b {adds}, step == 1", "c", "p total[3, 17], step", "why total[3, 17]", "cl", "c"]
    plain = ["run", "--capture", "it.capture", "--report", "plain.json", script]
    assert without_terminal(*plain, cwd=tmp_path)[0] == 0

    flags = [word for command in commands for word in ("-c", command)]
    of_module = without_terminal(
        "debug", "--report=module.json", *flags, "-m", "copied", cwd=tmp_path
    )
    script.unlink()
    typed = "\n".join(commands)
    of_capture = without_terminal(
        "debug", "--report=capture.json", "it.capture", cwd=tmp_path, typed=typed
    )

    values = set()
    for status, printed in (of_module, of_capture):
        assert status == 0 and f"store at {adds}" in printed and "-> total[...] +=" in printed
        values.add(re.search(r"(?m)^\(-?\d+\.\d+, 1\)$", printed)[0])
    reports = [
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("plain", "module", "capture")
    ]
    assert len(values) == 1 and reports[0] == reports[1] == reports[2]
