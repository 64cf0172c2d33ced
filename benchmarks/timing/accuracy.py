"""Compares predicted with published run times, on the held-out half of the problems.

python -m benchmarks.timing.accuracy --tokamax CLONE [--plots FOLDER] [CHIP ...]
"""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.timing import command, predict, record
from benchmarks.timing.chips import ChipFile
from benchmarks.timing.rows import Row


@dataclasses.dataclass(frozen=True)
class Result:
    row: Row
    simulated: float
    # Without what the measurement includes around the kernels.
    kernels_alone: float
    roofline: float


def evaluate(rows: Sequence[Row]) -> tuple[list[Result], dict[str, list[str]]]:
    """Also returns the ids of the rows that could not be rebuilt, by the reason."""
    results, failures = [], collections.defaultdict(list)
    for name in sorted({row.chip for row in rows}):
        chip = ChipFile(name)
        for row in (row for row in rows if row.chip == name):
            time = predict.predicted(row, chip)
            if isinstance(time, str):
                failures[f"{row.kernel}: {time}"].append(row.id)
            else:
                roofline = predict.roofline(row, chip) + time.around
                results.append(Result(row, time.seconds, time.kernels, roofline))
    return results, failures


def percentiles(ratios: Sequence[float]) -> str:
    """The median and the 90th percentile of the errors, given predicted over measured times."""
    errors = np.abs(np.subtract(ratios, 1))
    return " / ".join(f"{x:.1%}" for x in np.percentile(errors, [50, 90])) if ratios else ""


def _errors(results: Sequence[Result], field: str) -> str:
    return percentiles([getattr(result, field) / result.row.seconds for result in results])


def _line(chip: str, family: str, results: Sequence[Result]) -> str:
    held_out = [result for result in results if result.row.held_out]
    fitted = [result for result in results if not result.row.held_out]
    errors = (_errors(held_out, field) for field in ("simulated", "roofline", "kernels_alone"))
    cells = (chip, family, len(held_out), *errors, len(fitted), _errors(fitted, "simulated"))
    return "| " + " | ".join(map(str, cells)) + " |"


def table(results: Sequence[Result]) -> str:
    lines = [
        "| Chip | Kernels | Held-out rows | Error | Roofline's error | Kernels alone "
        "| Fitted rows | Their error |",
        "|---" * 8 + "|",
        _line("**all**", "**all**", results),
    ]
    for chip in sorted({result.row.chip for result in results}, key=lambda c: (c[0] != "v", c)):
        own = [result for result in results if result.row.chip == chip]
        lines.append(_line(f"**{chip}**", "**all**", own))
        for family in sorted({result.row.family for result in own}, key=str.lower):
            lines.append(_line(chip, family, [x for x in own if x.row.family == family]))
    return "\n".join(lines)


def plot(results: Sequence[Result], chip: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    shown = [result for result in results if result.row.chip == chip and result.row.held_out]
    figure = Figure(figsize=(3.6, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", title=f"{chip}, held-out rows")
    measured = np.array([result.row.seconds for result in shown])
    ends = np.array([measured.min() / 2, measured.max() * 2])
    axes.fill_between(ends, 0.75 * ends, 1.25 * ends, color="0.88", label="within 25%")
    axes.plot(measured, [x.roofline for x in shown], "+", color="0.55", ms=4, label="roofline")
    families = sorted({result.row.family for result in results})
    for family in sorted({result.row.family for result in shown}):
        points = [(x.row.seconds, x.simulated) for x in shown if x.row.family == family]
        axes.plot(*np.array(points).T, ".", color=f"C{families.index(family)}", label=family)
    axes.set(xlim=ends, ylim=ends, xlabel="measured, seconds", ylabel="predicted, seconds")
    axes.legend(fontsize=7, frameon=False, loc="upper left")
    with matplotlib.rc_context({"font.size": 8}):
        figure.savefig(path, dpi=90)


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="draw each chip's rows there")
    flags = parser.parse_args()
    rows = command.chosen_rows(flags)
    record.record(rows, flags.tokamax)
    results, failures = evaluate(rows)
    print("Errors are the median and the 90th percentile of |predicted / measured - 1|.\n")
    print(table(results))
    print(f"\nRebuilt {len(results)} of {len(rows)} rows.")
    for reason, ids in failures.items():
        print(f"- {', '.join(ids)}: {reason}")
    if flags.plots:
        flags.plots.mkdir(parents=True, exist_ok=True)
        for chip in {result.row.chip for result in results if result.row.held_out}:
            plot(results, chip, flags.plots / f"timing-{chip}.png")


if __name__ == "__main__":
    main()
