"""A StableHLO module in plain Python objects, which are much quicker to walk than MLIR's."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import dtypes
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir

from pallas_sim._jax import ir_edits, kernel_call, liveness, meshes, shape_only, walk
from pallas_sim._jax.undefined import empties

type Shape = tuple[int, ...]

_PLACE = "pallas_sim.place"
# These custom calls only say where an array lies.
_PLACEMENTS = ("Sharding", "LayoutConstraint", "annotate_device_placement", "Pin", "Unpin")
_CALLEES = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_ALIASES = {
    "func.call": "call",
    "stablehlo.composite": "call",
    "sdy.named_computation": "inline",
    meshes.SHARD_MAP: "shard_map",
    "sdy.sharding_constraint": "identity",
    "sdy.reshard": "identity",
    "stablehlo.optimization_barrier": "identity",
}
_NOT_PLAIN = ("custom_call", "partition_id", "replica_id", "infeed", "outfeed", "send", "recv")


class Has(enum.Flag):
    """What an op is, or has inside it."""

    NOTHING = 0
    KERNEL = enum.auto()
    EMPTY = enum.auto()
    # A collective or a `shard_map`, at which the walks of several devices meet.
    EXCHANGE = enum.auto()
    # An op that cannot be run by itself, outside its program.
    CONTEXT = enum.auto()


@dataclasses.dataclass(eq=False)
class Block:
    # Each value of a function has a number, its *slot*.
    arguments: list[int]
    nodes: list["Node"]
    returned: list[int]

    @functools.cached_property
    def last_uses(self) -> list[list[int]]:
        """For each node, the slots that nothing needs after it."""
        needed = set(self.returned)
        last_uses = []
        for node in reversed(self.nodes):
            last_uses.append(list({*node.operands, *node.captured, *node.results} - needed))
            needed.update(last_uses[-1])
        return last_uses[::-1]


@dataclasses.dataclass(eq=False)
class Node:
    op: Any
    # A StableHLO op's name without its dialect, or "kernel", "empty", "identity", "call", "inline",
    # "shard_map", "results" or "dead".
    name: str
    operands: list[int]
    results: list[int]
    # Those of its results. A token has the shape () and no type.
    shapes: list[Shape]
    types: list[Any]
    blocks: list[Block]
    callee: Block | None = None
    has: Has = Has.NOTHING
    # The values from outside that its blocks use, by slot.
    captured: dict[int, Any] = dataclasses.field(default_factory=dict)
    # For a kernel, its place among those of the module.
    place: int = -1
    # For a kernel or an `empty`, the number of the first source of undefined data that it has.
    first_source: int = 0
    _known: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def once[T](self, key: Any, compute: Callable[[], T]) -> T:
        """What `compute` gave when it was first called for this key."""
        if key not in self._known:
            self._known[key] = compute()
        known: T = self._known[key]
        return known

    def integers(self, attribute: str) -> Shape:
        return self.once(attribute, lambda: tuple(map(int, self.op.attributes[attribute])))

    def integer(self, attribute: str) -> int:
        return self.once(attribute, lambda: int(self.op.attributes[attribute].value))

    @property
    def combiner(self) -> str:
        """The one op of a reduction's body: "" if it has none, and "?" if it has more."""
        names = [node.name for node in self.blocks[0].nodes]
        return "?" if len(names) > 1 else "".join(names)


def number_kernels(kernels: list[Any]) -> None:
    """Lets a copy of a module say which kernel of the original each of its own stands for."""
    for place, kernel in enumerate(kernels):
        with kernel.context:
            kernel.attributes[_PLACE] = ir_edits.integer(place)


def place_of(kernel: Node) -> int:
    attributes = kernel.op.attributes
    return int(attributes[_PLACE].value) if _PLACE in attributes else kernel.place


def take_place(kernel: Any) -> int:
    place = int(kernel.attributes[_PLACE].value)
    del kernel.attributes[_PLACE]
    return place


@functools.cache
def _dtypes_by_name() -> dict[str, np.dtype[Any]]:
    known = (dtype for dtype in mlir._dtype_to_ir_type if dtype != dtypes.float0)
    by_name = {str(mlir.dtype_to_ir_type(dtype)): np.dtype(dtype) for dtype in known}
    # An integer of one bit has the same name.
    return by_name | {"i1": np.dtype(bool)}


