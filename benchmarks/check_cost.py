"""What the checks cost: time on each workload, and memory as a run gets longer.

    python benchmarks/check_cost.py [--memory | --coverage] [workload ...]

docs/performance.md and docs/kernel-coverage.md have the figures.
"""

import argparse
import importlib
import os
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
from measure import MEGABYTE, forget_peak_memory, resident_bytes
from speed import DEVICES, print_table, show_seconds

import pallas_sim

TURNS = 2
SECONDS_EACH = 0.3
HANDOVER_SCALES = (0.01, 0.2, 1, 4)
MODES: tuple[Mapping[str, Any], ...] = ({"_no_checks": True}, {}, {"numerics": True})


def processor_seconds(workload: str, options: Mapping[str, Any]) -> float:
    """Of the fastest warm call. One thread, so that the checks cannot hide behind others."""
    with pallas_sim.simulate(devices=DEVICES[workload], threads=1, **options):
        kernel, args, _ = importlib.import_module(f"workloads.{workload}").make()
        jax.block_until_ready(kernel(*args))
        times: list[float] = []
        while sum(times) < SECONDS_EACH:
            start = time.process_time()
            jax.block_until_ready(kernel(*args))
            times.append(time.process_time() - start)
    return min(times)


def time_row(workload: str) -> dict[str, str]:
    turns = [[processor_seconds(workload, mode) for mode in MODES] for _ in range(TURNS)]
    without, checked, numerics = map(min, zip(*turns, strict=True))
    return {
        "Workload": f"`{workload}`",
        "No checks": show_seconds(without),
        "All checks": show_seconds(checked),
        "Ratio": f"{checked / without:.2f}",
        "`--numerics`": show_seconds(numerics),
        "Ratio to all checks": f"{numerics / checked:.2f}",
    }


def coverage_row(workload: str) -> dict[str, str]:
    modes: tuple[Mapping[str, Any], ...] = ({}, {"coverage": os.devnull})
    turns = [[processor_seconds(workload, mode) for mode in modes] for _ in range(2 * TURNS)]
    without, counted = map(min, zip(*turns, strict=True))
    return {
        "Workload": f"`{workload}`",
        "Plain": show_seconds(without),
        "`--coverage`": show_seconds(counted),
        "Ratio": f"{counted / without:.2f}",
    }


def memory_row(scale: float) -> dict[str, str]:
    with pallas_sim.simulate():
        handover = importlib.import_module("workloads.handover")
        kernel, args, _ = handover.make(scale)
        compiled = kernel.lower(*args).compile()
        forget_peak_memory()
        jax.block_until_ready(compiled(*args))
        peak = resident_bytes("VmHWM") / MEGABYTE
    return {"Handovers": f"{int(handover.ROUNDS * scale):,}", "Peak memory": f"{peak:.0f} MB"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(DEVICES)}")
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    parser.add_argument("--coverage", action="store_true", help="measure what --coverage costs")
    flags = parser.parse_args()
    if flags.memory:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
            print_table(fresh.map(memory_row, HANDOVER_SCALES))
    else:
        print_table(map(coverage_row if flags.coverage else time_row, flags.workloads or DEVICES))


if __name__ == "__main__":
    main()
