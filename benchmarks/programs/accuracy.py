"""Compares `Estimate.program_seconds` with published times of plain XLA.

python -m benchmarks.programs.accuracy JAXBENCH_CLONE
"""

import argparse
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

import pallas_sim
from benchmarks.programs import rows
from pallas_sim import _engine


@dataclasses.dataclass(frozen=True)
class Result:
    row: rows.Row
    predicted: float
    roofline: float


def evaluate(row: rows.Row, jaxbench: Path) -> Result:
    with pallas_sim.simulate(row.chip, timing_only=True):
        function, args = rows.program_of(row, jaxbench)
        estimate = pallas_sim.estimate(function, *args)
        arrays = jax.tree.leaves((args, jax.eval_shape(function, *args)))
    size = sum(math.prod(x.shape) * x.dtype.itemsize for x in arrays)
    flops = row.config.get("flops") or sum(op.flops for op in estimate.program.ops)
    chip = _engine.load_chip(row.chip).figures()
    roofline = max(flops / chip["matrix.bf16_ops_per_second"], size / chip["hbm_bytes_per_second"])
    return Result(row, estimate.program_seconds, roofline)


def _errors(results: Sequence[Result], field: str) -> str:
    errors = [abs(getattr(result, field) / result.row.seconds - 1) for result in results]
    return " / ".join(f"{x:.1%}" for x in np.percentile(errors, [50, 90]))


def table(results: Sequence[Result]) -> str:
    lines = [
        "| Rows | Held out | Error | Roofline's error | Fitted | Their error |",
        "|---" * 6 + "|",
    ]
    groups = {"single ops": ("matmuls", "elementwise ops")}
    families = {family: (family,) for family in sorted({result.row.family for result in results})}
    for name, members in {**groups, **families}.items():
        own = [result for result in results if result.row.family in members]
        held_out, fitted = ([x for x in own if x.row.held_out is side] for side in (True, False))
        errors = (_errors(held_out, "predicted"), _errors(held_out, "roofline"))
        cells = (name, len(held_out), *errors, len(fitted), _errors(fitted, "predicted"))
        lines.append("| " + " | ".join(map(str, cells)) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jaxbench", type=Path, help="a git clone of aryatschand/JAXBench")
    jaxbench = parser.parse_args().jaxbench
    results = [evaluate(row, jaxbench) for row in rows.read()]
    for result in (x for x in results if x.row.family == "whole programs"):
        row = result.row
        error = result.predicted / row.seconds - 1
        print(
            f"{error:+7.1%} of {row.seconds * 1e3:6.2f} ms  {row.kernel}"
            + " (held out)" * row.held_out
        )
    print("\nErrors are the median and the 90th percentile of |predicted / measured - 1|.\n")
    print(table(results))


if __name__ == "__main__":
    main()
