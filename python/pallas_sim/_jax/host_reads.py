"""Tells when Python reads the values of a JAX array."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from jax._src.array import ArrayImpl

from pallas_sim._jax.patches import Patches
from pallas_sim._jax.undefined.follower import this_thread

_METHODS = ("__buffer__", "__dlpack__")


def can_watch() -> bool:
    return all(name in vars(ArrayImpl) for name in ("_value", *_METHODS))


@contextlib.contextmanager
def watched(on_read: Callable[[], None]) -> Iterator[None]:
    """The block must be inside a run."""

    def read(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not this_thread.handles_arrays:
            on_read()
        return original(*args, **kwargs)

    as_value, patches = vars(ArrayImpl)["_value"].fget, Patches()
    patches.set(ArrayImpl, "_value", property(lambda array: read(as_value, array)))
    for name in _METHODS:
        patches.wrap(ArrayImpl, name, read)
    try:
        yield
    finally:
        patches.undo()
