"""Describes what the author's variables hold while a kernel is traced, in the forms of JSON.

The debugger's `_debug/variables.py` reads these forms.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax._src import core, dtypes
from jax._src.state import indexing, types

from pallas_sim._jax import variables

_MOST_PARTS = 256
_DEEPEST = 4
_LONGEST_TEXT = 200

# For each variable of a jaxpr, the variables that notes know it as: itself, or those of an earlier
# trace of the same kernel.
_labels: dict[Any, set[Any]] = {}
# For the counter of each `emit_pipeline`, by its label: the indices of the step.
_steps: dict[Any, list[Any]] = {}


@dataclasses.dataclass(frozen=True)
class Traced:
    """Stands for a value or a ref, until marks.py gives it a number."""

    label: Any


def forget() -> None:
    _labels.clear()
    _steps.clear()


def note_pipeline_step(scheduler: Any, scope: str) -> None:
    """In the IR such a pipeline is only a loop."""
    if scope == "ep_run_kernel" and isinstance(counter := _describe(scheduler.step, 0), Traced):
        _steps[counter.label] = [_describe(index, 0) for index in scheduler.indices]


def pipeline_step_in(noted: list[Any]) -> list[Any]:
    """Empty unless these are the variables of the loop of an `emit_pipeline`."""
    labels = (label for variable in noted for label in labels_of(variable))
    return next((_steps[label] for label in labels if label in _steps), [])


def labels_of(variable: Any) -> set[Any]:
    return _labels.get(variable, set())


def pass_labels_on(variable: Any, value: Any) -> None:
    if type(atom := _atom_of(value)) is core.Var:
        _labels.setdefault(atom, set()).update(_labels[variable])


def _atom_of(value: Any) -> Any:
    if type(value) is core.Ref:
        value = value._refs
    is_staged = type(value).__name__ == "DynamicJaxprTracer"
    return value.val if is_staged else None


def is_plain(value: Any) -> bool:
    kind = type(value)
    return value is None or kind in (bool, int) or (kind is float and value == value)


def of_variables(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _describe(value, 0) for name, value in values.items() if name.isidentifier()}


def _describe(value: Any, depth: int) -> Any:
    if is_plain(value) or (type(value) is str and len(value) <= _LONGEST_TEXT):
        return value
    atom = _atom_of(value)
    if type(atom) is core.Var:
        _labels.setdefault(atom, set()).add(atom)
        return Traced(atom)
    if atom is not None:
        value = np.asarray(atom.val, atom.aval.dtype)
    if isinstance(value, np.ndarray | np.generic | float | int) and np.size(value) <= _MOST_PARTS:
        array = np.asarray(value)
        if array.dtype.kind in "biufV" and array.dtype.names is None:
            return {"array": [array.tobytes().hex(), array.dtype.name, list(array.shape)]}
    described = _describe_container(value, depth + 1) if depth < _DEEPEST else None
    return {"other": type(value).__name__} if described is None else described


def _describe_container(value: Any, depth: int) -> Any:
    def all_of(*parts: Any) -> list[Any]:
        return [_describe(part, depth) for part in parts]

    if isinstance(value, np.dtype) or type(value).__name__ == "_ScalarMeta":
        return {"dtype": np.dtype(value).name}
    if isinstance(value, indexing.Slice):
        return {"span": all_of(value.start, value.size, value.stride)}
    if type(value) is slice:
        return {"slice": all_of(value.start, value.stop, value.step)}
    if isinstance(value, types.TransformedRef):
        steps = [_describe_transform(step, depth) for step in value.transforms]
        return {"part": [_describe(value.ref, depth), *steps]}
    if type(value).__name__ == "AsyncCopyDescriptor":
        return {"fields": [[end, *all_of(getattr(value, end))] for end in ("src_ref", "dst_ref")]}
    parts = variables.parts_of(value, _MOST_PARTS)
    if parts is None:
        return None
    form = type(value).__name__ if type(value) in (tuple, list, dict) else "fields"
    described = [[key, _describe(part, depth)] for key, part in parts]
    return {form: described if form in ("dict", "fields") else [part for _, part in described]}


def _describe_transform(step: Any, depth: int) -> Any:
    if isinstance(step, indexing.NDIndexer):
        return {"index": [_describe(index, depth - 1) for index in step.indices]}
    if isinstance(step, types.BitcastTransform):
        return {"bitcast": [np.dtype(step.dtype).name, dtypes.itemsize_bits(step.dtype)]}
    if isinstance(step, types.ReshapeTransform):
        return {"reshape": [_describe(size, depth) for size in step.shape]}
    return {"other": type(step).__name__}
