"""Works out how often a loop goes round, where constants decide that."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from pallas_sim._xla.graph import Body, Op

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
    "EQ": operator.eq,
    "NE": operator.ne,
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("convert", "broadcast_in_dim", "reshape"), lambda a: a),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda a, b: a // b if a >= 0 < b else None,
    "maximum": max,
    "minimum": min,
    "and": operator.and_,
    "or": operator.or_,
    "select": lambda choice, a, b: a if choice else b,
    "clamp": lambda low, a, high: min(max(a, low), high),
}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}


def value_of(op: Op, operands: Sequence[int | None] | None = None) -> int | None:
    """The one integer that all its elements have, if that is known. Overflow makes it unknown."""
    if op.name == "constant":
        return op.facts.get("value")
    values: Any = [x.value for x in op.operands] if operands is None else operands
    if not values or None in values or not ("int" in op.dtype or op.dtype == "bool"):
        return None
    if op.name == "compare":
        return int(_COMPARISONS[op.facts["direction"]](*values))
    value: int | None = _ARITHMETIC[op.name](*values) if op.name in _ARITHMETIC else None
    if value is None or op.dtype == "bool":
        return value and 1
    least = 0 if op.dtype.startswith("u") else -(1 << op.bits - 1)
    return value if least <= value < least + (1 << op.bits) else None


def state_number(op: Op) -> int | None:
    """Which part of its loop's state the op is, as a trip gets it."""
    return op.facts.get("number") if op.name == "parameter" else None


def count(state: Sequence[Op], test: Body, body: Body) -> int | None:
    """It knows a counter that takes equal steps to a fixed bound."""

    def fixed(op: Op, depth: int = 8) -> int | None:
        if (number := state_number(op)) is not None:
            return state[number].value if state_number(body.results[number]) == number else None
        if op.value is not None or depth == 0 or not op.is_fusible:
            return op.value
        return value_of(op, [fixed(operand, depth - 1) for operand in op.operands])

    [goes_on] = test.results
    if goes_on.name != "compare" or (direction := goes_on.facts["direction"]) == "EQ":
        return None
    counter, bound = goes_on.operands
    if fixed(counter) is not None:
        counter, bound, direction = bound, counter, _MIRRORED[direction]
    if (number := state_number(counter)) is None:
        return None
    after = body.results[number]
    if after.name not in ("add", "subtract") or state_number(after.operands[0]) != number:
        return None
    first, step, end = state[number].value, fixed(after.operands[1]), fixed(bound)
    if first is None or end is None or not step:
        return None
    step *= 1 if after.name == "add" else -1
    if direction != "NE" and (step > 0) != direction.startswith("L"):
        return None
    return len(range(first, end + {"LE": 1, "GE": -1}.get(direction, 0), step))
