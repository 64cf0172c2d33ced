"""Replays a run's launches under other schedules, and compares the runs.

Each launch gets the inputs that it had in the first run, so no Python runs again.
"""

import dataclasses
from collections.abc import Iterable, Sequence, Set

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


def replay_here(path: str, schedules: Iterable[Schedule], threads: int) -> list[Outcome]:
    """There are no outcomes after SIGTERM."""
    capture = _engine.Capture.read(path)
    outcomes = []
    for schedule in schedules:
        session = schedule.open(capture, threads)
        with _endings.interrupting(session):
            outcomes.append(Outcome.of(capture, session, schedule.seed))
        if _engine.is_terminating():
            return []
    return outcomes
