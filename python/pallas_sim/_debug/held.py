"""A kernel's refs and values, before their elements are read."""

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pallas_sim._debug import native
from pallas_sim._debug.errors import Unavailable


@dataclasses.dataclass(frozen=True)
class Held:
    """A ref or a value of the kernel, or a part of one, whose elements have not been read yet."""

    name: str
    # It is None if the IR does not have it.
    held: native.Ref | native.Value | int | None
    dtype: str
    shape: tuple[int, ...]
    # The statement that has a value, and its label there.
    label: tuple[int, int] | None = None
    # Why it is not held, if that is not the usual reason.
    absence: str = ""
    # These are applied one after another.
    indices: tuple[Any, ...] = ()

    def __getitem__(self, index: Any) -> "Held":
        return dataclasses.replace(self, indices=(*self.indices, index))

    @property
    def is_semaphore(self) -> bool:
        return isinstance(self.held, native.Ref) and "semaphore" in self.held.type

    def narrow(self, array: Any) -> Any:
        return functools.reduce(lambda whole, index: whole[index], self.indices, array)

    def elements(self) -> Any:
        """The row-major number of each element that it has, in the part's shape."""
        strides = np.cumprod((1, *self.shape[:0:-1]))[::-1]
        steps = zip(np.indices(self.shape, sparse=True), strides, strict=False)
        parts = (self.narrow(np.broadcast_to(at * stride, self.shape)) for at, stride in steps)
        return np.asarray(sum(parts))

    def require(self) -> native.Ref | native.Value | int:
        if self.held is None:
            absence = self.absence or "was optimised away before the IR: nothing uses it"
            raise Unavailable(f"`{self.name}` {absence}")
        return self.held


def transform(cursor: native.Cursor, whole: Held, step: Any, read: Callable[[Any], Any]) -> Held:
    """Takes one step such as `.at[3]` from a ref. `read` gives the value of an index."""
    ref, dtype = whole.held, whole.dtype
    if not isinstance(ref, native.Ref):
        return whole
    try:
        ref = cursor.reshape(ref, whole.shape) if tuple(ref.shape) != whole.shape else ref
        match step:
            case {"index": indices}:
                ref = _index(cursor, ref, [read(index) for index in indices])
            case {"reshape": shape}:
                ref = cursor.reshape(ref, shape)
            case {"bitcast": [dtype, bits]}:
                ref = cursor.bitcast(ref, f"i{bits}")
            case _:
                raise ValueError("the debugger does not know how it is cut from its ref")
    except (ValueError, Unavailable) as error:
        return dataclasses.replace(whole, held=None, absence=f"cannot be shown: {error}")
    return Held(whole.name, ref, dtype, tuple(ref.shape))


def _index(cursor: native.Cursor, ref: native.Ref, indices: list[Any]) -> native.Ref:
    shape = []
    for dim, index in enumerate(indices):
        if isinstance(index, slice):
            span = range(index.start, index.stop, index.step or 1)
            shape.append(len(span))
        elif np.ndim(index) == 0 and not np.ma.is_masked(index):
            span = range(int(index), int(index) + 1)
        else:
            raise ValueError("its index is an array, or is undefined")
        ref = cursor.slice(ref, dim, span.start, len(span), span.step)
    return cursor.reshape(ref, shape)


def map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """A container with no `Held` in it may be the program's own, and stays the same object."""
    if not _has_held(value, 0):
        return value
    if type(value) is dict:
        return {key: change(part) for key, part in value.items()}
    if type(value) is types.SimpleNamespace:
        return types.SimpleNamespace(**map_parts(vars(value), change))
    return type(value)(map(change, value))


def _has_held(value: Any, depth: int) -> bool:
    if type(value) is types.SimpleNamespace:
        value = vars(value)
    parts = value.values() if type(value) is dict else value if type(value) in (tuple, list) else ()
    return isinstance(value, Held) or (depth < 8 and any(_has_held(p, depth + 1) for p in parts))
