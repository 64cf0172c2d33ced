"""Tells when Python reads the values of a JAX array."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from pallas_sim._jax import seam
from pallas_sim._jax.patches import Patches
from pallas_sim._jax.undefined.follower import this_thread


@contextlib.contextmanager
def watched(on_read: Callable[[], None]) -> Iterator[None]:
    """The block must be inside a run."""
    array_type, _ = seam.find(".array:ArrayImpl._value")
    as_value = vars(array_type)["_value"].fget

    def read(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not this_thread.handles_arrays:
            on_read()
        return original(*args, **kwargs)

    patches = Patches()
    patches.set(array_type, "_value", property(lambda array: read(as_value, array)))
    for name in ("__buffer__", "__dlpack__"):
        patches.wrap(array_type, name, read)
    try:
        yield
    finally:
        patches.undo()
