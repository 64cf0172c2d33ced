"""`pallas-sim diff`: two reports side by side, by kernel and line."""

import argparse
import collections
import dataclasses
import difflib
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from pallas_sim import _stored, _terminal
from pallas_sim._errors import UsageError

_LINES_SHOWN = 8
# A line is shown if it has this share of its kernel's time in either report.
_WORTH_TELLING = 0.005
_LONGEST_CODE = 60
_PLACE = re.compile(r"\S+:\d+")

type _Row = tuple[str, str, str, str]


@dataclasses.dataclass
class _Part:
    """A line's share of a kernel's critical path, or one of XLA's ops."""

    text: str
    code: str
    seconds: float = 0


@dataclasses.dataclass
class _Group:
    """All launches of a kernel, or all of XLA's ops."""

    name: str
    seconds: float = 0
    launches: int = 0
    halted: bool = False
    bounds: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    parts: dict[Hashable, _Part] = dataclasses.field(default_factory=dict)

    def add_part(self, text: str, code: str, seconds: float) -> None:
        # An edit moves lines, so a line whose code is known is found by that.
        key = (_PLACE.sub("", text), code) if code else text
        self.parts.setdefault(key, _Part(text, code)).seconds += seconds


@dataclasses.dataclass
class _Side:
    # By test and name.
    kernels: dict[tuple[str, str], _Group]
    findings: collections.Counter[str]
    # These two are None where the report does not time the whole program.
    program_seconds: float | None
    xla: _Group | None

    @property
    def kernel_seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels.values())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A.json", help="the report to start from")
    parser.add_argument("after", metavar="B.json", help="the report to compare with it")
    parser.add_argument(
        "--fail-slower", type=_stored.percentage, metavar="PERCENT",
        help="exit with status 1 if a kernel or the total takes over this much longer in B",
    )  # fmt: skip


def main(flags: argparse.Namespace) -> bool:
    """Returns whether B passes."""
    reports = [_stored.read(path, "a report", "kernels") for path in (flags.before, flags.after)]
    by_test = all(map(_has_tests, reports))
    before, after = map(_side_of, (flags.before, flags.after), reports, (by_test, by_test))
    pairs = _pair_kernels(before, after)
    totals = [("all kernels", before.kernel_seconds, after.kernel_seconds)]
    if before.program_seconds is not None and after.program_seconds is not None:
        totals.append(("whole program", before.program_seconds, after.program_seconds))

    rows: list[_Row] = [("A", "B", "", "")]
    for old, new in pairs:
        rows += _rows_of(old, new)
    if before.xla and after.xla and (before.xla.parts or after.xla.parts):
        rows += _rows_of(before.xla, after.xla)
    rows += [(_time(old), _time(new), _stored.change(old, new), name) for name, old, new in totals]
    lines = [f"A: {flags.before}", f"B: {flags.after}", "", *_aligned(rows)]
    for kind in sorted(before.findings.keys() | after.findings.keys()):
        lines.append(f"{kind}: {before.findings[kind]} in A, {after.findings[kind]} in B")
    if len(totals) == 1:
        lines.append("XLA's ops around the kernels are left out: not both reports time them")
    failures = []
    if flags.fail_slower is not None:
        failures = list(_failures(pairs, totals, flags.fail_slower))
        lines += ["", *(failures or [f"nothing is over {flags.fail_slower * 100:g}% slower in B"])]
    _terminal.say("\n".join(map(_terminal.printable, lines)), sys.stdout)
    return not failures


def _has_tests(report: dict[str, Any]) -> bool:
    launches = report["kernels"]
    return isinstance(launches, list) and any(isinstance(e, dict) and "test" in e for e in launches)


def _side_of(path: str, report: dict[str, Any], by_test: bool) -> _Side:
    try:
        kernels: dict[tuple[str, str], _Group] = {}
        for launch in report["kernels"]:
            test, name = str(launch.get("test", "")) if by_test else "", str(launch["name"])
            group = _Group(f"{name} in {test}" if test else name)
            _add_launch(kernels.setdefault((test, name), group), launch)
        findings = collections.Counter(
            f"{finding['severity']}[{finding['kind']}]" for finding in report.get("findings", ())
        )
        if (program := report.get("program")) is None:
            return _Side(kernels, findings, None, None)
        return _Side(kernels, findings, _stored.amount(program["seconds"]), _xla_ops(program))
    except KeyError as error:
        raise UsageError(f"{path} is not a report: an entry has no {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is not a report: {error}") from None


def _add_launch(kernel: _Group, launch: dict[str, Any]) -> None:
    seconds, cycles = _stored.amount(launch["seconds"]), _stored.amount(launch["cycles"])
    kernel.seconds += seconds
    kernel.launches += 1
    kernel.halted |= bool(launch.get("halted"))
    kernel.bounds[str(launch.get("bound", ""))] += round(cycles)
    for entry in launch.get("critical_path", ()):
        share = _stored.amount(entry["cycles"]) / (cycles or 1)
        text, code = str(entry["text"]), str(entry.get("code", ""))
        # These have the line of the `pallas_call`, whose code says nothing of them.
        if entry.get("activity") == "overhead" or not _PLACE.search(text):
            text, code = re.sub(f" at {_PLACE.pattern}$", "", text), ""
        kernel.add_part(text, code, share * seconds)


