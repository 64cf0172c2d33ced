"""A kernel's refs and values, before their elements are read."""

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pallas_sim._debug import arrays, native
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
    # These are applied one after another.
    indices: tuple[Any, ...] = ()
    # How many of them the name stands for, as after `row = x_ref.at[3]`.
    named_indices: int = 0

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

    def name_of(self, element: int) -> str:
        """With its indices in what the name stands for."""
        index: Any = np.unravel_index(element, self.shape)
        if self.named_indices:
            named = dataclasses.replace(self, indices=self.indices[: self.named_indices])
            index = np.argwhere(named.elements() == element)[0]
        return self.name + arrays.index_text(index)

    def require(self) -> native.Ref | native.Value | int:
        if self.held is None:
            raise Unavailable(f"`{self.name}` was optimised away before the IR: nothing uses it")
        return self.held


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
