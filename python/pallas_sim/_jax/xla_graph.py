"""Reads a lowered module into the graph that _xla/ costs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import dtypes

from pallas_sim._jax import ir_edits, meshes, partitioning, xla_facts
from pallas_sim._jax.undefined import graph as source
from pallas_sim._xla import trips
from pallas_sim._xla.graph import COLLECTIVES, Body, Op, Place, without_dead_ops

type _Values = dict[int, Op]

_DONATIONS = ("tf.aliasing_output", "jax.buffer_donor")
_SAME_WHEN_SHAPES_ARE = ("reshape", "slice", "dynamic_slice", "pad", "concatenate")
_HAVE_PARTS = ("kernel", "unknown", "barrier")


def read(module: Any, device_count: int) -> Body:
    """The module stays as it is."""
    with module.context:
        shards = partitioning.Shards(module, device_count)
        program = source.Graph(shards.module)
        main = program.functions["main"]
        reader = _Reader(program, shards, functools.partial(_place_outside, shards.module))
        [block] = ir_edits.blocks(main)
        arguments = []
        for number, argument in enumerate(block.arguments):
            marks = main.attributes["arg_attrs"][number] if "arg_attrs" in main.attributes else {}
            shape, dtype = source.array_of(argument.type)
            facts = {"is_borrowed": not any(name in marks for name in _DONATIONS)}
            arguments.append(
                reader.add(_op("parameter", [], shards.of(shape, marks), dtype, facts))
            )
        results = reader.inline(program.main, arguments, {}, meshes.Scope())
        return without_dead_ops(reader.ops, reader.results or results)


def _place_outside(module: Any) -> Place:
    """Every `place` ends here, and so keeps the module alive that its op is in."""
    return "", 0


@functools.cache
def _name_and_bits(dtype: Any) -> tuple[str, int]:
    if dtype is None:
        return "", 0
    return dtype.name, 8 if dtype.kind == "b" else dtypes.itemsize_bits(dtype)


def _op(name: str, operands: list[Op], shape: Any, dtype: Any, facts: dict[str, Any]) -> Op:
    return Op(name, operands, tuple(shape), *_name_and_bits(dtype), facts)


class _Reader:
    """Makes the ops of one body."""

    def __init__(
        self,
        program: source.Graph,
        shards: partitioning.Shards,
        place_of_call: Callable[[], Place],
    ) -> None:
        self._place_of_call = place_of_call
        self._program = program
        self._shards = shards
        self.ops: list[Op] = []
        # Those of an estimate, which does not return them.
        self.results: list[Op] = []
        self._known: dict[Any, Op] = {}
        # The calls that are being inlined, the outermost first.
        self.calls: tuple[source.Node, ...] = ()

    def add(self, op: Op) -> Op:
        self.ops.append(op)
        return op

    def inline(
        self, block: source.Block, arguments: Sequence[Op], outer: _Values, scope: meshes.Scope
    ) -> list[Op]:
        values = outer | dict(zip(block.arguments, arguments, strict=True))
        for node in block.nodes:
            operands = [values[slot] for slot in node.operands]
            values.update(
                zip(node.results, self._results(node, operands, values, scope), strict=False)
            )
        return [values[slot] for slot in block.returned]

    def _results(
        self, node: source.Node, operands: list[Op], values: _Values, scope: meshes.Scope
    ) -> Sequence[Op]:
        kind, facts = node.once("xla", lambda: xla_facts.of(node))
        match kind:
            case "call":
                assert node.callee is not None
                return self._call(node, node.callee, operands, scope)
            case "inline":
                return self._call(node, node.blocks[0], operands, scope)
            case "shard_map":
                [block] = ir_edits.blocks(node.op)
                shapes = (source.array_of(argument.type)[0] for argument in block.arguments)
                parts = list(map(self._shard, operands, shapes))
                inner = scope.inside(node.op, self._program.module)
                return self.inline(node.blocks[0], parts, {}, inner)
            case "identity":
                return operands
            case "results":
                self.results = operands
                return []
            case "ragged_dot":
                product = self._made(node, kind, operands[1:], facts)
                product.facts = xla_facts.sized(product)
                return [self.add(product), *operands[1:]]
            case "slice" if node.name == "sdy.all_slice" and operands[0].name == "all_reduce":
                whole = operands[0]
                return [self.add(self._made(node, "reduce_scatter", whole.operands, whole.facts))]
            case "while":
                return self._loop(node, operands, values, scope)
            case "case":
                return self._branch(node, operands[0], values, scope)
        if kind in COLLECTIVES:
            facts = node.once(scope.axes, lambda: self._shards.devices_of(node.op, scope))
            made = [self._made(node, kind, [x], facts, n) for n, x in enumerate(operands)]
            return list(map(self.add, made))
        if kind in _HAVE_PARTS:
            return self._with_parts(node, kind, operands, facts)
        if kind in ("dead", "empty", "parameter"):
            name = "empty" if kind == "dead" else kind
            return [
                self.add(self._made(node, name, [], facts, n)) for n in range(len(node.results))
            ]
        return [self._plain(node, kind, operands, facts)] * len(node.results)

    def _call(
        self, node: source.Node, callee: source.Block, operands: list[Op], scope: meshes.Scope
    ) -> list[Op]:
        outer, self._place_of_call = self._place_of_call, self._place_of(node)
        self.calls += (node,)
        results = self.inline(callee, operands, {}, scope)
        self._place_of_call, self.calls = outer, self.calls[:-1]
        return results

    def _place_of(self, node: source.Node) -> Callable[[], Place]:
        return functools.partial(xla_facts.place_of, node, self._place_of_call)

    def _made(
        self, node: source.Node, name: str, operands: list[Op], facts: Any, number: int = 0
    ) -> Op:
        shape = node.once("shapes", lambda: self._shards.results_of(node))[number]
        op = _op(name, operands, shape, node.types[number], facts)
        op.place = self._place_of(node)
        op.names = functools.partial(xla_facts.names_of, *self.calls, node)
        return op

    def _plain(self, node: source.Node, name: str, operands: list[Op], facts: Any) -> Op:
        """Like XLA, it drops an op that changes nothing, and makes no op twice."""
        op = self._made(node, name, operands, facts)
        if operands and (op.shape, op.dtype) == (operands[0].shape, operands[0].dtype):
            moves_nothing = name == "broadcast_in_dim" and facts["dimensions"] == tuple(
                range(len(op.shape))
            )
            if name == "convert" or name in _SAME_WHEN_SHAPES_ARE or moves_nothing:
                return operands[0]
        key = (name, *operands, op.shape, op.dtype, node.once("key", lambda: repr(facts)))
        if key not in self._known:
            op.facts = xla_facts.sized(op)
            op.value = trips.value_of(op)
            self._known[key] = self.add(op)
        return self._known[key]

    def _with_parts(
        self,
        node: source.Node,
        name: str,
        operands: list[Op],
        facts: Any,
        bodies: Sequence[Body] = (),
    ) -> list[Op]:
        parts = [self._made(node, "part", [], {"number": n}, n) for n in range(len(node.results))]
        size = sum(part.elements * part.bits / 8 for part in parts)
        has_effect = facts.get("has_effect") or any(
            op.facts.get("has_effect") for body in bodies for op in body.ops
        )
        whole = _op(
            name, operands, (), None, facts | {"result_bytes": size, "has_effect": has_effect}
        )
        whole.place, whole.bodies = self._place_of(node), tuple(bodies)
        whole.names = functools.partial(xla_facts.names_of, *self.calls, node)
        self.add(whole)
        for number, part in enumerate(parts):
            part.operands = [whole]
            # The memory of a kernel's results is taken whether or not they are used.
            part.facts["has_effect"] = name == "kernel"
            if name in ("while", "barrier"):
                part.shape = operands[number].shape
            self.add(part)
        return parts

    def _shard(self, array: Op, shape: tuple[int, ...]) -> Op:
        """A device holds only its own part of an argument."""
        if array.name == "parameter" and math.prod(shape) < array.elements:
            array.shape = shape
        if array.elements <= math.prod(shape):
            return array
        part = Op("slice", [array], shape, array.dtype, array.bits, {"strides": (1,) * len(shape)})
        part.place, part.value = array.place, array.value
        return self.add(part)

    def _body(
        self, block: source.Block, arguments: Sequence[Op], captured: _Values, scope: meshes.Scope
    ) -> Body:
        reader = _Reader(self._program, self._shards, self._place_of_call)
        reader.calls = self.calls

        def parameter(outer: Op, number: int | None, is_constant: bool) -> Op:
            facts = {"is_outer": True, "number": number}
            op = Op("parameter", [], outer.shape, outer.dtype, outer.bits, facts)
            op.value = outer.value if is_constant else None
            return reader.add(op)

        own = [parameter(x, number, False) for number, x in enumerate(arguments)]
        outer = {slot: parameter(x, None, True) for slot, x in captured.items()}
        results = reader.inline(block, own, outer, scope)
        return without_dead_ops(reader.ops, results)

    def _loop(
        self, node: source.Node, state: list[Op], values: _Values, scope: meshes.Scope
    ) -> list[Op]:
        captured = {slot: values[slot] for slot in node.captured}
        test, body = (self._body(block, state, captured, scope) for block in node.blocks)
        changed = [n for n, x in enumerate(body.results) if trips.state_number(x) != n]
        facts = {"trips": trips.count(state, test, body), "aliases": {n: n for n in changed}}
        parts = self._with_parts(node, "while", [*state, *captured.values()], facts, (test, body))
        return [part if n in changed else state[n] for n, part in enumerate(parts)]

    def _branch(
        self, node: source.Node, choice: Op, values: _Values, scope: meshes.Scope
    ) -> list[Op]:
        if choice.value is not None:
            number = 1 - choice.value if node.name == "if" else choice.value
            is_there = 0 <= number < len(node.blocks)
            return self.inline(node.blocks[number if is_there else -1], [], values, scope)
        captured = {slot: values[slot] for slot in node.captured}
        arms = [self._body(block, [], captured, scope) for block in node.blocks]
        return self._with_parts(node, "case", [choice, *captured.values()], {}, arms)
