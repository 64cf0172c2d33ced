"""The part of the pytest plugin that knows each test's launches, and guards their cycles."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pallas_sim import _baseline, _engine, _report, _stored
from pallas_sim._errors import UsageError
from pallas_sim._run import Simulation

NAME = "pallas_sim_launch_log"


def add_options(group: Any) -> None:
    group.addoption(
        "--pallas-sim-baseline", metavar="F.json",
        help="fail the tests whose kernels take more cycles than this file has",
    )  # fmt: skip
    group.addoption(_baseline.UPDATE_FLAG, action="store_true", help="write that file instead")
    group.addoption(
        "--pallas-sim-tolerance", type=_stored.percentage, default=0.01, metavar="PERCENT",
        help="how much slower than the baseline a test may be (default: 1)",
    )  # fmt: skip


class LaunchLog:
    def __init__(self, simulation: Simulation, flags: Any, is_worker: bool) -> None:
        self._simulation = simulation
        self._is_worker = is_worker
        self._test = ""
        # Those of the body of the test, which does not depend on what ran before it.
        self._launches = _engine.Report()
        self._is_in_body = False
        self._baseline = None
        if flags.pallas_sim_baseline:
            self._baseline = _baseline.Baseline(
                Path(flags.pallas_sim_baseline).absolute(),
                simulation.slice,
                flags.pallas_sim_tolerance,
                flags.pallas_sim_update_baseline,
            )
        elif flags.pallas_sim_update_baseline:
            raise UsageError(f"{_baseline.UPDATE_FLAG} needs --pallas-sim-baseline=F.json")
        simulation.note_launches = self._note

    def _note(self, report: _engine.Report) -> None:
        if self._test and report.launch_count:
            report.mark_launches("test", self._test)
            if self._is_in_body:
                self._launches.merge(report)

    def launches(self) -> list[_report.Record]:
        self._simulation.gather()
        return _report.launch_records(self._launches)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._simulation.gather()
        self._test, self._launches = item.nodeid, _engine.Report()
        try:
            return (yield)
        finally:
            self._simulation.gather()
            self._test = ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        self._simulation.gather()
        self._is_in_body = True
        try:
            return (yield)
        finally:
            self._simulation.gather()
            self._is_in_body = False

    # It is the outermost, so that it sees whether a finding or `xfail` has failed the test.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        result = yield
        if self._baseline is not None and result.when == "call" and result.passed:
            # On the report, which pytest-xdist sends to the process that writes the file.
            result.pallas_sim_cycles = _baseline.cycles_of(self.launches())
            if complaint := self._baseline.complaint(item.nodeid, result.pallas_sim_cycles):
                result.outcome, result.longrepr = "failed", f"pallas-sim: {complaint}"
        return result

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._baseline is not None and report.passed and hasattr(report, "pallas_sim_cycles"):
            self._baseline.note(report.nodeid, report.pallas_sim_cycles)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._baseline and not self._is_worker and not session.config.option.collectonly:
            self._simulation.problems += self._baseline.save()

    def summary(self) -> list[str]:
        return [f"pallas-sim: {self._baseline.summary()}"] if self._baseline else []


class Launches(Sequence[_report.Record]):
    """The report's entry for each launch of the test so far."""

    def __init__(self, log: LaunchLog) -> None:
        self._log = log

    def __getitem__(self, index: Any) -> Any:
        return self._log.launches()[index]

    def __iter__(self) -> Any:
        return iter(self._log.launches())

    def __len__(self) -> int:
        return len(self._log.launches())

    def __repr__(self) -> str:
        return repr([f"{launch.name}: {launch.cycles:,} cycles" for launch in self])
