"""Refits the figures that the chip files mark as fitted, to the rows that are not held out.

python -m benchmarks.timing.refit --tokamax CLONE [--write] [CHIP ...]
"""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from benchmarks.timing import command, predict, record
from benchmarks.timing.chips import ChipFile
from benchmarks.timing.rows import Row

MOST_FITTED = 15

# The least, the first guess and the most. A fit does not depend on the one before it.
RANGES = {
    "tensor_core.cross_lane_cycles": (1, 6, 12),
    "tensor_core.division_ops": (0, 14, 40),
    "tensor_core.slot_efficiency": (0.5, 0.9, 1),
    "matrix.efficiency": (0.7, 0.96, 1),
    "matrix.weight_load_cycles": (16, 64, 160),
    "matrix.tile_switch_cycles": (0, 4, 32),
    "matrix.transcendental_stall": (0, 0, 2),
    "sparse_core.stream_bytes_per_cycle": (4, 14, 64),
    "sparse_core.stream_latency": (200, 800, 1600),
    "dma.read_latency": (300, 700, 2000),
    "dma.write_latency": (100, 300, 900),
    "dma.longest_read_delay": (0, 600, 1500),
    "dma.hbm_efficiency": (0.6, 0.87, 0.97),
    "dma.write_speed": (0.6, 0.9, 1.05),
    "dma.run_cycles": (0, 0.8, 4),
    "interconnect.latency": (0, 600, 1500),
    "interconnect.hop_latency": (200, 600, 1200),
    "overheads.grid_step": (0, 30, 600),
    "overheads.block_copy": (0, 15, 100),
    "overheads.dma_issue": (1, 12, 60),
}
# Errors beyond this count less than their squares, so that a few odd rows do not lead the fit.
_ROBUST_BEYOND = 0.05
# Moving a figure across its range weighs as much as this error on every row. It keeps the figures
# that the rows hardly depend on near their first guesses.
_PULL = 0.02
_STEPS = 4
_NUDGE = 0.08
# Longer rows repeat the steps of shorter ones, and would take most of the time.
_LONGEST_SECONDS = 0.015


def _minimize(errors_at: Callable[[Any], Any], start: Any, weights: Any) -> Any:
    """Gauss-Newton in the unit cube. Slopes are dear, so Broyden's rule corrects the first."""

    def loss(errors: Any, x: Any) -> Any:
        softened = errors * np.sqrt(2 / (1 + np.hypot(1, errors / _ROBUST_BEYOND)))
        return np.concatenate([softened * np.sqrt(weights), _PULL * (x - start)])

    def descend(x: Any, errors: Any, slopes: Any, reach: float) -> Any:
        bounds = np.clip([x - reach, x + reach], 0, 1)
        return optimize.least_squares(
            lambda y: loss(errors + slopes @ (y - x), y), x, bounds=bounds
        ).x

    x, errors = start, errors_at(start)
    nudges = np.where(x < 0.5, _NUDGE, -_NUDGE)
    slopes = np.array([errors_at(x + step) - errors for step in np.diag(nudges)]).T / nudges
    reach = 0.3
    for _ in range(_STEPS):
        trial = descend(x, errors, slopes, reach)
        step, trial_errors = trial - x, errors_at(trial)
        slopes += np.outer(trial_errors - errors - slopes @ step, step) / max(step @ step, 1e-12)
        if np.linalg.norm(loss(trial_errors, trial)) < np.linalg.norm(loss(errors, x)):
            x, errors = trial, trial_errors
        else:
            reach /= 3
    return x


def _fit(chip: ChipFile, keys: Sequence[str], rows: Sequence[Row]) -> ChipFile:
    least, guess, most = np.array([RANGES[key] for key in keys], float).T
    measured = np.array([row.seconds for row in rows])
    # A family with many rows counts for more, but not in proportion.
    sizes = collections.Counter(row.family for row in rows)
    weights = np.array([sizes[row.family] ** -0.5 for row in rows])

    def chip_at(x: Any) -> ChipFile:
        return chip.with_values(dict(zip(keys, least + x * (most - least), strict=True)))

    def errors_at(x: Any) -> Any:
        return np.log(np.array(predict.simulated(rows, chip_at(x)), float) / measured)

    return chip_at(_minimize(errors_at, (guess - least) / (most - least), weights / weights.sum()))


def refit(chip: ChipFile, rows: Sequence[Row]) -> ChipFile:
    if len(chip.fitted()) > MOST_FITTED:
        raise ValueError(f"{chip.name} has more than {MOST_FITTED} fitted figures")
    rows = [row for row in rows if row.chip == chip.name and not row.held_out]
    rows = [row for row in rows if row.seconds <= _LONGEST_SECONDS]
    chip = chip.with_values({key: RANGES[key][1] for key in chip.fitted()})
    times = predict.simulated(rows, chip)
    rows = [row for row, time in zip(rows, times, strict=True) if not isinstance(time, str)]
    # The SparseCore's figures come second: only its own rows depend on them.
    for sparse in (False, True):
        keys = [key for key in chip.fitted() if key.startswith("sparse_core") == sparse]
        own = [row for row in rows if (row.family == "SparseCore") == sparse]
        if keys and own:
            chip = _fit(chip, keys, own)
    return chip


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--write", action="store_true", help="change the chip files")
    flags = parser.parse_args()
    rows = [row for row in command.chosen_rows(flags) if not row.held_out]
    record.record(rows, flags.tokamax)
    for name in sorted({row.chip for row in rows}):
        before = ChipFile(name)
        after = refit(before, rows)
        for key in after.fitted():
            print(f"{name:4} {key:36} {before[key]:>8} -> {after[key]}", flush=True)
        if flags.write:
            after.write()


if __name__ == "__main__":
    main()