def _xla_ops(program: dict[str, Any]) -> _Group:
    group = _Group("XLA's ops (a rougher estimate)")
    for op in program["ops"]:
        seconds = _stored.amount(op["seconds"])
        group.seconds += seconds
        group.add_part(f"{op['name']} in {os.path.basename(op['site']['file'])}", "", seconds)
    return group


def _pair_kernels(before: _Side, after: _Side) -> list[tuple[_Group, _Group]]:
    """The largest change comes first. A kernel that one report lacks has an empty group there."""
    old, new = dict(before.kernels), dict(after.kernels)
    pairs = [(old.pop(key), new.pop(key)) for key in list(old) if key in new]
    for test in sorted({test for test, _ in old}):
        gone, added = ([key for key in side if key[0] == test] for side in (old, new))
        if len(gone) == len(added) == 1:  # It has been renamed.
            pairs.append((old.pop(gone[0]), new.pop(added[0])))
    pairs += [(kernel, _Group(kernel.name)) for kernel in old.values()]
    pairs += [(_Group(kernel.name), kernel) for kernel in new.values()]
    return sorted(pairs, key=lambda pair: -abs(pair[1].seconds - pair[0].seconds))


def _rows_of(old: _Group, new: _Group) -> Iterator[_Row]:
    def both(describe: Callable[[_Group], str]) -> str:
        texts = [describe(group) for group in (old, new) if group.launches]
        return " -> ".join(dict.fromkeys(filter(None, texts)))

    def bound(group: _Group) -> str:
        return "halted" if group.halted else group.bounds.most_common(1)[0][0]

    notes = [both(lambda group: _terminal.counted(group.launches, "launch")), both(bound)]
    title = both(lambda group: group.name) or old.name
    title += f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
    change = _stored.change(old.seconds, new.seconds)
    yield _time(old.seconds), _time(new.seconds), change, title
    if change not in ("same", "new", "gone"):
        yield from _rows_of_parts(old, new)
    yield "", "", "", ""


def _pair_parts(old: _Group, new: _Group) -> Iterator[tuple[_Part, _Part]]:
    """A line that has been edited goes with the one of its kind whose code is most like it."""
    absent = _Part("", "")
    added = [part for key, part in new.parts.items() if key not in old.parts]
    for key, part in old.parts.items():
        if key in new.parts:
            yield part, new.parts[key]
            continue
        kind = _PLACE.sub("", part.text)
        alike = {one.code: one for one in added if one.code and _PLACE.sub("", one.text) == kind}
        match = next((alike[c] for c in difflib.get_close_matches(part.code, alike, n=1)), absent)
        added = [one for one in added if one is not match]
        yield part, match
    yield from ((absent, part) for part in added)


def _rows_of_parts(old: _Group, new: _Group) -> Iterator[_Row]:
    parts = list(_pair_parts(old, new))
    parts.sort(key=lambda pair: -abs(pair[1].seconds - pair[0].seconds))
    least = _WORTH_TELLING * max(old.seconds, new.seconds)
    shown = [(a, b) for a, b in parts if max(a.seconds, b.seconds) >= least][:_LINES_SHOWN]
    rest = [
        _Part("the other lines", "", group.seconds - sum(pair[side].seconds for pair in shown))
        for side, group in enumerate((old, new))
    ]
    for a, b in shown + ([(rest[0], rest[1])] if len(shown) < len(parts) else []):
        text, code = b.text or a.text, b.code or a.code
        if a.text and a.text != text and (place := _PLACE.search(a.text)):
            text += f" (was {place.group()})"
        if code:
            text += f": {code[:_LONGEST_CODE]}{'...' if len(code) > _LONGEST_CODE else ''}"
        difference = f"{(b.seconds - a.seconds) * 1e6:+,.2f} us"
        is_same = float(difference.removesuffix(" us").replace(",", "")) == 0
        yield _time(a.seconds), _time(b.seconds), "same" if is_same else difference, f"  {text}"


def _failures(
    pairs: list[tuple[_Group, _Group]], totals: list[tuple[str, float, float]], tolerance: float
) -> Iterator[str]:
    kernels = [(new.name, old.seconds, new.seconds) for old, new in pairs if old.launches]
    for name, old, new in kernels + totals:
        if _stored.is_slower(old, new, tolerance):
            yield f"FAILED: {name}: {_stored.change(old, new)}, and {tolerance * 100:g}% is allowed"
    # A run that broke off is quick, and must not pass for that.
    for old_kernel, new_kernel in pairs:
        if new_kernel.halted and not old_kernel.halted:
            yield f"FAILED: {new_kernel.name} halted in B"
    if not any(new for _, _, new in totals):
        yield "FAILED: nothing ran in B"


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:,.2f} us" if seconds > 1e-15 else "-"


def _aligned(rows: list[_Row]) -> list[str]:
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return ["  ".join([*map(str.rjust, row, widths), row[3]]).rstrip() for row in rows]
