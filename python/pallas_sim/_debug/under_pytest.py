"""`pytest --pallas-sim-debug`: a prompt before the first test, and after each that fails."""

import contextlib
import functools
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from pallas_sim._debug.command import ending
from pallas_sim._debug.console import Console
from pallas_sim._debug.debugger import Debugger
from pallas_sim._debug.navigator import Cause, Halt
from pallas_sim._debug.source import Sources
from pallas_sim._errors import UsageError


def start(config: pytest.Config, commands: list[str], has_workers: bool) -> None:
    """Comes before the run begins."""
    if has_workers:
        raise UsageError("the debugger needs the terminal, which workers lack: add -n0")
    plugin = _Plugin(config, commands)
    stack = contextlib.ExitStack()
    stack.enter_context(plugin.debugger.installed())
    config.add_cleanup(stack.close)
    config.pluginmanager.register(plugin, "pallas_sim_debugger")


class _Plugin:
    def __init__(self, config: pytest.Config, commands: list[str]) -> None:
        self._config = config
        self.debugger = Debugger(Sources())
        self.debugger.quit_error = functools.partial(pytest.exit.Exception, "the debugger has quit")
        self._console = self.debugger.front = Console(self.debugger.navigator, commands)
        self._console.with_terminal = self._with_terminal
        self._has_terminal = False
        # pytest captures the output only then.
        self._is_in_test = False

    @contextlib.contextmanager
    def _with_terminal(self) -> Iterator[None]:
        capture = self._config.pluginmanager.getplugin("capturemanager")
        if self._has_terminal:
            yield
            return
        # Plugins that time a test out stand down for this.
        self._config.hook.pytest_enter_pdb(config=self._config, pdb=self._console)
        self._has_terminal = True
        if capture is not None:
            capture.suspend(in_=True)
        try:
            print()
            yield
        finally:
            self._has_terminal = False
            if capture is not None and self._is_in_test:
                capture.resume()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        self.debugger.forget_history()
        return (yield from self._while_captured())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        return (yield from self._while_captured())

    pytest_runtest_teardown = pytest_make_collect_report = pytest_runtest_call

    def _while_captured(self) -> Generator[None, Any, Any]:
        self._is_in_test = True
        try:
            result = yield
            self.debugger.halt_at_late_findings(settles=True)
            return result
        finally:
            self._is_in_test = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if session.items and not session.testsfailed and not self._config.option.collectonly:
            self._console.script = str(session.items[0].path)
            greeting = "Set breakpoints with `b`, then `c`. It also stops after a test that fails."
            self.debugger.halt_outside(Halt(Cause.ENTRY, None, greeting))

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any]) -> None:
        if self.debugger.navigator.history and call.excinfo is not None:
            self.debugger.halt_at_late_findings(settles=True)
            self.debugger.halt_outside(ending(node.nodeid, call.excinfo.value))
