"""The table of a run of suites, and the lists under it."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterator

from journal import FAILURES, Journal, Outcome, Result, Sample

_TARGET = 0.98
_CAUSE_LENGTH = 240


@dataclasses.dataclass
class Tally:
    name: str
    journal: Journal
    results: list[Result]
    not_run: int

    def having(self, *outcomes: Outcome) -> list[Result]:
        return [result for result in self.results if self.journal.outcome(result) in outcomes]

    @property
    def is_good(self) -> bool:
        passed = len(self.having(Outcome.PASSED, Outcome.REAL_BUG))
        whole = self.journal.cases is not None and not self.not_run
        return whole and passed >= _TARGET * (passed + len(self.having(*FAILURES)))

    def counts(self) -> list[int]:
        warned = [r for r in self.results if len(r.findings) > len(r.errors)]
        return [
            len(self.journal.cases or ()) + self.journal.interpreted,
            self.journal.interpreted,
            *(len(self.having(outcome)) for outcome in Outcome),
            self.not_run,
            sum(bool(result.errors) for result in self.results),
            len(warned),
        ]


def tally(journals: list[Journal], sample: Sample) -> list[Tally]:
    root = os.path.commonpath([journal.test_file.parent for journal in journals])
    tallies = []
    for journal in journals:
        cases = list(journal.sampled(sample))
        results = [journal.results[c] for c in cases if journal.devices_to_try(c, sample) is None]
        name = str(journal.test_file.relative_to(root))
        tallies.append(Tally(name, journal, results, len(cases) - len(results)))
    return tallies


def _table(tallies: list[Tally]) -> Iterator[str]:
    """In Markdown. The last two columns count cases, not findings."""
    head = ["file", "cases", "interpreter", *Outcome, "not run", "errors", "warnings"]
    counts = [tally.counts() for tally in tallies]
    rows = [[tally.name, *map(str, row)] for tally, row in zip(tallies, counts, strict=True)]
    rows.append(["all", *(str(sum(column)) for column in zip(*counts, strict=True))])
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for first, *rest in (head, rule, *rows):
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        yield f"| {' | '.join(cells)} |"


def _one_line(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return re.sub(" +", " ", printable).strip()[:_CAUSE_LENGTH]


def _remarks(tally: Tally, result: Result, verbose: bool) -> Iterator[str]:
    outcome = tally.journal.outcome(result)
    if table := {Outcome.SET_ASIDE: "set_aside", Outcome.REAL_BUG: "bug"}.get(outcome):
        yield f"{outcome}: {tally.journal.exception(table, result.case)['reason']}"
    elif (outcome in FAILURES and not result.errors) or (outcome == Outcome.OWN_SKIP and verbose):
        yield f"{outcome}: {_one_line(result.cause)}"
    for finding in result.findings if verbose else result.errors:
        places = [f"{os.path.basename(s['file'])}:{s['line']}" for s in finding["sites"]]
        heading = f"{finding['severity']}[{finding['kind']}] at {', '.join(places)}"
        yield f"{outcome}, with {heading}: {_one_line(finding['message'])}"


def describe(tallies: list[Tally], verbose: bool) -> str:
    lines = list(_table(tallies))
    for tally in tallies:
        if tally.journal.cases is None:
            lines += ["", f"{tally.name} was not collected: see {tally.journal.log}"]
        cases = collections.defaultdict(list)
        for result in tally.results:
            for remark in dict.fromkeys(_remarks(tally, result, verbose)):
                cases[remark].append(result.case)
        if cases:
            lines += ["", tally.name]
        for remark, names in sorted(cases.items()):
            lines.append(f"  {remark} ({len(names)})")
            if not remark.startswith(Outcome.OWN_SKIP):
                lines += (f"    {_one_line(name)}" for name in sorted(names))
    return "\n".join(lines)
