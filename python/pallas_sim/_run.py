"""One run of a program on one simulated slice."""

import atexit
import contextlib
import dataclasses
import enum
import html
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pallas_sim import _allow, _children, _endings, _engine, _jax, _report, _schedules, _terminal
from pallas_sim._errors import UsageError
from pallas_sim._options import Options
from pallas_sim._report import Record

if TYPE_CHECKING:
    from pallas_sim._debug.debugger import Debugger

# The command replaces it while a script runs.
_register_at_exit = atexit.register


class Role(enum.Enum):
    """What a run is to the one around it, in this process or in the parent, if there is one."""

    # The outer run shows its report, but keeps its own exit status.
    NESTED = enum.auto()
    # A child process, or a worker of pytest-xdist: its report is a part of the parent's.
    CHILD = enum.auto()
    WORKER = enum.auto()
    # One of `tune`'s trials, or `explore`'s first run: whoever asked for it takes its report.
    PRIVATE = enum.auto()


class Simulation:
    """JAX runs on the slice from when this is made until `close`. `deliver` must follow."""

    def __init__(self, options: Options, project: Path | None, role: Role = Role.NESTED) -> None:
        """`project` is the folder from which to look for pyproject.toml."""
        if role is Role.NESTED and _outer_run_counts_coverage():
            options = dataclasses.replace(options, _counts_coverage=True)
        self.options = options
        self.role = role
        # What the owner does with the report once its files are written.
        self.announce: Callable[[_engine.Report], None] = lambda _: None
        # Likewise when the process ends abruptly. It also turns the exit status into the final one.
        self.announce_abruptly: Callable[[_engine.Report, int], int] = _print_report
        # It sees each launch before the report does, of child processes and nested runs too.
        self.note_launches: Callable[[_engine.Report], None] = lambda _: None
        self.owns_process = False
        # Outputs that could not be written.
        self.problems: list[str] = []
        self._allowed = (_allow.project_rules(project) if project else []) + _allow.check_rules(
            options.allow, "allow"
        )
        self._extra_rules: Sequence[_engine.AllowRule] = ()
        # What has been taken from the session and the children, and from the runs inside this one.
        self._own = _engine.Report()
        self._nested = _engine.Report()
        self._launches_taken = 0
        self._keys_seen: set[str] = set()
        self._hashes: list[_schedules.ResultHash] = []
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._folder = Path.cwd()
        self._concluded = self._delivered = False

        _report.check_writable([options.report, options.sarif, options.coverage])
        session_options = options.for_session()
        session_options.policy = self.policy()
        self._other_seeds = None
        if options._schedules > 1:
            self._other_seeds = _schedules.OtherSeeds(session_options.capture_path)
            session_options.capture_path = self._other_seeds.capture_path
        try:
            is_debugged = debuggers and role is Role.NESTED
            self._debugged = debuggers[-1].open_session(session_options) if is_debugged else None
            self.session = (
                self._debugged.session if self._debugged else _engine.open_session(session_options)
            )
        except ValueError as error:
            raise UsageError(str(error)) from None
        if options._lineage is not None:
            options._lineage.belong_to(self.session)
        self._target = _jax.Target(
            self.session,
            custom_chip=options.has_chip_file,
            rounds_f32=options.precision == "device-all",
            xla_parity=bool(options.xla_parity),
        )
        self._target.follows_undefined = not options._no_checks
        self._target.fills_nan = bool(options.fill_nan)
        self._target.is_strict = bool(options.strict)
        self._target.is_timing_only = bool(options.timing_only)
        self._target.notes_variables = role is Role.NESTED and bool(debuggers or options.capture)
        if self._debugged is not None:
            self._target.attend, self._debugged.settle = self._debugged.attend, self._target.settle
        self._chip_name = self._target.chip.name
        self.slice = (
            f"{_terminal.counted(len(self._target.places), 'device')} of {self._chip_name}"
            f" ({self.session.topology()})"
        )
        self._outer = active[-1] if active and role is Role.NESTED else None
        self._parent = None
        if role is not Role.PRIVATE and self._outer is None:
            self._parent = _children.Parent.find(options._worker)
        with contextlib.ExitStack() as undo:
            self._children = None
            if role in (Role.NESTED, Role.WORKER):
                self._children = _children.Children(self._options_for_children())
                undo.callback(self._children.close)
            _jax.attach(self._target)
            undo.pop_all()
        self._target.around_program = self._around_program
        self._raised = self._target.raised
        self._progress = _terminal.ProgressLine(self.session, sys.stderr)
        active.append(self)
        _endings.watch(self)
        if debuggers:
            self._progress.stop()
            debuggers[-1].claim_ctrl_c()

    def _options_for_children(self) -> dict[str, Any]:
        return {**self.options.for_children(), "rules": self._allowed, "name": self._chip_name}

    def policy(self) -> _engine.FindingPolicy:
        rules = [*map(_allow.to_engine, self._allowed), *self._extra_rules]
        return _engine.FindingPolicy(bool(self.options.strict), rules)

    @property
    def is_inside_another(self) -> bool:
        return self._outer is not None

    @contextlib.contextmanager
    def _around_program(self) -> Iterator[None]:
        reports_at_once = self.role is Role.CHILD and self._parent is not None
        if reports_at_once and self._parent:
            self._parent.note_busy()
        try:
            yield
        finally:
            _endings.wait_if_terminating()
            if reports_at_once:
                self.keep(self.take_findings(settles=False))
                self.send_to_parent()

    def gather(self) -> None:
        """Takes the new launches, and what the children have reported."""
        with self._lock:
            if not self._concluded:
                self._gather()

    def _gather(self) -> None:
        launches = self.session.launches(self._launches_taken)
        self._launches_taken += launches.launch_count
        launches.interpreted, self._target.interpreted = self._target.interpreted, 0
        self._own.merge(self._noted(launches))
        self._own.merge(self.session.take_programs())
        if self.options._counts_coverage:
            self._own.merge(_engine.take_coverage(self.session))
        if self._children is not None:
            self._own.merge(self._noted(self._children.collect()))

    def _noted(self, report: _engine.Report) -> _engine.Report:
        self.note_launches(report)
        return report

    def report(self, *, with_nested: bool = True) -> _engine.Report:
        """Everything so far."""
        with self._lock:
            self.gather()
            report = _engine.Report()
            report.timing_only = bool(self.options.timing_only)
            report.merge(self._own)
            if not self._concluded:
                self._target.settle()
                report.merge(self.session.findings(None))
            if with_nested:
                report.merge(self._nested)
            return report

    def take_findings(self, *, settles: bool = True) -> _engine.Report:
        """Those since the last call, of child processes too.

        They stay in the report only if they are given to `keep`.
        `settles` is for `Target.settle`.
        """
        with self._lock:
            if settles and not self._concluded:
                self._target.settle()
            report = _engine.Report() if self._concluded else self.session.findings(self.policy())
            self._keys_seen.update(finding.key for finding in report.findings)
            if self._children is not None and not self._concluded:
                report.merge(self._noted(self._children.collect()))
            return report

    def take_nested(self) -> _engine.Report:
        """What the runs inside this one have reported since the last call."""
        with self._lock:
            report, self._nested = self._nested, _engine.Report()
            return report

    def keep_nested(self, report: _engine.Report) -> None:
        with self._lock:
            self._nested.merge(report)

    def keep(self, report: _engine.Report) -> None:
        with self._lock:
            self._own.merge(report)

    def edit_findings(self, edit: Callable[[_engine.Finding], None], *, own: bool = True) -> None:
        """Changes those that have been kept, or only those of nested runs."""
        with self._lock:
            for report in (self._own, self._nested) if own else (self._nested,):
                findings = report.findings
                for finding in findings:
                    edit(finding)
                report.findings = findings

    def allow_also(self, rules: Sequence[_engine.AllowRule]) -> None:
        """Replaces the rules of the last call."""
        self._extra_rules = rules
        self.keep(self.take_findings())

    def was_raised(self, finding: _engine.Finding) -> bool:
        """Whether the program got an exception for it."""
        return not finding.origin and finding.kind in self._raised

    def forget_raised(self) -> None:
        self._raised.clear()

    def send_to_parent(self) -> None:
        """Hands over all that has been kept, if this is a part of a run in the parent process."""
        with self._lock:
            if self._parent is None or self.role is Role.NESTED:
                return
            self.gather()
            report, self._own = self._own, _engine.Report()
            report.merge(self._nested)
            self._nested = _engine.Report()
            if self.role is Role.CHILD:
                _as_from_child(report)
            self._parent.send(report)

    def close(self) -> None:
        """Restores JAX, makes the last checks, and writes the timelines."""
        if self not in active:
            return
        active.remove(self)
        self._progress.stop()
        try:
            self._conclude()
        finally:
            _jax.detach(self._target)

    def _conclude(self) -> None:
        with self._lock:
            if self._concluded:
                return
            self._target.settle()
            self.problems += _report.attempt(self.session.finish)
            self._hashes = self.session.result_hashes()
            self.keep(self.take_findings())
            self.gather()
            if self._debugged is not None:
                self._debugged.end(self._own)
            self._concluded = True
            if self._children is not None:
                self._own.merge(self._children.close())
            try:
                if self._other_seeds is not None:
                    if self.role is Role.NESTED:
                        self.edit_findings(_schedules.name_seed)
                    self._other_seeds.add_to(self._own, self.as_first_run(), self.problems)
            finally:
                self.send_to_parent()
                if self.role is Role.NESTED:
                    self._send_outwards()
                if self._parent is not None:
                    self._parent.close()

    def as_first_run(self) -> _schedules.FirstRun:
        """It must have been closed."""
        return _schedules.FirstRun(self.options, self.policy(), self._hashes, self._keys_seen)

    def _send_outwards(self) -> None:
        report = self.report()
        if self._outer is not None:
            report.set_origin(self._beside(self._outer._options_for_children()), True)
            with self._outer._lock:
                self._outer._nested.merge(self._outer._noted(report))
        elif self._parent is not None:
            report.set_origin(self._beside(self._parent.options), True)
            self._parent.send(report)

    def _beside(self, outer: Mapping[str, Any]) -> str:
        """This run in words, with what sets it apart from the outer one."""
        parts = ["a nested run"]
        if self._chip_name != outer["name"]:
            parts.append(f"on {self._chip_name}, not {outer['name']}")
        if bool(self.options.strict) != bool(outer["strict"]):
            parts.append("that is strict" if self.options.strict else "that is not strict")
        if self.options.timing_only and not outer["timing_only"]:
            parts.append("that is timing only")
        return f"{parts[0]} {', '.join(parts[1:])}".strip()

    def deliver(self) -> None:
        """Writes the report's files and announces it. What fails is added to `problems`."""
        try:
            self._deliver(self.announce)
        finally:
            _endings.release(self)
            if debuggers:
                debuggers[-1].claim_ctrl_c()
            if os.getpid() == self._process:
                # A run that is over keeps no memory but its report's.
                del self._target, self.session, self._debugged

    def _deliver(self, announce: Callable[[_engine.Report], object]) -> None:
        with self._lock:
            if self._delivered or os.getpid() != self._process:
                return
            self._delivered = True
            report = self.report()
            try:
                self.problems += _report.write(report, self.options, self._folder)
            finally:
                announce(report)

    def end_abruptly(self, status: int, unchecked: str = "") -> int:
        # Another thread may be in a long launch, and the process must not wait for that.
        if self.session.progress()[1]:
            self.session.interrupt()
        if self._debugged is not None:
            self._debugged.live.set_steered(False)
        if unchecked and self.role is not Role.CHILD:
            self._own.not_checked |= {unchecked}
        self._conclude()
        statuses = [status]
        if self.role is Role.NESTED:
            self._deliver(lambda report: statuses.append(self.announce_abruptly(report, status)))
            for problem in self.problems:
                _terminal.say(f"pallas-sim: {problem}")
        return statuses[-1]


