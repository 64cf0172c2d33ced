"""`pytest --pallas-sim=CHIP`. Without that flag the plugin does nothing."""

import dataclasses
import os
import sys
import traceback
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from pallas_sim import _allow, _engine, _options, _pytest_launches, _report, _terminal, _xdist
from pallas_sim._errors import UnusableJaxError, UsageError
from pallas_sim._run import Role, Simulation

_PREFIX = "pallas_sim_"
_MARKER = "pallas_sim_allow"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pallas-sim", "running Pallas TPU kernels on a simulator")
    group.addoption("--pallas-sim", metavar="CHIP", help="run on this chip, such as v6e")
    _options.add_flags(group.addoption, _PREFIX)
    _pytest_launches.add_options(group)
    group.addoption("--pallas-sim-debug", action="store_true", help="stop inside kernels")
    group.addoption(
        "--pallas-sim-debug-command", action="append", default=[], metavar="COMMAND",
        help="run this at the debugger's prompt first; may be repeated",
    )  # fmt: skip


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask what device it is on."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{_MARKER}(kind, file=, line=, kernel=, reason=): allow a pallas-sim finding"
    )
    _start(config, config.option)


def _start(config: pytest.Config, flags: Any) -> None:
    debugs = getattr(flags, "pallas_sim_debug", False)
    chip = getattr(flags, "pallas_sim", None)
    if (chip is None and not debugs) or config.pluginmanager.has_plugin(_PREFIX):
        return
    try:
        options = _options.from_flags(flags, _PREFIX, chip="v6e" if chip is None else chip)
        if debugs:
            from pallas_sim._debug import under_pytest

            under_pytest.start(config, flags.pallas_sim_debug_command, _has_workers(flags))
        plugin = _Plugin(options, config, _has_workers(flags))
        config.add_cleanup(plugin.finish)
        log = _pytest_launches.LaunchLog(plugin.simulation, flags, bool(_worker_name()))
    except UsageError as error:
        raise pytest.UsageError(f"pallas-sim: {error}") from None
    config.pluginmanager.register(plugin, _PREFIX)
    config.pluginmanager.register(log, _pytest_launches.NAME)


@pytest.fixture
def pallas_sim_launches(pytestconfig: pytest.Config) -> Sequence[_report.Record]:
    """The report's entry for each of the test's launches so far. It needs --pallas-sim."""
    log = pytestconfig.pluginmanager.get_plugin(_pytest_launches.NAME)
    if log is None:
        pytest.skip("pallas_sim_launches needs --pallas-sim=CHIP")
    return _pytest_launches.Launches(log)


def _has_workers(flags: Any) -> bool:
    wants = getattr(flags, "numprocesses", None) or getattr(flags, "tx", None)
    return bool(wants) and not getattr(flags, "collectonly", False)


