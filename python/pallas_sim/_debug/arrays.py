"""The engine's values as NumPy arrays."""

import contextlib
import math
import types
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from pallas_sim._debug import native
from pallas_sim._debug.errors import Unavailable

_LONGEST_SUMMARY = 200
_NUMPY_NAMES = {"i1": "bool", "bf16": "bfloat16", "f16": "float16", "f32": "float32"}


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


def _dtype_in_ir(name: str) -> np.dtype[Any]:
    if name.startswith(("f8", "f4")):
        name = f"float{name[1]}_{name[2:].lower()}"
        # NumPy gets the bits of a type that it does not know.
        return dtype_named(name) if hasattr(ml_dtypes, name) else np.dtype(np.uint8)
    return dtype_named(_NUMPY_NAMES.get(name) or f"int{name[1:]}")


def to_array(value: native.Value, dtype: str = "", shape: Sequence[int] | None = None) -> Any:
    """It is masked if it has undefined parts. `dtype` and `shape` are the author's."""
    data, undefined, stored = value.data, value.undefined, _dtype_in_ir(value.type)
    if not data and 0 not in value.shape:
        raise Unavailable("--timing-only does not compute this value")
    array = np.frombuffer(data, stored)
    # The IR's integers have no sign, memory holds a bool as an i32, and a bitcast gives integers.
    if dtype == "bool":
        array = array.astype(bool)
        array.flags.writeable = False
    elif value.type.startswith("i") and dtype.startswith(("int", "uint", "float", "bfloat")):
        wanted = dtype_named(dtype)
        array = array.view(wanted if wanted.itemsize == stored.itemsize else stored)
    fits = shape is not None and math.prod(shape) == array.size and min(shape, default=0) >= 0
    array = array.reshape(shape if fits and shape is not None else value.shape)
    if not undefined:
        return array[()]
    mask = np.frombuffer(undefined, np.uint8).reshape(*array.shape, stored.itemsize).any(axis=-1)
    return np.ma.MaskedArray(array, mask, fill_value=array.dtype.type(0))[()]


def is_special(array: Any) -> Any:
    """For each element: 3 if it is undefined, 2 for a NaN, 1 for an infinity, and otherwise 0."""
    data = np.ma.getdata(array)
    special = np.isinf(data) + np.isnan(data) * np.uint8(2)
    return np.where(np.ma.getmask(array), np.uint8(3), special)


def printing() -> contextlib.AbstractContextManager[Any]:
    """A scalar prints as `3`, and not as `np.int32(3)`."""
    return np.printoptions(legacy="1.25")


def number_text(element: Any) -> str:
    return "undefined" if np.ma.is_masked(element) else str(element)


def type_text(value: Any) -> str:
    is_array = isinstance(value, np.ndarray | np.generic)
    return f"{value.dtype}{index_text(value.shape)}" if is_array else repr(type(value))


def summary(value: Any) -> str:
    """One line, which for a large array has its range and what is wrong in it."""
    if type(value) in (tuple, list) and any(np.ndim(p) for p in value if isinstance(p, np.ndarray)):
        return f"a {type(value).__name__} of {len(value)}"
    if type(value) is types.SimpleNamespace:
        return f"the fields {', '.join(vars(value))}"
    if not isinstance(value, np.ndarray) or value.dtype.kind in "OSU" or value.size <= 1:
        with printing():
            text = "undefined" if value is np.ma.masked else " ".join(repr(value).split())
        return text if len(text) <= _LONGEST_SUMMARY else text[:_LONGEST_SUMMARY] + "..."
    special = is_special(value)
    finite = np.ma.getdata(value)[special == 0]
    parts = [f"from {finite.min()!s} to {finite.max()!s}"] if finite.size else []
    for kind, word in enumerate(("infinite", "NaN", "undefined"), 1):
        if count := np.count_nonzero(special == kind):
            parts.append(f"{count:,} {word}")
    return f"{type_text(value)}: {', '.join(parts)}"


def index_text(index: Sequence[Any]) -> str:
    return f"[{', '.join(map(str, index))}]" if len(index) else ""
