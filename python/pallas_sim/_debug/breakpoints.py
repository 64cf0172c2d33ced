"""Breakpoints and watchpoints, and where in each kernel they fall."""

import dataclasses
import itertools
import os
import re
import types
from collections.abc import Callable

import numpy as np

from pallas_sim._debug import native, source
from pallas_sim._debug.errors import Refusal
from pallas_sim._debug.held import Held
from pallas_sim._debug.kernels import Kernel, Statement


@dataclasses.dataclass(eq=False, kw_only=True)
class Point:
    number: int = 0
    condition: str = ""
    code: types.CodeType | None = None
    is_enabled: bool = True
    is_temporary: bool = False
    ignored_hits: int = 0
    hits: int = 0
    # What the console runs at each stop there.
    commands: list[str] = dataclasses.field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{type(self).__name__} {self.number}"

    def set_condition(self, condition: str) -> None:
        self.code = compile(condition.strip(), "<condition>", "eval") if condition.strip() else None
        self.condition = condition.strip()


@dataclasses.dataclass(eq=False)
class Breakpoint(Point):
    # An empty one means that in which each kernel begins.
    file: str = ""
    line: int = 0
    function: str = ""
    # The statements that it has fallen on, in each kernel that has been launched.
    placed: dict[Kernel, list[Statement]] = dataclasses.field(default_factory=dict)

    @property
    def asked(self) -> str:
        line = f"{os.path.basename(self.file)}:{self.line}" if self.file else f"line {self.line}"
        return self.function or line

    @property
    def statements(self) -> list[Statement]:
        return list(itertools.chain.from_iterable(self.placed.values()))

    @property
    def where(self) -> str:
        return ", ".join(dict.fromkeys(one.place for one in self.statements)) or self.asked


@dataclasses.dataclass(eq=False)
class Watchpoint(Point):
    where: str
    watch: native.Watch


def watch_of(where: str, region: Held) -> Watchpoint:
    ref = region.require()
    if not isinstance(ref, native.Ref) or region.is_semaphore:
        raise Refusal(f"`{where}` is not in memory: only a ref of data can be watched")
    bits = ref.bits_of(np.unique(region.elements()).tolist())
    if not bits:
        raise Refusal(f"`{where}` has no elements")
    return Watchpoint(where, native.Watch(ref.buffer, bits, False))


def split_condition(text: str) -> tuple[str, str]:
    """Splits at the first comma that is outside all brackets."""
    depths = itertools.accumulate((c in "([{") - (c in ")]}") for c in text)
    at = next((at for at, depth in enumerate(depths) if text[at] == "," and not depth), len(text))
    return text[:at].strip(), text[at + 1 :].strip()


def parse_breakpoint(text: str, present_file: str, sources: source.Sources) -> Breakpoint:
    """Takes pdb's `[file:]line` or `function`, with an optional `, condition`."""
    where, condition = split_condition(text)
    file, _, line = where.rpartition(":")
    if re.fullmatch(r"[^\W\d][\w.]*", where) and not where.endswith(".py"):
        point = Breakpoint(function=where.rpartition(".")[2])
    elif not line.strip().isdecimal() or int(line) < 1:
        raise Refusal(f"`{where}` is neither [file:]line nor the name of a function")
    else:
        if file and not os.path.splitext(file)[1] and not file.startswith("<"):
            file += ".py"
        point = Breakpoint(file or present_file, int(line))
        lines = sources[source.find_file(point.file) or point.file].lines
        if lines and point.line > len(lines):
            raise Refusal(f"{os.path.basename(point.file)} has only {len(lines)} lines")
    point.set_condition(condition)
    return point


class Points:
    def __init__(
        self, sources: source.Sources, on_placed: Callable[[Breakpoint, str], None]
    ) -> None:
        """`on_placed` hears when a breakpoint falls on a new line, and why if it has moved."""
        self._sources = sources
        self._on_placed = on_placed
        self._numbers = itertools.count(1)
        self.all: dict[int, Breakpoint | Watchpoint] = {}

    def add(self, point: Breakpoint | Watchpoint) -> None:
        point.number = next(self._numbers)
        # An editor sets points from another thread, so the table is never changed in place.
        self.all = {**self.all, point.number: point}

    def remove(self, point: Point) -> None:
        self.all = {number: other for number, other in self.all.items() if other is not point}

    def numbered(self, text: str) -> Breakpoint | Watchpoint:
        if not text.isdecimal() or int(text) not in self.all:
            raise Refusal(f"there is no breakpoint {text}".strip())
        return self.all[int(text)]

    @property
    def breakpoints(self) -> list[Breakpoint]:
        return [p for p in self.all.values() if isinstance(p, Breakpoint) and p.is_enabled]

    @property
    def watchpoints(self) -> list[Watchpoint]:
        return [p for p in self.all.values() if isinstance(p, Watchpoint) and p.is_enabled]

    def lines_in(self, file: str) -> set[int]:
        asked = [(p.file, p.line) for p in self.breakpoints if not p.statements]
        placed = [(one.file, one.line) for p in self.breakpoints for one in p.statements]
        return {line for where, line in asked + placed if source.is_same_file(file, where)}

    def statements_of(self, point: Breakpoint, kernel: Kernel) -> list[Statement]:
        if kernel not in point.placed:
            known = {one.place for one in point.statements}
            found = point.placed[kernel] = self._place(point, kernel)
            if found and found[0].place not in known:
                has_moved = not point.function and found[0].line != point.line
                why = f"{point.asked} has no op, so {point.title.lower()} moves to {found[0].place}"
                self._on_placed(point, why if has_moved else "")
        return point.placed[kernel]

    def _place(self, point: Breakpoint, kernel: Kernel) -> list[Statement]:
        if point.function:
            return _entries([s for s in kernel.statements if s.function == point.function])
        wanted = point.file or next((statement.file for statement in kernel.statements), "")
        in_file = [s for s in kernel.statements if source.is_same_file(s.file, wanted)]
        if exact := _on_line(in_file, point.line, returns=False):
            return exact
        later = [statement for statement in in_file if statement.line >= point.line]
        if not later:
            return []
        # A function's return counts from its last line, which may be the `def` of a body.
        for function in self._sources[later[0].file].functions_at(point.line)[:1]:
            later = [s for s in later if function.has(s.defined_at)] or later
        line = min(statement.line for statement in later)
        return _on_line(later, line, returns=True) if self._leads_to(point, in_file, line) else []

    def _leads_to(self, point: Breakpoint, statements: list[Statement], line: int) -> bool:
        """Otherwise the breakpoint may be meant for a kernel that has yet to be launched."""
        file = self._sources[statements[0].file]
        around = file.functions_at(point.line)
        if around and any(one.defined_at == around[0].first_line for one in statements):
            return True
        is_passed = any(point.line < f.first_line and f.last_line < line for f in file.functions)
        return not is_passed and (not around or around[0].has(line))


def _on_line(statements: list[Statement], line: int, *, returns: bool) -> list[Statement]:
    """A function's return counts only for a line that has nothing else."""
    there = [s for s in statements if s.line == line and not s.is_repeat]
    # A lambda in the line is no second pass through it.
    begun = [
        s for s in there if not s.is_return and (s.caller is None or s.caller.place != s.place)
    ]
    return begun or (there if returns else [])


def _entries(statements: list[Statement]) -> list[Statement]:
    pairs = itertools.pairwise([None, *statements])
    return [s for before, s in pairs if s and (not before or before.is_return)]
