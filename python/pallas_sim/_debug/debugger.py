"""Holds the program's launches for a front end, which is the console or the editor's adapter."""

import contextlib
import dataclasses
import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from pallas_sim import _engine, _report, _run
from pallas_sim._debug import conditions, native
from pallas_sim._debug.breakpoints import Breakpoint
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.kernels import Kernel
from pallas_sim._debug.navigator import Cause, Halt, Navigator
from pallas_sim._debug.places import PATIENCE_SECONDS, Episode, Place
from pallas_sim._debug.source import Sources

# What the copies of launches' inputs may take: those of the last, and those of all before it.
_MOST_BYTES_OF_LAST = 1 << 30
_MOST_BYTES_OF_EARLIER = 64 << 20
_MOST_EPISODES = 64


class Quit(SystemExit):
    """The user ends the program."""


class FrontEnd(Protocol):
    def interact(self, halt: Halt) -> None:
        """Returns when the program is to go on, or raises Quit."""

    def note_placed(self, point: Breakpoint, moved: str) -> None: ...


@dataclasses.dataclass(eq=False)
class Attachment:
    """The debugger's hold on one session."""

    debugger: "Debugger"
    live: native.LiveRun
    session: _engine.Session
    kernels: dict[int, Kernel] = dataclasses.field(default_factory=dict)
    # See Target.settle.
    settle: Callable[[], None] = lambda: None

    def attend[T](self, program: Callable[[], T]) -> T:
        return self.debugger.attend(self, program)

    def end(self, report: _engine.Report) -> None:
        """A program that the user has ended was not interrupted, but is not all checked either."""
        self.debugger.attachments.remove(self)
        self.debugger.note_late(report)
        if self.debugger.has_quit:
            report.findings = [one for one in report.findings if one.kind != "interrupted"]
            report.not_checked |= {"the rest of the program, which the debugger has ended"}


class _Outcome[T]:
    """A program on a thread of its own. A future would put its frames into tracebacks."""

    def __init__(self, program: Callable[[], T]) -> None:
        self._program = program
        self._value: T
        self._error: BaseException | None = None
        self.is_known = threading.Event()

    def start(self, then: Callable[[], None]) -> None:
        def run() -> None:
            try:
                self._value = self._program()
            except BaseException as error:
                self._error = error
            self.is_known.set()
            then()

        threading.Thread(target=run, name="pallas-sim program", daemon=True).start()

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value


