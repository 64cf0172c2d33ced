"""One run of a program on one simulated slice."""

import html
import sys
from collections.abc import Sequence
from pathlib import Path

from pallas_sim import _allow, _engine, _jax, _report, _terminal
from pallas_sim._errors import UsageError
from pallas_sim._options import Options
from pallas_sim._report import Record, Report


class Simulation:
    """JAX runs on the slice from when this is made until `close`."""

    def __init__(self, options: Options, project: Path) -> None:
        """`project` is the folder from which to look for pyproject.toml."""
        self.options = options
        self._rules = _allow.project_rules(project) + _allow.parse_rules(options.allow, "allow")
        self._extra_rules: Sequence[_engine.AllowRule] = ()
        self._report = Report()
        self.result_hashes: list[tuple[str, str, int, int, int, int, int]] = []
        _report.check_writable(options)
        session_options = options.for_session()
        session_options.policy = self._policy()
        try:
            session = _engine.open_session(session_options)
        except ValueError as error:
            raise UsageError(str(error)) from None
        target = _jax.Target(
            session, custom_chip=options.has_chip_file, rounds_f32=options.precision == "device-all"
        )
        _jax.attach(target)
        self._target: _jax.Target | None = target
        self._raised = target.raised
        self._progress = _terminal.ProgressLine(session, sys.stderr)
        self.slice = (
            f"{_terminal.counted(len(target.places), 'device')} of {target.chip.name}"
            f" ({session.topology()})"
        )
        active.append(self)

    def _policy(self) -> _engine.FindingPolicy:
        return _engine.FindingPolicy(bool(self.options.strict), [*self._rules, *self._extra_rules])

    def report(self) -> Report:
        """Everything so far."""
        if self._target is None:
            return self._report
        session = self._target.session
        self._report.kernels += _report.parse(session.kernels_json(len(self._report.kernels)))
        earlier = [Record(finding) for finding in self._report.all_findings]
        report = Report(earlier, self._report.kernels, self._target.interpreted)
        report.timing_only = bool(self.options.timing_only)
        report.add_findings(_report.parse(session.findings_json()))
        return report

    def take_findings(self) -> list[Record]:
        """Those since the last call. They stay in the report only if they are given to `keep`."""
        assert self._target is not None
        findings: list[Record] = _report.parse(self._target.session.findings_json())
        self._target.session.restart_findings(self._policy())
        return findings

    def keep(self, findings: Sequence[Record]) -> None:
        self._report.add_findings(findings)

    def allow_also(self, rules: Sequence[_engine.AllowRule]) -> None:
        """Replaces the rules of the last call."""
        self._extra_rules = rules
        self.keep(self.take_findings())

    def was_raised(self, finding: Record) -> bool:
        """Whether the program got an exception for it."""
        heading = f"[{finding.kind}]"
        return any(heading in text for text in self._raised)

    def forget_raised(self) -> None:
        self._raised.clear()

    def close(self) -> None:
        """Restores JAX, makes the last checks, and writes the timelines."""
        if self._target is None:
            return
        active.remove(self)
        self._progress.stop()
        _jax.detach(self._target)
        try:
            self._target.session.finish()
        except ValueError as error:
            raise UsageError(str(error)) from None
        finally:
            self.result_hashes = self._target.session.result_hashes()
            self._report = self.report()
            self._target = None


# The last one is the one that JAX runs on.
active: list[Simulation] = []


class Run:
    """What `simulate()` gives. It can be read during the run and after it."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._page: str | None = None

    @property
    def findings(self) -> list[Record]:
        """The report's findings. Each is a dict, whose keys are also attributes."""
        return [_report.public(finding) for finding in self._simulation.report().findings]

    @property
    def kernels(self) -> list[Record]:
        """The report's entry for each launch. Each is a dict, whose keys are also attributes."""
        return list(self._simulation.report().kernels)

    def __str__(self) -> str:
        return _terminal.describe(self._simulation.report(), color=False)

    def __repr__(self) -> str:
        return f"<{_terminal.summary(self._simulation.report())}>"

    def _repr_html_(self) -> str:
        text = f"<pre>{html.escape(str(self))}</pre>"
        if self._page is None:
            return text
        frame = 'sandbox="allow-scripts" style="width:100%;height:600px;border:0"'
        return f'{text}<iframe {frame} srcdoc="{html.escape(self._page)}"></iframe>'
