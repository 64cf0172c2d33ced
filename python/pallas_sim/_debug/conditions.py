"""Translates a breakpoint's condition for the engine, as far as it is about integers.

The engine then stops only where the condition may hold, and Python evaluates all of it there.
"""

import ast
import dataclasses
import functools
import itertools
from collections.abc import Container, Iterable, Sequence
from typing import Any

from pallas_sim._debug import native
from pallas_sim._debug.kernels import Statement
from pallas_sim._debug.native import TermKind as Kind
from pallas_sim._debug.variables import CORE_KINDS

type Terms = list[native.Term]

_UNKNOWN = [native.Term(Kind.unknown, 0)]
_OPERATORS: dict[type[ast.AST], Kind] = {
    ast.Add: Kind.add,
    ast.Sub: Kind.subtract,
    ast.Mult: Kind.multiply,
    ast.FloorDiv: Kind.floor_divide,
    ast.Mod: Kind.modulo,
    ast.And: Kind.both,
    ast.Or: Kind.either,
}
_FACTS = ("device", "core", "subcore", "cycle")


def translate(condition: str, statement: Statement, own: Container[str]) -> Terms:
    """`own` has the names that the user has assigned at the prompt."""
    return _Translator(statement, own).truth(_parse(condition)) if condition else []


_parse = functools.lru_cache(maxsize=64)(lambda text: ast.parse(text, mode="eval").body)


def at_grid_step(step: Sequence[int]) -> Terms:
    axes = ([native.Term(Kind.grid, axis)] for axis in range(len(step)))
    return _all_equal(axes, map(_constant, step))


def _constant(number: int) -> Terms:
    return [native.Term(Kind.constant, number)] if abs(number) < 2**62 else _UNKNOWN


def _apply(kind: Kind, left: Terms, right: Terms) -> Terms:
    return [*left, *right, native.Term(kind, 0)]


def _join(kind: Kind, parts: Iterable[Terms]) -> Terms:
    return functools.reduce(functools.partial(_apply, kind), parts, _constant(kind is Kind.both))


def _not(terms: Terms) -> Terms:
    return _apply(Kind.equal, terms, _constant(0))


def _all_equal(lefts: Iterable[Terms], rights: Iterable[Terms]) -> Terms:
    return _join(Kind.both, map(functools.partial(_apply, Kind.equal), lefts, rights))


@dataclasses.dataclass
class _Translator:
    statement: Statement
    own: Container[str]

    def truth(self, node: ast.expr) -> Terms:
        match node:
            case ast.BoolOp(op=operator, values=parts):
                return _join(_OPERATORS[type(operator)], map(self.truth, parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _not(self.truth(operand))
            case ast.Compare(left=first, ops=operators, comparators=rest):
                pairs = zip(operators, itertools.pairwise([first, *rest]), strict=True)
                return _join(Kind.both, (self._compare(op, *sides) for op, sides in pairs))
        return self._number(node)

    def _compare(self, operator: ast.cmpop, left: ast.expr, right: ast.expr) -> Terms:
        match operator, right:
            case ast.Eq(), _:
                return self._equal(left, right)
            case ast.NotEq(), _:
                return _not(self._equal(left, right))
            case ast.In(), ast.Tuple(choices) | ast.List(choices) | ast.Set(choices):
                return _join(Kind.either, (self._equal(left, choice) for choice in choices))
            case ast.Lt() | ast.Gt() | ast.LtE() | ast.GtE(), _:
                sides = [self._number(left), self._number(right)]
                less = _apply(
                    Kind.less, *sides[:: 1 if isinstance(operator, ast.Lt | ast.GtE) else -1]
                )
                return less if isinstance(operator, ast.Lt | ast.Gt) else _not(less)
        return _UNKNOWN

    def _equal(self, left: ast.expr, right: ast.expr) -> Terms:
        match left, right:
            case ast.Name(id="grid"), ast.Tuple(indices):
                inner = [self._described(index) for index in self.statement.step]
                outer = [[native.Term(Kind.grid, d)] for d in range(len(indices) - len(inner))]
                # Only Python knows whether the grid has as many dimensions.
                same = _all_equal([*outer, *inner], map(self._number, indices))
                return _apply(Kind.both, same, _UNKNOWN)
            case ast.Name(id="core_kind"), ast.Constant(kind) if kind in CORE_KINDS:
                if not self._is_taken("core_kind"):
                    wanted = _constant(CORE_KINDS.index(str(kind)))
                    return _apply(Kind.equal, [native.Term(Kind.core_kind, 0)], wanted)
        return _apply(Kind.equal, self._number(left), self._number(right))

    def _number(self, node: ast.expr) -> Terms:
        match node:
            case ast.Constant(int(number)):
                return _constant(number)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _apply(Kind.subtract, _constant(0), self._number(operand))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _apply(_OPERATORS[type(operator)], self._number(left), self._number(right))
            case ast.Subscript(value=ast.Name(id="grid"), slice=ast.Constant(int(axis))):
                return [native.Term(Kind.grid, min(axis, 2**31))]
            case ast.Name(id=name) if name != "grid":
                return self._name(name)
        return _UNKNOWN

    def _name(self, name: str) -> Terms:
        """It looks where `Scope.find` does, and gives up where that is not plain."""
        if name in (own := self.statement.locals or {}):
            return self._described(own[name])
        if self._is_taken(name):
            return _UNKNOWN
        if name in _FACTS:
            return [native.Term(Kind[name], 0)]
        return self._described(self.statement.globals.get(name))

    def _is_taken(self, name: str) -> bool:
        return name in self.own or any(name in (s.locals or ()) for s in self.statement.stack())

    def _described(self, described: Any) -> Terms:
        match described:
            case int(number):
                return _constant(number)
            case {"traced": [int(label), "int32", []]}:
                return [native.Term(Kind.label, label)]
        return _UNKNOWN
