"""Asks for a witness of each race in the corpus and the twins, and counts the outcomes.

python benchmarks/witnesses.py [--verbose] [NAME ...]
"""

import argparse
import collections
import contextlib
import functools
import io
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax

import pallas_sim

TESTS = Path(__file__).parents[1] / "tests" / "python"
DAMAGE = ("changes-result", "hangs")

type Case = tuple[str, dict[str, Any], Callable[[], object]]


def run_with_bug(script: Path) -> None:
    with mock.patch.object(sys, "argv", [str(script), "--bug"]):
        runpy.run_path(str(script))


def cases() -> Iterator[Case]:
    for script in sorted((TESTS / "corpus").glob("*.py")):
        header = dict(re.findall(r"(?m)^# (\w+): (.+)$", script.read_text()))
        if header["expect"] != "none":
            options = {"chip": header["chip"], "devices": int(header["devices"])}
            yield script.stem, options, functools.partial(run_with_bug, script)
    sys.path.insert(0, str(TESTS))
    for name, pair in runpy.run_path(str(TESTS / "test_twins.py"))["PAIRS"].items():
        if not pair.options.get("timing_only"):
            yield name, pair.options, functools.partial(pair.function, bug=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="print each finding in full")
    parser.add_argument("names", nargs="*", help="only these cases")
    flags = parser.parse_args()
    outcomes: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for name, options, launch in cases():
        if flags.names and name not in flags.names:
            continue
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            with pallas_sim.simulate(witness=True, **options) as run:
                with contextlib.suppress(jax.errors.JaxRuntimeError):
                    launch()
        for race in (finding for finding in run.findings if finding.kind == "race"):
            witness = race["witness"]
            outcomes[race.severity][witness["outcome"]] += 1
            why = "" if witness["outcome"] in DAMAGE else f": {witness['effect']}"
            print(f"{name}, {race.severity}: {witness['outcome']}{why}")
            if flags.verbose:
                print(race.text)
    outcomes["all"] = sum(outcomes.values(), collections.Counter())
    for severity, counts in outcomes.items():
        shown = sum(counts[outcome] for outcome in DAMAGE)
        print(f"{severity}: {shown} of {counts.total()} races do damage; {dict(counts)}")


if __name__ == "__main__":
    main()
