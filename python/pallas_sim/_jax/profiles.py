"""Adds the simulated devices to what `jax.profiler` takes down."""

import collections
import itertools
import json
import re
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import jax

from pallas_sim import _xspace
from pallas_sim._jax import plans
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.target import Program, Target, current
from pallas_sim._xla.graph import COLLECTIVES

# An op's name, file and line. A kernel's event does not have the name that its step has.
type _Key = tuple[str | None, str, int]

# Any option keeps JAX from giving back the executable that it has, and a TPU's options are ignored.
_ANEW = {"xla_tpu_profiled": True}
# How to compile each program again that was compiled ahead of time, and what that gave.
_recipes: weakref.WeakKeyDictionary[Any, Callable[[], Any]] = weakref.WeakKeyDictionary()
_timed: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class _Session:
    """Takes the place of jaxlib's ProfilerSession, which still profiles the host."""

    def __init__(self, host: Any, target: Target) -> None:
        self._host, self._target = host, target
        self._runs: list[_xspace.ProgramRun] = []
        self._programs: dict[int | None, _Instructions] = {}
        if not target.times_every_program:
            target.times_every_program = True
            jax.clear_caches()
        target.session.take_program_events(True)
        target.profile = self

    def add_run(self, name: str, program: Program) -> None:
        if program.plan not in self._programs:
            self._programs[program.plan] = _Instructions(program)
        instructions = self._programs[program.plan]
        events = instructions.of(json.loads(self._target.session.take_program_events(True)))
        module = re.sub(r"[^\w.-]", "_", name).rstrip("_")
        self._runs.append(_xspace.ProgramRun(module, instructions.program_id, list(events)))

    def stop(self) -> bytes:
        target = self._target
        target.profile = None
        target.session.take_program_events(False)
        chip = target.chip
        flops, share = chip.figures()["matrix.bf16_ops_per_second"], chip.devices_per_chip
        stats: dict[str, float | str] = {
            "device_type_string": chip.device_kind,
            "peak_teraflops_per_second": flops / share / 1e12,
            "peak_hbm_bw_gigabytes_per_second": chip.hbm_bytes_per_second / share / 1e9,
        }
        host = self._host.stop()
        text = _xspace.text_of(self._runs, len(target.places), chip.clock_hz, stats)
        # Two protobuf messages in a row are one, with the planes of both.
        return bytes(jax.profiler.ProfileData.text_proto_to_serialized_xspace(text) + host)

    def stop_and_get_profile_data(self) -> Any:
        return jax.profiler.ProfileData.from_serialized_xspace(self.stop())

    def stop_and_export(self, folder: str) -> None:
        self.export(self.stop(), folder)

    def export(self, profile: bytes, folder: str) -> None:
        self._host.export(profile, folder)


class _Instructions:
    """Gives the steps of a program's plan the names that a TPU's profile would."""

    def __init__(self, program: Program) -> None:
        # XProf would look a small number up among the host's programs.
        self.program_id = 1 << 32 | zlib.crc32(program.plan_json.encode())
        self._steps: dict[_Key, list[dict[str, Any]]] = collections.defaultdict(list)
        for step in plans.all_steps(json.loads(program.plan_json)["steps"]):
            if "file" in step:
                self._steps[step.get("name"), step["file"], step["line"]].append(step)
        self._made: dict[tuple[_Key, str, int], _xspace.Instruction] = {}

    def of(self, events: list[dict[str, Any]]) -> Iterator[_xspace.Event]:
        turns: dict[tuple[int, _Key], Iterator[int]] = collections.defaultdict(itertools.count)
        for event in events:
            name, device = event["name"], event["device"]
            key = None if event["kind"] == "kernel" else name, *event["site"].values()
            # One line makes several steps if it is traced several times, and they run in turn.
            steps = self._steps.get(key, [{}])
            turn = next(turns[device, key]) % len(steps)
            if (key, name, turn) not in self._made:
                self._made[key, name, turn] = _instruction(event, steps[turn], len(self._made) + 1)
            is_async = event["lane"] != "tensor_core"
            instruction = self._made[key, name, turn]
            yield _xspace.Event(instruction, device, event["begin"], event["cycles"], is_async)


def _instruction(event: dict[str, Any], step: dict[str, Any], number: int) -> _xspace.Instruction:
    name = event["name"].replace(" ", "_")
    if event["kind"] == "kernel":
        opcode = category = "custom-call"
    elif event["kind"] == "wait":
        opcode = category = "async-done"
    elif name in COLLECTIVES:
        name = opcode = category = name.replace("_", "-")
    elif name == "layout_copy":
        name, opcode, category = "copy", "copy", "data formatting"
    else:
        uses_mxu = name.startswith(("matmul", "convolution", "ragged_dot"))
        opcode, category = "fusion", "convolution fusion" if uses_mxu else "loop fusion"
    file, line = event["site"].values()
    return _xspace.Instruction(
        f"{name}.{number}",
        opcode,
        category,
        step.get("names", ""),
        f"{file}:{line}" if file else "",
        round(step.get("flops", 0)),
        round(step.get("hbm_bytes", 0)),
    )


def replace_session(patches: Patches, module: Any, name: str) -> None:
    original = getattr(module, name)
    patches.set(module, name, lambda *options: _Session(original(*options), current()))


def execute(original: Callable[..., Any], callable_: Any, *args: Any) -> Any:
    target = current()
    program = target.programs.get(id(callable_.xla_executable))
    try:
        return original(callable_, *args)
    finally:
        if target.profile is not None and program is not None:
            target.profile.add_run(callable_.name, program)


def note_recipe(compiled: Any, lowered: Any, compiler_options: Any = None, **more: Any) -> None:
    if id(compiled.runtime_executable()) not in current().programs:
        _recipes[compiled] = lambda: lowered.compile({**(compiler_options or {}), **_ANEW}, **more)


def call_compiled(original: Callable[..., Any], compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A program without kernels that was compiled before the first profile has no time yet."""
    if current().profile is not None and (recipe := _recipes.pop(compiled, None)):
        _timed[compiled] = recipe()
    return original(_timed.get(compiled, compiled), *args, **kwargs)
