"""One search. Hypothesis draws and shrinks the inputs, and this has them tried.

Until one fails, several may be under way at once, so Hypothesis is told that each has passed. A
second run of Hypothesis then begins with the one that failed, and shrinks it.
"""

import collections
import contextlib
import copy
import dataclasses
import hashlib
import pickle
import time
from collections.abc import Callable
from typing import Any

import hypothesis

from pallas_sim import _engine, _jobs, _report, _terminal
from pallas_sim._errors import UsageError
from pallas_sim._search.bench import Args, Outcome, place_of
from pallas_sim._search.runners import Start
from pallas_sim._search.steering import BACKEND, Choices, Steering

# After this many draws in a row with nothing new, the strategy is taken to have no more.
_MOST_REPEATS = 500
_MOST_ATTEMPTS_TO_REPEAT = 5
_SECONDS_BETWEEN_UPDATES = 0.2
_SECONDS_BETWEEN_LINES = 10


class _FailedError(Exception):
    """Tells Hypothesis that the input fails."""


class _Over(BaseException):
    """Hypothesis lets it pass, where it would take an error of ours for one of the input's."""


@dataclasses.dataclass(frozen=True)
class _Input:
    args: Args
    digest: bytes | None
    choices: Choices
    wait: Callable[[], Outcome]


class Hunt:
    def __init__(self, *, seconds: float, most_inputs: float, seed: int, progress: bool) -> None:
        # The smallest failing input so far.
        self.failing: tuple[Args, Outcome] | None = None
        # The coverage of all inputs, and the first launch of each process.
        self.report = _engine.Report()
        # The first input that showed each warning.
        self.warnings: dict[str, tuple[_report.Record, Args]] = {}
        # Of inputs: "tried", "launched", "compiled" and "skipped_values".
        self.counts = collections.Counter[str]()
        self.ran_out_of_time = False
        self._seconds = seconds
        self._most_inputs = most_inputs
        self._seed = seed
        self._steering = Steering(seed)
        self._under_way = collections.deque[_Input]()
        # By digest: each input that has been tried, with its outcome if it failed.
        self._known: dict[bytes | None, Outcome | None] = {}
        self._repeats = 0
        self._status = _jobs.StatusLine(progress)
        self._began = self._shown = time.monotonic()
        self._deadline = self._began + seconds

    def run(self, strategy: Any, to_args: Callable[[Any], Args], start: Start, width: int) -> None:
        """`width` is how many inputs may be under way."""
        self._draw(strategy, lambda value: self._explore(to_args(value), start, width))
        # Hypothesis also ends by itself, if a strategy makes no choice or rejects nearly all.
        self._await(0)
        if self.failing is not None:
            self._deadline, self._repeats = time.monotonic() + self._seconds, 0
            self._draw(strategy, lambda value: self._shrink(to_args(value), start))

    def _draw(self, strategy: Any, use: Callable[[Any], None]) -> None:
        @hypothesis.seed(self._seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            backend=BACKEND,
            database=None,
            deadline=None,
            max_examples=10**12,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(strategy)
        def passes(value: Any) -> None:
            try:
                use(value)
            except _FailedError:
                raise
            except (Exception, SystemExit) as error:
                raise _Over(error) from None

        try:
            with self._steering.in_charge():
                passes()
        except hypothesis.errors.Unsatisfiable:
            raise UsageError("the strategy gives no value: its filters reject them all") from None
        except _Over as over:
            if over.args:
                raise over.args[0] from None
        except (_FailedError, hypothesis.errors.Flaky):
            if self.failing is None:
                raise

    def _explore(self, args: Args, start: Start, width: int) -> None:
        digest = _digest(args)
        self._repeats = self._repeats + 1 if digest in self._known else 0
        if not self._repeats:
            self._begin(args, digest, start)
        is_over = (
            time.monotonic() > self._deadline
            or self.counts["tried"] + len(self._under_way) >= self._most_inputs
            or self._repeats >= _MOST_REPEATS
        )
        self._await(0 if is_over else width - 1)
        if is_over or self.failing is not None:
            raise _Over

    def _begin(self, args: Args, digest: bytes | None, start: Start) -> None:
        if digest is not None:
            self._known[digest] = None
        # The function may change its arguments, or donate them.
        kept = args if digest is None else copy.deepcopy(args)
        self._under_way.append(_Input(kept, digest, self._steering.drawn, start(args)))

    def _await(self, left_under_way: int) -> None:
        while len(self._under_way) > (0 if self.failing else left_under_way):
            tried = self._under_way.popleft()
            outcome, report = self._take(tried)
            if outcome.failure and self.failing is None:
                self.failing, self._steering.repeat = (tried.args, outcome), tried.choices
            elif not outcome.is_rejected:
                self._steering.learn(tried.choices, _engine.coverage_counts(report))

    def _shrink(self, args: Args, start: Start) -> None:
        assert self.failing is not None
        digest = _digest(args)
        if digest in self._known:
            outcome = self._known[digest]
        elif time.monotonic() > self._deadline:
            self.ran_out_of_time = True
            raise _Over
        else:
            self._begin(args, digest, start)
            tried = self._under_way.pop()
            args, outcome = tried.args, self._take(tried)[0]
        if outcome is not None and outcome.failure == self.failing[1].failure:
            # Hypothesis tries only smaller inputs, and ends with the smallest.
            self.failing, self._steering.repeat = (args, outcome), None
            raise _FailedError
        # A strategy or a function that has state may never fail in that way again.
        self._repeats += self._steering.repeat is not None
        if self._repeats > _MOST_ATTEMPTS_TO_REPEAT:
            raise _Over

    def _take(self, tried: _Input) -> tuple[Outcome, _engine.Report]:
        outcome = tried.wait()
        if outcome.failure and tried.digest is not None:
            self._known[tried.digest] = outcome
        report = _engine.Report.deserialize(outcome.report)
        for finding in _report.records(report.findings):
            if finding.severity == "warning":
                self.warnings.setdefault(place_of(finding), (finding, tried.args))
        report.findings = []
        self.report.merge(report)
        self.counts.update(
            tried=1,
            launched=outcome.launched,
            compiled=outcome.compiled,
            skipped_values=outcome.skipped_values,
        )
        period = _SECONDS_BETWEEN_UPDATES if self._status.in_place else _SECONDS_BETWEEN_LINES
        if time.monotonic() > self._shown + period:
            self.show(f"shrinking {self.failing[1].failure}" if self.failing else "searching")
        return outcome, report

    def show(self, state: str, *, last: bool = False) -> None:
        self._shown = time.monotonic()
        self._status.show(
            f"{_terminal.printable(state)}: {_terminal.counted(self.counts['tried'], 'input')} in "
            f"{self._shown - self._began:.0f} s, {_engine.coverage_totals(self.report)}",
            last,
        )


def _digest(args: Args) -> bytes | None:
    """None for arguments that cannot be told apart, such as `st.data()` and functions."""
    with contextlib.suppress(Exception):
        return hashlib.blake2b(pickle.dumps(args), digest_size=16).digest()
    return None