def _outer_run_counts_coverage() -> bool:
    if active:
        return active[-1].options._counts_coverage
    return bool((_children.Parent.options_of_run() or {}).get("_counts_coverage"))


def _print_report(report: _engine.Report, status: int) -> int:
    _terminal.say(report.describe(_terminal.wants_color(sys.stderr), False))
    return status


def _as_from_child(report: _engine.Report) -> None:
    """A parent may well end its children with a signal, which does not interrupt its own run."""
    findings = report.findings
    if any(record.sites for record in _report.records(findings) if record.kind == "interrupted"):
        report.not_checked |= {"a child process was ended in the middle of a kernel"}
    report.findings = [finding for finding in findings if finding.kind != "interrupted"]
    report.set_origin("a child process", False)


# The last one is the one that JAX runs on.
active: list[Simulation] = []
# The last one takes each run that begins.
debuggers: list["Debugger"] = []
# A forked child never frees its parent's runs, whose threads it does not have.
_inherited: list[Simulation] = []


def join_parent() -> None:
    """Makes this process a part of its parent's run, unless it has a run of its own."""
    options = _children.Parent.options_of_run()
    if active or options is None:
        return
    rules = options.pop("rules")
    del options["name"]
    simulation = Simulation(Options(**options), None, Role.CHILD)
    simulation.allow_also(list(map(_allow.to_engine, rules)))

    @_register_at_exit
    def leave() -> None:
        if simulation in active:
            simulation.close()
            simulation.deliver()