class _Plugin:
    def __init__(self, options: _options.Options, config: pytest.Config, has_workers: bool) -> None:
        self._config = config
        self._asked = options
        worker = _worker_name()
        self._has_workers = has_workers and not worker
        own: dict[str, Any] = {}
        if worker:
            paths = {name: getattr(options, name) for name in _xdist.TIMELINES}
            own = {name: path and _xdist.path_for(worker, path) for name, path in paths.items()}
            own.update(report=None, sarif=None, coverage=None, _worker=worker)
        elif self._has_workers:
            _report.check_writable(getattr(options, name) for name in _xdist.TIMELINES)
            own = dict.fromkeys(_xdist.TIMELINES)
        options = dataclasses.replace(options, **own)
        self.simulation = Simulation(
            options, config.rootpath, Role.WORKER if worker else Role.NESTED
        )
        self.simulation.announce_abruptly = self._announce_abruptly
        self._workers: set[str] = set()
        self._finished = False

    def pytest_report_header(self) -> str:
        return f"pallas-sim: {self.simulation.slice}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        rules = []
        for node, marker in item.iter_markers_with_node(_MARKER):
            rule = dict(zip(("kind", "file", "line"), marker.args, strict=False)) | {
                **marker.kwargs
            }
            # A rule has matched if it did in any case of its test, or any test of its class.
            rules += _allow.check_rules([rule], node.nodeid.partition("[")[0])
        self.simulation.forget_raised()
        self.simulation.allow_also(list(map(_allow.to_engine, rules)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """An error is raised in the test, which may expect it. If one was not, the test fails."""
        result = yield

        def name_test(finding: _engine.Finding) -> None:
            finding.test = finding.test or item.nodeid

        taken = self.simulation.take_findings()
        findings = taken.findings
        for finding in findings:
            name_test(finding)
        taken.findings = findings
        self.simulation.keep(taken)
        self.simulation.edit_findings(name_test, own=False)
        self.simulation.send_to_parent()
        # For other plugins. As text, which pytest-xdist can send.
        result.pallas_sim_findings = [finding.json() for finding in findings]
        errors = [f for f in findings if f.is_error and not f.allowed and not f.nested]
        untold = [finding for finding in errors if not self.simulation.was_raised(finding)]
        if untold and not result.failed:
            result.outcome = "failed"
            result.longrepr = "\n\n".join(finding.describe(False) for finding in untold)
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._workers.add(node.workerinput["workerid"])

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """A worker on this host has sent its report test by test, and so has little left."""
        if output := getattr(node, "workeroutput", {}).pop(_PREFIX, None):
            self.simulation.keep(_engine.Report.deserialize(output["report"]))
            self.simulation.problems += output["problems"]

    def finish(self) -> None:
        if self._finished:
            return
        self._finished = True
        simulation = self.simulation
        simulation.allow_also(())
        try:
            simulation.close()
            self._join_timelines(simulation.report())
        finally:
            simulation.deliver()

    def _join_timelines(self, report: _engine.Report) -> None:
        if self._has_workers:
            workers = sorted(self._workers, key=lambda name: (len(name), name))
            self.simulation.problems += _xdist.join(self._asked, workers, report.summary())

    # After pytest-xdist has taken its workers down.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.finish()
        report, problems = self.simulation.report(), self.simulation.problems
        if hasattr(session.config, "workeroutput"):
            output = {"report": report.serialize(), "problems": problems}
            session.config.workeroutput[_PREFIX] = output
        elif problems:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif _late_errors(report) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        """Each module that imports JAX would fail in the same way."""
        if call.when == "collect" and call.excinfo and call.excinfo.errisinstance(UnusableJaxError):
            raise pytest.UsageError(f"pallas-sim: {call.excinfo.value}")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and pytest-xdist raise subclasses of it to stop a session early.
        if excinfo.type is KeyboardInterrupt:
            self.simulation.session.interrupt()

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if config.option.collectonly:
            return
        terminalreporter.section("pallas-sim")
        report = self.simulation.report()
        # A test's errors are shown with its failure, or it expected them.
        unseen = [f for f in report.findings if not f.allowed and (f.nested or not f.is_error)]
        for finding in unseen + _late_errors(report):
            text = finding.describe(terminalreporter.hasmarkup)
            test = _terminal.printable(finding.test) or "outside any test"
            terminalreporter.write_line(f"{test}\n{text}\n")
        terminalreporter.write_line(report.summary())
        for line in config.pluginmanager.getplugin(_pytest_launches.NAME).summary():
            terminalreporter.write_line(line)
        for problem in self.simulation.problems:
            terminalreporter.write_line(f"pallas-sim: {problem}", red=True)

    def _announce_abruptly(self, report: _engine.Report, status: int) -> int:
        self._join_timelines(report)
        if capture := self._config.pluginmanager.getplugin("capturemanager"):
            capture.suspend_global_capture()
        _terminal.say("\n" + report.describe(False, False), sys.__stderr__)
        has_errors = any(f.is_fault and not f.allowed and not f.nested for f in report.findings)
        return status or (pytest.ExitCode.TESTS_FAILED if has_errors else 0)


def _worker_name() -> str:
    """A worker's own child processes inherit its variable, but are not started by execnet."""
    is_worker = any(
        "__channelexec__" in frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(None)
    )
    return os.environ.get("PYTEST_XDIST_WORKER", "") if is_worker else ""


def _late_errors(report: _engine.Report) -> list[_engine.Finding]:
    """Those that no test was told of, such as a DMA that is still in flight at the end."""
    return [f for f in report.findings if f.is_fault and not (f.allowed or f.nested or f.test)]
