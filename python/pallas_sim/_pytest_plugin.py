"""`pytest --pallas-sim=CHIP`. Without that flag the plugin does nothing."""

import dataclasses
import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pallas_sim import _allow, _options, _terminal
from pallas_sim._errors import UsageError
from pallas_sim._report import Record, Report, public
from pallas_sim._run import Simulation

_PREFIX = "pallas_sim_"
_MARKER = "pallas_sim_allow"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pallas-sim", "running Pallas TPU kernels on a simulator")
    group.addoption("--pallas-sim", metavar="CHIP", help="run on this chip, such as v6e")
    _options.add_flags(group.addoption, _PREFIX)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask what device it is on."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{_MARKER}(kind, file=, line=, kernel=, reason=): allow a pallas-sim finding"
    )
    _start(config, config.option)


def _start(config: pytest.Config, flags: Any) -> None:
    if getattr(flags, "pallas_sim", None) is None or config.pluginmanager.has_plugin(_PREFIX):
        return
    try:
        options = _options.from_flags(flags, _PREFIX, chip=flags.pallas_sim)
        plugin = _Plugin(options, config.rootpath)
    except UsageError as error:
        raise pytest.UsageError(f"pallas-sim: {error}") from None
    config.add_cleanup(plugin.simulation.close)
    config.pluginmanager.register(plugin, _PREFIX)


def _for_worker(path: _options.Path | None) -> Path | None:
    """Each process of pytest-xdist has a clock of its own, and so timelines of its own."""
    if not path:
        return None
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    return Path(path).with_stem(f"{Path(path).stem}.{worker}") if worker else Path(path)


class _Plugin:
    def __init__(self, options: _options.Options, root: Path) -> None:
        own: dict[str, Any] = {
            name: _for_worker(getattr(options, name)) for name in ("trace", "html", "capture")
        }
        options = dataclasses.replace(options, **own)
        self.simulation = Simulation(options, root)
        self._workers: dict[str, Report] = {}
        self._report = Report()
        # Errors that no test was told of, such as a DMA that is still in flight at the end.
        self._late: list[Record] = []
        self._problem = ""

    def pytest_report_header(self) -> str:
        return f"pallas-sim: {self.simulation.slice}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        rules = [
            {**dict(zip(("kind", "file", "line"), marker.args, strict=False)), **marker.kwargs}
            for marker in item.iter_markers(_MARKER)
        ]
        self.simulation.forget_raised()
        self.simulation.allow_also(_allow.parse_rules(rules, item.nodeid))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """An error is raised in the test, which may expect it. If one was not, the test fails."""
        result = yield
        findings = self.simulation.take_findings()
        for finding in findings:
            finding["test"] = item.nodeid
        # For other plugins. As text, which pytest-xdist can send.
        result.pallas_sim_findings = [json.dumps(public(finding)) for finding in findings]
        self.simulation.keep(findings)
        errors = [f for f in findings if f.severity == "error" and not f.allowed]
        untold = [finding for finding in errors if not self.simulation.was_raised(finding)]
        if untold and not result.failed:
            result.outcome = "failed"
            result.longrepr = "\n\n".join(_terminal.describe_findings(untold, color=False))
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if text := getattr(node, "workeroutput", {}).get(_PREFIX):
            self._workers[node.workerinput["workerid"]] = Report.loads(text)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.simulation.allow_also(())
        try:
            try:
                self.simulation.close()
            finally:
                self._gather(session.config)
        except UsageError as error:
            self._problem = f"pallas-sim: {error}"
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        if self._late and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _gather(self, config: pytest.Config) -> None:
        self._report = report = self.simulation.report()
        if hasattr(config, "workeroutput"):
            config.workeroutput[_PREFIX] = report.dumps()
            return
        for _, worker in sorted(self._workers.items()):
            report.add_findings(worker.all_findings)
            report.kernels += worker.kernels
            report.interpreted += worker.interpreted
        self._late = [finding for finding in report.errors if "test" not in finding]
        report.write(self.simulation.options)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if config.option.collectonly:
            return
        terminalreporter.section("pallas-sim")
        # A test's errors are shown with its failure, or it expected them.
        warnings = [f for f in self._report.findings if f.severity == "warning"]
        for finding in warnings + self._late:
            [text] = _terminal.describe_findings([finding], terminalreporter.hasmarkup)
            terminalreporter.write_line(f"{finding.get('test', 'outside any test')}\n{text}\n")
        terminalreporter.write_line(_terminal.summary(self._report))
        if self._problem:
            terminalreporter.write_line(self._problem, red=True)
