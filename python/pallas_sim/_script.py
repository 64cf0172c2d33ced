"""Runs the user's program as `python` would."""

import dataclasses
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import threading
import traceback
import types
from pathlib import Path

from pallas_sim._errors import UsageError

_OUR_FILES = (os.path.dirname(__file__) + os.sep, "<frozen runpy>")


@dataclasses.dataclass(frozen=True)
class Script:
    # A path, or a module's name.
    name: str
    is_module: bool
    arguments: list[str]

    @property
    def folder(self) -> Path:
        """Where its imports are looked for first."""
        return Path.cwd() if self.is_module else Path(self.name).resolve().parent

    def check_exists(self) -> None:
        if self.is_module:
            package = self.name.partition(".")[0]
            here = importlib.machinery.PathFinder.find_spec(package, [str(self.folder)])
            if not package or not (here or importlib.util.find_spec(package)):
                raise UsageError(f"no module named {self.name!r}")
        elif os.path.isdir(self.name) or not os.access(self.name, os.R_OK):
            raise UsageError(f"cannot read the script {self.name!r}")

    def run(self) -> BaseException | None:
        """Returns the exception that made it fail, if it did."""
        sys.argv = [self.name, *self.arguments]
        sys.path[: 0 if sys.flags.safe_path else 1] = [str(self.folder)]
        try:
            if self.is_module:
                runpy.run_module(self.name, run_name="__main__", alter_sys=True)
            else:
                _run_file(os.path.abspath(self.name))
            _join_threads()
        except SystemExit as stop:
            return None if stop.code in (None, 0) else stop
        except BaseException as error:
            return error
        return None


def _run_file(path: str) -> None:
    """runpy would put the path into `sys.argv` too, and take `__main__` away when it returns."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = path
    main.__loader__ = importlib.machinery.SourceFileLoader("__main__", path)
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))


def _join_threads() -> None:
    """Python waits for the program's threads, and they may still launch kernels."""
    for thread in threading.enumerate():
        # An executor's idle workers are told to stop only when the interpreter exits.
        is_worker = getattr(getattr(thread, "_target", None), "__module__", "").startswith(
            "concurrent"
        )
        is_plain = type(thread).__module__.partition(".")[0] != "concurrent" and not is_worker
        if is_plain and not thread.daemon and thread is not threading.current_thread():
            thread.join()


def print_failure(error: BaseException, *, with_message: bool) -> None:
    """As Python would, without our own frames."""
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int):
            print(error.code, file=sys.stderr)
        return
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FILES):
        frames = frames.tb_next
    if with_message:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    else:
        stack = [f for f in traceback.extract_tb(frames) if not f.filename.startswith(_OUR_FILES)]
        print("Traceback (most recent call last):", file=sys.stderr)
        print(*traceback.format_list(stack), sep="", end="", file=sys.stderr)
        print(f"{type(error).__name__}: see the finding below\n", file=sys.stderr)
