"""Fits the figures of pallas_sim._xla.device.Fitted to half of the published times.

python -m benchmarks.programs.refit JAXBENCH_CLONE [--write]
"""

import argparse
import collections
import dataclasses
import functools
import inspect
import math
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.optimize

import pallas_sim
from benchmarks.programs import rows
from pallas_sim import _engine
from pallas_sim._jax import xla_graph
from pallas_sim._xla import graph, plan
from pallas_sim._xla.device import Device, Fitted

# The least, the first guess and the most.
RANGES = {
    "hbm_share": (0.7, 1.0, 1.1),
    "mxu_efficiency": (0.7, 0.95, 1),
    "alu_efficiency": (0.3, 0.8, 1),
    "unhidden_vector_work": (0, 0.5, 1),
    "unhidden_preparation": (0, 0.8, 1),
    "window_share": (0.05, 0.15, 0.5),
    "repeat_exponent": (0, 0.5, 1),
    "unhidden_traffic": (0, 0.1, 0.5),
    "fusion_cycles": (0, 400, 2000),
    "relayout_cycles": (1, 5, 30),
    "patch_cycles": (0, 1, 4),
    "f16_unpack_ops": (1, 16, 60),
    "f16_pack_ops": (1, 22, 60),
}
# Errors beyond this count less than by their squares, so that no odd row decides a figure.
_SMALL_ERROR = 0.1
# How much a figure's distance from its first guess counts, where the rows say little of it.
_PULL_OF_GUESSES = 0.3


@functools.cache
def _figures(chip: str) -> dict[str, float]:
    return _engine.load_chip(chip).figures()


@dataclasses.dataclass(frozen=True)
class Case:
    row: rows.Row
    # Planning changes a graph, so each time takes a copy.
    pickled_graph: bytes
    kernel_seconds: float

    def seconds(self, fitted: Fitted) -> float:
        figures = _figures(self.row.chip)
        steps = plan.make(pickle.loads(self.pickled_graph), Device(figures, fitted=fitted))["steps"]
        cycles: int = sum(step.get("cycles", 0) for step in steps)
        return self.kernel_seconds + cycles / figures["clock_hz"]


def case_of(row: rows.Row, jaxbench: Path) -> Case:
    """It must be called in a run on the row's chip."""
    function, args = rows.program_of(row, jaxbench)
    body = xla_graph.read(jax.jit(function).lower(*args).compiler_ir(), 1)
    for op in body.all_ops():
        op.place = graph.nowhere
    kernels = pallas_sim.estimate(function, *args).seconds if body.has_kernels else 0
    return Case(row, pickle.dumps(body), kernels)


def fit(cases: Sequence[Case]) -> Fitted:
    """Each family counts as much as any other, however many rows it has."""
    least, guess, most = np.array(list(RANGES.values()), float).T
    sizes = collections.Counter(case.row.family for case in cases)
    weights = np.array([sizes[case.row.family] ** -0.5 for case in cases])

    def fitted(values: Any) -> Fitted:
        return Fitted(**{name: float(x) for name, x in zip(RANGES, values, strict=True)})

    def residuals(values: Any) -> Any:
        errors = np.array([math.log(c.seconds(fitted(values)) / c.row.seconds) for c in cases])
        softened = np.sign(errors) * np.sqrt(np.log1p((errors / _SMALL_ERROR) ** 2))
        return np.append(weights * softened, _PULL_OF_GUESSES * (values - guess) / (most - least))

    result = scipy.optimize.least_squares(
        residuals, guess, bounds=(least, most), x_scale=most - least, diff_step=0.01, max_nfev=20
    )
    return fitted([float(f"{x:.3g}") for x in result.x])


def write(fitted: Fitted) -> None:
    path = Path(inspect.getfile(Fitted))
    text = path.read_text()
    for name, value in dataclasses.asdict(fitted).items():
        text = re.sub(rf"(?m)^(    {name}: float = ).*", rf"\g<1>{value}", text)
    path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jaxbench", type=Path, help="a git clone of aryatschand/JAXBench")
    parser.add_argument("--write", action="store_true", help="put the figures into device.py")
    flags = parser.parse_args()
    fitted_rows, cases = [row for row in rows.read() if not row.held_out], []
    for chip in sorted({row.chip for row in fitted_rows}):
        with pallas_sim.simulate(chip, timing_only=True):
            cases += [case_of(row, flags.jaxbench) for row in fitted_rows if row.chip == chip]
    fitted = fit(cases)
    print(fitted)
    if flags.write:
        write(fitted)


if __name__ == "__main__":
    main()