class Debugger:
    front: FrontEnd

    def __init__(self, sources: Sources) -> None:
        self.navigator = Navigator(sources, lambda *placed: self.front.note_placed(*placed))
        self.has_quit = self.is_ending = False
        # What is raised in the program when the user quits.
        self.quit_error: Callable[[], BaseException] = Quit
        # One thread at a time talks to the user.
        self._turn = threading.RLock()
        self._talker: threading.Thread | None = None
        # Those of the runs that have not ended, and those of the programs that are running.
        self.attachments: list[Attachment] = []
        self._running: list[Attachment] = []
        self._wants_pause = False
        self._told_findings: set[object] = set()
        self._late_findings: list[dict[str, Any]] = []

    def open_session(self, options: _engine.SessionOptions) -> Attachment:
        live = native.LiveRun(_MOST_BYTES_OF_LAST)
        live.debug(options)
        self.attachments.append(Attachment(self, live, _engine.open_session(options)))
        return self.attachments[-1]

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Takes over the runs that begin, Ctrl-C, and `breakpoint()` in kernels."""
        handler, hook = signal.getsignal(signal.SIGINT), sys.breakpointhook

        def on_breakpoint(*args: Any, **kwargs: Any) -> Any:
            return None if self._break_in_kernel() else hook(*args, **kwargs)

        sys.breakpointhook = on_breakpoint
        _run.debuggers.append(self)
        try:
            yield
        finally:
            _run.debuggers[:] = [other for other in _run.debuggers if other is not self]
            sys.breakpointhook = hook
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, handler)

    def claim_ctrl_c(self) -> None:
        """Each run takes it when it begins and ends, to stop for good."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._on_ctrl_c)

    def _break_in_kernel(self) -> bool:
        frames = sys.modules.get("pallas_sim._jax.frames")
        if frames is None or not frames.is_in_kernel():
            return False
        caller, points = sys._getframe(2), self.navigator.points
        where = caller.f_code.co_filename, caller.f_lineno
        if where not in [(point.file, point.line) for point in points.breakpoints]:
            points.add(Breakpoint(*where))
        return True

    def _on_ctrl_c(self, *_: object) -> None:
        if self.navigator.moving is not None:
            self.navigator.moving.pause()
        elif self._talker is threading.current_thread() or self.has_quit:
            raise KeyboardInterrupt
        elif not self._running:
            self.halt_outside(Halt(Cause.PAUSE, None, "Interrupted, outside any kernel."))
        elif self._wants_pause:
            # XLA's own ops cannot be paused, and may take long.
            raise KeyboardInterrupt
        else:
            self.pause()

    def pause(self) -> None:
        """Any thread may call it. The run halts at the next line of a kernel."""
        self._wants_pause = True
        if (replay := self.navigator.moving) is not None:
            replay.pause()
        self.look_again()

    def look_again(self) -> None:
        """Any thread may call it. The running kernel learns of new breakpoints."""
        for attachment in list(self._running):
            attachment.live.pause()

    def end_soon(self) -> None:
        """Any thread may call it. The front end gets its turn, wherever the program is."""
        self.is_ending = True
        if self._running:
            self.pause()
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def forget_history(self) -> None:
        self.navigator.history.clear()
        self._told_findings.clear()

    def halt_outside(self, halt: Halt) -> None:
        """Prompts while no kernel runs. What has run can still be looked at."""
        with self._turn:
            navigator = self.navigator
            if halt.cause is Cause.EXIT and navigator.history:
                try:
                    navigator.show_end_of(navigator.history[-1])
                except Refusal as refusal:
                    halt.text += f"\n*** {refusal}"
            try:
                self._interact(halt)
            except Quit:
                self.has_quit = halt.cause is not Cause.EXIT
                raise self.quit_error() from None

    def _interact(self, halt: Halt) -> None:
        self._talker, self._wants_pause = threading.current_thread(), False
        try:
            self.front.interact(halt)
        finally:
            self._talker = None
            # A replay reads the live launch's inputs, so it has to end before that does.
            self.navigator.place = None

    def attend[T](self, attachment: Attachment, program: Callable[[], T]) -> T:
        """Runs a program with kernels on another thread, and deals with its stops on this one."""
        if self._talker is threading.current_thread():
            raise Refusal("no kernel can be launched from the prompt")
        if self.has_quit:
            raise self.quit_error()
        live, outcome = attachment.live, _Outcome(program)
        self._running.append(attachment)
        live.set_steered(True)
        if self._wants_pause:
            live.pause()
        try:
            outcome.start(live.wake)
            while not outcome.is_known.is_set():
                self._serve(attachment)
        except BaseException as error:
            self.has_quit = isinstance(error, Quit)
            attachment.session.interrupt()
            live.set_steered(False)
            outcome.is_known.wait()
            raise self.quit_error() if self.has_quit else error from None
        finally:
            self._running.remove(attachment)
            if attachment not in self._running:
                live.set_steered(False)
        self.halt_at_late_findings(settles=False)
        if self._wants_pause and not self._running:
            self.halt_outside(Halt(Cause.PAUSE, None, "Interrupted, outside any kernel."))
        return outcome.result()

    def _serve(self, attachment: Attachment) -> None:
        if not self._turn.acquire(timeout=PATIENCE_SECONDS):
            return
        try:
            stop = attachment.live.wait(PATIENCE_SECONDS)
            if stop is not None:
                self._deal_with(attachment, stop)
        finally:
            self._turn.release()

    def _deal_with(self, attachment: Attachment, stop: native.Stop) -> None:
        navigator, live = self.navigator, attachment.live
        episode = self._episode_of(attachment, stop)
        episode.last_moment = stop.moment
        if stop.reason is not native.Reason.finding:
            episode.is_after_round = stop.reason is native.Reason.round_end
        place = Place(episode, live, stop)
        if stop.reason is native.Reason.finding:
            halt = self._halt_for_finding(live, place)
        elif stop.reason is native.Reason.round_begin:
            halt = None
        else:
            halt = navigator.judge(place, navigator.step, is_paused=self._wants_pause)
        if halt is not None:
            navigator.present, navigator.present_halt = place, halt
            try:
                navigator.arrive(place, halt)
                if halt.cause is Cause.FINDING:
                    self._seek_finding(live, place, halt)
                self._interact(halt)
            finally:
                navigator.place = navigator.present = navigator.present_halt = None
        live.resume(navigator.goal(episode, native.NEVER, navigator.step))

    def _episode_of(self, attachment: Attachment, stop: native.Stop) -> Episode:
        history, recording = self.navigator.history, attachment.live.recording()
        episode = next((one for one in reversed(history) if one.recording is recording), None)
        if episode is not None and stop.reason not in _BETWEEN_MOMENTS:
            return episode
        episode = episode or Episode(attachment.session, recording)
        episode.devices.update(core.id.device for core in attachment.live.cores())
        for compiled in recording.kernels():
            if compiled.number not in attachment.kernels:
                attachment.kernels[compiled.number] = Kernel(compiled, self.navigator.sources)
            episode.kernels[compiled.number] = attachment.kernels[compiled.number]
        earlier = [one for one in history if one is not episode and one.last_moment]
        del earlier[: max(len(earlier) - _MOST_EPISODES, 0)]
        while sum(one.recording.bytes for one in earlier) > _MOST_BYTES_OF_EARLIER:
            del earlier[0]
        history[:] = [*(one for one in earlier if not one.recording.is_lost), episode]
        return episode

    def _news_of(self, findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """One that is allowed, or that the log folds into an earlier one, is no reason to halt."""
        new = [
            f for f in findings if not f.get("allowed") and _key_of(f) not in self._told_findings
        ]
        self._told_findings.update(map(_key_of, new))
        return new

    def _halt_for_finding(self, live: native.LiveRun, place: Place) -> Halt | None:
        new = self._news_of(json.loads(live.findings()))
        core, _, _, place.cycle = live.place_of_finding()
        text = "\n".join(finding["text"] for finding in new).rstrip()
        return Halt(Cause.FINDING, core, text) if new else None

    def _seek_finding(self, live: native.LiveRun, present: Place, halt: Halt) -> None:
        """Some findings show only later, as a NaN does. The run then goes back to their line."""
        core, lines, grid_step, cycle = live.place_of_finding()
        state = live.core(core) if core else None
        if core and state and lines and (state.statement < 0 or state.cycle != cycle):
            in_step = conditions.at_grid_step(grid_step)
            self._go_back(halt, present.episode.find(core, lines[0], in_step, cycle), core)

    def _go_back(self, halt: Halt, place: Place | None, core: native.CoreId) -> None:
        if place is not None:
            halt.text += "\nThe run has gone back to that line."
            self.navigator.show(place, core)
            self.navigator.stands_for_present = True

    def halt_at_late_findings(self, *, settles: bool) -> None:
        """Some come between launches, as when undefined data reaches the program's results.

        `settles` says that the program will not slice or mask its results any more.
        """
        if self._running or self.has_quit:
            return
        for attachment in self.attachments:
            if settles:
                attachment.settle()
            self.note_late(attachment.session.findings(None))
        late, self._late_findings = self._late_findings, []
        for finding in late:
            halt = Halt(Cause.FINDING, None, finding["text"].rstrip())
            with contextlib.suppress(Refusal):
                self._seek_late_finding(finding, halt)
            self.halt_outside(halt)

    def note_late(self, report: _engine.Report) -> None:
        records = _report.records(one for one in report.findings if not one.origin)
        self._late_findings += self._news_of([one for one in records if one.kind != "interrupted"])

    def _seek_late_finding(self, finding: dict[str, Any], halt: Halt) -> None:
        """Goes to the first pass through its line, in the last launch of its kernel."""
        for episode in reversed(self.navigator.history):
            if finding["kernel"] in [kernel.name for kernel in episode.kernels.values()]:
                self.navigator.show_end_of(episode)
                cores = self.navigator.require_place().cursor.cores()
                for site in finding["sites"][:1]:
                    for id in (core.id for core in cores if str(core.id) == site["core"]):
                        self._go_back(halt, episode.find(id, (site["file"], site["line"])), id)
                return


def _key_of(finding: dict[str, Any]) -> object:
    lines = frozenset((site["file"], site["line"]) for site in finding["sites"][:2])
    return finding["kind"], lines or finding["message"]


_BETWEEN_MOMENTS = (native.Reason.round_begin, native.Reason.finding)
