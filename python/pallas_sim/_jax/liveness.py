"""Finds the ops of a StableHLO module that its results or its side effects depend on.

It follows each result by itself through calls, branches, loops and `shard_map`s. An op in a
function is live if any call of that function needs it.
"""

import collections
from typing import Any

from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from pallas_sim._jax import meshes, walk
from pallas_sim._jax.ir_edits import blocks, ops

_CALL = "func.call"
_FUNCTION = "func.func"
_LOOP = "stablehlo.while"
_BRANCHES = ("stablehlo.case", "stablehlo.if")
# These pass their operands to one region, and its results on.
_WRAPPERS = (meshes.SHARD_MAP, "sdy.named_computation")
_ENDS = ("func.return", "stablehlo.return", "sdy.return")


def live_ops(module: Any) -> set[Any]:
    return Search(module).run()


def has_effect(op: Any) -> bool:
    if op.name == "stablehlo.custom_call":
        attributes, hints = op.attributes, "mhlo.frontend_attributes"
        if "has_side_effect" not in attributes or not attributes["has_side_effect"].value:
            return False
        return hints not in attributes or "xla_allow_dce_side_effecting_op" not in attributes[hints]
    if op.regions or op.name in (_CALL, *_ENDS):
        return False
    # Other ops with an effect, such as `outfeed` and `recv`, give nothing or a token.
    return not op.results or any(not isinstance(t, ir.ShapedType) for t in op.results.types)


def _returned(block: Any) -> Any:
    return block.operations[len(block.operations) - 1].operands


def _runs_once(loop: Any) -> bool:
    """Whether the loop counts from 0 to 1, as a `scan` of length 1 does."""
    condition, body = blocks(loop)
    test = _op_that_makes(_returned(condition)[0], "stablehlo.compare")
    if test is None or test.operands[0] not in list(condition.arguments):
        return False
    index = list(condition.arguments).index(test.operands[0])
    step = _op_that_makes(_returned(body)[index], "stablehlo.add")
    return (
        hlo.ComparisonDirectionAttr(test.attributes["comparison_direction"]).value == "LT"
        and step is not None
        and step.operands[0] == body.arguments[index]
        and [*map(integer_of, (loop.operands[index], step.operands[1], test.operands[1]))]
        == [0, 1, 1]
    )


def _op_that_makes(value: Any, name: str) -> Any:
    is_such = isinstance(value, ir.OpResult) and value.owner.operation.name == name
    return value.owner if is_such else None


def integer_of(scalar: Any, constant_name: str = "stablehlo.constant") -> int | None:
    constant = _op_that_makes(scalar, constant_name)
    values = None if constant is None else constant.attributes["value"]
    if isinstance(values, ir.IntegerAttr):
        return int(values.value)
    return int(values[0]) if isinstance(values, ir.DenseIntElementsAttr) else None


class Search:
    def __init__(self, module: Any) -> None:
        self._all = [op.operation for op in walk.all_ops(module)]
        self._functions = {
            op.attributes["sym_name"].value: op for op in ops(module.body) if op.name == _FUNCTION
        }
        self._calls = collections.defaultdict(list)
        for op in self._all:
            if op.name == _CALL:
                self._calls[self._callee(op)].append(op)
        self._live: set[Any] = set()
        self._unvisited: list[Any] = []

    def run(self) -> set[Any]:
        for op in filter(self.is_root, self._all):
            self._keep_with_all_around(op)
        # These are `main`, and the functions that some op names in a way of its own.
        for function in self._functions.values():
            if not self._calls[function]:
                self._keep(function)
                self._unvisited += (value for body in blocks(function) for value in _returned(body))
        seen = set()
        while self._unvisited:
            if (value := self._unvisited.pop()) not in seen:
                seen.add(value)
                self._unvisited += self.sources_of(value)
        return self._live | {op for op in self._all if op.name in _ENDS}

    def is_root(self, op: Any) -> bool:
        return has_effect(op)

    def operands_of(self, op: Any) -> list[Any]:
        """Those that a live op needs."""
        return list(op.operands)

    def _callee(self, call: Any) -> Any:
        return self._functions[call.attributes["callee"].value]

    def _keep_with_all_around(self, op: Any) -> None:
        if op in self._live or op.parent is None:
            return
        self._keep(op)
        for outer in self._calls[op] if op.name == _FUNCTION else [op.parent.operation]:
            self._keep_with_all_around(outer)

    def _keep(self, op: Any) -> None:
        """Asks for the values that the op needs, whichever of its results are used."""
        if op in self._live:
            return
        self._live.add(op)
        if op.name == _LOOP:
            self._unvisited += _returned(next(blocks(op)))
        elif op.name not in (_CALL, _FUNCTION, *_WRAPPERS):
            self._unvisited += self.operands_of(op)
            for block in () if op.name in _BRANCHES else blocks(op):
                self._unvisited += _returned(block)

    def sources_of(self, value: Any) -> list[Any]:
        is_result = isinstance(value, ir.OpResult)
        op = (value.owner if is_result else value.owner.owner).operation
        index = value.result_number if is_result else value.arg_number
        self._keep(op)
        if op.name == _LOOP:
            _, body = blocks(op)
            first, later = op.operands[index], _returned(body)[index]
            # XLA replaces such a loop with its body, which then never sees its own results.
            sees_only_first = not is_result and value.owner == body and _runs_once(op)
            return [first] if sees_only_first else [first, later]
        if op.name == _FUNCTION:
            return [call.operands[index] for call in self._calls[op]]
        if op.name in _WRAPPERS and not is_result:
            return [op.operands[index]]
        if op.name in (_CALL, *_BRANCHES, *_WRAPPERS):
            inside = self._callee(op) if op.name == _CALL else op
            return [_returned(block)[index] for block in blocks(inside)]
        return []
