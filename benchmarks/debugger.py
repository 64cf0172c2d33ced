"""What the debugger costs: on the way to a breakpoint, and for a step back and a `why`.

    python benchmarks/debugger.py [--back] [--scale N] [--condition C] [workload ...]

docs/debugger.md has the figures.
"""

import argparse
import collections
import functools
import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
from measure import MEGABYTE, forget_peak_memory, resident_bytes
from speed import DEVICES, print_table, show_seconds

import pallas_sim
from pallas_sim._debug.console import Console
from pallas_sim._debug.debugger import Debugger
from pallas_sim._debug.navigator import Cause, Halt
from pallas_sim._debug.source import Sources

TURNS = 5
# This many steps of the scalar loop take as long as the other workloads do.
SCALES = {"scalar_loop": 500}

type Dialogue = Iterator[str]


class Scripted(Console):
    """Takes its commands from a dialogue, and prints nothing."""

    def __init__(self, debugger: Debugger) -> None:
        super().__init__(debugger.navigator, ())
        self.dialogue: Dialogue = iter(())

    def _print(self, text: str) -> None:
        if text.startswith("***"):
            raise RuntimeError(text)

    def _read(self, prompt: str) -> str:
        return next(self.dialogue, "continue")


def start_debugger() -> tuple[Debugger, Scripted]:
    debugger = Debugger(Sources())
    console = debugger.front = Scripted(debugger)
    return debugger, console


def make(workload: str, scale: int) -> Callable[[], Any]:
    module = importlib.import_module(f"workloads.{workload}")
    kernel, args, _ = module.make(scale * SCALES.get(workload, 1))
    jax.block_until_ready(args)
    return lambda: jax.block_until_ready(kernel(*args))


def seconds_of(call: Callable[[], Any]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def busiest_line(console: Scripted) -> str:
    """A guess: the line with the most statements, where deeper ones count for more."""
    kernels = console.navigator.history[-1].kernels.values()
    statements = [s for kernel in kernels for s in kernel.statements if not s.is_return]
    weights = collections.Counter[str]()
    for statement in statements:
        weights[f"{statement.file}:{statement.line}"] += 1 + statement.depth
    return weights.most_common(1)[0][0]


def plain_seconds(workload: str, scale: int) -> tuple[float, float]:
    with pallas_sim.simulate(devices=DEVICES[workload], threads=1):
        call = make(workload, scale)
        return seconds_of(call), min(seconds_of(call) for _ in range(TURNS))


def debugged_seconds(workload: str, scale: int, condition: str) -> tuple[float, float, float]:
    """Of the first call, of a later one up to a stop at its end, and of all of such a call."""
    debugger, console = start_debugger()

    def to_end_and_beyond() -> tuple[float, float]:
        times = []

        def dialogue() -> Dialogue:
            yield from ("clear", f"break {busiest_line(console)}, {condition}")
            while True:
                times.append(time.process_time())
                yield "end"

        console.dialogue = dialogue()
        debugger.halt_outside(Halt(Cause.ENTRY))
        call()
        return times[-1] - times[0], time.process_time() - times[0]

    with debugger.installed(), pallas_sim.simulate(devices=DEVICES[workload], threads=1):
        call = make(workload, scale)
        cold = seconds_of(call)
        to_stop, whole = zip(*(to_end_and_beyond() for _ in range(TURNS)), strict=True)
    return cold, min(to_stop), min(whole)


def forward_row(workload: str, scale: int, condition: str) -> dict[str, str]:
    """The condition never holds, so all of the launch is on the way to the breakpoint.

    One thread, so that the debugger cannot hide behind others.
    """
    # The first run of a process also pays for JAX's imports and XLA's compilation.
    plain_seconds(workload, scale)
    debugged_cold, to_stop, whole = debugged_seconds(workload, scale, condition)
    cold, warm = plain_seconds(workload, scale)
    return {
        "Workload": f"`{workload}`",
        "Launch": show_seconds(warm),
        "To a stop at its end": f"{to_stop / warm:.2f}",
        "And past it": f"{whole / warm:.2f}",
        "First call": show_seconds(cold),
        "Debugged": f"{debugged_cold / cold:.2f}",
    }


def plain_memory(scale: int) -> tuple[int, int]:
    with pallas_sim.simulate():
        call = make("splash_attention", scale)
        before = resident_bytes("VmRSS")
        forget_peak_memory()
        call()
        return before, resident_bytes("VmHWM")


def backward_figures(scale: int) -> tuple[dict[str, float], int]:
    """At the very end of the launch, where a replay takes longest."""
    debugger, console = start_debugger()
    times = collections.defaultdict[str, list[float]](list)

    def timed(name: str, line: str) -> Dialogue:
        start = time.perf_counter()
        yield line
        times[name].append(time.perf_counter() - start)

    def dialogue() -> Dialogue:
        yield "end"
        for _ in range(TURNS):
            yield from timed("`why o_ref[...]`, through the pipeline", "why o_ref[-1, -1, 17]")
        for _ in range(TURNS):
            yield from timed("A step back", "reverse-step")
        for _ in range(TURNS):
            yield from timed("`why`", "why o_scratch_ref[3, 17]")
            yield from timed("`follow`", "follow")

    with debugger.installed(), pallas_sim.simulate():
        call = make("splash_attention", scale)
        forget_peak_memory()
        console.dialogue = dialogue()
        debugger.halt_outside(Halt(Cause.ENTRY))
        call()
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    return medians, resident_bytes("VmHWM")


def backward_rows(scale: int) -> list[dict[str, str]]:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        before, plain = fresh.submit(plain_memory, scale).result()
        times, peak = fresh.submit(backward_figures, scale).result()
    figures = {name: show_seconds(seconds) for name, seconds in times.items()}
    figures["The process before the launch"] = f"{before / MEGABYTE:.0f} MB"
    figures["Its peak in a plain run"] = f"{plain / MEGABYTE:.0f} MB"
    figures["Its peak with all of these"] = f"{peak / MEGABYTE:.0f} MB, {peak / plain:.2f} times"
    return [{"`splash_attention`": name, "Figure": figure} for name, figure in figures.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(DEVICES)}")
    parser.add_argument("--back", action="store_true", help="measure going back, and memory")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--condition", default="device == 99", help="one that never holds")
    flags = parser.parse_args()
    if flags.back:
        print_table(backward_rows(flags.scale))
    else:
        row = functools.partial(forward_row, scale=flags.scale, condition=flags.condition)
        print_table(map(row, flags.workloads or DEVICES))


if __name__ == "__main__":
    main()
