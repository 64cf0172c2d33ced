"""What a row of measurements ran."""

import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

_DTYPES = {
    "bf16": jnp.bfloat16,
    "f32": jnp.float32,
    "i32": jnp.int32,
    "f8_e4m3fn": jnp.float8_e4m3fn,
}


class CannotRebuildError(Exception):
    """The row does not say enough, or is no measurement of a kernel."""


@dataclasses.dataclass(frozen=True)
class Accounts:
    """What it takes, beside its launches, to compare a program with its measurement."""

    # For the roofline: the least arithmetic and traffic that the problem needs.
    flops: float = 0
    hbm_bytes: float = 0
    link_bytes: float = 0
    # How often each launch counts, where the time is a difference of two runs. Empty means once.
    weights: Sequence[float] = ()


@dataclasses.dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    # As for `pallas_sim.estimate`.
    args: Sequence[Any]
    accounts: Accounts


def array(dtype: str, *shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, _DTYPES[dtype])


def parse_array(text: str) -> Any:
    """From "bf16[8,128]"."""
    return array(text.partition("[")[0], *map(int, re.findall(r"\d+", text.partition("[")[2])))


def size_of(*arrays: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(arrays))
