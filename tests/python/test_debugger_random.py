"""Holds the debugger against NumPy, which runs the same random source and logs every write.

PALLAS_SIM_KERNELS says for how many kernels, and PALLAS_SIM_FIRST_KERNEL from which on.
"""

import dataclasses
import os
import random
import re
import runpy
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from dialogues import converse
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

ROWS, LANES, STEPS, SLOTS = 16, 128, 2, 4
SCRATCH = ("a", "b", "o_ref")
FIRST = int(os.environ.get("PALLAS_SIM_FIRST_KERNEL", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PALLAS_SIM_KERNELS", "6")))


def random_source(rng, devices):
    """Each line that is no block's head makes one write."""
    lines, sends = ["def kernel(x_ref, far, o_ref, a, b, send):", "    step = pl.program_id(0)"], 0

    def rows(count, counter):
        start = rng.randrange(ROWS - count)
        return (
            f"pl.ds({start} + {counter} % 2, {count})"
            if rng.random() < 0.4
            else f"pl.ds({start}, {count})"
        )

    def write(counter, depth):
        nonlocal sends
        target, other = rng.sample(SCRATCH, 2)
        source, count = rng.choice([other, "x_ref", "x_ref"]), rng.choice([1, 2, 5, 8])
        to, of = rows(count, counter), rows(count, counter)
        match rng.randrange(8):
            case 0:
                return f"{target}[{to}, :] = {source}[{of}, :] * 2 + {counter}"
            case 1:
                return f"{target}[pl.ds({rng.randrange(4)}, 4, 3), :] = {source}[2:6, :]"
            case 2:
                mask = f"lanes({count}) % {rng.randrange(2, 5)} == 0"
                return f"pltpu.store({target}.at[{to}, :], {source}[{of}, :], mask={mask})"
            case 3:
                return f"{target}[{to}, 8:40] = {source}[{of}, 64:96]"
            case 4:
                return f"{target}[0:8, 0:8] = {source}[8:16, 16:24].T"
            case 5:
                return f"pltpu.sync_copy(far.at[{of}], {target}.at[{to}])"
            case _ if devices > 1 and depth == 1 and sends < SLOTS:
                sends += 1
                ends = f"{source}.at[{rows(8, counter)}], {target}.at[{rows(8, counter)}]"
                return f"send({ends}, step * {SLOTS} + {sends - 1})"
        return f"pltpu.sync_copy({source}.at[{of}], {target}.at[{to}])"

    def block(count, depth, counter):
        for _ in range(count):
            indent, kind = "    " * depth, rng.randrange(7) if depth < 3 else 2
            if kind == 0:
                lines.extend([f"{indent}@pl.loop(0, 2)", f"{indent}def _(i{depth}):"])
                block(2, depth + 1, f"i{depth}")
            elif kind == 1:
                lines.extend(
                    [f"{indent}@pl.when({counter} == {rng.randrange(2)})", f"{indent}def _():"]
                )
                block(2, depth + 1, counter)
            else:
                lines.append(indent + write(counter, depth))

    block(9, 1, "step")
    return "\n".join(lines) + "\n"


def launch(path, x, far, devices):
    def lanes(rows):
        return jax.lax.broadcasted_iota(jnp.int32, (rows, LANES), 1)

    kernel = runpy.run_path(str(path), {"pl": pl, "pltpu": pltpu, "lanes": lanes})["kernel"]

    def with_send(x_ref, far, o_ref, a, b, inbox, sent, arrived):
        def send(source, target, slot):
            right = {"ring": (jax.lax.axis_index("ring") + 1) % devices}
            copy = pltpu.make_async_remote_copy(
                source, inbox.at[slot], sent, arrived.at[slot], right
            )
            copy.start()
            copy.wait()
            pltpu.sync_copy(inbox.at[slot], target)

        kernel(x_ref, far, o_ref, a, b, send)

    blocks = pl.BlockSpec((ROWS, LANES), lambda step: (step, 0))
    call = pl.pallas_call(
        with_send,
        jax.ShapeDtypeStruct(x.shape[1:], x.dtype),
        grid=(STEPS,),
        in_specs=[blocks, pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=blocks,
        scratch_shapes=[
            *[pltpu.VMEM((ROWS, LANES), x.dtype)] * 2,
            pltpu.VMEM((STEPS * SLOTS, 8, LANES), x.dtype),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.DMA((STEPS * SLOTS,)),
        ],
    )
    mesh, spec = jax.sharding.Mesh(jax.devices(), ("ring",)), jax.P("ring")
    arrays = [jax.device_put(np.concatenate(a), jax.NamedSharding(mesh, spec)) for a in (x, far)]
    jax.jit(jax.shard_map(call, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))(*arrays)


# What the oracle knows of each element. `origin` is the value of the input that it is a copy of.
ELEMENT = np.dtype([(name, int) for name in ("value", "is_defined", "line", "step", "origin")])


@dataclasses.dataclass
class Plain:
    """A ref or a value of all devices at once, which are its first dimension."""

    oracle: "Oracle"
    elements: np.ndarray

    at = property(lambda self: self)
    T = property(lambda self: Plain(self.oracle, self.elements.swapaxes(1, 2)))

    def __getitem__(self, index):
        return Plain(self.oracle, self.elements[:, *np.index_exp[index]])

    def __setitem__(self, index, value):
        self.oracle.write(self[index], value)

    def _computed(self, values):
        elements = self.elements.copy()
        elements["value"], elements["origin"] = values, 0
        return Plain(self.oracle, elements)

    def __mul__(self, factor):
        return self._computed(self.elements["value"] * factor)

    def __add__(self, addend):
        return self._computed(self.elements["value"] + addend)


class Oracle:
    def __init__(self, path, x, far):
        self.path, self.step = str(path), 0
        # For each write: its line, its grid step, and all elements as they were before it.
        self.log = []
        primitives = types.SimpleNamespace(
            program_id=lambda _: self.step,
            ds=lambda start, size, stride=1: slice(start, start + size * stride, stride),
            loop=lambda *bounds: lambda body: [body(i) for i in range(*bounds)],
            when=lambda condition: lambda body: condition and body(),
            store=self.write,
            sync_copy=lambda source, target: self.write(target, source),
        )
        names = {"pl": primitives, "pltpu": primitives, "lanes": lambda _: np.arange(LANES)}
        kernel = runpy.run_path(self.path, names)["kernel"]
        x, far = self._input(x), self._input(far)
        self.refs = {name: Plain(self, np.zeros_like(far.elements)) for name in SCRATCH}
        for self.step in range(STEPS):
            self.refs["o_ref"].elements[...] = 0
            block = x[self.step * ROWS : (self.step + 1) * ROWS]
            kernel(block, far, *map(self.refs.get, ("o_ref", "a", "b")), self.send)

    def _input(self, array):
        elements = np.zeros(array.shape, ELEMENT)
        elements["value"], elements["origin"], elements["is_defined"] = array, array, True
        return Plain(self, elements)

    def send(self, source, target, _):
        self.write(target, Plain(self, np.roll(source.elements, 1, axis=0)))

    def write(self, target, value, mask=True):
        frame = sys._getframe()
        while frame.f_code.co_filename != self.path:
            frame = frame.f_back
        before = {name: ref.elements.copy() for name, ref in self.refs.items()}
        self.log.append((frame.f_lineno, self.step, before))
        new = value.elements.copy()
        new["line"], new["step"] = frame.f_lineno, self.step
        target.elements[...] = np.where(mask, new, target.elements)


def all_that_shows(console):
    """The text of the cores, semaphores and copies, and every variable of every core."""
    shown = []
    for command in ("cores", "semaphores", "copies", "where"):
        shown.append((yield command))
    place = console.navigator.place
    for core in place.cursor.cores():
        refs = [one.array or one.ref for one in place.cursor.refs(core.id)]
        refs += [one.ref for one in place.cursor.refs(core.id)]
        values = map(place.cursor.read, refs)
        shown += [core.cycle, *((value.data, value.undefined) for value in values)]
    return [*shown, (yield "locals")]


def check_why(rng, device, before, inputs):
    name = rng.choice(SCRATCH)
    written = np.argwhere(before[name]["line"][device])
    anywhere = rng.randrange(ROWS), rng.randrange(LANES)
    row, lane = rng.choice(written) if len(written) and rng.random() < 0.9 else anywhere
    element = before[name][device, row, lane]
    answer = yield f"why {name}[{row}, {lane}]"
    if not element["line"]:
        assert "has not been written" in answer
        return "unwritten"
    writer = (
        rf"random_kernel.py:{element['line']}\b.*on device {device}, .*step \({element['step']},\)"
    )
    assert re.search(writer, answer.splitlines()[0]), answer
    if not element["origin"]:
        return "computed"
    # No two elements of the inputs are equal.
    operand = int(element["origin"] in inputs[1])
    [[home, row, lane]] = np.argwhere(inputs[operand] == element["origin"])
    origin = (
        f"[{row}, {lane}] (HBM of device {home}) is an element of the launch's input {operand}."
    )
    assert (answer := (yield "follow")).endswith(origin), answer
    return "remote" if home != device else "copied"


@pytest.mark.parametrize("seed", SEEDS)
def test_why_agrees_with_a_log_of_every_write_and_a_step_back_restores_the_state(seed, tmp_path):
    rng, devices = random.Random(seed), (1, 2, 4)[seed % 3]
    path = tmp_path / "random_kernel.py"
    path.write_text(random_source(rng, devices))
    numbers = np.arange(1, 1 + devices * (STEPS + 1) * ROWS * LANES, dtype=np.int32)
    inputs = np.split(numbers.reshape(devices, -1, LANES), [STEPS * ROWS], axis=1)
    log, device, answers = Oracle(path, *inputs).log, rng.randrange(devices), []

    def dialogue(console):
        for line in sorted({line for line, _, _ in log}):
            yield f"b random_kernel.py:{line}, device == {device}"
        states = []
        for line, step, before in log:
            while "Breakpoint" not in (stop := (yield "c")):
                assert "warning[uninitialized-read]" in stop
            assert f"random_kernel.py({line})" in stop and console.value("grid") == (step,)
            for name, elements in before.items():
                got, is_defined = console.value(name), elements["is_defined"][device] != 0
                np.testing.assert_array_equal(np.ma.getmaskarray(got), ~is_defined)
                np.testing.assert_array_equal(
                    got[is_defined], elements["value"][device][is_defined]
                )
            for _ in range(3):
                answers.append((yield from check_why(rng, device, before, inputs)))
            states.append((yield from all_that_shows(console)))
        for state in reversed(states):
            assert (yield from all_that_shows(console)) == state
            yield "s"
            yield "reverse-step"
            assert (yield from all_that_shows(console)) == state
            yield "reverse-continue"

    converse(
        lambda: launch(path, *inputs, devices), dialogue, devices=devices, seed=seed % 2 * seed
    )
    assert len(answers) == 3 * len(log) > 0
