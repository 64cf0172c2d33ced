"""The commands that move, and those that say where to stop."""

import re
from collections.abc import Callable

from pallas_sim._debug import breakpoints, native, source, steps
from pallas_sim._debug.breakpoints import Breakpoint, Point
from pallas_sim._debug.debugger import Quit
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.kernels import Statement
from pallas_sim._debug.looking import Looking, integer
from pallas_sim._debug.navigator import Halt, Navigator

ABBREVIATIONS = {
    "a": "args",
    "b": "break",
    "back": "reverse_step",
    "bt": "where",
    "c": "continue",
    "cl": "clear",
    "cont": "continue",
    "d": "down",
    "dmas": "copies",
    "exit": "quit",
    "finish": "return",
    "h": "help",
    "l": "list",
    "ll": "longlist",
    "n": "next",
    "q": "quit",
    "r": "return",
    "rc": "reverse_continue",
    "rn": "reverse_next",
    "rs": "reverse_step",
    "s": "step",
    "sems": "semaphores",
    "u": "up",
    "unt": "until",
    "w": "where",
}


class GoOn(BaseException):
    """Leaves the prompt, so that the program itself goes on."""


class Commands(Looking):
    def __init__(
        self, navigator: Navigator, say: Callable[[str], None], arrive: Callable[[Halt], None]
    ) -> None:
        """`arrive` hears of each halt in what has run already."""
        super().__init__(navigator, say)
        self._arrive = arrive

    def find(self, line: str) -> tuple[Callable[[str], None], str] | None:
        """The command and its argument. A variable may have the name of one, as in `s[0]`."""
        word, _, argument = line.strip().replace("\t", " ").partition(" ")
        argument = argument.strip()
        name = ABBREVIATIONS.get(word, word.replace("-", "_") if word[:8] == "reverse-" else word)
        command = getattr(self, f"do_{name}", None)
        is_operator = re.match(r"=|([-+*/@<>%&|!]=|[-+*/@<>%&|]{1,2}) ", argument) and name != "p"
        return None if command is None or is_operator else (command, argument)

    def run(self, line: str) -> None:
        if found := self.find(line):
            found[0](found[1])
        else:
            self.execute(line.strip().removeprefix("!"))

    def _step(self, make: Callable[[native.CoreId | None, Statement | None], steps.Step]) -> None:
        scope = self.navigator.scope()
        has_lines_left = scope.core and not (scope.core.has_ended or scope.core.only_launches)
        self.go(make(self.navigator.core if has_lines_left else None, scope.statement))

    def go(self, step: steps.Step | None) -> None:
        if (halt := self.navigator.forward(step)) is None:
            raise GoOn
        self._arrive(halt)

    def do_continue(self, _: str) -> None:
        """c(ont(inue)): go on to a breakpoint, a watchpoint, a finding, or the program's end."""
        self.go(None)

    def do_step(self, _: str) -> None:
        """s(tep): go on to this core's next line, in whichever function."""
        self._step(steps.into)

    def do_next(self, _: str) -> None:
        """n(ext): go on to its next line in this function, or in a body under `@pl.when`."""
        self._step(steps.over)

    def do_return(self, _: str) -> None:
        """r(eturn): go on until this function returns."""
        self._step(steps.out)

    def do_until(self, line: str) -> None:
        """unt(il) [LINE]: go on to a later line, which leaves a loop."""
        least = integer(line) if line else None
        self._step(lambda core, here: steps.until(core, here, least))

    def do_end(self, _: str) -> None:
        """end: go on to the end of this launch, or of the next. Refs are then the whole arrays."""
        self.go(steps.TO_END)

    def do_reverse_step(self, _: str) -> None:
        """reverse-step, rs, back: go back to this core's previous line."""
        self._arrive(self.navigator.step_back(steps.into(None)))

    def do_reverse_next(self, _: str) -> None:
        """reverse-next, rn: go back to its previous line in this function."""
        self._arrive(self.navigator.step_back(steps.over(None, self.navigator.scope().statement)))

    def do_reverse_continue(self, _: str) -> None:
        """reverse-continue, rc: go back to the previous breakpoint or watchpoint."""
        self._arrive(self.navigator.continue_back())

    def do_goto(self, _: str) -> None:
        """goto: go back to the write that `why` or `follow` has named last."""
        inquiry = self.require_inquiry()
        if inquiry.write is None:
            raise Refusal("no write has been named")
        self._arrive(self.navigator.go_to_write(inquiry.episode, inquiry.write))

    def do_quit(self, _: str) -> None:
        """q(uit), exit: end the program, and report what has run."""
        raise Quit

    def do_break(self, text: str, *, is_temporary: bool = False) -> None:
        """b(reak) [[FILE:]LINE | FUNCTION] [, CONDITION]: stop there. Alone, list the breakpoints.

        A condition can use any variable, and `grid`, `device`, `core`, `subcore`, `core_kind` and
        `cycle`, as in `b 31, grid == (1, 2) and np.isnan(s).any()`.
        """
        if not text:
            return self._list_points()
        file = self.present_line()[0] if self.navigator.scope().statement else self.script
        point = breakpoints.parse_breakpoint(text, file, self.navigator.sources)
        point.is_temporary = is_temporary
        self.navigator.points.add(point)
        self.say(f"{point.title} at {point.asked}")
        return self.navigator.place_points()

    def do_tbreak(self, text: str) -> None:
        """tbreak ...: like `break`, for one stop."""
        self.do_break(text, is_temporary=True)

    def do_watch(self, text: str) -> None:
        """watch REF[...] [, CONDITION]: stop after each store or copy to that part of a ref."""
        if not text:
            return self._list_points()
        self.navigator.require_place()
        region, condition = breakpoints.split_condition(text)
        point = breakpoints.watch_of(region, self.navigator.scope().locate(region))
        point.set_condition(condition)
        self.navigator.points.add(point)
        return self.say(f"{point.title}: {point.where}")

    def _list_points(self) -> None:
        if not self.navigator.points.all:
            return self.say("There are no breakpoints.")
        self.say("Num Type         Disp Enb   Where")
        for point in self.navigator.points.all.values():
            kind, disposal = point.title.split()[0].lower(), "del" if point.is_temporary else "keep"
            enabled = "yes" if point.is_enabled else "no"
            self.say(f"{point.number:<4}{kind:13}{disposal:5}{enabled:6}at {point.where}")
            facts = {
                f"stop only if {point.condition}": point.condition,
                f"ignore next {point.ignored_hits} hits": point.ignored_hits,
                f"already hit {point.hits} time{'s' * (point.hits != 1)}": point.hits,
            }
            for fact in filter(facts.get, facts):
                self.say(f"\t{fact}")
        return None

    def _points(self, text: str) -> list[Point]:
        return [self.navigator.points.numbered(number) for number in text.split() or [""]]

    def do_clear(self, text: str) -> None:
        """cl(ear) [N ... | FILE:LINE]: remove those breakpoints, or all."""
        points = self.navigator.points
        doomed: list[Point] = list(points.all.values())
        if ":" in text:
            file, _, line = text.rpartition(":")
            doomed = [p for p in doomed if isinstance(p, Breakpoint) and _is_at(p, file, line)]
            if not doomed:
                raise Refusal(f"there is no breakpoint at {text}")
        elif text:
            doomed = self._points(text)
        for point in doomed:
            points.remove(point)
            self.say(f"Deleted {point.title.lower()}")

    def do_disable(self, text: str) -> None:
        """disable N ...: keep those breakpoints, but pass them."""
        for point in self._points(text):
            point.is_enabled = False
            self.say(f"Disabled {point.title.lower()}")

    def do_enable(self, text: str) -> None:
        """enable N ...: stop at them again."""
        for point in self._points(text):
            point.is_enabled = True
            self.say(f"Enabled {point.title.lower()}")

    def do_condition(self, text: str) -> None:
        """condition N [CONDITION]: give a breakpoint another condition, or none."""
        number, _, condition = text.partition(" ")
        [point] = self._points(number)
        point.set_condition(condition)
        self.say(f"{point.title} {'has a new condition' if condition else 'is now unconditional'}.")

    def do_ignore(self, text: str) -> None:
        """ignore N [COUNT]: pass a breakpoint so many times."""
        number, _, count = text.partition(" ")
        [point] = self._points(number)
        point.ignored_hits = max(integer(count, 0), 0)
        self.say(f"Will ignore next {point.ignored_hits} crossings of {point.title.lower()}.")

    def do_jump(self, _: str) -> None:
        raise Refusal(
            "the debugger changes nothing in a run. `reverse-step` and `until` move in it"
        )

    do_j = do_jump

    def do_restart(self, _: str) -> None:
        raise Refusal("the program runs once. `reverse-continue` goes back through its launches")

    do_run = do_restart

    def do_help(self, name: str) -> None:
        """h(elp) [COMMAND]: list the commands, or explain one."""
        if name:
            found = self.find(name)
            if found is None or not found[0].__doc__:
                raise Refusal(f"no help on `{name}`")
            return self.say("\n".join(line.strip() for line in found[0].__doc__.splitlines()))
        for kind in reversed(type(self).__mro__):
            for method, command in vars(kind).items():
                if method.startswith("do_") and command.__doc__:
                    self.say(command.__doc__.splitlines()[0])
        return self.say("Anything else is run as Python. `!` before it makes sure of that.")


def _is_at(point: Breakpoint, file: str, line: str) -> bool:
    places = [(point.file, point.line), *((one.file, one.line) for one in point.statements)]
    return any(source.is_same_file(at, file) and str(number) == line for at, number in places)
