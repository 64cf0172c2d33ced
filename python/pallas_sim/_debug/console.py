"""The prompt, with pdb's habits."""

import collections
import contextlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from pallas_sim import _terminal
from pallas_sim._debug import errors
from pallas_sim._debug.breakpoints import Breakpoint
from pallas_sim._debug.commands import Commands, GoOn
from pallas_sim._debug.debugger import Quit
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.navigator import Cause, Halt, Navigator

PROMPT = "(pallas-sim) "
_MOVES = ("continue", "step", "next", "return", "until", "end", "quit")
_DEEPEST_ALIASES = 20


class Console(Commands):
    def __init__(self, navigator: Navigator, commands: Iterable[str]) -> None:
        super().__init__(navigator, self._print, self._show_halt)
        self._queue = collections.deque(commands)
        self._last_line = ""
        self._aliases: dict[str, str] = {}
        # Each expression, with the text that it had last.
        self._displays: dict[str, str] = {}
        self._streams = sys.stdin, sys.stdout
        self._completions: list[str] = []
        # pytest has to let go of the terminal meanwhile.
        self.with_terminal: Callable[[], contextlib.AbstractContextManager[None]] = (
            self._with_own_streams
        )

    @contextlib.contextmanager
    def _with_own_streams(self) -> Iterator[None]:
        """The program may have redirected them."""
        _terminal.flush_output()
        programs = sys.stdin, sys.stdout
        sys.stdin, sys.stdout = self._streams
        try:
            yield
        finally:
            sys.stdin, sys.stdout = programs

    def _print(self, text: str) -> None:
        lines = ("\t".join(map(_terminal.printable, one.split("\t"))) for one in text.split("\n"))
        _terminal.say("\n".join(lines), sys.stdout)

    def note_placed(self, _: Breakpoint, moved: str) -> None:
        if moved:
            with self.with_terminal():
                self.say(f"{moved}.")

    def interact(self, halt: Halt) -> None:
        with self.with_terminal(), self._completing():
            try:
                self._guarded(lambda: self._show_halt(halt))
                while True:
                    self._guarded(lambda: self._run_line(self._next_line()))
            except GoOn:
                return
            finally:
                self.end_inquiry()

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Quit:
            raise
        except KeyboardInterrupt:
            self._queue.clear()
            self.say("\n--KeyboardInterrupt--")
        except (Exception, SystemExit) as error:
            self.say(f"*** {errors.describe(error)}")

    def _next_line(self) -> str:
        if self._queue:
            return self._queue.popleft()
        line = self._read(PROMPT).strip()
        if line:
            # An empty line goes on listing.
            self._last_line = "list" if re.match(r"l(ist)? ", line) else line
        return line or self._last_line

    def _read(self, prompt: str) -> str:
        try:
            line = input(prompt)
        except UnicodeDecodeError:
            raise
        except (EOFError, OSError, RuntimeError, ValueError):
            # The last three are what a closed input raises.
            self.say("")
            raise Quit from None
        if not _has_terminal():
            self.say("")
        return line

    def _run_line(self, line: str) -> None:
        for _ in range(_DEEPEST_ALIASES):
            word, *words = line.split() or [""]
            if word not in self._aliases:
                break
            line = self._aliases[word].replace("%*", " ".join(words))
            for number, argument in enumerate(words, 1):
                line = line.replace(f"%{number}", argument)
        if not line.startswith("alias "):
            line, has_more, rest = line.partition(";;")
            if has_more:
                self._queue.extendleft(part.strip() for part in reversed(rest.split(";;")))
        if line.strip() and not line.lstrip().startswith("#"):
            self.run(line)

    def _show_halt(self, halt: Halt) -> None:
        commands = [command for point in halt.points for command in point.commands]
        self._queue.extendleft(reversed([command for command in commands if command != "silent"]))
        if "silent" in commands:
            return
        if halt.text:
            self.say(halt.text)
        if halt.cause is Cause.EXIT:
            for point in self.navigator.points.breakpoints:
                if not point.statements:
                    self.say(f"{point.title} at {point.asked} is in no kernel that has run.")
        self.show_place()
        for expression, old in self._displays.items():
            new = self._displays[expression] = self.text_or_error(expression)
            if new != old:
                self.say(f"display {expression}: {new}  [old: {old}]")

    @contextlib.contextmanager
    def _completing(self) -> Iterator[None]:
        if not _has_terminal() or not importlib.util.find_spec("readline"):
            yield
            return
        import readline

        old = readline.get_completer()
        readline.set_completer(self._complete)
        readline.parse_and_bind("bind ^I rl_complete" if _is_libedit(readline) else "tab: complete")
        try:
            yield
        finally:
            readline.set_completer(old)

    def _complete(self, text: str, number: int) -> str | None:
        if number == 0:
            scope = self.navigator.scope()
            commands = [name[3:].replace("_", "-") for name in dir(self) if name[:3] == "do_"]
            names = {*commands, *scope.names(), *scope.facts()}
            self._completions = sorted(name for name in names if name.startswith(text))
        return self._completions[number] if number < len(self._completions) else None

    def do_display(self, expression: str) -> None:
        """display [EXPR]: print it at each stop at which it has changed."""
        for one in [expression] if expression else self._displays:
            self._displays[one] = self.text_or_error(one)
            self.say(f"display {one}: {self._displays[one]}")

    def do_undisplay(self, expression: str) -> None:
        """undisplay [EXPR]: stop that, for one expression or for all."""
        if not expression:
            self._displays.clear()
        elif self._displays.pop(expression, None) is None:
            raise Refusal(f"not displaying {expression}")

    def do_commands(self, number: str) -> None:
        """commands [N]: run the lines that follow, up to `end`, at each stop at a breakpoint."""
        points = self.navigator.points
        point, lines = points.numbered(number or str(max(points.all, default=""))), []
        while (
            line := self._queue.popleft() if self._queue else self._read("(com) ").strip()
        ) != "end":
            lines.append(line)
            if (found := self.find(line)) and found[0].__name__[3:] in _MOVES:
                break
        point.commands = lines

    def do_alias(self, text: str) -> None:
        """alias [NAME [COMMAND]]: give a command a name, with %1 or %* for its arguments."""
        name, _, command = text.partition(" ")
        if command:
            self._aliases[name] = command.strip()
        for known in self._aliases if not command else ():
            if name in ("", known):
                self.say(f"{known} = {self._aliases[known]}")

    def do_unalias(self, name: str) -> None:
        """unalias NAME: forget it."""
        self._aliases.pop(name, None)


def _is_libedit(readline: object) -> bool:
    return "libedit" in (readline.__doc__ or "")


def _has_terminal() -> bool:
    try:
        return sys.stdin.isatty()
    except (AttributeError, ValueError):
        return False
