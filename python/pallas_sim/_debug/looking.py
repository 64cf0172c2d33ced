"""The commands that look, and leave the run where it is. The editor's console has them too."""

import ast
import contextlib
import pprint
from collections.abc import Callable
from typing import Any

from pallas_sim._debug import arrays, errors, native, words
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.kernels import Statement, place_of
from pallas_sim._debug.navigator import Navigator
from pallas_sim._debug.places import likeliest_of
from pallas_sim._debug.variables import Scope
from pallas_sim._debug.why import Inquiry

_LISTED_LINES = 11


class Looking:
    """As in `cmd`, the method `do_NAME` is the command NAME, and its docstring is the help."""

    def __init__(self, navigator: Navigator, say: Callable[[str], None]) -> None:
        self.navigator = navigator
        self.say = say
        # What `list` and `break` mean while no kernel has stopped.
        self.script = ""
        self._inquiry: Inquiry | None = None
        self._next_listed: int | None = None

    def text_or_error(self, expression: str) -> str:
        try:
            with arrays.printing():
                return repr(self.navigator.scope().evaluate(expression.strip()))
        except Exception as error:
            return f"<{errors.describe(error)}>"

    def execute(self, text: str) -> None:
        scope = self.navigator.scope()
        if (value := scope.execute(text.strip())) is not None:
            self._show(value, scope)

    def _show(self, value: Any, scope: Scope, form: Callable[[Any], str] = repr) -> None:
        with arrays.printing():
            self.say(form(value))
        if scope.place is None:
            return
        for copy in scope.place.cursor.copies():
            if any(map(copy.target.is_same, scope.buffers_read)):
                target = words.region(scope.place.episode, copy.target, copy.target_extent)
                self.say(f"note: {target} shows already what a copy in flight will bring")

    def do_p(self, expression: str, form: Callable[[Any], str] = repr) -> None:
        """p EXPR: print any Python expression. Refs and values are NumPy arrays."""
        scope = self.navigator.scope()
        self._show(scope.evaluate(expression), scope, form)

    def do_pp(self, expression: str) -> None:
        """pp EXPR: pretty-print it."""
        self.do_p(expression, pprint.pformat)

    def do_whatis(self, expression: str) -> None:
        """whatis EXPR: print its type and shape, and for a ref its memory."""
        scope, memory = self.navigator.scope(), ""
        value = scope.evaluate(expression.strip())
        with contextlib.suppress(Refusal, AttributeError, TypeError):
            if isinstance(ref := scope.locate(expression).held, native.Ref):
                memory = f", a ref in {words.memory(ref.buffer)}"
        self.say(arrays.type_text(value) + memory)

    def do_args(self, _: str) -> None:
        """a(rgs): list the function's parameters."""
        self._list_variables(self.navigator.scope().parameters())

    def do_locals(self, _: str) -> None:
        """locals: list the function's variables."""
        self._list_variables(self.navigator.scope().names())

    def _list_variables(self, names: list[str]) -> None:
        self.navigator.require_place()
        scope = self.navigator.scope()
        for name in names:
            try:
                self.say(f"{name} = {arrays.summary(scope.read(scope.find(name)))}")
            except Refusal as refusal:
                self.say(f"{name}: {refusal}")

    def show_place(self) -> None:
        self._next_listed = None
        scope = self.navigator.scope()
        if scope.place is None or scope.core is None:
            return
        core, kernel = scope.core, scope.place.kernel_of(scope.core)
        if (statement := scope.statement) is not None:
            if statement.is_return:
                self.say("--Return--")
            where = words.core_at(core.id, scope.place.grid_of(core))
            self._show_frame(statement, "> ", f"  [{where}]")
            if core.awaited is not None:
                self.say(f"It {words.activity(scope.place, core)}.")
        elif all(other.has_ended for other in scope.place.cursor.cores()):
            launch = place_of(kernel.launched_at[:1])
            self.say(f"At the end of `{kernel.name}`, launched at {launch}  [{core.id}]")
            self.say(f"Its refs are now the whole arrays: {', '.join(scope.data_refs())}")
        else:
            self.say(f"In `{kernel.name}`, {core.id} {words.activity(scope.place, core)}.")

    def _show_frame(self, statement: Statement, lead: str, tail: str = "") -> None:
        self.say(f"{lead}{statement.file}({statement.line}){statement.function}(){tail}")
        self.say(f"-> {self.navigator.sources[statement.file].line(statement.line).strip()}")

    def _stack(self) -> list[Statement]:
        place = self.navigator.require_place()
        innermost = self.navigator.core and place.statement_of(place.core(self.navigator.core))
        return list(innermost.stack()) if innermost else []

    def do_where(self, _: str) -> None:
        """w(here), bt: print the launch, and the core's calls in it with the latest last."""
        stack, scope = self._stack(), self.navigator.scope()
        if scope.place is None or scope.core is None:
            raise Refusal("no core is running")
        for file, line in reversed(scope.place.kernel_of(scope.core).launched_at):
            self.say(f"  {file}({line})\n-> {self.navigator.sources[file].line(line).strip()}")
        for frame, statement in reversed(list(enumerate(stack))):
            self._show_frame(statement, "> " if frame == self.navigator.frame else "  ")
        self.say(f"{scope.core.id} {words.activity(scope.place, scope.core)}")

    def do_up(self, count: str) -> None:
        """u(p) [N]: look at the function's caller."""
        if self.navigator.frame + 1 >= len(self._stack()):
            raise Refusal("Oldest frame")
        self._turn_to_frame(self.navigator.frame + integer(count, 1))

    def do_down(self, count: str) -> None:
        """d(own) [N]: look at the function that it has called."""
        if not self.navigator.frame:
            raise Refusal("Newest frame")
        self._turn_to_frame(self.navigator.frame - integer(count, 1))

    def _turn_to_frame(self, frame: int) -> None:
        self.navigator.frame = max(0, min(frame, len(self._stack()) - 1))
        self.show_place()

    def present_line(self) -> tuple[str, int]:
        scope = self.navigator.scope()
        if scope.statement is not None:
            return scope.statement.file, scope.statement.line
        lines = scope.place.kernel_of(scope.core).launched_at if scope.place and scope.core else []
        return lines[0] if lines else (self.script, 0)

    def do_list(self, text: str) -> None:
        """l(ist) [FIRST[, LAST] | .]: list the source around the line, or go on listing."""
        file, line = self.present_line()
        first_text, has_last, last_text = text.partition(",")
        if has_last:
            first, last = integer(first_text), integer(last_text)
            last += first if last < first else 0
        else:
            middle = line if text in ("", ".") else integer(text)
            first = (not text and self._next_listed) or max(middle - _LISTED_LINES // 2, 1)
            last = first + _LISTED_LINES - 1
        self._list(file, first, last)

    def do_longlist(self, _: str) -> None:
        """ll, longlist: list the whole function."""
        function, file = self.navigator.scope().function(), self.present_line()[0]
        if function is None:
            raise Refusal("the core is in no function")
        self._list(file, function.first_line, function.last_line)

    def _list(self, file: str, first: int, last: int) -> None:
        lines, here = self.navigator.sources[file].lines, self.present_line()[1]
        marked = self.navigator.points.lines_in(file)
        for number in range(max(first, 1), min(last, len(lines)) + 1):
            marks = ("B" if number in marked else " ") + ("->" if number == here else "")
            self.say(f"{number:3} {marks}\t{lines[number - 1]}")
        if last >= len(lines):
            self.say("[EOF]")
        self._next_listed = min(last, len(lines)) + 1

    def do_cores(self, _: str) -> None:
        """cores: list the cores, where each is and what it waits for."""
        place = self.navigator.require_place()
        for number, core in enumerate(place.cursor.cores()):
            mark = "*" if core.id == self.navigator.core else " "
            mesh = core.kernel.place_in_mesh(core.id.device)
            name = f"{core.id} ({mesh})" if mesh else core.id
            self.say(f"{mark} {number:2}  {name}: {words.activity(place, core)}")

    def do_core(self, text: str) -> None:
        """core N: turn to the core with that number in `cores`, or to `vector subcore 3`."""
        if not text:
            return self.execute("core")
        cores = self.navigator.require_place().cursor.cores()
        if text.isdecimal():
            found = cores[int(text) : int(text) + 1]
        else:
            parts = {" ".join(part.split()) for part in text.lower().split(",")}
            found = [core for core in cores if parts <= set(str(core.id).split(", "))]
        return self._turn_to_nearest(found, f"there is no core {text} in this launch: see `cores`")

    def do_device(self, text: str) -> None:
        """device N: turn to the same core of that device."""
        if not text:
            return self.execute("device")
        device, episode = integer(text), self.navigator.require_place().episode
        kept = [
            one for one in self.navigator.history if one.kernels.keys() & episode.kernels.keys()
        ]
        others = [one for one in kept if device in one.devices]
        if others and device not in episode.devices:
            self.say(f"Device {device} has run this kernel by itself.")
            self.navigator.show_end_of(others[-1])
        cores = self.navigator.require_place().cursor.cores()
        refusal = (
            f"device {device} is not in this launch. Those that do not communicate run one at a "
            f"time: stop in it with the condition `device == {device}`"
        )
        return self._turn_to_nearest([core for core in cores if core.id.device == device], refusal)

    def _turn_to_nearest(self, cores: list[native.Core], refusal: str) -> None:
        if not cores:
            raise Refusal(refusal)
        if (now := self.navigator.core) is not None:
            cores = [core for core in cores if core.id.device == now.device] or cores
            twin = (now.kind, now.core, now.subcore)
            cores = [c for c in cores if (c.id.kind, c.id.core, c.id.subcore) == twin] or cores
        self.navigator.core, self.navigator.frame = likeliest_of(cores), 0
        self.show_place()

    def do_semaphores(self, _: str) -> None:
        """sem(aphore)s: list the semaphores, and what each holds."""
        semaphores = self.navigator.require_place().cursor.semaphores()
        for one in semaphores:
            self.say(f"{one.name} of {one.owner} {words.holds(one)}")
        if not semaphores:
            self.say("The kernel has no semaphores of its own.")

    def do_copies(self, _: str) -> None:
        """copies, dmas: list the copies that have started, and that nobody has waited for yet."""
        place = self.navigator.require_place()
        copies = [words.copy(place.episode, one) for one in place.cursor.copies()]
        self.say("\n".join(copies) or "No copy is in flight.")

    def do_why(self, expression: str) -> None:
        """why EXPR: name the store or the copy that last wrote an element, as in `why acc[3, 17]`.

        For a value, show the ops that made it. Of several elements it takes the first that is
        undefined, a NaN or infinite. Without EXPR it is `follow`.
        """
        if not expression:
            return self.do_follow("")
        place, scope = self.navigator.require_place(), self.navigator.scope()
        held = scope.locate(expression)
        self._inquiry = Inquiry(place, self.say)
        return self._inquiry.begin(scope, held)

    def do_follow(self, number: str) -> None:
        """follow [N]: go on from the last answer, through copies, to an input or to arithmetic."""
        self.require_inquiry().follow(integer(number.strip("[]")) if number else None)

    def require_inquiry(self) -> Inquiry:
        if self._inquiry is None:
            raise Refusal("ask `why` first")
        return self._inquiry

    def end_inquiry(self) -> None:
        """Its replays read the live launch's inputs."""
        self._inquiry = None


def integer(text: str, default: int | None = None) -> int:
    if not text.strip() and default is not None:
        return default
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        if type(number := ast.literal_eval(text.strip())) is int:
            return number
    raise Refusal(f"`{text.strip()}` is not a whole number")
