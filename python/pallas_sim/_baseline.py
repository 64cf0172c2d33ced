"""The cycles that each test's kernels took when they were last accepted."""

import collections
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from pallas_sim import _engine, _report, _stored, _terminal
from pallas_sim._errors import UsageError

UPDATE_FLAG = "--pallas-sim-update-baseline"

# By the kernel's name, summed over its launches.
type Cycles = Mapping[str, int]


def cycles_of(launches: Iterable[_report.Record]) -> Cycles:
    cycles: collections.Counter[str] = collections.Counter()
    for launch in launches:
        cycles[launch.name] += launch.cycles
    return dict(cycles)


class Baseline:
    """One slice's part of the file, which can hold several."""

    def __init__(self, path: Path, slice_name: str, tolerance: float, updates: bool) -> None:
        self._path, self._slice = path, slice_name
        self._tolerance, self._updates = tolerance, updates
        self._slices: dict[str, dict[str, Cycles]] = {}
        self._measured: dict[str, Cycles] = {}
        if updates:
            _report.check_writable([path])
        if path.exists():
            self._read()
        if slice_name not in self._slices and not updates:
            raise UsageError(
                f"{path} has no baseline for {slice_name}: make one with {UPDATE_FLAG}"
            )
        self._tests = self._slices.setdefault(slice_name, {})

    def _read(self) -> None:
        try:
            for name, tests in _stored.read(self._path, "a baseline", "slices")["slices"].items():
                self._slices[name] = {
                    test: {kernel: int(_stored.amount(cycles)) for kernel, cycles in own.items()}
                    for test, own in tests.items()
                }
        except UsageError:
            raise
        except (AttributeError, ValueError) as error:
            raise UsageError(f"{self._path} is not a baseline: {error}") from None

    def complaint(self, test: str, cycles: Cycles) -> str:
        """Empty unless the test has become slower."""
        if self._updates or test not in self._tests:
            return ""
        stored = self._tests[test]
        rows = [(f"`{name}`", stored[name], cycles[name]) for name in cycles if name in stored]
        if len(rows) != 1 or cycles.keys() != stored.keys():
            rows.append(("all its kernels", sum(stored.values()), sum(cycles.values())))
        lines = [
            f"  {name}: {old:,} -> {new:,} cycles ({_stored.change(old, new)})"
            for name, old, new in rows
            if _stored.is_slower(old, new, self._tolerance)
        ]
        if not lines:
            return ""
        heading = f"over {self._tolerance * 100:g}% slower than {self._path.name} has it:"
        lines = [heading, *lines, f"If that is as it should be, run again with {UPDATE_FLAG}."]
        return "\n".join(map(_terminal.printable, lines))

    def note(self, test: str, cycles: Cycles) -> None:
        """For a test that has passed."""
        self._measured[test] = cycles

    def save(self) -> list[str]:
        """Tests that did not run or did not pass keep their figures. Returns what went wrong."""
        if not self._updates:
            return []
        tests = {test: own for test, own in (self._tests | self._measured).items() if own}
        stored = {"version": _stored.VERSION, "slices": self._slices | {self._slice: tests}}
        text = json.dumps(stored, indent=1, sort_keys=True) + "\n"
        return _report.attempt(_engine.write_file, os.fspath(self._path), [text.encode()])

    def summary(self) -> str:
        timed = {test: sum(own.values()) for test, own in self._measured.items() if own}
        if self._updates:
            return f"stored the cycles of {_terminal.counted(len(timed), 'test')} in {self._path}"
        known = {
            test: sum(self._tests[test].values()) for test in self._measured if test in self._tests
        }
        faster = sum(_stored.is_slower(timed.get(t, 0), known[t], self._tolerance) for t in known)
        unguarded = len(timed.keys() - known.keys())
        text = f"{_terminal.counted(len(known), 'test')} within the baseline"
        if faster:
            text += f", {faster} of them faster"
        if unguarded:
            text += f"; NOT GUARDED: {_terminal.counted(unguarded, 'test')} that it lacks"
        return text + (f" ({UPDATE_FLAG} stores them)" if faster or unguarded else "")
