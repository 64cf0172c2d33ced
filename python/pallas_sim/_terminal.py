"""A run in words."""

import collections
import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TextIO

from pallas_sim import _engine
from pallas_sim._report import Record, Report

_KERNELS_SHOWN = 8
_PROGRESS_AFTER_SECONDS = 2.0
_PROGRESS_PERIOD_SECONDS = 0.5
_TIMING_ONLY = (
    "timing only: outputs are NOT RESULTS. Not checked, unless it decides control flow or an "
    "address: uninitialized-read, check-failed, out-of-bounds for a load, output-revisited as an "
    "error, and whether racing writes differ"
)


def wants_color(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    """A user's name must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def describe_findings(findings: Iterable[Record], color: bool) -> list[str]:
    return [(finding.colored_text if color else finding.text).rstrip() for finding in findings]


def describe_kernels(kernels: Sequence[Record]) -> list[str]:
    """The longest launch of each of the kernels that took the most time."""
    by_name = collections.defaultdict(list)
    for launch in kernels:
        by_name[launch.name].append(launch)
    groups = sorted(by_name.values(), key=lambda group: -sum(launch.cycles for launch in group))
    paragraphs = []
    for group in groups[:_KERNELS_SHOWN]:
        text = max(group, key=lambda launch: launch.cycles).text.rstrip()
        repeats = f"\n  (the longest of {len(group):,} launches)" if len(group) > 1 else ""
        paragraphs.append(text + repeats)
    if rest := groups[_KERNELS_SHOWN:]:
        paragraphs.append(f"and {counted(len(rest), 'shorter kernel')}; --report has them all")
    return paragraphs


def unchecked_warning(report: Report) -> str | None:
    """Silence must not pass for a clean bill."""
    if report.interpreted:
        cause = f"{counted(report.interpreted, 'kernel')} went to JAX's own interpreter"
        cause += "; remove `interpret=`"
    else:
        cause = "the program launched no Pallas TPU kernel"
    if not report.kernels and not report.all_findings:
        return f"WARNING: no kernel reached the simulator, so NOTHING WAS CHECKED: {cause}"
    return f"WARNING: not every kernel was checked: {cause}" if report.interpreted else None


def summary(report: Report) -> str:
    kinds = collections.Counter(finding.kind for finding in report.findings)
    warnings = sum(finding.severity == "warning" for finding in report.findings)
    verdict = [
        *([counted(len(report.errors), "error")] if report.errors else []),
        *([counted(warnings, "warning")] if warnings else []),
        *([f"{kinds['not-simulated']} not simulated"] if kinds["not-simulated"] else []),
        *(["interrupted"] if kinds["interrupted"] else []),
    ] or ["no findings"]
    if report.allowed_count:
        verdict.append(f"{report.allowed_count} allowed")
    warning = unchecked_warning(report)
    if not report.kernels and not report.all_findings:
        return f"pallas-sim: {warning}"
    line = f"pallas-sim: {counted(len(report.kernels), 'launch')}, {', '.join(verdict)}"
    if report.timing_only:
        line += f"\npallas-sim: {_TIMING_ONLY}"
    return f"{line}\npallas-sim: {warning}" if warning else line


def describe(report: Report, color: bool, timing: bool = True) -> str:
    kernels = describe_kernels(report.kernels) if timing else []
    return "\n\n".join([*kernels, *describe_findings(report.findings, color), summary(report)])


class ProgressLine:
    """Shows a launch that takes long, if `stream` is a terminal."""

    def __init__(self, session: _engine.Session, stream: TextIO) -> None:
        self._stopped = threading.Event()
        # A thread that never ran would keep the session's memory, in a cycle through its target.
        self._thread: threading.Thread | None = None
        if _is_terminal(stream):
            self._thread = threading.Thread(target=self._show, args=(session, stream), daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread is not None:
            self._thread.join()

    def _show(self, session: _engine.Session, stream: TextIO) -> None:
        watched, since, shown = None, 0.0, ""
        while not self._stopped.wait(_PROGRESS_PERIOD_SECONDS):
            launches, kernel, cycles = session.progress()
            if (launches, kernel) != watched:
                watched, since = (launches, kernel), time.monotonic()
            seconds = time.monotonic() - since
            line = ""
            if kernel and seconds >= _PROGRESS_AFTER_SECONDS:
                line = f"pallas-sim: {printable(kernel)[:32]}, cycle {cycles:,}, {seconds:.0f} s"
            if line or shown:
                # The cursor goes back, so that the program's next line covers this one.
                print(f"\x1b[K{line}", end="\r", file=stream, flush=True)
            shown = line
        if shown:
            print("\x1b[K", end="", file=stream, flush=True)
