"""Times one workload under one engine, and prints the figures as JSON. speed.py runs it.

Each measurement has a process to itself, so that its first call is cold and its memory its own.
"""

import argparse
import contextlib
import importlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

# For each unit of scale, so that the best time is of as many calls at any size. On a virtual
# machine the calls of the first second are slow, as the host backs the memory that they touch.
WARM_SECONDS = 2
MEGABYTE = 1e6


@contextlib.contextmanager
def engine(flags: argparse.Namespace) -> Iterator[None]:
    if flags.engine == "simulator":
        with pallas_sim.simulate(devices=flags.devices, threads=flags.threads) as run:
            yield
        if run.findings or not run.kernels:
            sys.exit(f"expected launches and no finding, but got:\n{run}")
        return
    jax.config.update("jax_num_cpu_devices", flags.devices)
    if flags.engine == "xla":
        yield
        return
    with pltpu.force_tpu_interpret_mode(pltpu.InterpretParams(detect_races=True)):
        yield


def resident_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 if match else 0


def forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def seconds_for(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def fastest(call: Callable[[], object], seconds: float) -> float:
    deadline = time.perf_counter() + seconds
    best = seconds_for(call)
    while time.perf_counter() < deadline:
        best = min(best, seconds_for(call))
    return best


def check(got: Any, expected: Any) -> None:
    tolerance = {"bfloat16": 2e-2, "float32": 1e-4}.get(got.dtype.name, 0)
    got, expected = (np.asarray(array, np.float32) for array in (got, expected))
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def measure(flags: argparse.Namespace) -> dict[str, float]:
    kernel, args, reference = importlib.import_module(f"workloads.{flags.workload}").make(
        flags.scale
    )
    reference = jax.jit(reference)
    function = reference if flags.engine == "xla" else kernel
    jax.block_until_ready(args)
    # Making random inputs takes more memory than they do, and is no part of the measurement.
    forget_peak_memory()
    result: Any = None

    def call() -> Any:
        nonlocal result
        # Otherwise two results would count towards the peak.
        result = None
        result = function(*args)
        return result

    # Interpret mode's growth is not reported, and its processes have a time limit.
    seconds = WARM_SECONDS * (1 if flags.engine == "interpret" else flags.scale)
    figures = {"cold": seconds_for(call), "warm": fastest(call, seconds)}
    figures["peak"] = resident_bytes("VmHWM") / MEGABYTE
    figures["arrays"] = sum(array.nbytes for array in (*args, result)) / MEGABYTE
    if flags.engine == "simulator":
        check(result, reference(*args))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("engine", choices=["simulator", "xla", "interpret"])
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--threads", type=int)
    flags = parser.parse_args()
    with engine(flags):
        jax.block_until_ready(jax.numpy.zeros(()) + 1)
        own = resident_bytes("VmRSS") / MEGABYTE
        figures = measure(flags)
    figures["peak"] -= own
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
