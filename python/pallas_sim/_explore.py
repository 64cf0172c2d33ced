"""Spreads the schedules of one call over processes."""

import concurrent.futures
import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pallas_sim import _engine, _estimate, _jobs, _options, _report, _run, _schedules, _simulate
from pallas_sim._errors import UsageError, kinds_of
from pallas_sim._report import Record


@dataclasses.dataclass(frozen=True)
class Exploration:
    """What `explore` gives."""

    # As in `Run`: those of the plain run, and those that only other schedules have.
    findings: list[Record] = dataclasses.field(repr=False)
    # How many orders of polls and waiters were tried, over all launches.
    orders: int
    # Whether those are all that can matter, and every seed has had its run.
    complete: bool
    _text: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._text


def explore(
    fn: Callable[..., Any],
    /,
    *args: Any,
    chip: _options.Path | None = None,
    orders: int = 10_000,
    schedules: int = 1,
    executor: concurrent.futures.Executor | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Exploration:
    """Calls `fn(*args)` once, and has workers run its launches under other schedules.

    Findings are returned, not raised. A keyboard interrupt ends it early, with what has finished.

    Args:
        fn: A function that launches kernels. It stays in this process.
        *args: Its arguments.
        chip: As for `estimate`.
        orders: The most orders of polls and waiters to try of each launch, over all workers.
        schedules: As `--schedules`: how many seeds to run, the plain run's included.
        executor: As for `tune`.
        workers: Into how many shares to divide the orders, and how many local processes to start.
            The default is one for each core.
        progress: Whether to show progress on standard error.
        **options: As for `simulate`, but for those that write files.

    Raises:
        UsageError: For a bad option.
    """
    from pallas_sim._workers import LocalWorkers

    for name, count in {"orders": orders, "schedules": schedules, "workers": workers}.items():
        _jobs.check_count(name, count)
    if any(options.get(name) for name in (*_options.OUTPUTS, "timing_only")):
        raise UsageError("explore writes no files, and needs the kernels' values")
    first, report, capture = _run_once(fn, args, _estimate.with_slice(chip, options))
    shares = workers or _options.fair_share_of_cores()
    todo = [
        *(
            _schedules.Schedule(first.options.seed, -(-orders // shares), share, shares)
            for share in range(shares)
        ),
        *first.other_seeds(schedules),
    ]
    done: dict[_schedules.Schedule, _schedules.Outcome] = {}
    status = _jobs.StatusLine(progress)
    with contextlib.suppress(KeyboardInterrupt):
        if executor is not None:
            _replay_all(executor, capture, todo, done, status)
        with LocalWorkers(workers) as local:
            _replay_all(local, capture, todo, done, status)
    report.merge(first.news_in(done[schedule] for schedule in todo if schedule in done))
    if len(done) < len(todo):
        report.not_checked |= {f"{len(todo) - len(done)} of {len(todo)} replays did not finish"}
    tried, are_all = report.orders_tried()
    findings = _report.records(report.findings)
    fails = any(finding.severity == "error" for finding in findings)
    complete = are_all and len(done) == len(todo) and not fails
    return Exploration(findings, tried, complete, report.describe(False, False))


def _run_once(
    fn: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]
) -> tuple[_schedules.FirstRun, _engine.Report, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.capture")
        own: dict[str, Any] = {
            "capture": path,
            "orders": 0,
            "timing_only": False,
            "_hash_results": True,
        }
        chosen = _options.Options(**options | own)
        with _simulate.start(chosen, _run.Role.PRIVATE, names_rules=False) as run:
            import jax

            try:
                jax.block_until_ready(fn(*args))
            except jax.errors.JaxRuntimeError as error:
                if not kinds_of(error):
                    raise
        return run._simulation.as_first_run(), run._simulation.report(), path.read_bytes()


def _replay(data: bytes, schedule: _schedules.Schedule) -> _schedules.Outcome:
    """Runs in a worker."""
    capture = _engine.Capture.parse(data)
    return _schedules.Outcome.of(capture, schedule.open(capture, threads=1), schedule.seed)


def _replay_all(
    executor: concurrent.futures.Executor,
    capture: bytes,
    todo: Sequence[_schedules.Schedule],
    done: dict[_schedules.Schedule, _schedules.Outcome],
    status: _jobs.StatusLine,
) -> None:
    """Those that the executor loses, or whose worker dies, stay out of `done`."""
    futures = {}
    try:
        with contextlib.suppress(*_jobs.LOST):
            for schedule in (schedule for schedule in todo if schedule not in done):
                futures[_jobs.submit(executor, _replay, capture, schedule)] = schedule
        for future in concurrent.futures.as_completed(futures):
            if not future.cancelled() and future.exception() is None:
                done[futures[future]] = future.result()
                status.show(f"replayed {len(done)} of {len(todo)}", len(done) == len(todo))
    finally:
        for future in futures:
            future.cancel()
