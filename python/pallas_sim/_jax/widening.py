"""Changes how kernels round, so that a rerun can tell rounding from a bug.

All floats under 32 bits become f32: in values, in memory, and in the kernel's operands and results,
which XLA converts. Chosen lines then round again, either to their own narrow type or, where they
compute in f32, to a few bits less than that.
"""

import base64
import dataclasses
import functools
import io
import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

from jax._src.lib.mlir import ir, passmanager
from jax._src.lib.mlir.dialects import hlo

from pallas_sim._jax import ir_edits, kernel_call, walk

# The bits of f32 that a line gives up, to show how much its rounding matters.
DROPPED_BITS = 3

_SUMS_OF_MANY = frozenset(
    ("tpu.matmul", "tpu.conv", "vector.multi_reduction", "tpu.reduce", "tpu.all_reduce", "tpu.scan")
)
_ROUNDING = _SUMS_OF_MANY | {"tpu.reciprocal", "tpu.logistic"}
_EXACT = frozenset(
    """arith.bitcast arith.constant arith.extf arith.maximumf arith.maxnumf arith.minimumf
    arith.minnumf arith.negf arith.select math.absf math.ceil math.copysign math.floor math.round
    math.roundeven math.trunc""".split()  # noqa: SIM905
)
# An op whose name has one of these depends on the width of its elements.
_NEEDS_WIDTH = ("bitcast", "pack_", "stochastic", "matmul_", "union", "constant", "reinterpret")
_ONLY_ACCESSES = ("load", "store", "memref_slice", "memref_squeeze", "log_buffer")
_PRINTS = ("tpu.log", "tpu.log_buffer")


@dataclasses.dataclass(frozen=True, order=True)
class Rounding:
    """A line that rounds to one type, which is spelled as in the IR."""

    file: str
    line: int
    type: str


@dataclasses.dataclass
class Survey:
    """What the kernels that `look_at` has seen do with floats."""

    # f32 matmuls round their operands to bf16, as on the chip.
    matmuls_round: bool
    roundings: set[Rounding] = dataclasses.field(default_factory=set)
    # The narrow types of the kernels' results.
    result_types: set[str] = dataclasses.field(default_factory=set)
    # The narrow types whose arrays cannot be widened, since a kernel takes their bits apart.
    fixed_types: set[str] = dataclasses.field(default_factory=set)

    def look_at(self, kernel: Any) -> None:
        module = kernel_call.read_body(_config(kernel)["custom_call_config"]["body"])
        ops = walk.all_ops(module)
        self.roundings.update(r for op in ops for r in _roundings(op, self.matmuls_round))
        self.result_types.update(filter(None, map(_narrow, kernel.results.types)))
        self.fixed_types |= _fixed_types(ops)

    def widen(self, kept: Collection[Rounding], vmem_bytes: int, kernel: Any) -> None:
        """Leaves the kernel only the `kept` roundings, and all of VMEM for its larger arrays."""
        config = _config(kernel)
        module = kernel_call.read_body(config["custom_call_config"]["body"])
        with module.context, ir.Location.unknown():
            fixed = _widen_body(module, kept, self.matmuls_round)
            passes = passmanager.PassManager.parse("builtin.module(mosaic-serde{serialize=true})")
            passes.run(module.operation)
            module.operation.write_bytecode(body := io.BytesIO())
        config["custom_call_config"]["body"] = base64.b64encode(body.getvalue()).decode()
        config["scoped_memory_configs"] = [{"size": vmem_bytes}]
        with kernel.context, kernel.location:
            kernel.attributes["backend_config"] = ir.StringAttr.get(json.dumps(config))
            _convert_around(kernel, fixed)


def _config(kernel: Any) -> Any:
    return json.loads(kernel.attributes["backend_config"].value)


def _element(type_: Any) -> Any:
    return type_.element_type if isinstance(type_, ir.ShapedType) else type_


def _narrow(type_: Any) -> str:
    """The name of its elements' type, if those are floats under 32 bits."""
    element = _element(type_)
    return str(element) if isinstance(element, ir.FloatType) and element.width < 32 else ""


def _with_element(type_: Any, element: Any) -> Any:
    if isinstance(type_, ir.MemRefType):
        return ir.MemRefType.get(type_.shape, element, type_.layout, type_.memory_space)
    if isinstance(type_, ir.ShapedType):
        return type(type_).get(type_.shape, element)
    return element


def _wide(type_: Any) -> Any:
    return _with_element(type_, ir.F32Type.get())


def _is_ref(value: Any) -> bool:
    return isinstance(value.type, ir.MemRefType)


def _has(op: Any, words: Collection[str]) -> bool:
    return any(word in op.name for word in words)


def _roundings(op: Any, matmuls_round: bool) -> Iterator[Rounding]:
    computes = op.name.startswith(("arith.", "math.")) or op.name in _ROUNDING
    if not computes or op.name in _EXACT or len(op.results) != 1:
        return
    element = _element(op.result.type)
    kind = str(op.attributes["kind"]) if "kind" in op.attributes else ""
    stack = kernel_call.call_stack(op.location)
    if stack and isinstance(element, ir.FloatType) and "min" not in kind and "max" not in kind:
        yield Rounding(stack[0].file, stack[0].line, str(element))
        if matmuls_round and _has_default_precision(op):
            yield Rounding(stack[0].file, stack[0].line, "bf16")


def _has_default_precision(op: Any) -> bool:
    precision = str(op.attributes["precision"]) if "precision" in op.attributes else ""
    is_matmul = op.name == "tpu.matmul" and "fp32" not in precision
    return is_matmul and any(str(_element(side.type)) == "f32" for side in op.operands[:2])


