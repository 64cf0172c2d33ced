"""Keeps what the user computes at the debugger's prompt away from the run.

The slice's devices are in the middle of a program then, and anything else on them would wait for
its end for ever.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from pallas_sim._jax.undefined.follower import handling_arrays


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """JAX computes on the host's own device, and reading undefined data makes no finding."""
    with jax.default_device(jax.devices("cpu")[0]), handling_arrays():
        yield


def off_the_slice(value: Any) -> Any:
    """Puts a NumPy array in the place of one of JAX's, which would compute where it lies."""
    is_array = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    is_plain = is_array and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended)
    return np.asarray(value) if is_plain and value.is_ready() else value
