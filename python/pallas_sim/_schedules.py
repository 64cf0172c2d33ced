"""Replays a run's launches under other schedules, and compares the runs.

Each launch gets the inputs that it had in the first run, so no Python runs again.
"""

import dataclasses
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence, Set

from pallas_sim import _endings, _engine, _options

# Kernel, file, line, device, call, repeat, and the hash of the results.
type ResultHash = tuple[str, str, int, int, int, int, int]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """One replay. Those that differ only in `share` divide the orders of each launch."""

    seed: int
    orders: int = 0
    share: int = 0
    shares: int = 1

    def open(self, capture: _engine.Capture, threads: int) -> _engine.Session:
        return capture.open(self.seed, self.orders, self.share, self.shares, threads)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a replay gives. It can be pickled."""

    seed: int
    serialized_report: str
    hashes: Sequence[ResultHash]

    @staticmethod
    def of(capture: _engine.Capture, session: _engine.Session, seed: int) -> "Outcome":
        capture.replay(session)
        return Outcome(seed, session.findings(None).serialize(), session.result_hashes())


@dataclasses.dataclass(frozen=True)
class FirstRun:
    """What other schedules are compared with."""

    options: _options.Options
    policy: _engine.FindingPolicy
    hashes: Sequence[ResultHash]
    # Those of its findings, expected ones included.
    keys: Set[str]

    def other_seeds(self, count: int) -> list[Schedule]:
        return [Schedule(seed) for seed in range(self.options.seed + 1, self.options.seed + count)]

    def news_in(self, outcomes: Iterable[Outcome]) -> _engine.Report:
        """The findings that only other schedules have, and the results that differ."""
        news = _engine.Report()
        for outcome in outcomes:
            report = _engine.Report.deserialize(outcome.serialized_report)
            report.findings = [f for f in report.findings if f.key not in self.keys]
            news.merge(report)
            if not self.options.timing_only:
                self._add_differences(outcome, news)
        return news

    def _add_differences(self, outcome: Outcome, news: _engine.Report) -> None:
        hashes = {row[:-1]: row[-1] for row in outcome.hashes}
        rows = (row for row in self.hashes if hashes.get(row[:-1], row[-1]) != row[-1])
        for kernel, file, line, device in dict.fromkeys(row[:4] for row in rows):
            site = _engine.Site(file, line, 0, line, 0)
            seeds = self.options.seed, outcome.seed
            news.merge(_engine.schedule_dependent(self.policy, kernel, site, device, *seeds))


def name_seed(finding: _engine.Finding) -> None:
    """The engine names every seed but 0."""
    if json.loads(finding.json())["seed"] == 0:
        finding.add_note("--seed 0 reproduces it")


class OtherSeeds:
    """The replays of `--schedules`, in this process."""

    def __init__(self, capture_path: str) -> None:
        """Without a path, the capture goes into a temporary folder."""
        self._folder = tempfile.TemporaryDirectory(prefix="pallas-sim-")
        self.capture_path = capture_path or os.path.join(self._folder.name, "run.capture")

    def add_to(self, report: _engine.Report, first: FirstRun, problems: list[str]) -> None:
        """`report` is the first run's. `problems` has the files that could not be written."""
        schedules = first.other_seeds(first.options._schedules)
        was_interrupted = any(finding.kind == "interrupted" for finding in report.findings)
        outcomes: list[Outcome] = []
        try:
            if not (was_interrupted or problems):
                threads = first.options.threads or _options.fair_share_of_cores()
                outcomes.extend(self._replay(schedules, threads))
        except ValueError as error:
            problems.append(str(error))
        finally:
            self._folder.cleanup()
            report.merge(first.news_in(outcomes))
            if left := len(schedules) - len(outcomes):
                report.not_checked |= {f"{left} of the seeds, since the run was cut short"}

    def _replay(self, schedules: Iterable[Schedule], threads: int) -> Iterator[Outcome]:
        capture = _engine.Capture.read(self.capture_path)
        for schedule in schedules:
            session = schedule.open(capture, threads)
            with _endings.interrupting(session):
                outcome = Outcome.of(capture, session, schedule.seed)
            if _engine.is_terminating():
                return
            yield outcome
