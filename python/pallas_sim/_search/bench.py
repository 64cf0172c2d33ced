"""Tries inputs one after another in one run, so that JAX compiles each shape once."""

import contextlib
import dataclasses
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pallas_sim import _engine, _options, _report, _run, _simulate
from pallas_sim._errors import UsageError, kinds_of

type Args = tuple[Any, ...]

_COMPILATION = "/jax/core/compile/backend_compile_duration"


@dataclasses.dataclass
class Outcome:
    """What one input did, in a form that can come back from a worker."""

    # A serialized report, with the findings and the coverage, and the run's first launches.
    report: str = dataclasses.field(default_factory=lambda: _engine.Report().serialize())
    # Empty for an input that passed. Shrinking keeps it the same, and so stays with one bug.
    failure: str = ""
    # The traceback of the function's own exception.
    error: str = ""
    # The function called `hypothesis.assume`, which failed.
    is_rejected: bool = False
    launched: bool = False
    compiled: bool = False
    skipped_values: bool = False


class Bench:
    def __init__(self, fn: Callable[..., Any], simulation: _run.Simulation, may_skip: bool) -> None:
        self._fn = fn
        self._simulation = simulation
        self._session = simulation.session
        # The first input that launches a kernel has values, and shows what becomes of them.
        self._has_launched = False
        self._values_matter = not may_skip
        self._warnings_seen_with_values: set[str] = set()
        self._launches_before = 0
        self._compiled = False

    def run(self, args: Args) -> Outcome:
        if self._values_matter or not self._has_launched:
            return self._attempt(args, skips=False)[0]
        outcome, report = self._attempt(args, skips=True)
        is_news = outcome.failure or _places(report) - self._warnings_seen_with_values
        if not outcome.skipped_values or not (is_news or self._values_matter):
            return outcome
        # Nothing is reported that the true values do not show.
        checked, true_report = self._attempt(args, skips=False)
        if (checked.failure, _places(true_report)) != (outcome.failure, _places(report)):
            self._values_matter = True
        # Only the first report of a kernel has its points that did not run.
        report.findings = true_report.findings
        return dataclasses.replace(checked, report=report.serialize(), compiled=outcome.compiled)

    def _attempt(self, args: Args, *, skips: bool) -> tuple[Outcome, _engine.Report]:
        self._launches_before, self._compiled = self._session.progress()[0], False
        _engine.skip_products(self._session, skips)
        raised = self._call(args)
        _engine.start_afresh(self._session)
        report = self._simulation.take_findings()
        # The function may have started runs of its own.
        report.merge(self._simulation.take_nested())
        if any(finding.kind == "interrupted" for finding in report.findings):
            raise KeyboardInterrupt
        report.merge(_engine.take_coverage(self._session))
        report.drop_rules()
        launched = self._launches() + report.launch_count > 0
        if self._has_launched:
            report.drop_launches()
        else:
            report.merge(self._session.launches(0))
        outcome = Outcome(
            report.serialize(),
            launched=launched,
            compiled=self._compiled,
            skipped_values=_engine.skip_products(self._session, False) > 0,
        )
        _judge(outcome, report, raised)
        self._has_launched |= outcome.launched
        self._values_matter = self._values_matter or self._can_steer_another_kernel()
        if not outcome.skipped_values:
            self._warnings_seen_with_values |= _places(report)
        return outcome, report

    def _call(self, args: Args) -> BaseException | None:
        try:
            self._fn(*args)
        except UsageError:
            raise
        except BaseException as error:
            # What `pytest.fail` raises is no Exception.
            if isinstance(error, Exception) or type(error).__name__ == "Failed":
                return error
            raise
        return None

    def _can_steer_another_kernel(self) -> bool:
        """Whether one kernel's results may feed another, or decide that it is launched."""
        programs = self._simulation._target.programs.values()
        most_devices = max((len(program.devices) for program in programs), default=1)
        return self._launches() > most_devices or any(len(each.calls) > 1 for each in programs)

    def _launches(self) -> int:
        return self._session.progress()[0] - self._launches_before

    def note_read(self) -> None:
        self._values_matter |= self._launches() > 0

    def note_event(self, event: str, *_: object, **__: object) -> None:
        self._compiled |= event == _COMPILATION


def place_of(finding: _report.Record) -> str:
    """What findings of one bug have in common, whatever the input."""
    return repr((finding.kind, [(site.file, site.line) for site in finding.sites[:1]]))


def _places(report: _engine.Report) -> set[str]:
    return set(map(place_of, _report.records(report.findings)))


def _judge(outcome: Outcome, report: _engine.Report, raised: BaseException | None) -> None:
    errors = [finding for finding in report.findings if finding.is_error and not finding.allowed]
    if errors:
        outcome.failure = errors[0].kind
    elif type(raised).__name__ == "UnsatisfiedAssumption":  # A worker needs no Hypothesis.
        outcome.is_rejected = True
    elif raised is not None and not kinds_of(raised):
        assert raised.__traceback__ is not None
        own_frames = raised.__traceback__.tb_next
        outcome.failure = type(raised).__name__
        outcome.error = "".join(traceback.format_exception(type(raised), raised, own_frames))


@contextlib.contextmanager
def open_bench(fn: Callable[..., Any], options: dict[str, Any]) -> Iterator[Bench]:
    with _simulate._turns, contextlib.ExitStack() as cleanup:
        simulation = _run.Simulation(_options.Options(**options), Path.cwd(), _run.Role.PRIVATE)
        cleanup.callback(simulation.deliver)
        cleanup.callback(simulation.close)
        import jax.monitoring

        from pallas_sim._jax import host_reads

        may_skip = simulation.options._can_skip_products and host_reads.can_watch()
        bench = Bench(fn, simulation, may_skip)
        if may_skip:
            cleanup.enter_context(host_reads.watched(bench.note_read))
        jax.monitoring.register_event_duration_secs_listener(bench.note_event)
        cleanup.callback(jax.monitoring.unregister_event_duration_listener, bench.note_event)
        yield bench
