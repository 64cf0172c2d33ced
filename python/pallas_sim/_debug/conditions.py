"""Finds the parts of a breakpoint's condition that the engine can check by itself.

The engine then stops only where those hold, and Python evaluates the whole condition there.
"""

import ast
from collections.abc import Iterator
from typing import Any

from pallas_sim._debug import native
from pallas_sim._debug.kernels import Statement

_FAR = 2**62
# What `x OP n` lets x be, relative to n.
_RANGES: dict[type[ast.cmpop], tuple[int, int]] = {
    ast.Eq: (0, 0),
    ast.Lt: (-_FAR, -1),
    ast.LtE: (-_FAR, 0),
    ast.Gt: (1, _FAR),
    ast.GtE: (0, _FAR),
}


def range_tests(
    condition: str, statement: Statement, own: dict[str, Any]
) -> list[native.RangeTest]:
    """`own` has the names that the user has assigned at the prompt."""
    if not condition:
        return []
    return list(_tests(ast.parse(condition, mode="eval").body, statement, own))


def _tests(node: ast.expr, statement: Statement, own: dict[str, Any]) -> Iterator[native.RangeTest]:
    match node:
        case ast.BoolOp(op=ast.And(), values=parts):
            for part in parts:
                yield from _tests(part, statement, own)
        case ast.Compare(left=ast.Name(id="grid"), ops=[ast.Eq()], comparators=[ast.Tuple(steps)]):
            numbers = [number for step in steps if (number := _integer(step)) is not None]
            for axis, number in enumerate(numbers if len(numbers) == len(steps) else ()):
                yield native.RangeTest(native.Subject.grid, axis, number, number)
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            subject, bound = _subject(left, statement, own), _integer(right)
            if subject and bound is not None and type(comparison) in _RANGES:
                least, most = _RANGES[type(comparison)]
                yield native.RangeTest(*subject, bound + least, bound + most)


def _integer(node: ast.expr) -> int | None:
    value = node.value if isinstance(node, ast.Constant) else None
    return value if type(value) is int and value < 2**31 else None


def _subject(
    node: ast.expr, statement: Statement, own: dict[str, Any]
) -> tuple[native.Subject, int] | None:
    match node:
        case ast.Subscript(value=ast.Name(id="grid"), slice=index):
            axis = _integer(index)
            return None if axis is None else (native.Subject.grid, axis)
        case ast.Name(id=name) if name != "grid":
            match (statement.locals or {}).get(name):
                case {"traced": [int(label), "int32", []]}:
                    return native.Subject.label, label
            is_authors = any(name in (caller.locals or ()) for caller in statement.stack())
            if name in ("device", "core", "subcore") and not is_authors and name not in own:
                return native.Subject[name], 0
    return None
