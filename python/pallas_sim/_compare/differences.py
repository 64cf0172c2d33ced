"""Which elements of one result are wrong."""

import dataclasses
import functools
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pallas_sim._errors import UsageError

type Array = np.ndarray[Any, np.dtype[Any]]

# Sums of f32 in two orders differ by about this much.
F32_NOISE = 1e-5
_MASKS_FROM = 1e20
_SAMPLE = 1 << 20


def is_float(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def is_narrow_float(dtype: Any) -> bool:
    return is_float(dtype) and dtype.itemsize < 4


def epsilon(dtype: Any) -> float:
    """The distance from 1 to the next number of the type, or 0 for integers."""
    return float(jnp.finfo(dtype).eps) if is_float(dtype) else 0.0


@dataclasses.dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float

    @staticmethod
    def given(rtol: float | None, atol: float | None) -> "Tolerance | None":
        for name, value in (("rtol", rtol), ("atol", atol)):
            if value is not None and not (isinstance(value, numbers.Real) and value >= 0):
                raise UsageError(f"{name} must be a number that is not negative: {value!r}")
        return None if rtol is None and atol is None else Tolerance(rtol or 0, atol or 0)

    def __or__(self, other: "Tolerance") -> "Tolerance":
        return Tolerance(max(self.rtol, other.rtol), max(self.atol, other.atol))

    def __str__(self) -> str:
        return f"rtol={self.rtol:.3g}, atol={self.atol:.3g}"

    def holds(self, got: Array, want: Array) -> Array:
        """A NaN equals a NaN, as in NumPy's `assert_allclose`."""
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(got, want, self.rtol, self.atol, equal_nan=True))


def errors_of(got: Array, want: Array) -> Array:
    """They are infinite where only one of the two is a NaN."""
    with np.errstate(all="ignore"):
        errors = np.asarray(np.abs(got - want))
    if (unclear := np.isnan(errors)).any():
        errors[unclear] = np.where(np.isnan(got) == np.isnan(want), 0, np.inf)[unclear]
    return errors


def as_doubles(array: Array) -> Array:
    """A complex number becomes two along a new last dimension."""
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    with np.errstate(invalid="ignore"):
        return np.asarray(array, np.float64)


@dataclasses.dataclass(eq=False)
class Difference:
    """One leaf of the results."""

    name: str
    dtype: Any
    got: Array
    want: Array
    # The coarser type of the two results decides this.
    precision: float
    asked: Tolerance | None

    @functools.cached_property
    def typical(self) -> float:
        """The size that nine in ten right elements stay under, of those that are no mask's."""
        sizes = np.abs(self.want.ravel()[:: self.want.size // _SAMPLE | 1])
        sizes = sizes[(sizes > 0) & (sizes < _MASKS_FROM)]
        return float(np.quantile(sizes, 0.9)) if sizes.size else 1.0

    def within(self, precision: float) -> Tolerance:
        return Tolerance(precision, precision * self.typical)

    @property
    def usual(self) -> Tolerance:
        return self.within(self.precision and max(self.precision, F32_NOISE))

    @property
    def tolerance(self) -> Tolerance:
        return self.asked or self.usual

    @property
    def loosest(self) -> Tolerance:
        return self.tolerance | self.usual

    @functools.cached_property
    def wrong(self) -> Array:
        return ~self.tolerance.holds(self.got, self.want)

    @functools.cached_property
    def worst(self) -> int:
        """The place of the wrong element with the largest error, in the flattened result."""
        errors = errors_of(self.got[self.wrong], self.want[self.wrong])
        return int(np.flatnonzero(self.wrong)[np.argmax(errors)])


def differences_of(actual: Any, expected: Any, tolerance: Tolerance | None) -> list[Difference]:
    """Tuples and lists count as the same."""
    got, want = (jax.tree.flatten_with_path(tree)[0] for tree in (actual, expected))
    names, other_names = (["result" + jax.tree_util.keystr(p) for p, _ in x] for x in (got, want))
    if names != other_names:
        raise UsageError(
            f"the function returns {jax.tree.structure(actual)}, "
            f"and the reference {jax.tree.structure(expected)}"
        )
    if not names:
        raise UsageError("the function returns no array, so there is nothing to compare")
    differences = []
    for name, (_, own), (_, right) in zip(names, got, want, strict=True):
        if not all(jnp.issubdtype(x.dtype, np.number) or x.dtype == bool for x in (own, right)):
            raise UsageError(f"{name} is no array of numbers: {own.dtype} and {right.dtype}")
        if own.shape != right.shape:
            raise UsageError(f"{name} has the shape {own.shape}, and the reference's {right.shape}")
        if "c" in (own.dtype.kind, right.dtype.kind):
            own, right = (np.asarray(x, np.result_type(x, np.complex64)) for x in (own, right))
        precision = max(epsilon(own.dtype), epsilon(right.dtype)) * is_float(own.dtype)
        differences.append(
            Difference(name, own.dtype, as_doubles(own), as_doubles(right), precision, tolerance)
        )
    return differences
