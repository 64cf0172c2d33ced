"""Runs a program again under other seeds, and compares the runs.

Each run is a process of its own, so it is exactly what `--seed` reproduces.
"""

import dataclasses
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pallas_sim._options import Options
from pallas_sim._report import Record, Report
from pallas_sim._terminal import printable

KIND = "schedule-dependent"


@dataclasses.dataclass
class Outcome:
    report: Report
    # Rows of kernel, file, line, device, call, repeat and the hash of the results.
    hashes: Sequence[Sequence[Any]]
    failed: bool

    def save(self, path: str) -> None:
        report = dataclasses.replace(self.report, kernels=[])
        Path(path).write_text(json.dumps([report.dumps(), self.hashes, self.failed]))


def explore(first: Outcome, options: Options, count: int, arguments: Sequence[str]) -> None:
    """Adds to `first` what the next `count - 1` seeds show. `arguments` follow `pallas-sim run`."""
    for finding in first.report.all_findings:
        _note_seed(finding, options.seed)
    first_failed, comparable = first.failed, not options.timing_only
    for seed in range(options.seed + 1, options.seed + count):
        outcome, output = _rerun(arguments, seed)
        for finding in outcome.report.all_findings:
            _note_seed(finding, seed)
        first.report.add_findings(outcome.report.all_findings)
        if outcome.failed and not first.failed and not outcome.report.errors:
            print(f"pallas-sim: the script fails with --seed {seed}:\n{output}", file=sys.stderr)
            first.failed = True
        is_whole = not (first_failed or outcome.report.errors)
        if comparable and is_whole and (launch := _first_difference(first, outcome)):
            comparable = False
            if _first_difference(first, _rerun(arguments, options.seed)[0]):
                print(
                    "pallas-sim: results are not compared between schedules, because they differ "
                    "under one seed too: seed the script's random inputs",
                    file=sys.stderr,
                )
            else:
                first.report.add_findings([_difference(launch, options, seed)])


def _rerun(arguments: Sequence[str], seed: int) -> tuple[Outcome, str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outcome.json")
        command = [sys.executable, "-P", "-m", "pallas_sim", "run", f"--rerun={seed}:{path}"]
        process = subprocess.run(
            [*command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        if not path.exists():
            return Outcome(Report(), [], failed=True), process.stdout
        report, hashes, failed = json.loads(path.read_text())
    return Outcome(Report.loads(report), hashes, failed), process.stdout


def _note_seed(finding: Record, seed: int) -> None:
    """The engine names every seed but 0."""
    if f"--seed {seed}" not in finding.text:
        gutter = re.findall(r"(?m)^( +)= ", finding.text) or [" "]
        note = f"\n{gutter[-1]}= note: --seed {seed} reproduces it\n"
        finding.update({key: finding[key].rstrip() + note for key in ("text", "colored_text")})


def _first_difference(one: Outcome, other: Outcome) -> Sequence[Any] | None:
    """Later launches differ only in consequence."""
    hashes = {tuple(row[:-1]): row[-1] for row in other.hashes}
    return next((r for r in one.hashes if hashes.get(tuple(r[:-1]), r[-1]) != r[-1]), None)


def _difference(launch: Sequence[Any], options: Options, seed: int) -> Record:
    kernel, file, line, device = launch[:4]
    severity = "error" if options.strict else "warning"
    message = f"the results of `{printable(kernel)}` depend on the schedule"
    text = (
        f"{severity}[{KIND}]: {message}\n  --> {printable(file)}:{line}\n"
        f"   = note: --seed {options.seed} and --seed {seed} differ on device {device}\n"
        "   = help: look for a value read from a semaphore, or sums taken in order of arrival\n"
    )
    return Record(
        kind=KIND,
        severity=severity,
        message=message,
        sites=[Record(file=file, line=line, core=f"device {device}")],
        allowed=False,
        count=1,
        kernel=kernel,
        seed=seed,
        text=text,
        colored_text=text,
    )
