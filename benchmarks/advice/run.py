"""Follows the advice on each slow kernel, and holds the gain against the predicted one.

python benchmarks/advice/run.py [--chip v6e] [--verbose] [NAME ...]
"""

import argparse
import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any

from slow_kernels import CASES, Case, Edit

import pallas_sim

# The share of the predicted gain by which the real one may differ.
MARGIN = 0.2


@dataclasses.dataclass(frozen=True)
class Outcome:
    change: str
    predicted: float
    # None for a change that the kernel has not been edited for.
    measured: float | None

    @property
    def is_close(self) -> bool:
        return self.measured is not None and abs(self.measured / self.predicted - 1) <= MARGIN


def launch_of(case: Case, edit: Edit, chip: str) -> Any:
    function = functools.partial(case.function, edit)
    with warnings.catch_warnings():
        # JAX 0.12 says this of its own `sync_copy`.
        warnings.filterwarnings("ignore", "Destination semaphore is ignored for push streams")
        estimate = pallas_sim.estimate(function, *case.arguments, chip=chip, devices=case.devices)
    [launch] = estimate.kernels
    return launch


def follow(case: Case, slow: Any, chip: str) -> Iterator[Outcome]:
    """An outcome for each piece of the slow launch's advice. Gains are shares of its time."""
    for advice in slow.advice:
        measured = None
        if advice.change in case.edits:
            edit = Edit(advice.change, advice.amount, advice.buffers, advice.extra_vmem_bytes)
            edited = launch_of(case, edit, chip)
            measured = 1 - edited.cycles / slow.cycles
        yield Outcome(advice.change, advice.gain_cycles / slow.cycles, measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default="v6e")
    parser.add_argument("--verbose", action="store_true", help="print each kernel's analysis")
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(CASES))
    flags = parser.parse_args()
    close = slower = followed = 0
    print("| Kernel | Advice | Predicted | Measured |\n|---|---|---|---|")
    for name in flags.names:
        slow = launch_of(CASES[name], Edit(), flags.chip)
        if flags.verbose:
            print(slow.text)
        outcomes = list(follow(CASES[name], slow, flags.chip))
        for place, outcome in enumerate(outcomes):
            measured = "not edited" if outcome.measured is None else f"{outcome.measured:.1%}"
            kernel = "" if place else f"`{name}`"
            print(f"| {kernel} | `{outcome.change}` | {outcome.predicted:.1%} | {measured} |")
        if not outcomes:
            print(f"| `{name}` | none | | |")
        gains = [outcome.measured for outcome in outcomes if outcome.measured is not None]
        close += bool(outcomes) and outcomes[0].is_close
        slower += sum(gain < 0 for gain in gains)
        followed += len(gains)
    print(
        f"\nThe first piece of advice is within a fifth in {close} of {len(flags.names)} kernels."
    )
    print(f"Of the {followed} pieces that were followed, {slower} made the kernel slower.")


if __name__ == "__main__":
    main()
