"""`pallas-sim debug`, on a script, a module or a capture."""

import argparse
import contextlib
import dataclasses
import linecache
import os
import sys
from collections.abc import Callable
from pathlib import Path

from pallas_sim import _cli, _engine, _options, _report, _script, _terminal
from pallas_sim._debug.console import Console
from pallas_sim._debug.debugger import Debugger, Quit
from pallas_sim._debug.navigator import Cause, Halt
from pallas_sim._debug.source import Sources, find_file
from pallas_sim._errors import UsageError, kinds_of

_CAPTURE_BEGINS = b"pallas-sim capture "
_HINT = "Set breakpoints with `b`, then `c`. `s` goes to a kernel's first line, and `h` helps."


def main(flags: argparse.Namespace) -> int:
    if flags.dap:
        from pallas_sim._debug import adapter

        return adapter.serve(flags)
    debugger = Debugger(Sources())
    console = debugger.front = Console(debugger.navigator, flags.commands)
    script = _cli._script_of(flags)
    if script.is_module:
        console.script = find_file(script.name.replace(".", os.sep) + ".py") or ""
    elif not _is_capture(script):
        console.script = os.path.abspath(script.name)
    return run(debugger, flags, "" if flags.commands else _HINT)


def run(debugger: Debugger, flags: argparse.Namespace, greeting: str) -> int:
    script, entry = _cli._script_of(flags), Halt(Cause.ENTRY, None, greeting)
    with debugger.installed():
        if _is_capture(script):
            return _run_capture(debugger, flags, script.name, entry)
        return _cli._run(flags, _Debugged(**vars(script), debugger=debugger, entry=entry))


def _is_capture(script: _script.Script) -> bool:
    if script.is_module or not os.path.isfile(script.name):
        return False
    with open(script.name, "rb") as file:
        return file.read(len(_CAPTURE_BEGINS)) == _CAPTURE_BEGINS


def between_prompts(
    debugger: Debugger, entry: Halt, program: Callable[[], BaseException | None]
) -> BaseException | None:
    """Returns what the program has failed with."""
    error = None
    with contextlib.suppress(Quit):
        debugger.halt_outside(entry)
        error = program()
        if not debugger.has_quit and not isinstance(error, KeyboardInterrupt | UsageError):
            debugger.halt_at_late_findings(settles=True)
            debugger.halt_outside(ending("The program", error))
    return None if debugger.has_quit else error


def ending(subject: str, error: BaseException | None) -> Halt:
    if error is None:
        return Halt(Cause.EXIT, None, f"{subject} has finished.")
    text = f"with {type(error).__name__}: {error}".rstrip(": ")
    if kinds := kinds_of(error):
        text = f"for its finding: {', '.join(sorted(kinds))}."
    return Halt(Cause.EXIT, None, f"{subject} has failed {text}", is_failure=True)


@dataclasses.dataclass(frozen=True)
class _Debugged(_script.Script):
    debugger: Debugger
    entry: Halt

    def run(self) -> BaseException | None:
        return between_prompts(self.debugger, self.entry, super().run)


def _run_capture(debugger: Debugger, flags: argparse.Namespace, path: str, entry: Halt) -> int:
    options = _options.from_flags(flags, chip=flags.chip)
    own = {"report": options.report, "sarif": options.sarif, "threads": options.threads}
    if options != _options.Options(**own) or len(flags.script) > 1:  # type: ignore[arg-type]
        raise UsageError("a capture has its own options, and takes --report, --sarif and --threads")
    _report.check_writable([options.report, options.sarif])
    try:
        capture = _engine.Capture.read(path)
        capture.options.engine.threads = options.for_session().engine.threads
        attachment = debugger.open_session(capture.options)
    except ValueError as error:
        raise UsageError(str(error)) from None
    session = attachment.session

    def read_source(file: str) -> list[str]:
        text = attachment.live.source(file).decode(errors="replace")
        return text.split("\n")[:-1] if text else linecache.getlines(file)

    def replay() -> None:
        try:
            attachment.attend(lambda: capture.replay(session))
        except ValueError as error:
            raise UsageError(f"{path}: {error}") from None

    debugger.navigator.sources.read = read_source
    debugger.claim_ctrl_c()
    between_prompts(debugger, entry, replay)
    report = _engine.Report()
    report.timing_only = capture.options.engine.timing_only
    report.merge(session.findings(None))
    report.merge(session.launches(0))
    report.merge(session.take_programs())
    attachment.end(report)
    problems = _report.write(report, options, Path.cwd())
    _terminal.say(report.describe(_terminal.wants_color(sys.stderr), not flags.quiet))
    if problems:
        raise UsageError("; ".join(problems))
    return report.status(False)
