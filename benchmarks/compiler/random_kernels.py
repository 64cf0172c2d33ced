"""Seeded Pallas kernels that mix what changes a layout: slices, reshapes, reductions and types."""

import functools
import math
import random
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from pallas_sim._jax import kernel_call, walk

CHIPS = ("v4", "v5e", "v5p", "v6e", "7x")
_ROWS = (1, 4, 8, 8, 16, 16, 24, 32, 32, 64, 64, 100, 128, 128, 256)
_COLUMNS = (1, 32, 64, 128, 128, 128, 200, 256, 256, 256, 384, 512, 1024)
_TYPES = (jnp.float32,) * 5 + (jnp.bfloat16,) * 3 + (jnp.int32, jnp.int8)
_MOST_ELEMENTS = 1 << 17


def _shape(rng: random.Random) -> tuple[int, ...]:
    rank = rng.choice((1, 2, 2, 2, 2, 2, 2, 3, 3))
    shape = (rng.choice((2, 3, 8)), rng.choice(_ROWS), rng.choice(_COLUMNS))[-rank:]
    return shape if math.prod(shape) <= _MOST_ELEMENTS else _shape(rng)


class _Body:
    """Each move takes a value and gives the next. `operand` supplies inputs as they are needed."""

    def __init__(self, seed: int, operand: Callable[[tuple[int, ...], Any], Any]) -> None:
        self._rng = random.Random(seed)
        self._operand = operand

    def result(self) -> Any:
        rng = self._rng
        x = self._operand(_shape(rng), rng.choice(_TYPES))
        moves = [
            *(self._combine, self._combine, self._function, self._convert, self._mask),
            *(self._normalise, self._reduce, self._slice, self._concatenate, self._transpose),
            *(self._reshape, self._broadcast, self._matmul, self._roll, self._loop),
        ]
        for _ in range(rng.randint(2, 6)):
            moved = rng.choice(moves)(x)
            x = moved if 0 < moved.ndim <= 4 and moved.size <= 2 * _MOST_ELEMENTS else x
        return x

    def _axis(self, x: Any) -> int:
        return self._rng.randrange(x.ndim)

    def _float(self, x: Any) -> Any:
        return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32)

    def _combine(self, x: Any) -> Any:
        shape = tuple(1 if self._rng.random() < 0.2 else size for size in x.shape)
        op = self._rng.choice((jnp.add, jnp.multiply, jnp.subtract, jnp.maximum))
        return op(x, self._operand(shape, x.dtype))

    def _function(self, x: Any) -> Any:
        return self._rng.choice((jnp.exp, jnp.tanh, jnp.abs, jnp.square))(self._float(x))

    def _convert(self, x: Any) -> Any:
        return x.astype(self._rng.choice(_TYPES))

    def _mask(self, x: Any) -> Any:
        if self._rng.random() < 0.5:
            return jnp.where(self._operand(x.shape, jnp.float32) > 0, x, 0)
        first, second = (lax.broadcasted_iota(jnp.int32, x.shape, self._axis(x)) for _ in "ab")
        return jnp.where(first + 3 >= second * 2, x, 1)

    def _normalise(self, x: Any) -> Any:
        x = self._float(x)
        return x - self._rng.choice((jnp.max, jnp.sum))(x, self._axis(x), keepdims=True)

    def _reduce(self, x: Any) -> Any:
        op = self._rng.choice((jnp.max, jnp.sum, jnp.min))
        return op(self._float(x), self._axis(x), keepdims=x.ndim == 1 or self._rng.random() < 0.5)

    def _slice(self, x: Any) -> Any:
        axis = self._axis(x)
        size = x.shape[axis]
        start = self._rng.choice((0, size // 2, size // 4, self._rng.randrange(size)))
        end = self._rng.choice((size, min(size, start + max(1, size // 2))))
        return lax.slice_in_dim(x, start, end, axis=axis)

    def _concatenate(self, x: Any) -> Any:
        other = x if self._rng.random() < 0.3 else self._operand(x.shape, x.dtype)
        return jnp.concatenate([x, other], self._axis(x))

    def _transpose(self, x: Any) -> Any:
        return jnp.transpose(x, self._rng.sample(range(x.ndim), x.ndim))

    def _reshape(self, x: Any) -> Any:
        *major, last = x.shape
        shapes = [(*x.shape, 1), (*major, 1, last), (-1, last), (*major[:-1], -1)]
        shapes += [(*major, last // n, n) for n in (16, 128) if last % n == 0]
        if major and major[-1] % 2 == 0:
            shapes += [(*major[:-1], 2, -1, last), (*major[:-1], -1, 2 * last)]
        return x.reshape(self._rng.choice(shapes))

    def _broadcast(self, x: Any) -> Any:
        shape = [self._rng.choice((8, 128, 256)) if size == 1 else size for size in x.shape]
        return jnp.broadcast_to(x, shape if 1 in x.shape else (self._rng.choice((2, 8)), *shape))

    def _matmul(self, x: Any) -> Any:
        if x.ndim != 2:
            return x
        x = self._float(x)
        left, right = self._rng.choice(((1, 0), (1, 0), (1, 1), (0, 0)))
        shape = (x.shape[left], self._rng.choice(_COLUMNS[1:-1]))
        other = self._operand(shape[::-1] if right else shape, x.dtype)
        dimensions = (((left,), (right,)), ((), ()))
        return lax.dot_general(x, other, dimensions, preferred_element_type=jnp.float32)

    def _roll(self, x: Any) -> Any:
        return pltpu.roll(x, self._rng.choice((1, 3, 8, 64)), self._axis(x))

    def _loop(self, x: Any) -> Any:
        x = self._float(x)
        start = jnp.zeros_like(x) if self._rng.random() < 0.5 else x
        return lax.fori_loop(0, 3, lambda _, carried: carried * 0.5 + x, start)


def chip_of(seed: int) -> str:
    return CHIPS[seed % len(CHIPS)]


def _window(seed: int, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """The shape of a ref, and where in it a value lies. One value in six is a part of its ref."""
    rng = random.Random(f"{seed} {shape}")
    starts = [0] * len(shape)
    if rng.random() < 1 / 6:
        starts[rng.randrange(len(shape))] = rng.choice((1, 3, 8, 64, 128))
    ends = tuple(start + size for start, size in zip(starts, shape, strict=True))
    return ends, tuple(map(slice, starts, ends))


def mosaic_of(seed: int) -> str | None:
    """The kernel's IR, or None if JAX refuses to lower it. Call it in a run on `chip_of(seed)`."""
    inputs = []

    def note_input(shape: tuple[int, ...], dtype: Any) -> Any:
        inputs.append(jax.ShapeDtypeStruct(_window(seed, shape)[0], dtype))
        return jnp.zeros(shape, dtype)

    def kernel(*refs: Any) -> None:
        unread = iter(refs)
        value = _Body(seed, lambda shape, _: next(unread)[_window(seed, shape)[1]]).result()
        refs[-1][_window(seed, value.shape)[1]] = value

    try:
        value = jax.eval_shape(functools.partial(_Body.result, _Body(seed, note_input)))
        result = jax.ShapeDtypeStruct(_window(seed, value.shape)[0], value.dtype)
        return lower(kernel, result, *inputs)
    except (NotImplementedError, ValueError):
        return None


def lower(kernel: Any, result: Any, *inputs: Any) -> str:
    module = jax.jit(pl.pallas_call(kernel, result)).lower(*inputs).compiler_ir()
    [call] = filter(kernel_call.is_kernel, walk.all_ops(module))
    return str(kernel_call.read_kernel(call, None).ir)
