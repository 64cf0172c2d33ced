"""Seeded random kernels against plain JAX. PALLAS_SIM_RANDOM_KERNELS sets how many.

A kernel reads through a random view, applies a random chain of ops, and stores each value along the
way through a view. Each step is then repeated in plain JAX from the kernel's own value before it,
so that neither rounding nor XLA's fusion builds up along the chain.
"""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from op_kernels import SIGNED, UNSIGNED, assert_same

KERNELS = int(os.environ.get("PALLAS_SIM_RANDOM_KERNELS", "25"))
STEPS = 12
FLOATS = [jnp.float32, jnp.bfloat16, jnp.float16]
INTEGERS = [*SIGNED[:4], *UNSIGNED[:3]]
TYPES = 3 * [jnp.float32, jnp.int32] + FLOATS + INTEGERS + [jnp.float8_e4m3fn, jnp.float8_e5m2]


def is_float(x):
    return jnp.issubdtype(x.dtype, jnp.floating)


def random_slices(rng, shape):
    starts = [rng.randrange(size // 2 + 1) for size in shape]
    return tuple(
        slice(start, rng.randint(max(start + 1, size // 2), size))
        for start, size in zip(starts, shape, strict=True)
    )


def shuffled(rng, x):
    """Another array of the same shape and type."""
    axis = rng.randrange(x.ndim)
    if x.shape[axis] == 1:
        return jnp.ones_like(x)
    at = rng.randrange(1, x.shape[axis])
    if rng.random() < 0.5:
        return jnp.broadcast_to(lax.slice_in_dim(x, at, at + 1, axis=axis), x.shape)
    parts = [lax.slice_in_dim(x, at, None, axis=axis), lax.slice_in_dim(x, 0, at, axis=axis)]
    return jnp.concatenate(parts, axis)


def binary(rng, x):
    ops = [lax.add, lax.sub, lax.mul, lax.min, lax.max]
    if not is_float(x):
        ops += [lax.div, lax.rem, lax.bitwise_xor, lax.shift_left, lax.shift_right_arithmetic]
    return rng.choice(ops)(x, shuffled(rng, x))


def unary(rng, x):
    if is_float(x):
        return rng.choice([lax.abs, lax.floor, lax.ceil, jnp.rint])(x)
    return rng.choice([lax.bitwise_not, lax.clz, lax.population_count])(x)


def transcendental(rng, x):
    return rng.choice([lax.tanh, lax.sin, lax.cos, lax.logistic])(x.astype(jnp.float32))


def select(rng, x):
    compare = rng.choice([lax.lt, lax.le, lax.eq, lax.ne])
    return jnp.where(compare(x, shuffled(rng, x)), x, shuffled(rng, x))


def convert(rng, x):
    return x.astype(jnp.float32 if is_float(x) else jnp.int32).astype(rng.choice(TYPES))


def add_iota(rng, x):
    return x.astype(jnp.int32) + lax.broadcasted_iota(jnp.int32, x.shape, rng.randrange(x.ndim))


def rearrange(rng, x):
    return rng.choice(
        [
            lambda: x.transpose(rng.sample(range(x.ndim), x.ndim)),
            lambda: x[random_slices(rng, x.shape)],
            lambda: x.reshape(-1, x.shape[-1]),
            lambda: jnp.concatenate([x, shuffled(rng, x)], rng.randrange(x.ndim)),
        ]
    )()


def small(x):
    """Whole numbers whose sums and products are exact in any order."""
    return x.astype(jnp.int32) & 15


def reduce(rng, x):
    x = small(x).astype(rng.choice([jnp.int32, jnp.float32]))
    axes = rng.sample(range(x.ndim), rng.randint(1, x.ndim - 1))
    return x + rng.choice([jnp.sum, jnp.max, jnp.min])(x, axes, keepdims=True)


def matmul(rng, x):
    dtype, out = rng.choice([(jnp.int8, jnp.int32), *[(f, jnp.float32) for f in FLOATS[:2]]])
    x = small(x).reshape(-1, x.shape[-1]).astype(dtype)
    if min(x.shape) == 1:
        return x
    contracted = (int(np.argmax(x.shape)),)
    numbers = ((contracted, contracted), ((), ()))
    return lax.dot_general(x, shuffled(rng, x), numbers, preferred_element_type=out)


OPS = [binary, binary, unary, transcendental, select, convert, add_iota, rearrange, reduce, matmul]


@pytest.mark.parametrize("seed", range(KERNELS))
def test_a_random_kernel_agrees_with_plain_jax(run, seed):
    rng = random.Random(seed)
    shape = [rng.randint(2, 4) for _ in range(rng.randint(0, 2))]
    shape += [rng.choice([3, 8, 16, 21]), rng.choice([5, 128, 130, 256])]
    source = np.random.default_rng(seed).normal(0, 20, shape).astype(rng.choice(TYPES))
    outer = random_slices(rng, shape)
    inner = random_slices(rng, source[outer].shape)
    plan = [(rng.choice(OPS), rng.random()) for _ in range(STEPS)]

    def step(i, x):
        op, choices = plan[i]
        return op(random.Random(choices), x)

    def chain(x):
        values = [x]
        for i in range(STEPS):
            values.append(step(i, values[-1]))
        return values

    def kernel(source_ref, *out_refs):
        for ref, value in zip(out_refs, chain(source_ref.at[outer][inner]), strict=True):
            ref[...] = jnp.zeros_like(ref)
            ref.at[1][..., 1:] = value

    outs = [
        jax.ShapeDtypeStruct((2, *x.shape[:-1], x.shape[-1] + 1), x.dtype)
        for x in jax.eval_shape(chain, source[outer][inner])
    ]
    stored = [np.asarray(x) for x in pl.pallas_call(kernel, outs)(source)]
    got = [x[1, ..., 1:] for x in stored]
    want = jax.jit(lambda values: [step(i, values[i]) for i in range(STEPS)])(got)

    assert_same(got[0], source[outer][inner])
    for i, (op, _) in enumerate(plan):
        tolerance = 1e-6 if op is transcendental else 0
        assert_same({op.__name__: got[i + 1]}, {op.__name__: want[i]}, tolerance, tolerance)
    assert not any(np.float32(x[0]).any() or np.float32(x[..., 0]).any() for x in stored)
    assert run.findings == []
