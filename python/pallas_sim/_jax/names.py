"""Keeps the author's variable names and lines in a kernel's IR.

JAX names a kernel's arguments, but forgets the names whenever it traces the kernel again inside a
function of its own. It never names allocations: the engine reads those from a location "ref:NAME".
"""

import functools
import linecache
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from jax._src import core, source_info_util
from jax._src.interpreters import partial_eval
from jax._src.lib.mlir import ir
from jax._src.pallas import mpmd, primitives
from jax._src.pallas.mosaic import lowering, sc_lowering  # noqa: F401 (registers rules)
from jax._src.state import AbstractRef

from pallas_sim._jax.patches import Patches

_ALLOCATIONS = ("memref.alloca", "tpu.alloca_union", "tpu.sem_alloc")
_NAMELESS = re.compile(r"(args\[\d+\])?")
_PIPELINE_PART = re.compile(r"(?:out_)?allocations(?:\[0\])??\[(\d+)\]\.(\w+)")
_ASSIGNMENT = re.compile(r"(\w+)\s*(?::[^=]+)?=\s*[\w.]*(?:empty|new)_ref\(")

# Names that variables have inherited from the ones that they stand for.
_inherited: dict[Any, str] = {}


def install(patches: Patches) -> None:
    patches.on_undo(_inherited.clear)
    patches.wrap(core, "eval_jaxpr", _pass_names_on)
    patches.wrap(mpmd, "_dedup_consts_and_unify_jaxpr_signatures", _name_closed_over_refs)
    patches.wrap(lowering, "_lower_jaxpr_to_func_common", _name_arguments)
    patches.wrap(lowering, "lower_jaxpr_to_transform_func", _place_index_map)
    patches.wrap(lowering, "_emit_pallas_lowering_rule_as_fun", _lower_at_no_line)
    # A cached lowering would give every allocation of one type the name of the first.
    uncacheable = lowering._uncacheable_primitives | {core.empty_ref_p}
    patches.set(lowering, "_uncacheable_primitives", uncacheable)
    namers = {primitives.run_scoped_p: _name_scoped_refs, core.empty_ref_p: _name_empty_ref}
    for rules in lowering.lowering_rules.values():
        for primitive in namers.keys() & rules.keys():
            patches.set_item(
                rules, primitive, functools.partial(namers[primitive], rules[primitive])
            )


def _argument_names(jaxpr: Any) -> list[str]:
    count = len(jaxpr.invars)
    given = ["" for _ in range(count)] + list(jaxpr.debug_info.arg_names or ())
    return [
        _inherited.get(variable, name) if _NAMELESS.fullmatch(name) else name
        for variable, name in zip(jaxpr.invars, given[len(given) - count :], strict=True)
    ]


def _pass_names_on(
    original: Callable[..., Any], jaxpr: Any, consts: Any, *args: Any, **kw: Any
) -> Any:
    values = [*consts, *args]
    if any(map(_is_traced_ref, values)):
        names = [_inherited.get(v, "") for v in jaxpr.constvars] + _argument_names(jaxpr)
        for value, name in zip(values, names, strict=False):
            if _is_traced_ref(value) and not _NAMELESS.fullmatch(name):
                _inherited.setdefault(value.val, name)
    return original(jaxpr, consts, *args, **kw)


def _is_traced_ref(value: Any) -> bool:
    return isinstance(value, partial_eval.DynamicJaxprTracer) and isinstance(
        value.aval, AbstractRef
    )


def _name_closed_over_refs(
    original: Callable[..., Any], jaxprs: Any, consts: Any, *rest: Any
) -> Any:
    for jaxpr, values in zip(jaxprs, consts, strict=True):
        for variable, value in zip(jaxpr.constvars, values, strict=False):
            if name := _variable_holding(value):
                _inherited[variable] = name
    return original(jaxprs, consts, *rest)


def _variable_holding(value: Any) -> str | None:
    """Looks in the author's functions that are running, innermost first."""
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if source_info_util.is_user_filename(frame.f_code.co_filename):
            for name, held in list(frame.f_locals.items()):
                if held is value or (type(held) is core.Ref and held._refs is value):
                    return name
        frame = frame.f_back
    return None


def _name_arguments(original: Callable[..., Any], jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
    function = original(jaxpr, *args, **kwargs)
    names = _argument_names(jaxpr)
    for argument, name in zip(reversed(list(function.arguments)), reversed(names), strict=False):
        if name:
            argument.set_location(ir.Location.name(name))
    return function


def _place_index_map(original: Callable[..., Any], jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
    """One that only returns its arguments has no other op to take its line from."""
    function = original(jaxpr, *args, **kwargs)
    file, line = jaxpr.debug_info.func_filename, jaxpr.debug_info.func_lineno
    if not jaxpr.eqns and file and line and source_info_util.is_user_filename(file):
        list(function.entry_block.operations)[-1].location = ir.Location.file(file, line, 0)
    return function


def _lower_at_no_line(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Before JAX 0.12.2, each later use of a primitive gets the line of the first as well."""
    with ir.Location.unknown():
        return original(*args, **kwargs)


def _name_scoped_refs(rule: Callable[..., Any], ctx: Any, *args: Any, **params: Any) -> Any:
    results = rule(ctx, *args, **params)
    [scope] = _last_op().regions[0].blocks
    allocations = (op for op in scope.operations if op.operation.name in _ALLOCATIONS)
    jaxpr = params["jaxpr"]
    for variable, name in zip(jaxpr.invars, _argument_names(jaxpr), strict=True):
        # An accumulator is a part of the MXU, and no allocation.
        if "Acc" not in type(getattr(variable.aval, "memory_space", None)).__name__:
            _name(next(allocations), _PIPELINE_PART.sub(r"pipeline[\1].\2", name))
    return results


def _name_empty_ref(rule: Callable[..., Any], ctx: Any, *args: Any, **params: Any) -> Any:
    result = rule(ctx, *args, **params)
    frame = source_info_util.user_frame(source_info_util.current().traceback)
    line = linecache.getline(frame.file_name, frame.start_line) if frame else ""
    if (assignment := _ASSIGNMENT.search(line)) and isinstance(result, ir.Value):
        _name(result.owner, assignment[1])
    return result


def _last_op() -> Any:
    point = ir.InsertionPoint.current
    return point.block.operations[len(point.block.operations) - 1]


def _name(op: Any, name: str) -> None:
    if not _NAMELESS.fullmatch(name):
        op.operation.location = ir.Location.name(f"ref:{name}", op.location)
