"""Gives the engine each program's plan: what a TPU would run around its kernels."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from pallas_sim._jax import kernel_call, xla_graph
from pallas_sim._jax.target import Program, Target
from pallas_sim._xla import plan
from pallas_sim._xla.device import Device


def device_for(target: Target, devices: list[int]) -> Device:
    chips = [coordinates for coordinates, _ in target.places]
    sides = [max(axis) + 1 for axis in zip(*chips, strict=True)]
    return Device(target.chip.figures(), [chips[device] for device in devices], sides)


def make(target: Target, module: Any, devices: list[int]) -> dict[str, Any]:
    """A program that the model cannot read still runs, and its report says so."""
    try:
        with module.context:
            return plan.make(xla_graph.read(module, len(devices)), device_for(target, devices))
    except Exception as error:
        note = f"XLA's ops are LEFT OUT of one program, which the model cannot read: {error!r:.200}"
        return {"steps": [], "notes": [note], "peak_hbm": {"bytes": 0, "file": "", "line": 0}}


def place_operands(kernels: list[Any], made: dict[str, Any]) -> None:
    """Tells each kernel which operands the plan keeps in VMEM. `kernels` is all, in their order."""
    for place, operands in made.pop("on_chip", {}).items():
        kernel_call.set_mark(kernels[place], kernel_call.OPERANDS_ON_CHIP, operands)


def register(target: Target, program: Program, made: dict[str, Any]) -> None:
    """The program's kernels must have been registered."""
    files = {step.get("file", "") for step in all_steps(made["steps"])}
    kernel_call.share_sources(target.session, files - {""})
    calls = list(program.kernel_places.items())
    program.plan_json = json.dumps(made | {"devices": program.devices, "calls": calls})
    program.plan = target.session.add_plan(program.plan_json)
    program.peak_hbm_bytes = made["peak_hbm"]["bytes"]


@contextlib.contextmanager
def running(target: Target, program: Program) -> Iterator[None]:
    assert program.plan is not None
    run, failed = target.session.begin_plan(program.plan), True
    try:
        yield
        failed = False
    finally:
        target.session.end_plan(run, failed)
    for device in program.devices:
        target.peak_hbm_bytes[device] = max(
            target.peak_hbm_bytes.get(device, 0), program.peak_hbm_bytes
        )


def all_steps(steps: list[plan.Step]) -> Iterator[plan.Step]:
    for step in steps:
        yield step
        for inner in (step.get("loop", []), *step.get("arms", ())):
            yield from all_steps(inner)
