"""`pallas-sim debug --dap`: the debugger for an editor. Each `on_NAME` answers the request NAME."""

import argparse
import contextlib
import os
import queue
import re
import threading
from collections.abc import Callable
from typing import Any

from pallas_sim import _cli, _terminal
from pallas_sim._debug import breakpoints, command, errors, steps
from pallas_sim._debug.breakpoints import Breakpoint, Watchpoint
from pallas_sim._debug.commands import Commands, GoOn
from pallas_sim._debug.debugger import Debugger, Quit
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.navigator import Cause, Halt
from pallas_sim._debug.protocol import Connection, Message
from pallas_sim._debug.source import Sources
from pallas_sim._debug.views import PROGRAM, Views
from pallas_sim._errors import UsageError

_CAPABILITIES = dict.fromkeys(
    (
        "supportsConfigurationDoneRequest",
        "supportsConditionalBreakpoints",
        "supportsHitConditionalBreakpoints",
        "supportsFunctionBreakpoints",
        "supportsDataBreakpoints",
        "supportsEvaluateForHovers",
        "supportsExceptionInfoRequest",
        "supportsStepBack",
        "supportsTerminateRequest",
    ),
    True,
)
# The requests that move the run, and the console's commands for them.
_MOVES = {
    "continue": "continue",
    "next": "next",
    "stepIn": "step",
    "stepOut": "return",
    "stepBack": "reverse-next",
    "reverseContinue": "reverse-continue",
}
_ENDINGS = ("disconnect", "terminate")
_WHILE_RUNNING = ("threads", "pause", "source", *_ENDINGS)


def serve(flags: argparse.Namespace) -> int:
    if flags.script or flags.module or flags.commands:
        raise UsageError("with --dap, the editor's launch request names the program")
    return Adapter().serve()


