"""Writes values as the Python that makes them again."""

import dataclasses
import enum
import math
import os
from typing import Any

import jax
import numpy as np


def literal(value: Any) -> str:
    """The code calls NumPy `np`, and JAX's `jnp`."""
    if isinstance(value, np.ndarray | jax.Array):
        return _array(value)
    if isinstance(value, np.generic):
        return f"{_array(np.asarray(value))}[()]"
    if isinstance(value, np.dtype) or isinstance(getattr(value, "dtype", None), np.dtype):
        return _dtype(np.dtype(value))
    if isinstance(value, type) and issubclass(value, np.generic):
        return _dtype(np.dtype(value))
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return call(type(value).__name__, {name: getattr(value, name) for name in names})
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return call(type(value).__name__, value._asdict())
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    return repr(value)


def call(name: str, keywords: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={literal(value)}' for key, value in keywords.items())})"


def _dtype(dtype: np.dtype[Any]) -> str:
    return f"{'np' if hasattr(np, dtype.name) else 'jnp'}.{dtype.name}"


def _array(array: Any) -> str:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        return f"jax.random.wrap_key_data({_array(jax.random.key_data(array))})"
    module = "np" if isinstance(array, np.ndarray) else "jnp"
    values, dtype = np.asarray(array), _dtype(array.dtype)
    flat = values.ravel()
    if flat.size == 0 or (flat.size > 8 and flat.tobytes() == flat[:1].tobytes() * flat.size):
        fill = flat[0].item() if flat.size else 0
        return f"{module}.full({values.shape}, {literal(fill)}, {dtype})"
    return f"{module}.array({literal(values.tolist())}, {dtype})"
