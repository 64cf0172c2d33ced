"""The ways in from Python."""

import contextlib
import dataclasses
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pallas_sim import _engine, _options, _report, _run, _terminal
from pallas_sim._errors import UsageError, kinds_of
from pallas_sim._report import Record

_TURN_TIMEOUT_SECONDS = 60


class _Turns:
    """A run takes over JAX for the whole process, so the runs of several threads take turns."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._taken = 0

    def __enter__(self) -> None:
        taken = self._taken
        while not self._lock.acquire(timeout=_TURN_TIMEOUT_SECONDS):
            if taken == self._taken:
                raise UsageError(
                    "another thread is inside simulate(), and a run covers the whole process: "
                    "enter simulate() once, and start the threads inside it"
                )
            taken = self._taken
        self._taken += 1

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_turns = _Turns()


@contextlib.contextmanager
def simulate(chip: _options.Path = "v6e", **options: Any) -> Iterator[_run.Run]:
    """Runs the JAX code inside the block on a simulated TPU slice.

    An error finding raises `jax.errors.JaxRuntimeError` from the call that launched the kernel.
    Other findings are printed when the block ends, and JAX is then as it was before.

    Args:
        chip: A chip's name, such as "v5p", or the path of a chip file.
        **options: The flags of `pallas-sim run`, with underscores: `devices`, `topology`, `seed`,
            `strict`, `numerics`, `witness`, `orders`, `timing_only`, `fill_nan`, `precision`,
            `advise`, `spin_budget`, `threads`, `label_prints`, `watchdog`, `report`, `sarif`,
            `trace`, `html`, `capture`, `coverage`, `trace_kernel`, `trace_devices` and
            `trace_window`. Also `allow`, a list of rules such as
            `{"kind": "race", "file": "k.py", "line": 31}`.

    Raises:
        UsageError: For a bad option, or a JAX that is not supported.
    """
    with start(_options.Options(chip=chip, **options), _run.Role.NESTED, names_rules=True) as run:
        yield run


@contextlib.contextmanager
def start(
    options: _options.Options, role: _run.Role, *, names_rules: bool, is_quiet: bool = False
) -> Iterator[_run.Run]:
    """`names_rules` says whether to print the allow rules that matched nothing.

    A quiet run prints nothing and draws no timeline unasked: its caller shows its findings.
    """
    in_notebook = "ipykernel" in sys.modules and not is_quiet
    with _turns, contextlib.ExitStack() as cleanup:
        if in_notebook and not options.html:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory())
            options = dataclasses.replace(options, html=Path(folder, "run.html"))
        simulation = _run.Simulation(options, Path.cwd(), role)
        run, process = _run.Run(simulation), os.getpid()
        try:
            yield run
        finally:
            try:
                simulation.close()
            finally:
                simulation.deliver()
            if simulation.problems:
                raise UsageError("; ".join(simulation.problems))
            if in_notebook and options.html:
                run._page = Path(options.html).read_text(encoding="utf-8")
        # `tune` hands a trial's findings to its caller.
        if os.getpid() == process and role is not _run.Role.PRIVATE and not is_quiet:
            # The outer run names the rules, since it may yet match them.
            _print_what_was_not_raised(simulation, names_rules and not simulation.is_inside_another)


def _print_what_was_not_raised(simulation: _run.Simulation, names_rules: bool) -> None:
    report = simulation.report()
    for finding in report.findings:
        is_known = finding.nested or (finding.is_error and simulation.was_raised(finding))
        if not finding.allowed and not is_known:
            _terminal.say(finding.describe(_terminal.wants_color(sys.stderr)) + "\n")
    if not names_rules:
        report.drop_rules()
    if simulation.options.coverage:
        _terminal.say("\n".join(_engine.coverage_summary(report)))
    for caution in report.cautions():
        _terminal.say(caution)


@contextlib.contextmanager
def expect_finding(kind: str, *, match: str = "") -> Iterator[list[Record]]:
    """Asserts that the block causes a finding, which then counts as allowed.

    It works inside `simulate()`, under `pallas-sim run` and under `pytest --pallas-sim`.

    Args:
        kind: The finding's kind, such as "race".
        match: A regular expression to search for in the finding's text.

    Yields:
        A list, which holds the matching findings after the block.
    """
    __tracebackhide__ = True
    if kind not in _engine.finding_kinds():
        raise UsageError(f"unknown kind {kind!r}: use {', '.join(_engine.finding_kinds())}")
    if not _run.active:
        raise UsageError("expect_finding needs a run: use simulate(), or pytest --pallas-sim=CHIP")
    from jax.errors import JaxRuntimeError

    simulation = _run.active[-1]
    simulation.keep(simulation.take_findings())
    matches: list[Record] = []
    raised = None
    try:
        yield matches
    except JaxRuntimeError as error:
        raised = error
    finally:
        taken = simulation.take_findings()
        findings = taken.findings
        for finding in findings:
            if finding.kind == kind and re.search(match, finding.describe(False) + "\n"):
                matches.append(_report.record(finding))
                finding.allowed = True
        taken.findings = findings
        simulation.keep(taken)
    others = [finding for finding in findings if not finding.allowed and not finding.nested]
    if not matches:
        wanted = f"a {kind} finding" + (f" that matches {match!r}" if match else "")
        got = "\n\n".join(finding.describe(False) for finding in others)
        raise AssertionError(
            f"expected {wanted}, but got " + (f"\n{got}" if got else "none")
        ) from raised
    is_ours = kind in kinds_of(raised) and not any(finding.is_error for finding in others)
    if raised is not None and not is_ours:
        raise raised
