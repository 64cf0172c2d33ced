"""What an editor shows of a stop: threads, frames, scopes and variables."""

import dataclasses
import functools
import os
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pallas_sim._debug import arrays, native, words
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.navigator import Navigator
from pallas_sim._debug.protocol import Message
from pallas_sim._debug.variables import Scope

# The thread that stands for the program while it is in no kernel.
PROGRAM = 1
_MOST_CHILDREN = 4096


@dataclasses.dataclass
class _Parent:
    # Takes the first child that is wanted, and how many.
    children: Callable[[int, int], list[Message]]
    # What its children's expressions begin with, and the frame in which they hold.
    expression: str | None
    frame: int


class Views:
    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        # The protocol counts from 1, unless the editor says otherwise.
        self.line_shift = self.column_shift = 0
        self._threads: dict[str, int] = {}
        self._sources: list[str] = []
        # These last until the run moves.
        self._frames: list[tuple[native.CoreId, int]] = []
        self._parents: list[_Parent] = []

    def forget(self) -> None:
        self._frames.clear()
        self._parents.clear()

    def thread_of(self, core: native.CoreId | None) -> int:
        if core is None:
            return PROGRAM
        return self._threads.setdefault(str(core), PROGRAM + 1 + len(self._threads))

    def _cores(self) -> list[native.Core]:
        place = self._navigator.place
        return place.cursor.cores() if place is not None else []

    def threads(self) -> list[Message]:
        threads = [{"id": self.thread_of(c.id), "name": str(c.id)} for c in self._cores()]
        return threads or [{"id": PROGRAM, "name": "the program"}]

    def core_of(self, thread: int) -> native.Core | None:
        core = next((c for c in self._cores() if self.thread_of(c.id) == thread), None)
        if core is None and thread != PROGRAM:
            raise Refusal(f"there is no thread {thread}")
        return core

    def source(self, file: str) -> Message:
        """The editor asks for the text of one that is not on the disk, such as a capture's."""
        source: Message = {"name": os.path.basename(file), "path": file}
        if not os.path.isfile(file):
            self._sources += [file] * (file not in self._sources)
            source["sourceReference"] = self._sources.index(file) + 1
        return source

    def text_of_source(self, reference: int) -> str:
        return "\n".join(self._navigator.sources[_numbered(self._sources, reference)].lines) + "\n"

    def frames(self, thread: int) -> list[Message]:
        core, place = self.core_of(thread), self._navigator.place
        if core is None or place is None:
            return []
        innermost, kernel = place.statement_of(core), place.kernel_of(core)
        stack = [(s.function, s.file, s.line) for s in (innermost.stack() if innermost else ())]
        launch = kernel.name if stack else f"{kernel.name}: it {words.activity(place, core)}"
        stack += [(f"the launch of {launch}", *line) for line in kernel.launched_at[:1]]
        frames = []
        for depth, (name, file, line) in enumerate(stack):
            self._frames.append((core.id, depth))
            at = {"line": line + self.line_shift, "column": 1 + self.column_shift}
            frames.append(
                {"id": len(self._frames), "name": name, "source": self.source(file), **at}
            )
        return frames

    def turn_to(self, frame: int | None) -> Scope:
        if frame:
            self._navigator.core, self._navigator.frame = _numbered(self._frames, frame)
        return self._navigator.scope()

    def scopes(self, frame: int) -> list[Message]:
        scope = self.turn_to(frame)
        place, core = scope.place, scope.core
        assert place is not None and core is not None

        def variables() -> list[Message]:
            return [self._variable(scope, name, frame) for name in scope.names()]

        def facts() -> list[Message]:
            facts = {**scope.facts(), "activity": words.activity(place, core)}
            return [_leaf(name, str(value)) for name, value in facts.items()]

        def semaphores() -> list[Message]:
            every = place.cursor.semaphores()
            return [_leaf(f"{one.name} of {one.owner}", words.holds(one)) for one in every]

        def copies() -> list[Message]:
            texts = (words.copy(place.episode, one) for one in place.cursor.copies())
            return [_leaf(str(n), text.replace("\n   ", ";")) for n, text in enumerate(texts)]

        parts = {"Locals": variables, "Core": facts, "Semaphores": semaphores, "Copies": copies}
        return [
            {"name": name, "variablesReference": self._list(part, "", frame), "expensive": False}
            for name, part in parts.items()
        ]

    def _list(self, make: Callable[[], list[Message]], expression: str | None, frame: int) -> int:
        return self._parent(lambda first, count: make()[first : first + count], expression, frame)

    def _parent(
        self, children: Callable[[int, int], list[Message]], expression: str | None, frame: int
    ) -> int:
        self._parents.append(_Parent(children, expression, frame))
        return len(self._parents)

    def children(self, reference: int, first: int, count: int) -> list[Message]:
        return _numbered(self._parents, reference).children(first, count or _MOST_CHILDREN)

    def expression_of(self, reference: int, name: str) -> tuple[str, int]:
        """That of one of a variable's children, and its frame."""
        parent = _numbered(self._parents, reference)
        if parent.expression is None:
            raise Refusal(f"`{name}` is no variable of the kernel")
        return parent.expression + name, parent.frame

    def _variable(self, scope: Scope, name: str, frame: int) -> Message:
        try:
            value = scope.read(scope.find(name))
        except Refusal as refusal:
            return _leaf(name, f"<{refusal}>")
        return {"name": name, **self.describe(value, name, frame)}

    def describe(self, value: Any, expression: str, frame: int) -> Message:
        """The fields of a variable, but for its name."""
        fields = {"value": arrays.summary(value), "evaluateName": expression}
        child = functools.partial(self._child, expression, frame)
        if type(value) in (tuple, list) or (isinstance(value, np.ndarray) and value.ndim):

            def rows(first: int, count: int) -> list[Message]:
                return [child(f"[{at}]", value[at]) for at in range(len(value))[first:][:count]]

            reference = self._parent(rows, expression, frame)
            return {**fields, "variablesReference": reference, "indexedVariables": len(value)}
        if type(value) is dict:
            parts = {f"[{key!r}]": part for key, part in value.items()}
        elif type(value) is types.SimpleNamespace:
            parts = {f".{key}": part for key, part in vars(value).items()}
        else:
            return {**fields, "variablesReference": 0}
        reference = self._list(lambda: [child(*part) for part in parts.items()], expression, frame)
        return {**fields, "variablesReference": reference}

    def _child(self, parent: str, frame: int, step: str, value: Any) -> Message:
        return {"name": step, **self.describe(value, parent + step, frame)}


def _leaf(name: str, value: str) -> Message:
    return {"name": name, "value": value, "variablesReference": 0}


def _numbered[T](items: list[T], number: int) -> T:
    if not 0 < number <= len(items):
        raise Refusal(f"nothing has the number {number} at this stop")
    return items[number - 1]
