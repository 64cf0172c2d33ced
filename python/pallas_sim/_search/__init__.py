"""Searches for the input that breaks a function's kernels."""

import concurrent.futures
import importlib.util
import inspect
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pallas_sim import _engine, _jobs, _options, _report, _run, _terminal
from pallas_sim._errors import UsageError
from pallas_sim._search import runners
from pallas_sim._search.bench import Args, Outcome
from pallas_sim._search.result import SearchResult, code_of_test

if TYPE_CHECKING:
    from pallas_sim._search.hunt import Hunt

__all__ = ["SearchResult", "search"]

_DEFAULT_SECONDS = 60
_DEFAULT_EXAMPLES = 1000
_SLICE = ("chip", "devices", "topology")
# What else a search takes over from the run around it.
_CHECKS = ("seed", "strict", "numerics", "fill_nan", "precision", "spin_budget", "allow")


def search(
    fn: Callable[..., Any],
    strategy: Any,
    /,
    *,
    seconds: float | None = None,
    max_examples: int | None = None,
    random_seed: int = 0,
    executor: concurrent.futures.Executor | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> SearchResult:
    """Calls `fn` with inputs from `strategy` until one fails, and shrinks that.

    An input fails if it causes an error finding, or if `fn` raises. A keyboard interrupt ends the
    search early, and it returns what it has found.

    Args:
        fn: It launches kernels, and may check their results.
        strategy: A Hypothesis strategy for a tuple of arguments, or for the only argument.
        seconds: How long to look. Shrinking may take as long again.
        max_examples: How many inputs to try. Without either limit, it is 1,000 or 60 seconds.
        random_seed: Another one gives other inputs.
        executor: Where to try the inputs, such as a Dask client's `get_executor()`. Local
            processes take over if it breaks.
        workers: How many local processes, or how many workers the executor has. Without this and
            an executor, `fn` runs in this process.
        progress: Whether to show progress on standard error.
        **options: As for `simulate`, whose only output here is `coverage`. The defaults are those
            of the enclosing run.

    Raises:
        UsageError: For a bad option, without Hypothesis, or if no input launches a kernel.
    """
    require_hypothesis()
    from hypothesis.strategies import SearchStrategy

    from pallas_sim._search.hunt import Hunt

    if not callable(fn) or not isinstance(strategy, SearchStrategy):
        raise UsageError(
            "search takes a function and a Hypothesis strategy: for several arguments, use "
            "hypothesis.strategies.tuples(...)"
        )
    _jobs.check_count("workers", workers)
    _jobs.check_count("max_examples", max_examples)
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise UsageError(f"seconds must be a positive number: {seconds!r}")
    if seconds is None and max_examples is None:
        seconds, max_examples = _DEFAULT_SECONDS, _DEFAULT_EXAMPLES
    coverage_path = _options.Options(**options).coverage
    _report.check_writable([coverage_path])
    options = _with_defaults(options)
    own = _bench_options(options)

    hunt = Hunt(
        seconds=seconds or math.inf,
        most_inputs=max_examples or math.inf,
        seed=random_seed,
        progress=progress,
    )
    width = runners.inputs_under_way(executor, workers)
    runner = (
        runners.in_this_process(fn, own)
        if width == 1
        else runners.on_workers(fn, own, executor, workers)
    )
    interrupted = False
    try:
        with runner as start:
            hunt.run(strategy, _splitter(fn), start, width)
    except KeyboardInterrupt:
        interrupted = True
    verdict = f"found {hunt.failing[1].failure}" if hunt.failing else "no input failed"
    hunt.show(f"interrupted, {verdict}" if interrupted else verdict, last=True)
    if not (hunt.counts["launched"] or hunt.failing or interrupted):
        raise UsageError(
            "no input launched a Pallas TPU kernel, so nothing was checked: is `interpret=` set, "
            "or does a jitted function drop the kernel's result?"
        )
    if _run.active:
        _show_in_outer_run(hunt, _run.active[-1])
    if coverage_path and (problems := _report.write_coverage(hunt.report, coverage_path)):
        _terminal.say(f"pallas-sim: {problems[0]}")
    return _result(hunt, fn, options, interrupted)


def require_hypothesis() -> None:
    if importlib.util.find_spec("hypothesis") is None:
        raise UsageError("a search needs Hypothesis: pip install 'pallas-sim[search]'")


def _with_defaults(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the `simulate` that each input runs in."""
    given = {name: value for name, value in given.items() if name != "coverage"}
    if any(given.get(name) for name in _options.OUTPUTS):
        raise UsageError("search writes only coverage: give simulate() the input that it finds")
    plain = _options.Options()
    outer = _run.active[-1].options if _run.active else plain
    names = _CHECKS + (() if "chip" in given else _SLICE[:1])
    names += () if given.keys() & set(_SLICE) else _SLICE[1:]
    differing = [name for name in names if getattr(outer, name) != getattr(plain, name)]
    return {"chip": plain.chip, **{name: getattr(outer, name) for name in differing}, **given}


def _bench_options(options: dict[str, Any]) -> dict[str, Any]:
    # These make a failure of what only values show, or skip the values anyway.
    keeps_products = any(options.get(name) for name in ("strict", "numerics", "timing_only"))
    return {"_can_skip_products": not keeps_products, **options, "_counts_coverage": True}


def _show_in_outer_run(hunt: "Hunt", outer: _run.Simulation) -> None:
    """Its summary would otherwise say that nothing was checked, or that nothing was found."""
    report = _engine.Report()
    report.merge(hunt.report)
    if hunt.failing is not None:
        report.findings = _engine.Report.deserialize(hunt.failing[1].report).findings
    if not outer.options._counts_coverage:
        _engine.drop_coverage(report)
    report.set_origin("a search (of its launches, only the first)", True)
    outer.keep_nested(report)


def _splitter(fn: Callable[..., Any]) -> Callable[[Any], Args]:
    """A tuple is the arguments, unless `fn` can take it only as one."""

    def takes(count: int) -> bool:
        try:
            inspect.signature(fn).bind(*range(count))
        except TypeError:
            return False
        except ValueError:  # It has no signature.
            return True
        return True

    def to_args(value: Any) -> Args:
        args = tuple(value) if isinstance(value, tuple) and takes(len(value)) else (value,)
        if not takes(len(args)):
            raise UsageError(
                f"the function takes {inspect.signature(fn)}, but the strategy gives "
                + (f"a tuple of {len(value)}" if isinstance(value, tuple) else "one value")
            )
        return args

    return to_args


def _result(
    hunt: "Hunt", fn: Callable[..., Any], options: dict[str, Any], interrupted: bool
) -> SearchResult:
    args, outcome = hunt.failing or (None, Outcome())
    counts = hunt.counts
    inputs = _terminal.counted(counts["tried"], "input")
    verdict = f"none of {inputs} failed"
    if args is not None:
        verdict = f"that is the smallest failing one of {inputs}"
    if interrupted or hunt.ran_out_of_time:
        verdict += "; the search was interrupted" if interrupted else "; shrinking ran out of time"
    notes = [*_engine.coverage_summary(hunt.report), f"pallas-sim: {verdict}"]
    if counts["skipped_values"]:
        notes.append(
            f"pallas-sim: {counts['skipped_values']:,} of them skipped matrix products that "
            "nothing reads, and so any NaN that only those make"
        )
    if counts["compiled"] > max(20, counts["tried"] / 2):
        notes.append(
            f"pallas-sim: {counts['compiled']:,} of them needed a compilation: jit the function "
            "once, and draw from fewer shapes"
        )
    return SearchResult(
        args=args,
        findings=_report.records(_engine.Report.deserialize(outcome.report).findings),
        error=outcome.error,
        code="" if args is None else code_of_test(fn, args, options),
        warnings=list(hunt.warnings.values()),
        tried=counts["tried"],
        interrupted=interrupted,
        _notes=notes,
    )