class Adapter:
    def __init__(self) -> None:
        self._connection = Connection()
        self._debugger = Debugger(Sources())
        self._debugger.front = self
        self._navigator = self._debugger.navigator
        self._views = Views(self._navigator)
        self._said: list[str] = []
        self._commands = Commands(self._navigator, self._said.append, self._announce)
        self._requests = queue.SimpleQueue[Message]()
        # Requests are answered on the program's thread. While that runs, it is the reader's turn.
        self._turn = threading.Lock()
        self._is_running = False
        self._flags: argparse.Namespace | None = None
        self._stops_on_entry = self._is_configured = self._has_left = False
        self._halt: Halt | None = None
        # The points of each request that sets some: by file, or "function", or "data".
        self._groups: dict[str, list[Breakpoint | Watchpoint]] = {}
        self._watchable: dict[str, Callable[[], Watchpoint]] = {}

    def serve(self) -> int:
        threading.Thread(target=self._read, name="pallas-sim requests", daemon=True).start()
        status = 0
        with contextlib.suppress(Quit):
            while self._flags is None or not self._is_configured:
                with contextlib.suppress(GoOn):
                    self._handle(self._requests.get())
            status = self._run(self._flags)
        self._connection.end_output()
        self._is_running = False
        if self._flags is not None:
            self._connection.event("exited", exitCode=int(status))
        self._connection.event("terminated")
        while not self._has_left:
            with contextlib.suppress(Quit, GoOn):
                self._handle(self._requests.get())
        return 0

    def _run(self, flags: argparse.Namespace) -> int:
        try:
            return command.run(self._debugger, flags, "")
        except UsageError as error:
            _terminal.say(f"pallas-sim: {error}")
            return _cli.Status.USAGE
        except KeyboardInterrupt:
            return _cli.Status.INTERRUPTED

    def _read(self) -> None:
        for request in self._connection.requests():
            self._receive(request)
        self._receive({"seq": 0, "command": "disconnect"})

    def _receive(self, request: Message) -> None:
        name = request["command"]
        if name == "pause" and self._navigator.moving is not None:
            self._debugger.pause()
        with self._turn:
            if not self._is_running:
                self._requests.put(request)
            elif name in _ENDINGS:
                self._requests.put(request)
                self._debugger.end_soon()
            else:
                self._handle(request)
                self._debugger.look_again()

    def _handle(self, request: Message) -> None:
        name, arguments = request["command"], request.get("arguments") or {}
        method = getattr(self, "on_" + re.sub("[A-Z]", lambda c: f"_{c[0].lower()}", name), None)
        try:
            if self._is_running and name not in _WHILE_RUNNING and not name.endswith("reakpoints"):
                raise Refusal("the program is running")
            if name in _MOVES:
                return self._move(request, arguments)
            if method is None and name not in _ENDINGS:
                raise Refusal(f"pallas-sim does not support the request `{name}`")
            body = method(arguments) if method else None
        except (GoOn, Quit):
            # The user has typed `c` or `q` into the editor's console.
            if name == "evaluate":
                self._connection.answer(request, {"result": "", "variablesReference": 0})
                self._connection.event("continued", threadId=PROGRAM, allThreadsContinued=True)
            raise
        except (Exception, SystemExit) as error:
            return self._connection.answer(request, error=errors.describe(error))
        if request["seq"]:
            self._connection.answer(request, body)
        if name == "initialize":
            self._connection.event("initialized")
        if name in _ENDINGS:
            self._has_left = name == "disconnect"
            raise Quit
        return None

    def _move(self, request: Message, arguments: Message) -> None:
        if self._halt is None:
            raise Refusal("the program has not stopped")
        if core := self._views.core_of(arguments["threadId"]):
            self._navigator.core, self._navigator.frame = core.id, 0
        name = request["command"]
        self._connection.answer(
            request, {"allThreadsContinued": True} if name == "continue" else {}
        )
        try:
            self._commands.run(_MOVES[name])
        except Refusal as refusal:
            self._announce(Halt(Cause.STEP, None, str(refusal)))

    def interact(self, halt: Halt) -> None:
        with self._turn:
            self._is_running = False
        try:
            self._stay(halt)
        except GoOn:
            pass
        finally:
            self._halt = self._navigator.place = None
            self._views.forget()
            self._commands.end_inquiry()
        if halt.cause is not Cause.EXIT:
            self._hand_over_to_reader()

    def _stay(self, halt: Halt) -> None:
        if halt.cause is Cause.ENTRY:
            self._commands.go(steps.into(None) if self._stops_on_entry else None)
        if halt.cause is Cause.EXIT and not (halt.is_failure and self._navigator.place):
            return
        if not self._debugger.is_ending:
            self._announce(halt)
        while True:
            self._handle(self._requests.get())

    def _hand_over_to_reader(self) -> None:
        with self._turn:
            self._is_running = True
            waiting = [self._requests.get() for _ in range(self._requests.qsize())]
        for request in waiting:
            self._receive(request)

    def _announce(self, halt: Halt) -> None:
        self._halt = halt
        self._views.forget()
        is_fault = halt.cause in (Cause.FINDING, Cause.EXIT)
        if halt.text and (halt.cause is not Cause.BREAKPOINT or "***" in halt.text):
            self._connection.event("output", category="console", output=f"{halt.text}\n")
        self._connection.event(
            "stopped",
            reason="exception" if is_fault else halt.cause.value,
            threadId=self._views.thread_of(self._navigator.core),
            allThreadsStopped=True,
            hitBreakpointIds=[point.number for point in halt.points],
            **({"text": halt.text.partition("\n")[0]} if is_fault else {}),
        )

    def note_placed(self, point: Breakpoint, moved: str) -> None:
        if moved:
            self._connection.event("output", category="console", output=f"{moved}.\n")
            changed = {**self._describe(point), "message": moved}
            self._connection.event("breakpoint", reason="changed", breakpoint=changed)

    def on_initialize(self, arguments: Message) -> Message:
        self._views.line_shift = 0 if arguments.get("linesStartAt1", True) else -1
        self._views.column_shift = 0 if arguments.get("columnsStartAt1", True) else -1
        return _CAPABILITIES

    def on_launch(self, arguments: Message) -> None:
        if self._flags is not None:
            raise Refusal("a program has been launched already")
        if not arguments.get("program") and not arguments.get("module"):
            raise Refusal("the launch configuration needs a `program` or a `module`")
        os.chdir(arguments.get("cwd") or ".")
        os.environ.update(arguments.get("env") or {})
        slice_ = [
            f"--{name}={arguments[name]}" for name in ("chip", "devices") if name in arguments
        ]
        target = ["-m", arguments["module"]] if arguments.get("module") else [arguments["program"]]
        words = [*slice_, *arguments.get("options", ()), *target, *arguments.get("args", ())]
        flags = _cli._parser().parse_args(["debug", *map(str, words)])
        _cli._script_of(flags)
        self._flags, self._stops_on_entry = flags, bool(arguments.get("stopOnEntry"))

    def on_configuration_done(self, _: Message) -> None:
        self._is_configured = True

    def on_pause(self, _: Message) -> None:
        if self._is_running:
            self._debugger.pause()

    def on_set_exception_breakpoints(self, _: Message) -> None:
        """It always stops at findings."""

    def on_set_breakpoints(self, arguments: Message) -> Message:
        file = arguments["source"].get("path") or arguments["source"]["name"]
        wanted = arguments.get("breakpoints") or [{"line": n} for n in arguments.get("lines", ())]
        shift = self._views.line_shift
        return self._replace(file, wanted, lambda one: Breakpoint(file, int(one["line"]) - shift))

    def on_set_function_breakpoints(self, arguments: Message) -> Message:
        wanted = arguments["breakpoints"]
        return self._replace("function", wanted, lambda one: Breakpoint(function=one["name"]))

    def on_data_breakpoint_info(self, arguments: Message) -> Message:
        expression, frame = arguments["name"], arguments.get("frameId")
        try:
            if reference := arguments.get("variablesReference"):
                expression, frame = self._views.expression_of(reference, expression)
            scope = self._views.turn_to(frame)
            held = scope.locate(expression)
            breakpoints.watch_of(expression, held)
        except Exception as error:
            return {"dataId": None, "description": errors.describe(error)}
        key = f"{expression} of {self._navigator.core}"
        self._watchable[key] = lambda: breakpoints.watch_of(expression, held)
        return {"dataId": key, "description": key, "accessTypes": ["write"]}

    def on_set_data_breakpoints(self, arguments: Message) -> Message:
        wanted = arguments["breakpoints"]
        return self._replace("data", wanted, lambda one: self._watchable[one["dataId"]]())

    def _replace(
        self, group: str, wanted: list[Message], make: Callable[[Message], Breakpoint | Watchpoint]
    ) -> Message:
        points, answers = self._navigator.points, []
        for old in self._groups.pop(group, ()):
            points.remove(old)
        for one in wanted:
            try:
                point = make(one)
                point.set_condition(one.get("condition") or "")
                point.ignored_hits = int(one.get("hitCondition") or 1) - 1
            except (SyntaxError, ValueError, KeyError) as error:
                answers.append({"verified": False, "message": errors.describe(error)})
                continue
            points.add(point)
            self._groups.setdefault(group, []).append(point)
            answers.append(self._describe(point))
        return {"breakpoints": answers}

    def _describe(self, point: Breakpoint | Watchpoint) -> Message:
        described: Message = {"id": point.number, "verified": True}
        if isinstance(point, Breakpoint) and not point.function:
            line = point.statements[-1].line if point.statements else point.line
            described["line"] = line + self._views.line_shift
        return described

    def on_threads(self, _: Message) -> Message:
        return {"threads": self._views.threads()}

    def on_stack_trace(self, arguments: Message) -> Message:
        frames = self._views.frames(arguments["threadId"])
        wanted = frames[arguments.get("startFrame", 0) :][: arguments.get("levels") or None]
        return {"stackFrames": wanted, "totalFrames": len(frames)}

    def on_scopes(self, arguments: Message) -> Message:
        return {"scopes": self._views.scopes(arguments["frameId"])}

    def on_variables(self, arguments: Message) -> Message:
        span = arguments.get("start", 0), arguments.get("count", 0)
        children = self._views.children(arguments["variablesReference"], *span)
        is_indexed = bool(children) and bool(re.fullmatch(r"\[\d+\]", children[0]["name"]))
        is_other_kind = arguments.get("filter") == ("named" if is_indexed else "indexed")
        return {"variables": [] if is_other_kind else children}

    def on_source(self, arguments: Message) -> Message:
        return {"content": self._views.text_of_source(arguments["sourceReference"])}

    def on_exception_info(self, _: Message) -> Message:
        text = self._halt.text if self._halt else ""
        return {"exceptionId": text.partition(":")[0], "description": text, "breakMode": "always"}

    def on_evaluate(self, arguments: Message) -> Message:
        """In the editor's console it takes the prompt's commands too, such as `why`."""
        text, frame = arguments["expression"].strip(), arguments.get("frameId", 0)
        scope = self._views.turn_to(frame)
        is_console = arguments.get("context", "repl") == "repl"
        if is_console and text not in scope.names() and self._commands.find(text):
            self._said.clear()
            self._commands.run(text)
            return {"result": "\n".join(self._said), "variablesReference": 0}
        value: Any = scope.execute(text) if is_console else scope.evaluate(text)
        fields = self._views.describe(value, f"({text})", frame)
        del fields["evaluateName"]
        return {"result": fields.pop("value"), **fields}
