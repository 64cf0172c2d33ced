"""Puts the notes of frames.py into a kernel's IR, as programs/compile/marks.h reads them.

A mark is an op that nothing uses, so any compiler drops it. The engine does that before it counts
cycles.
"""

import dataclasses
import enum
import json
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import arith
from jax._src.pallas.mosaic import lowering

from pallas_sim._jax import contents, frames

_VERSION = 1


class _Kind(enum.IntEnum):
    ENTER = 0
    LEAVE = 1
    LINE = 2
    RETURN = 3
    BACK = 4
    VALUE = 5


@dataclasses.dataclass
class _Jaxpr:
    """One that is being lowered."""

    context: Any
    # The ops that JAX makes for an equation have its traceback, and are no lines of their own.
    callers: list[tuple[frames.Line, ...]]
    # That of an `emit_pipeline`, if this is its loop.
    step: list[Any]
    lines: tuple[frames.Line, ...] = ()
    has_marks: bool = False


class _Lowering(threading.local):
    def __init__(self) -> None:
        self.jaxprs: list[_Jaxpr] = []
        # Labels count from 0 in each kernel, so that equal kernels have equal IR.
        self.kernel: object = None
        self.numbers: dict[Any, int] = {}
        self.marks = 0


_lowering = _Lowering()


def forget() -> None:
    _lowering.kernel, _lowering.numbers = None, {}


def lower_jaxpr(original: Callable[..., Any], context: Any, jaxpr: Any, *args: Any) -> Any:
    stack = _lowering.jaxprs
    # The functions of a kernel share what JAX has lowered for it.
    kernel = getattr(context, "lowering_cache", context)
    if not stack and kernel is not _lowering.kernel:
        _lowering.kernel, _lowering.numbers, _lowering.marks = kernel, {}, 0
    longer, noted = frames.with_noted_results(jaxpr)
    own = _Jaxpr(context, [outer.lines for outer in stack], contents.pipeline_step_in(noted))
    if own.step:
        _enter(own)
    stack.append(own)
    try:
        results = original(context, longer, *args)
        _go_to(own, ())
    finally:
        stack.pop()
    count = len(jaxpr.outvars)
    if own.has_marks:
        for variable, value in zip(noted, results[count:], strict=True):
            _mark_value(variable, value)
        _mark(_Kind.LEAVE)
    return results[:count]


def mark_equation(context: Any, primitive: Any, name_stack: Any, traceback: Any) -> None:
    """JAX asks for an equation's location just before it lowers that."""
    if primitive is not None and _lowering.jaxprs and _lowering.jaxprs[-1].context is context:
        jaxpr = _lowering.jaxprs[-1]
        lines = frames.lines_of(traceback)
        _go_to(jaxpr, () if lines in jaxpr.callers else lines)


def _enter(jaxpr: _Jaxpr) -> None:
    if not jaxpr.has_marks:
        jaxpr.has_marks = True
        _mark(_Kind.ENTER, _VERSION)


def _go_to(jaxpr: _Jaxpr, lines: tuple[frames.Line, ...]) -> None:
    old, jaxpr.lines = jaxpr.lines, lines
    if lines == old:
        return
    _enter(jaxpr)
    calls = [line.call for line in lines]
    for depth, line in reversed(list(enumerate(old))):
        if line.call not in calls and line.call.end is not None:
            _mark_line(_Kind.RETURN, depth, line.call.end)
    shared = next((d for d, line in enumerate(lines) if old[d : d + 1] != (line,)), len(lines))
    for depth in range(shared, len(lines)):
        _mark_line(_Kind.LINE, depth, lines[depth])
    if shared == len(lines):
        _mark(_Kind.BACK, shared)


def _mark_line(kind: _Kind, depth: int, line: frames.Line) -> None:
    labels: dict[int, None] = {}

    def number(traced: contents.Traced) -> dict[str, Any]:
        label = _lowering.numbers.setdefault(traced.label, len(_lowering.numbers))
        labels[label] = None
        aval = traced.label.aval
        shape = [size if isinstance(size, int) else -1 for size in getattr(aval, "shape", ())]
        return {"traced": [label, str(getattr(aval, "dtype", "")), shape]}

    step = [index for jaxpr in _lowering.jaxprs for index in jaxpr.step]
    note = json.dumps({**line.note, "step": step}, default=number, separators=(",", ":"))
    _mark(kind, depth, labels).owner.attributes["pallas_sim.note"] = ir.StringAttr.get(note)


def _mark_value(variable: Any, value: Any) -> None:
    known = _lowering.numbers
    labels = sorted(known[label] for label in contents.labels_of(variable) if label in known)
    if labels and isinstance(value, int | np.integer) and variable.aval.dtype == np.int32:
        value = lowering.ir_constant(int(value))
    if labels and isinstance(value, ir.Value):
        truth = _constant(1, 1)
        _describe(arith.select(truth, value, value), _Kind.VALUE, 0, labels)


def _mark(kind: _Kind, number: int = 0, labels: Iterable[int] = ()) -> Any:
    # A compiler compares all constants of one value with each other.
    _lowering.marks += 1
    return _describe(_constant(32, _lowering.marks), kind, number, labels)


def _constant(bits: int, value: int) -> Any:
    return arith.constant(ir.IntegerType.get_signless(bits), value, loc=ir.Location.unknown())


def _describe(result: Any, kind: _Kind, number: int, labels: Iterable[int]) -> Any:
    result.owner.attributes["pallas_sim.mark"] = ir.DenseI64ArrayAttr.get([kind, number, *labels])
    return result
