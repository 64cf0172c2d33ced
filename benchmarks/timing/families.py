"""Predicts each family of kernels with figures that were fitted without it.

python -m benchmarks.timing.families --tokamax CLONE [CHIP ...]

The rows are the device times that tokamax's autotuner did not choose. tokamax's own take part in
the fits, unless they are of the family.
"""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.timing import command, predict, record, refit
from benchmarks.timing.accuracy import percentiles
from benchmarks.timing.chips import ChipFile
from benchmarks.timing.rows import MICROBENCHMARKS, Row

_NEAR = 1.05

# By a row's id.
Seconds = Mapping[str, float]


def is_scored(row: Row) -> bool:
    return row.how_measured.startswith("device") and not row.is_autotuned


def left_out(rows: Sequence[Row], refits: bool = True) -> dict[str, float | str]:
    """By id, each scored row's seconds or the reason why it has none."""
    groups = collections.defaultdict(list)
    for row in filter(is_scored, rows):
        groups[row.chip, row.family].append(row)
    times: dict[str, float | str] = {}
    for (name, family), own in groups.items():
        chip = ChipFile(name)
        if refits:
            chip = refit.refit(chip, [row for row in rows if row.family != family])
        times |= zip((row.id for row in own), predict.simulated(own, chip), strict=True)
    return times


def good_picks(rows: Sequence[Row], seconds: Seconds) -> tuple[int, int]:
    """In how many sweeps the row predicted fastest is near the fastest, and of how many."""
    sweeps = collections.defaultdict(list)
    for row in rows:
        sweeps[row.sweep].append(row)
    slowdowns = [
        min(sweep, key=lambda row: seconds[row.id]).seconds / min(row.seconds for row in sweep)
        for sweep in sweeps.values()
        if len(sweep) > 1
    ]
    return sum(slowdown <= _NEAR for slowdown in slowdowns), len(slowdowns)


def _line(label: str, rows: Sequence[Row], ours: Seconds) -> str:
    shared = [row for row in rows if row.peer_seconds]
    peers = {row.id: row.peer_seconds or 0.0 for row in shared}

    def errors(some: Sequence[Row], seconds: Seconds) -> str:
        return percentiles([seconds[row.id] / row.seconds for row in some])

    good, sweeps = good_picks(rows, ours)
    picks = f"{good} of {sweeps}" if sweeps else ""
    with_peer = (len(shared) or "", errors(shared, ours), errors(shared, peers))
    return (
        "| "
        + " | ".join(map(str, (label, len(rows), errors(rows, ours), picks, *with_peer)))
        + " |"
    )


def report(rows: Sequence[Row], times: Mapping[str, float | str]) -> str:
    ours = {key: time for key, time in times.items() if not isinstance(time, str)}
    rebuilt = [row for row in rows if row.id in ours]
    kernels = [row for row in rebuilt if row.family != MICROBENCHMARKS]
    lines = [
        "| Family | Rows | Error | Good picks | Rows of the peer | Ours there | Its own |",
        "|---" * 7 + "|",
        _line("**all**", kernels, ours),
    ]
    for chip, family in sorted({(row.chip, row.family) for row in kernels}):
        own = [row for row in kernels if (row.chip, row.family) == (chip, family)]
        lines.append(_line(f"{chip} {family}", own, ours))
    if micro := [ours[row.id] / row.seconds for row in rebuilt if row.family == MICROBENCHMARKS]:
        worst = np.abs(np.subtract(micro, 1)).max()
        lines.append(
            f"\n{len(micro)} microbenchmarks: {percentiles(micro)}, and {worst:.1%} at worst."
        )
    missing = collections.Counter(
        f"{row.kernel}: {times[row.id]}" for row in rows if row.id in times.keys() - ours.keys()
    )
    lines += [f"Not rebuilt, {count} rows of {reason}" for reason, count in missing.items()]
    return "\n".join(lines)


def main() -> None:
    parser = command.parser(__doc__)
    parser.add_argument("--as-is", action="store_true", help="use the chip files, with no refit")
    flags = parser.parse_args()
    rows = command.chosen_rows(flags)
    rows = [row for row in rows if is_scored(row) or not (flags.as_is or row.held_out)]
    record.record(rows, flags.tokamax)
    print("Errors are the median and the 90th percentile of |predicted / measured - 1|.")
    print(f"A pick is good if it was measured within {_NEAR - 1:.0%} of its sweep's best.\n")
    print(report(rows, left_out(rows, refits=not flags.as_is)))


if __name__ == "__main__":
    main()