def _fixed_types(ops: Collection[Any]) -> set[str]:
    values = (v for op in ops if _has(op, _NEEDS_WIDTH) for v in (*op.operands, *op.results))
    return {_narrow(value.type) for value in values if _is_ref(value)} - {""}


def _own_arrays(ops: Collection[Any]) -> set[Any]:
    """The refs to scratch memory that is only loaded and stored, so that its type is its own."""

    def views(ref: Any) -> list[Any] | None:
        found = [ref]
        for view in found:
            for user in (use.owner.operation for use in view.uses):
                if not _has(user, _ONLY_ACCESSES):
                    return None
                found += filter(_is_ref, user.results)
        return found

    roots = [op.result for op in ops if op.name == "memref.alloca"]
    for op in ops:
        if "scratch_operands" in op.attributes:
            arguments = list(op.regions[0].blocks[0].arguments)
            roots += arguments[len(arguments) - op.attributes["scratch_operands"].value :]
    return {view for root in roots for view in views(root) or ()}


def _widen_body(module: Any, kept: Collection[Rounding], matmuls_round: bool) -> set[str]:
    """Returns the types that its operands and results keep."""
    for op in walk.all_ops(module):
        if op.name in _PRINTS:
            op.erase()
    ops = walk.all_ops(module)
    fixed = _fixed_types(ops)
    own = _own_arrays(ops) if fixed else set()

    def stays(value: Any) -> bool:
        return _is_ref(value) and _narrow(value.type) in fixed and value not in own

    # All is decided before any type changes.
    plans = [
        (
            op,
            {rounding.type for rounding in _roundings(op, matmuls_round) if rounding in kept},
            _has(op, _NEEDS_WIDTH) or any(map(stays, op.operands)),
            [value.type for value in op.operands],
            [value.type for value in op.results],
        )
        for op in ops
    ]
    for op in ops:
        arguments = (value for block in ir_edits.blocks(op) for value in block.arguments)
        for value in (*arguments, *op.results):
            if _narrow(value.type) and not stays(value):
                value.set_type(_wide(value.type))
    for op, rounds_to, keeps_types, operand_types, result_types in plans:
        with op.location:
            if keeps_types:
                _restore_types(op, operand_types, result_types)
            else:
                _round_as_asked(op, rounds_to, result_types)
    return fixed


def _round_as_asked(op: Any, rounds_to: set[str], result_types: list[Any]) -> None:
    if op.name == "func.func":
        types = [value.type for value in op.regions[0].blocks[0].arguments]
        results = op.attributes["function_type"].value.results
        op.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, results))
    rounds_operands = "bf16" in rounds_to and not _narrow(result_types[0])
    if op.name == "tpu.matmul" and str(_element(op.result.type)) == "f32" and not rounds_operands:
        op.attributes["precision"] = ir.Attribute.parse("#tpu.contract_precision<fp32>")
    if "f32" in rounds_to:
        # A sum of many terms rounds inside, by about as much as its terms are rounded.
        for index, value in enumerate(op.operands if op.name in _SUMS_OF_MANY else ()):
            if str(_element(value.type)) == "f32":
                with ir.InsertionPoint(op):
                    op.operands[index] = _coarse(value)
        _follow(op, op.result, _coarse)
    elif rounds_to and _narrow(result_types[0]):
        _follow(op, op.result, lambda x: _resize(x.type, _resize(result_types[0], x)))
    if op.name in ("arith.extf", "arith.truncf"):
        op.result.replace_all_uses_with(op.operands[0])
        op.erase()


def _restore_types(op: Any, operand_types: list[Any], result_types: list[Any]) -> None:
    for index, type_ in enumerate(operand_types):
        if _narrow(type_) and not _is_ref(op.operands[index]):
            with ir.InsertionPoint(op):
                op.operands[index] = _resize(type_, op.operands[index])
    for value, type_ in zip(op.results, result_types, strict=True):
        if _narrow(type_) and not _is_ref(value):
            value.set_type(type_)
            _follow(op, value, lambda x: _resize(_wide(x.type), x))


def _convert_around(kernel: Any, fixed: set[str]) -> None:
    for index, value in enumerate(kernel.operands):
        if _narrow(value.type) not in ("", *fixed):
            with ir.InsertionPoint(kernel):
                kernel.operands[index] = hlo.convert(_wide(value.type), value)
    for value in kernel.results:
        if _narrow(type_ := value.type) not in ("", *fixed):
            value.set_type(_wide(type_))
            _follow(kernel, value, functools.partial(hlo.convert, type_))


def _follow(op: Any, result: Any, change: Callable[[Any], Any]) -> None:
    """Gives the result's users what `change` makes of it."""
    uses = [(use.owner, use.operand_number) for use in result.uses]
    with ir.InsertionPoint.after(op):
        changed = change(result)
    for user, index in uses:
        user.operands[index] = changed


def _make(name: str, type_: Any, *operands: Any, **attributes: Any) -> Any:
    return ir.Operation.create(name, [type_], operands, attributes).result


def _resize(type_: Any, value: Any) -> Any:
    return _make("arith.truncf" if _narrow(type_) else "arith.extf", type_, value)


def _coarse(value: Any) -> Any:
    """Rounds off the last bits of an f32."""
    word = ir.IntegerType.get_signless(32)
    words = _with_element(value.type, word)

    def constant(number: int) -> Any:
        one = ir.IntegerAttr.get(word, number)
        all_ = one if words == word else ir.DenseElementsAttr.get_splat(words, one)
        return _make("arith.constant", words, value=all_)

    bits = _make("arith.bitcast", words, value)
    bits = _make("arith.addi", words, bits, constant(1 << (DROPPED_BITS - 1)))
    bits = _make("arith.andi", words, bits, constant(-1 << DROPPED_BITS))
    return _make("arith.bitcast", value.type, bits)