def _after_fork() -> None:
    if not active:
        return
    follows = active[-1].role is not Role.PRIVATE
    for simulation in active:
        simulation._target.require_usable = _refuse_after_fork
        if simulation._parent is not None:
            simulation._parent.close()
    _inherited.extend(active)
    active.clear()
    debuggers.clear()
    _endings.forget_all()
    if follows and not _jax.has_started_xla():
        join_parent()


def _refuse_after_fork() -> None:
    text = (
        "a process that was forked after JAX had been used cannot run kernels, since XLA's threads "
        'are gone: start it with the method "spawn"'
    )
    _children.tell_parent_of_unchecked(text)
    raise UsageError(text)


os.register_at_fork(after_in_child=_after_fork)


class Run:
    """What `simulate()` gives. It can be read during the run and after it."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._launches: list[Record] = []
        self._page: str | None = None

    @property
    def findings(self) -> list[Record]:
        """The report's findings. Each is a dict, whose keys are also attributes."""
        findings = self._simulation.report(with_nested=False).findings
        return _report.records(finding for finding in findings if not finding.nested)

    @property
    def kernels(self) -> list[Record]:
        """The report's entry for each launch. Each is a dict, whose keys are also attributes."""
        report = self._simulation.report(with_nested=False)
        self._launches += _report.launch_records(report, len(self._launches))
        return list(self._launches)

    @property
    def program(self) -> Record:
        """The report's `program`: the time of whole programs, with XLA's ops around the kernels."""
        return _report.program_record(self._simulation.report(with_nested=False))

    def __str__(self) -> str:
        return self._simulation.report().describe(False, True)

    def __repr__(self) -> str:
        return f"<{self._simulation.report().summary()}>"

    def _repr_html_(self) -> str:
        text = f"<pre>{html.escape(str(self))}</pre>"
        if self._page is None:
            return text
        frame = 'sandbox="allow-scripts" style="width:100%;height:600px;border:0"'
        return f'{text}<iframe {frame} srcdoc="{html.escape(self._page)}"></iframe>'
