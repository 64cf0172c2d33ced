"""Turns a program's `tpu_custom_call`s into calls of the engine, one after another.

A TPU runs a program's kernels in one order, the same on every device. XLA's CPU back end starts
whatever has its operands ready. So a scalar, the turn, goes through every kernel in program order,
and through every call, loop and branch around one.

Its value counts how often the devices have met since the last kernel: a TPU begins each program
with a barrier, and XLA's collectives are taken for barriers too.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo, sdy

from pallas_sim._jax import kernel_call

TARGET = "pallas_sim.tpu_custom_call"

# Takes a kernel's op and whether it is under a branch. Returns the attributes of its handler.
Register = Callable[[Any, bool], dict[str, Any]]

_BRANCHES = ("stablehlo.case", "stablehlo.if")
# These regions see the values around them, and return the op's results.
_OPEN_REGIONS = (*_BRANCHES, "stablehlo.while")
_CLOSED_REGIONS = ("sdy.manual_computation", "sdy.named_computation")
_COLLECTIVES = tuple(
    f"stablehlo.{name}"
    for name in ("all_gather", "all_reduce", "all_to_all", "collective_permute", "reduce_scatter")
)
_SHARDINGS = ("in_shardings", "out_shardings", "sdy.sharding")


def rewrite(module: Any, register: Register) -> None:
    with module.context, ir.Location.unknown():
        _Rewriter(module, register).run()


def _blocks(op: Any) -> Iterator[Any]:
    for region in op.regions:
        yield from region.blocks


def _ops(block: Any) -> list[Any]:
    return [view.operation for view in block.operations]


def _is_collective(op: Any) -> bool:
    return op.name in _COLLECTIVES


def _one() -> Any:
    return hlo.constant(ir.DenseElementsAttr.get(np.array(1, np.int32)))


class _Rewriter:
    def __init__(self, module: Any, register: Register) -> None:
        self._register = register
        self._turn_type = ir.RankedTensorType.get([], ir.IntegerType.get_signless(32))
        self._functions = {
            op.attributes["sym_name"].value: op
            for op in _ops(module.body)
            if op.name == "func.func"
        }
        self._having: dict[tuple[str, Callable[[Any], bool]], bool] = {}
        self._called: set[str] = set()
        self._conditional: set[str] = set()

    def run(self) -> None:
        for function in self._functions.values():
            self._survey(function, conditional=False)
        for name in [name for name in self._functions if self._has_in(name, kernel_call.is_kernel)]:
            function = self._functions[name]
            [body] = _blocks(function)
            if name in self._called:
                self._extend_signature(function)
                self._pass_through(body, self._add_argument(body), name in self._conditional)
            else:
                self._chain(body, self._first_turn(body), name in self._conditional)

    def _survey(self, op: Any, conditional: bool) -> None:
        """Notes which functions are called, and which of them from under a branch."""
        if op.name == "func.call":
            callee = op.attributes["callee"].value
            self._called.add(callee)
            if conditional and callee not in self._conditional:
                self._conditional.add(callee)
                self._survey(self._functions[callee], conditional)
        for block in _blocks(op):
            for inner in _ops(block):
                self._survey(inner, conditional or op.name in _BRANCHES)

    def _has_in(self, function: str, wanted: Callable[[Any], bool]) -> bool:
        if (function, wanted) not in self._having:
            self._having[function, wanted] = self._has(self._functions[function], wanted)
        return self._having[function, wanted]

    def _has(self, op: Any, wanted: Callable[[Any], bool]) -> bool:
        if op.name == "func.call":
            return self._has_in(op.attributes["callee"].value, wanted)
        return wanted(op) or any(
            self._has(inner, wanted) for block in _blocks(op) for inner in _ops(block)
        )

    def _first_turn(self, block: Any) -> Any:
        with ir.InsertionPoint.at_block_begin(block):
            return _one()

    def _add_argument(self, block: Any) -> Any:
        return block.add_argument(self._turn_type, ir.Location.unknown())

    def _extend_signature(self, function: Any) -> None:
        old = function.attributes["function_type"].value
        new = ir.FunctionType.get([*old.inputs, self._turn_type], [*old.results, self._turn_type])
        function.attributes["function_type"] = ir.TypeAttr.get(new)
        for name in ("arg_attrs", "res_attrs"):
            _append(function, name, ir.DictAttr.get({}))

    def _pass_through(self, block: Any, turn: Any, conditional: bool) -> None:
        """Chains the block, and makes it return the turn."""
        turn = self._chain(block, turn, conditional)
        _extend(_ops(block)[-1], [turn], [])

    def _chain(self, block: Any, turn: Any, conditional: bool) -> Any:
        for op in _ops(block):
            if not self._has(op, kernel_call.is_kernel):
                if self._has(op, _is_collective):
                    with ir.InsertionPoint(op):
                        turn = hlo.add(turn, _one())
            elif kernel_call.is_kernel(op):
                turn = self._kernel(op, turn, conditional)
            elif op.name in ("func.call", *_OPEN_REGIONS, *_CLOSED_REGIONS):
                turn = self._container(op, turn, conditional or op.name in _BRANCHES)
            else:
                for inner in _blocks(op):
                    self._chain(inner, self._first_turn(inner), conditional)
        return turn

    def _container(self, op: Any, turn: Any, conditional: bool) -> Any:
        is_branch = op.name in _BRANCHES
        op = _extend(op, [] if is_branch else [turn], [self._turn_type])
        for index, block in enumerate(_blocks(op)):
            inner_turn = turn if is_branch else self._add_argument(block)
            is_loop_condition = op.name == "stablehlo.while" and index == 0
            (self._chain if is_loop_condition else self._pass_through)(
                block, inner_turn, conditional
            )
        return op.results[-1]

    def _kernel(self, op: Any, turn: Any, conditional: bool) -> Any:
        config = ir.DictAttr.get(self._register(op, conditional))
        # A lone result is no tuple, but now there are at least two.
        aliases = [hlo.OutputOperandAlias.get([r], o, []) for o, r in kernel_call.aliases(op)]
        op = _extend(op, [turn], [self._turn_type])
        op.attributes["call_target_name"] = ir.StringAttr.get(TARGET)
        op.attributes["api_version"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 4)
        op.attributes["backend_config"] = config
        op.attributes["output_operand_aliases"] = ir.ArrayAttr.get(aliases)
        scalar_layout = ir.DenseIntElementsAttr.get(np.zeros(0, np.int64), type=ir.IndexType.get())
        for name in ("operand_layouts", "result_layouts"):
            _append(op, name, scalar_layout)
        return op.results[-1]


def _append(op: Any, name: str, item: Any) -> None:
    if name in op.attributes:
        op.attributes[name] = ir.ArrayAttr.get([*op.attributes[name], item])


def _extend(op: Any, operands: Sequence[Any], result_types: Sequence[Any]) -> Any:
    """Replaces `op` with one that has more operands and results, all of them scalars."""
    new = ir.Operation.create(
        op.name,
        results=[*op.results.types, *result_types],
        operands=[*op.operands, *operands],
        attributes={name: op.attributes[name] for name in op.attributes},
        regions=len(op.regions),
        loc=op.location,
        ip=ir.InsertionPoint(op),
    ).operation
    for old_region, region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(region)
    for old_result, result in zip(op.results, new.results, strict=False):
        old_result.replace_all_uses_with(result)
    op.erase()
    _replicate_the_turn(new)
    return new


def _replicate_the_turn(op: Any) -> None:
    lists = {
        name: list(sdy.TensorShardingPerValueAttr(op.attributes[name]).shardings)
        for name in _SHARDINGS
        if name in op.attributes
    }
    some = next((sharding for shardings in lists.values() for sharding in shardings), None)
    if some is None:
        return
    scalar = sdy.TensorShardingAttr.get(sdy.TensorShardingAttr(some).mesh_or_ref, [])
    for name, shardings in lists.items():
        op.attributes[name] = sdy.TensorShardingPerValueAttr.get([*shardings, scalar])