def array_of(type_: Any) -> tuple[Shape, Any]:
    """A token has the shape () and no dtype."""
    if not isinstance(type_, ir.ShapedType):
        return (), None
    return tuple(type_.shape), _dtypes_by_name().get(str(type_.element_type))


def _name_of(op: Any) -> str:
    if kernel_call.is_kernel(op):
        return "kernel"
    if empties.is_empty(op):
        return "empty"
    if op.name == "stablehlo.custom_call":
        target = op.attributes["call_target_name"].value
        if target in _PLACEMENTS:
            return "identity"
        if target == shape_only.RESULTS:
            return "results"
    return str(_ALIASES.get(op.name, op.name.removeprefix("stablehlo.")))


def _own_traits(node: Node) -> Has:
    if node.name == "kernel":
        return Has.KERNEL | Has.CONTEXT
    if node.name == "empty":
        return Has.EMPTY
    if node.name == "shard_map" or meshes.is_collective(node.op):
        return Has.EXCHANGE | Has.CONTEXT
    is_plain = node.op.name.removeprefix("stablehlo.") not in _NOT_PLAIN
    return Has.NOTHING if is_plain and not node.op.name.startswith("sdy.") else Has.CONTEXT


class Graph:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.functions = {
            op.attributes["sym_name"].value: op
            for op in ir_edits.ops(module.body)
            if op.name == "func.func"
        }
        kernels = filter(kernel_call.is_kernel, walk.all_ops(module))
        self._places = {kernel.operation: place for place, kernel in enumerate(kernels)}
        drops_kernels = self._places and not shape_only.is_shape_only(module)
        self._live = liveness.live_ops(module) if drops_kernels else None
        self._slots: dict[Any, int] = {}
        self._bodies: dict[str, Block] = {}
        self.source_count = 0
        with module.context:
            self.main = self._function("main")
        self.has = _traits_of(self.main)

    def _function(self, name: str) -> Block:
        if name not in self._bodies:
            [body] = ir_edits.blocks(self.functions[name])
            self._bodies[name] = self._block(body, {})
        return self._bodies[name]

    def _define(self, values: Any) -> list[int]:
        return [self._slots.setdefault(value, len(self._slots)) for value in values]

    def _block(self, block: Any, captured: dict[int, Any]) -> Block:
        """Adds what the block uses from outside to `captured`."""
        first_own = len(self._slots)
        arguments = self._define(block.arguments)
        *ops, end = ir_edits.ops(block)
        nodes = [self._node(op) for op in ops]
        used = {self._slots[value]: value for op in (*ops, end) for value in op.operands}
        for values in (used, *(node.captured for node in nodes)):
            captured.update({slot: value for slot, value in values.items() if slot < first_own})
        return Block(arguments, nodes, [self._slots[value] for value in end.operands])

    def _node(self, op: Any) -> Node:
        captured: dict[int, Any] = {}
        blocks = [self._block(block, captured) for block in ir_edits.blocks(op)]
        arrays = list(map(array_of, op.results.types))
        node = Node(
            op,
            _name_of(op),
            [self._slots[value] for value in op.operands],
            self._define(op.results),
            [shape for shape, _ in arrays],
            [dtype for _, dtype in arrays],
            blocks,
            captured=captured,
        )
        if op.name in _CALLEES:
            node.callee = self._function(op.attributes[_CALLEES[op.name]].value)
        node.has = _own_traits(node)
        for inner in [node.callee] if node.callee else blocks:
            node.has |= _traits_of(inner)
        if Has.KERNEL in node.has and self._live is not None and op not in self._live:
            node.name, node.has = "dead", Has.CONTEXT
        elif node.name in ("kernel", "empty"):
            node.place = self._places.get(op, -1)
            node.first_source = self.source_count
            self.source_count += 2 * len(node.results) if node.name == "kernel" else 1
        return node


def _traits_of(block: Block) -> Has:
    return functools.reduce(Has.__or__, (node.has for node in block.nodes), Has.NOTHING)


def callee_names(op: Any) -> list[str]:
    """The functions that the op, or one inside it, calls directly."""
    calls = (inner for inner in walk.all_ops(op) if inner.name in _CALLEES)
    return [call.attributes[_CALLEES[call.name]].value for call in calls]
