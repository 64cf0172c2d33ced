"""What `pallas_sim.compare` costs, against a first plain call of the kernel and its reference.

    python benchmarks/compare_cost.py [workload ...]

The reference is spoiled, so that there is something to explain. docs/compare.md has the figures.
"""

import argparse
import functools
import importlib
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from speed import DEVICES, print_table, show_seconds

import pallas_sim

WORKLOADS = ("matmul", "manual_dma", "gather", "reduce_scatter", "splash_attention")
TURNS = 2


def processor_seconds(call: Callable[[], object]) -> float:
    """With compiling, which a comparison cannot avoid."""
    jax.clear_caches()
    start = time.process_time()
    jax.block_until_ready(call())
    return time.process_time() - start


def row(workload: str) -> dict[str, str]:
    with pallas_sim.simulate(devices=DEVICES[workload]):
        kernel, args, reference = importlib.import_module(f"workloads.{workload}").make()

        def spoiled(*args: Any) -> Any:
            return jax.tree.map(lambda x: jnp.where(x > 0, x, x + 1), reference(*args))

        compare = functools.partial(pallas_sim.compare, kernel, spoiled, *args)
        calls: list[Callable[[], object]] = [
            lambda: (kernel(*args), spoiled(*args)),
            lambda: compare(rerun=False),
            compare,
        ]
        turns = [list(map(processor_seconds, calls)) for _ in range(TURNS)]
    plain, traced, rerun = map(min, zip(*turns, strict=True))
    return {
        "Workload": f"`{workload}`",
        "Plain": show_seconds(plain),
        "Ratio with `rerun=False`": f"{traced / plain:.1f}",
        "Ratio with reruns": f"{rerun / plain:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    print_table(map(row, parser.parse_args().workloads or WORKLOADS))


if __name__ == "__main__":
    main()
