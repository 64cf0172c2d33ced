"""Deletes or moves one wait, signal or barrier of a kernel.

It edits the Mosaic IR as text. MLIR's generic form has one op to a line, indented by its depth.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_ROLES = {
    "tpu.sem_wait": "wait",
    "tpu.wait_dma": "wait",
    "tpu.wait_dma2": "wait",
    "tpu.wait_indirect_dma": "wait",
    "tpu.sem_signal": "signal",
    "tpu.barrier": "barrier",
}
_OP = re.compile(r'\s*(?:(%\w+)(?::\d+)? = )?"([\w.]+)"\(')
_VALUE = re.compile(r"%\w+")
_ACCESS = re.compile(r"load|store|enqueue|fetch_and_add|sem_read|log_buffer")
_FALSE_ASSERTION = [
    '%never = "arith.constant"() <{value = false}> : () -> i1',
    '"cf.assert"(%never) <{msg = "reached"}> : (i1) -> ()',
]


@dataclass
class Mutant:
    role: str
    change: str
    ir: str
    # The same kernel, but failing where it reaches the op.
    probe: str


def _name(line: str) -> str:
    match = _OP.match(line)
    return match[2] if match else ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class _Kernel:
    def __init__(self, ir: str) -> None:
        self.ir = ir
        self.lines = ir.split("\n")

    def block_around(self, at: int) -> list[range]:
        """The ops of its block, each with the lines of its regions."""
        lines, depth = self.lines, _indent(self.lines[at])
        first, end = at, at
        while _indent(lines[first - 1]) >= depth:
            first -= 1
        while _indent(lines[end]) >= depth:
            end += 1
        starts = [n for n in range(first, end) if _indent(lines[n]) == depth and _name(lines[n])]
        return list(map(range, starts, [*starts[1:], end]))

    def effects(self, op: range) -> list[str]:
        names = [_name(self.lines[n]) for n in op]
        return [
            _ROLES.get(name, "access") for name in names if name in _ROLES or _ACCESS.search(name)
        ]

    def opens_block(self, line: int, of: int) -> bool:
        return _indent(self.lines[line]) < _indent(self.lines[of]) and bool(_name(self.lines[line]))

    def unit_around(self, at: int) -> tuple[list[range], int]:
        """A block and the op's place in it. A `pl.when` or a loop that does no more moves whole."""
        block = self.block_around(at)
        parent = next(n for n in range(block[0].start - 1, 0, -1) if self.opens_block(n, at))
        if _name(self.lines[parent]) in ("scf.if", "scf.for"):
            whole = next(op for op in self.block_around(parent) if op.start == parent)
            if len(self.effects(whole)) == 1:
                return self.unit_around(parent)
        return block, [op.start for op in block].index(at)

    def reordered(self, block: list[range], order: list[range]) -> str:
        middle = [self.lines[n] for op in order for n in op]
        return "\n".join([*self.lines[: block[0].start], *middle, *self.lines[block[-1].stop :]])

    def delayed(self, at: int) -> str | None:
        """To the end of its block. None if it would pass nothing but waits, which commute."""
        block, place = self.unit_around(at)
        passed = block[place + 1 : -1]
        if all(effect == "wait" for op in passed for effect in self.effects(op)):
            return None
        return self.reordered(block, [*block[:place], *passed, block[place], block[-1]])

    def advanced(self, at: int) -> str | None:
        """As far up its block as its operands allow. None if it would pass only signals."""
        block, place = self.unit_around(at)
        moved: list[range] = [block[place]]
        passed: list[range] = []
        first = place
        for op in reversed(block[:place]):
            result = _OP.match(self.lines[op.start])
            uses = {v for user in moved for n in user for v in _VALUE.findall(self.lines[n])}
            is_needed = result is not None and result[1] in uses
            if is_needed and self.effects(op):
                break
            (moved if is_needed else passed).insert(0, op)
            first -= 1
        if all(effect == "signal" for op in passed for effect in self.effects(op)):
            return None
        return self.reordered(block, [*block[:first], *moved, *passed, *block[place + 1 :]])

    def replaced(self, at: int, lines: list[str]) -> str:
        return "\n".join([*self.lines[:at], *lines, *self.lines[at + 1 :]])


def mutants_of(ir: str) -> Iterator[Mutant]:
    kernel = _Kernel(ir)
    for at, line in enumerate(kernel.lines):
        if (role := _ROLES.get(_name(line))) is None:
            continue
        changes = {
            "deleted": kernel.replaced(at, []),
            "delayed": kernel.delayed(at) if role != "signal" else None,
            "advanced": kernel.advanced(at) if role != "wait" else None,
        }
        location = line[line.rindex(" loc(") :]
        probe = kernel.replaced(at, [op + location for op in _FALSE_ASSERTION])
        for change, mutated in changes.items():
            if mutated is not None:
                yield Mutant(role, change, mutated, probe)
