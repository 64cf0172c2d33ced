"""Lets a run deliver its report when the process ends abruptly.

That is on SIGTERM, on `os._exit`, and on Ctrl-C while the main thread cannot take it. A thread of
ours waits for the signals, since Python's handlers run only when the main thread is in Python.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NoReturn, Protocol

from pallas_sim import _engine

# How long the main thread gets to take Ctrl-C by itself.
_PATIENCE_SECONDS = 0.8
_STATUS_INTERRUPTED = 130

_real_exit = os._exit
_real_execs = {name: getattr(os, name) for name in ("execv", "execve")}


class Ending(Protocol):
    session: _engine.Session
    # Whether the process exists only for this run, so that Ctrl-C may end it.
    owns_process: bool

    def end_abruptly(self, status: int, unchecked: str = "") -> int:
        """Delivers the report. Takes the exit status that the process would have, and gives one."""


# The innermost is the last.
_watched: list[Ending] = []
_thread: threading.Thread | None = None


def watch(ending: Ending) -> None:
    global _thread
    _watched.append(ending)
    _engine.interrupt_on_signals([each.session for each in _watched])
    if _thread is None:
        os._exit = _exit
        for name, real in _real_execs.items():
            setattr(os, name, _before_exec(real))
        _thread = threading.Thread(target=_wait, name="pallas-sim signals", daemon=True)
        _thread.start()


def release(ending: Ending) -> None:
    if ending not in _watched or threading.current_thread() is _thread:
        return
    wait_if_terminating()
    _watched.remove(ending)
    _engine.interrupt_on_signals([each.session for each in _watched])
    if not _watched:
        thread = _stand_down()
        _engine.end_wait_for_signal()
        if thread is not None:
            thread.join()


@contextlib.contextmanager
def interrupting(session: _engine.Session) -> Iterator[None]:
    """Has the signals also interrupt a session that has no report of its own."""
    _engine.interrupt_on_signals([*(each.session for each in _watched), session])
    try:
        yield
    finally:
        _engine.interrupt_on_signals([each.session for each in _watched])


def forget_all() -> None:
    """For a forked child, whose parent delivers those reports."""
    _watched.clear()
    _engine.interrupt_on_signals([])
    _stand_down()


def _stand_down() -> threading.Thread | None:
    global _thread
    os._exit = _real_exit
    for name, real in _real_execs.items():
        setattr(os, name, real)
    thread, _thread = _thread, None
    return thread


def wait_if_terminating() -> None:
    """The program would not have gone on after SIGTERM, so it must not see its kernels fail."""
    if _engine.is_terminating():
        threading.Event().wait()


def _end_all(status: int, unchecked: str = "") -> int:
    for ending in reversed(list(_watched)):
        status = ending.end_abruptly(status, unchecked)
    return status


def _exit(status: int) -> NoReturn:
    try:
        status = _end_all(status)
    finally:
        _real_exit(status)


def _before_exec(real: Callable[..., object]) -> Callable[..., object]:
    def replace_process(path: str, *rest: object) -> object:
        # The variants that search PATH try one folder after another.
        if os.access(path, os.X_OK):
            _end_all(0, f"the process replaced itself with {os.fsdecode(path)}")
        return real(path, *rest)

    return replace_process


def _wait() -> None:
    while True:
        number = _engine.wait_for_signal()
        if number == signal.SIGTERM:
            try:
                _end_all(0)
            finally:
                _engine.die_of_signal(number)
        if _thread is not threading.current_thread():
            return
        if number == signal.SIGINT and _watched[:1] and _watched[0].owns_process and _is_stuck():
            try:
                _end_all(0)
            finally:
                _real_exit(_STATUS_INTERRUPTED)


def _is_stuck() -> bool:
    """Whether the main thread stays in one native call of JAX's, such as a long compilation."""

    def place() -> tuple[int, int] | None:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        package = frame.f_globals.get("__name__", "").partition(".")[0] if frame else ""
        return (id(frame), frame.f_lasti) if frame and package in ("jax", "jaxlib") else None

    first, deadline = place(), time.monotonic() + _PATIENCE_SECONDS
    while first is not None and place() == first:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.02)
    return False
