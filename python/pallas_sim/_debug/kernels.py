"""A compiled kernel's statements: the places where the debugger can stop."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pallas_sim._debug.source import Sources

if TYPE_CHECKING:
    from pallas_sim._debug import native


@dataclasses.dataclass(eq=False)
class Statement:
    index: int
    caller: "Statement | None"
    is_return: bool
    file: str
    line: int
    function: str
    defined_at: int
    # As _jax/contents.py describes them. The first is None in a kernel that was lowered without.
    locals: dict[str, Any] | None
    globals: dict[str, Any]
    # The indices of the `emit_pipeline`s around it.
    step: list[Any]
    # The line of a statement that spans several may come round again, with nothing changed.
    is_repeat: bool = False

    @property
    def place(self) -> str:
        return place_of([(self.file, self.line)])

    def stack(self) -> Iterator["Statement"]:
        """Itself, and then its callers."""
        statement: Statement | None = self
        while statement is not None:
            yield statement
            statement = statement.caller

    @functools.cached_property
    def depth(self) -> int:
        return 0 if self.caller is None else self.caller.depth + 1

    @functools.cached_property
    def level(self) -> int:
        """Its depth, where a body under `@pl.when` or `@pl.loop` is a part of its function."""
        if self.caller is None:
            return 0
        is_body = (self.file, self.defined_at) == (self.caller.file, self.caller.line)
        return self.caller.level + (0 if is_body else 1)


class Kernel:
    def __init__(self, compiled: "native.Kernel", sources: Sources) -> None:
        self.number = compiled.number
        self.name = compiled.name
        # The line of the launch, and then its callers.
        self.launched_at = compiled.lines
        self.statements: list[Statement] = []
        for caller, is_return, note, lines in compiled.statements():
            facts = _read_note(note) or _facts_from_source(sources, *(lines or [("", 0)])[0])
            index, called_by = (
                len(self.statements),
                self.statements[caller] if caller >= 0 else None,
            )
            self.statements.append(Statement(index, called_by, is_return, **facts))
        self._find_repeats()

    def _find_repeats(self) -> None:
        # For each caller: the statements of the present call since a variable last changed.
        unchanged: dict[Statement | None, list[Statement]] = {}
        for statement in self.statements:
            earlier = unchanged.setdefault(statement.caller, [])
            if statement.is_return or not statement.locals:
                earlier.clear()
                continue
            if earlier and earlier[-1].locals != statement.locals:
                earlier.clear()
            statement.is_repeat = any(other.line == statement.line for other in earlier)
            earlier.append(statement)

    @functools.cached_property
    def variable_types(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """The dtype and the shape that each name first has in the author's code."""
        types: dict[str, tuple[str, tuple[int, ...]]] = {}
        for statement in self.statements:
            for name, described in (statement.locals or {}).items():
                match described:
                    case {"traced": [_, str(dtype), list(shape)]}:
                        types.setdefault(name, (dtype, tuple(shape)))
        return types


_NOTE = {
    "file": str,
    "line": int,
    "function": str,
    "defined_at": int,
    "locals": dict,
    "globals": dict,
    "step": list,
}


def _read_note(text: bytes) -> dict[str, Any] | None:
    """A capture may hold anything."""
    try:
        note = json.loads(text)
        is_sound = all(isinstance(note[key], kind) for key, kind in _NOTE.items())
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return {key: note[key] for key in _NOTE} if is_sound else None


def _facts_from_source(sources: Sources, file: str, line: int) -> dict[str, Any]:
    # A decorator's line is run by the function around the one that it decorates.
    around = [one for one in sources[file].functions_at(line) if one.first_line < line]
    name, first = (around[0].name, around[0].first_line) if around else ("?", 0)
    return dict(zip(_NOTE, (file, line, name, first, None, {}, []), strict=True))


def place_of(lines: list[tuple[str, int]]) -> str:
    """Such as "k.py:31", or with callers "k.py:8 (called at k.py:31)"."""
    first, *callers = [f"{os.path.basename(file)}:{line}" for file, line in lines] or ["no line"]
    return f"{first} (called at {', '.join(callers)})" if callers else first
