"""Ranks a function's configurations by their predicted time."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import operator
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pallas_sim import _display, _estimate, _jobs, _options, _run, _terminal
from pallas_sim._errors import UsageError
from pallas_sim._report import Record

_PROGRESS_LINES = 10
_TOO_LARGE = "the program's arrays do not fit in HBM"


@dataclasses.dataclass(frozen=True)
class Trial:
    """One candidate. It has either `seconds`, or a `reason` and a `message`.

    The reason is the kind of its worst finding, such as "memory-exceeded", or else
    "lowering-failed" or "worker-died". `seconds` and `program_seconds` are as in `Estimate`.
    """

    config: dict[str, Any]
    seconds: float | None = None
    reason: str | None = None
    message: str = ""
    program_seconds: float | None = None
    # As in `Estimate`. It is empty for a candidate that was set aside.
    kernels: list[Record] = dataclasses.field(default_factory=list, repr=False, compare=False)


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `tune` gives."""

    # Fastest first. Ties keep the order of the candidates.
    ranked: list[Trial]
    rejected: list[Trial]
    # The candidates that an interrupt left without a result.
    unfinished: list[dict[str, Any]]
    # Which of the trials' times they are ranked by.
    by: str = "seconds"

    @property
    def best(self) -> dict[str, Any]:
        """The fastest configuration."""
        if not self.ranked:
            raise UsageError(f"no candidate could be timed:\n{self}")
        return self.ranked[0].config

    def __str__(self) -> str:
        lines = [f"{getattr(t, self.by) * 1e6:14,.1f} us  {t.config}" for t in self.ranked]
        for trial in self.rejected:
            headline = trial.message.partition("\n")[0]
            lines.append(f"{trial.reason:>17}  {trial.config}: {headline}")
        lines += [f"{'unfinished':>17}  {config}" for config in self.unfinished]
        return "\n".join(map(_terminal.printable, lines))

    def _repr_html_(self) -> str:
        return _display.tuning_html(self)


def tune(
    fn: Callable[..., Any],
    candidates: Iterable[Mapping[str, Any]] | Mapping[str, Iterable[Any]],
    /,
    *args: Any,
    chip: _options.Path | None = None,
    by: str | None = None,
    executor: concurrent.futures.Executor | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Tuning:
    """Estimates `fn(*args, **candidate)` for each candidate, and ranks them.

    A keyboard interrupt ends it early, and it returns what has finished.

    Args:
        fn: As for `estimate`.
        candidates: The keyword arguments for each trial, or the values to try for each keyword,
            which gives every combination.
        *args: As for `estimate`.
        chip: As for `estimate`.
        by: What to rank by: "seconds", the time of the kernels alone, or "program_seconds". The
            default is the first, unless some candidate launches no kernel.
        executor: Where to run the trials, such as a Dask client's `get_executor()`. The default is
            local processes, which also take over if this one breaks.
        workers: How many local processes. The default is one for each core.
        progress: Whether to show progress on standard error.
        **options: As for `simulate`.

    Raises:
        UsageError: For a bad option, or if `fn` and its arguments cannot be sent to a worker.
    """
    from pallas_sim._workers import LocalWorkers

    configs = _configs(candidates)
    if by not in (None, "seconds", "program_seconds"):
        raise UsageError(f'`by` must be "seconds" or "program_seconds", not {by!r}')
    _jobs.check_count("workers", workers)
    options = _estimate.with_slice(chip, options)
    if any(options.get(name) for name in _options.OUTPUTS):
        raise UsageError("tune writes no files: give estimate() the candidate to look at")
    problem = _jobs.pack((fn, args, _jobs.PortableOptions(options), by))
    jobs = {index: (problem, _jobs.pack(config)) for index, config in enumerate(configs)}
    board = _Board(configs, progress, by)
    with contextlib.suppress(KeyboardInterrupt):
        if executor is not None:
            _run_jobs(executor, jobs, board, blames=False)
            # Dask fails every job that a worker had when it died, so each gets a turn alone.
            for index in sorted(jobs.keys() - board.trials.keys()):
                _run_jobs(executor, {index: jobs[index]}, board)
        with LocalWorkers(workers) as local:
            _run_jobs(local, {i: job for i, job in jobs.items() if i not in board.trials}, board)
    return board.close()


def _configs(candidates: Any) -> list[dict[str, Any]]:
    try:
        if isinstance(candidates, Mapping):
            if any(isinstance(values, str) for values in candidates.values()):
                raise TypeError("a string is one value, not a list of them")
            combinations = itertools.product(*candidates.values())
            return [dict(zip(candidates, values, strict=True)) for values in combinations]
        return [{**candidate} for candidate in candidates]
    except TypeError as error:
        raise UsageError(
            "candidates must be a list of keyword arguments, such as [{'block': 128}], or a dict "
            "of the values to try, such as {'block': [128, 256]}"
        ) from error


def _try(problem: bytes, config: bytes) -> Trial:
    """Runs in a worker. The caller fills in the configuration."""
    findings: list[Record] = []
    try:
        fn, args, portable, by = pickle.loads(problem)
        with portable.unpacked() as options:
            result = _estimate.measure(
                fn, args, pickle.loads(config), options, findings, _run.Role.PRIVATE
            )
        trial, findings = (
            Trial(
                {}, result.seconds, program_seconds=result.program_seconds, kernels=result.kernels
            ),
            result.findings,
        )
        if by != "program_seconds":
            # The kernels' time does not depend on it, and their blocks cannot mend it.
            findings = [
                finding for finding in findings if not finding.message.startswith(_TOO_LARGE)
            ]
    except Exception as error:
        trial = Trial({}, reason="lowering-failed", message=f"{type(error).__name__}: {error}")
    # Warnings count too: without values, a race between two writes is no more than one.
    if worst := min(findings, key=lambda finding: finding.severity != "error", default=None):
        return Trial({}, reason=worst.kind, message=worst.text)
    return trial


class _Board:
    """The results so far."""

    def __init__(self, configs: Sequence[dict[str, Any]], shows: bool, by: str | None) -> None:
        self._by = by
        self.trials: dict[int, Trial] = {}
        self._configs = configs
        self._status = _jobs.StatusLine(shows)

    @property
    def by(self) -> str:
        """A candidate without kernels would win with no time at all."""
        lacks_kernels = any(trial.seconds == 0 for trial in self.trials.values())
        return self._by or ("program_seconds" if lacks_kernels else "seconds")

    def add(self, index: int, trial: Trial) -> None:
        self.trials[index] = dataclasses.replace(trial, config=self._configs[index])
        done, total = len(self.trials), len(self._configs)
        if self._status.in_place or done % max(1, total // _PROGRESS_LINES) == 0 or done == total:
            by = self.by
            times = [getattr(t, by) for t in self.trials.values() if t.reason is None]
            best = f", best {min(times) * 1e6:,.1f} us" if times else ""
            self._status.show(
                f"tried {done} of {total}, {done - len(times)} set aside{best}", done == total
            )

    def close(self) -> Tuning:
        trials = [trial for _, trial in sorted(self.trials.items())]
        unfinished = [c for index, c in enumerate(self._configs) if index not in self.trials]
        if unfinished:
            self._status.show(
                f"interrupted with {len(unfinished)} of {len(self._configs)} untried", True
            )
        ranked = sorted((t for t in trials if t.reason is None), key=operator.attrgetter(self.by))
        return Tuning(ranked, [t for t in trials if t.reason is not None], unfinished, self.by)


def _run_jobs(
    executor: concurrent.futures.Executor,
    jobs: Mapping[int, tuple[bytes, bytes]],
    board: _Board,
    blames: bool = True,
) -> None:
    """Jobs that the executor loses stay off the board, as do, unless it `blames`, all that fail."""
    futures = {}
    try:
        with contextlib.suppress(*_jobs.LOST):
            for index, job in jobs.items():
                futures[_jobs.submit(executor, _try, *job)] = index
        for future in concurrent.futures.as_completed(futures):
            try:
                board.add(futures[future], future.result())
            except _jobs.LOST:
                continue
            except Exception as error:
                if blames:
                    board.add(futures[future], Trial({}, reason="worker-died", message=str(error)))
    finally:
        for future in futures:
            future.cancel()
