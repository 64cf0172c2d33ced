"""Arithmetic and conversions, against XLA's CPU back end and ml_dtypes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from op_kernels import (
    NARROW_FLOATS,
    SIGNED,
    UNSIGNED,
    all_pairs,
    assert_as_in_jax,
    assert_same,
    in_kernel,
    name_of,
    on_scalars,
)

pytestmark = pytest.mark.usefixtures("run")

COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
SPECIAL_FLOATS = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 0.49999997, 3, -7.3, 100, 300.7, 6e4]
SPECIAL_FLOATS += [-1e-3, 2.0**31, -(2.0**31), 2.0**32, 1e30, np.inf, -np.inf, np.nan]
NEEDS_JAX_0_12 = pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="new in JAX 0.12")


def edge_integers(dtype):
    limits = jnp.iinfo(dtype)
    edges = [0, 1, 2, 3, -1, -2, -7, 100, limits.bits - 1, limits.bits, 33, limits.min, limits.max]
    return np.array(edges, np.int64).astype(dtype)


def special_floats(dtype):
    with np.errstate(over="ignore"):
        return np.array(SPECIAL_FLOATS, np.float32).astype(dtype)


def each(functions):
    return lambda *xs: {f.__name__: f(*xs) for f in functions}


def comparisons(x, y):
    return {f.__name__: f(x, y).astype(jnp.int32) for f in COMPARISONS}


def integer_ops(x, y):
    binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.min, lax.max, lax.bitwise_and]
    binary += [lax.bitwise_or, lax.bitwise_xor, lax.shift_left, lax.shift_right_logical]
    binary += [lax.shift_right_arithmetic]
    return (
        each(binary)(x, y),
        each([lax.clz, lax.bitwise_not])(x),
        comparisons(x, y),
        jnp.where(x < y, x, y + y),
    )


def exact_float_ops(x, y):
    binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.min, lax.max]
    unary = [lax.abs, lax.floor, lax.ceil, lax.round, jnp.rint, lax.sqrt]
    finite = lax.is_finite(x.astype(jnp.float32)).astype(jnp.int32)
    return each(binary)(x, y), each(unary)(x), comparisons(x, y), finite


def transcendentals(x, y):
    unary = [lax.exp, lax.log, lax.log1p, lax.tanh, lax.sin, lax.cos, lax.tan]
    return each([lax.pow, lax.atan2])(x, y), each([*unary, lax.rsqrt, lax.erf])(x)


@pytest.mark.parametrize("dtype", [*SIGNED[:4], *UNSIGNED[:4]], ids=name_of)
def test_integer_ops_give_xlas_results_even_for_overflow_and_division_by_zero(dtype):
    assert_as_in_jax(integer_ops, *all_pairs(edge_integers(dtype)))


@pytest.mark.parametrize("dtype", [jnp.int8, jnp.int16], ids=name_of)
def test_narrow_division_is_exact_beside_whole_quotients(dtype):
    rng = np.random.default_rng(0)
    limits = np.iinfo(dtype)
    x, y = rng.integers(limits.min, limits.max, size=(2, 256, 128), endpoint=True)
    y = (y >> rng.integers(limits.bits, size=y.shape)) | 1
    x = x // y * y + rng.integers(-1, 2, size=x.shape)
    assert_as_in_jax(lambda x, y: [lax.div(x, y), lax.rem(x, y)], x.astype(dtype), y.astype(dtype))


def test_unsigned_division_is_exact_for_numbers_of_every_size():
    rng = np.random.default_rng(0)
    x, y = rng.integers(2**32, size=(2, 64, 128), dtype=np.uint32)
    y = np.maximum(y >> rng.integers(32, size=y.shape, dtype=np.uint32), 1)
    assert_same(in_kernel(lambda x, y: [lax.div(x, y), lax.rem(x, y)], x, y), [x // y, x % y])


@pytest.mark.parametrize("dtype", SIGNED[:3], ids=name_of)
def test_magnitudes_and_counts_of_bits_agree_with_jax(dtype):
    assert_as_in_jax(each([lax.abs, lax.population_count]), edge_integers(dtype)[None])


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float16], ids=name_of)
def test_float_ops_are_exact_for_special_values(dtype):
    assert_as_in_jax(exact_float_ops, *all_pairs(special_floats(dtype)))


def test_transcendentals_agree_with_xla_on_special_values():
    x, y = all_pairs(special_floats(jnp.float32))
    assert_as_in_jax(lambda x, y: (transcendentals(x, y), lax.logistic(x)), x, y, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (integer_ops, edge_integers(jnp.int32)),
        (integer_ops, edge_integers(jnp.uint32)),
        (exact_float_ops, special_floats(jnp.float32)),
        (transcendentals, special_floats(jnp.float32)),
    ],
)
def test_scalars_give_the_same_bits_as_vectors(function, values):
    assert_same(on_scalars(function, *all_pairs(values)), in_kernel(function, *all_pairs(values)))


@pytest.mark.parametrize(
    "function",
    [lax.exp, lax.log, lax.log1p, lax.logistic, lax.tanh, lax.rsqrt, lax.tan],
    ids=lambda f: f.__name__,
)
def test_common_transcendentals_give_the_same_bits_in_a_kernel_as_beside_it(function):
    assert_as_in_jax(function, np.random.default_rng(0).uniform(0, 9, (64, 128)).astype("float32"))


@pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="its XLA has other approximations")
@pytest.mark.parametrize("function", [lax.log, lax.log1p, lax.sin, lax.cos, lax.erf_inv])
def test_logs_sines_and_erf_inv_give_xlas_bits_under_jax_0_11(function):
    assert_as_in_jax(function, np.random.default_rng(0).uniform(0, 1, (64, 128)).astype("float32"))


def test_subnormals_are_flushed_to_zero():
    tiny = np.full((8, 128), np.finfo(np.float32).tiny)
    assert not in_kernel(lambda x: x * 0.5, tiny).any()


def test_a_reciprocal_is_exact_even_when_it_may_be_approximate():
    x = special_floats(jnp.float32)[None]
    assert_same(in_kernel(lambda x: pl.reciprocal(x, approx=True), x), 1 / jnp.asarray(x))


@NEEDS_JAX_0_12
@pytest.mark.parametrize("dtype", [jnp.int32, jnp.uint32], ids=name_of)
def test_the_high_half_of_a_product_is_exact(dtype):
    assert_as_in_jax(lax.mulhi, *all_pairs(edge_integers(dtype)))


@NEEDS_JAX_0_12
def test_reduce_precision_agrees_with_jax_on_special_values():
    x = np.float32([SPECIAL_FLOATS]) * np.float32([[1], [1.03125], [1e-4], [3e-6]])
    widths = [(5, 10), (8, 7), (4, 3), (2, 1), (8, 0), (5, 23)]
    assert_as_in_jax(lambda x: [lax.reduce_precision(x, *width) for width in widths], x)


def every_value_of(dtype):
    codes = np.arange(2 ** jnp.finfo(dtype).bits)
    return (
        np.resize(codes, (max(codes.size // 128, 8), 128))
        .astype(f"u{dtype.dtype.itemsize}")
        .view(dtype)
    )


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=name_of)
def test_every_narrow_float_widens_as_in_ml_dtypes(dtype):
    x = every_value_of(dtype)
    assert_same(in_kernel(lambda x: x.astype(jnp.float32), x), x.astype(np.float32))
    if x.itemsize == 1:
        in_bf16 = x.astype(np.float32).astype(jnp.bfloat16)
        assert_same(in_kernel(lambda x: x.astype(jnp.bfloat16), x), in_bf16)


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=name_of)
def test_narrowing_rounds_as_ml_dtypes_does_at_and_beside_every_tie(dtype):
    # Ties of f16, the finest type, are multiples of 2^12.
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    x = np.stack([ties - 1, ties, ties + 1]).reshape(-1, 4096).view(np.float32)
    rows = pl.BlockSpec((128, 4096), lambda i: (i, 0))

    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...].astype(dtype)

    out = jax.ShapeDtypeStruct(x.shape, dtype)
    got = pl.pallas_call(kernel, out, grid=len(x) // 128, in_specs=[rows], out_specs=rows)(x)
    with np.errstate(all="ignore"):
        assert_same(got, x.astype(dtype))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16], ids=name_of)
def test_floats_saturate_into_integers(dtype):
    x = special_floats(dtype)[None]
    assert_as_in_jax(lambda x: [x.astype(to) for to in SIGNED + UNSIGNED], x)


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED, ids=name_of)
def test_integers_convert_to_every_width_and_to_floats(dtype):
    targets = [*SIGNED, *UNSIGNED, jnp.float32, jnp.bfloat16]
    assert_as_in_jax(lambda x: [x.astype(to) for to in targets], edge_integers(dtype)[None])


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(jnp.bfloat16, 1, 1 + 2**-7), (jnp.float8_e5m2, -4, -5), (jnp.float8_e4m3fn, 0, 2**-9)],
)
def test_stochastic_rounding_is_unbiased(dtype, low, high):
    x = np.full((128, 128), low + (high - low) / 4, np.float32)
    bits = np.random.default_rng(0).integers(2**32, size=x.shape, dtype=np.uint32)
    got = in_kernel(lambda x, bits: pltpu.stochastic_round(x, bits, target_dtype=dtype), x, bits)
    assert set(np.unique(got.astype(np.float32))) == {low, high}
    assert np.mean(got.astype(np.float32) == high) == pytest.approx(0.25, abs=0.015)


def random_bits(*seed):
    def draw():
        pltpu.prng_seed(*seed)
        return [pltpu.prng_random_bits((64, 128)) for _ in range(2)]

    return np.stack(in_kernel(draw))


def test_random_bits_depend_on_each_word_of_the_seed_and_on_nothing_else():
    assert_same(random_bits(1, 2), random_bits(1, 2))
    bits = np.stack([random_bits(1, 2), random_bits(2, 1), random_bits(1, 3)])
    assert np.unique(bits).size > 0.999 * bits.size
    assert np.abs((bits.reshape(-1, 1) >> np.arange(32) & 1).mean(axis=0) - 0.5).max() < 0.01


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="its `{}` takes only integers")
def test_a_printed_float_looks_like_one(capfd):
    def show(x):
        if x.ndim == 0:
            pl.debug_print("{} and {}", x, x / 8)
        return x

    on_scalars(show, np.float32([42]))
    assert "42.0 and 5.25\n" in capfd.readouterr().err


def test_inequality_is_true_of_nan():
    x = np.float32([[np.nan, np.nan, 1, 1]])
    y = np.float32([[np.nan, 1, 1, 2]])
    assert in_kernel(jnp.not_equal, x, y).tolist() == [[True, True, False, True]]


@pytest.mark.parametrize("function", [jnp.exp, jnp.tanh])
def test_exp_and_tanh_are_within_a_bit_of_xlas(function):
    x = np.random.default_rng(0).normal(0, 3, (64, 128)).astype(np.float32)
    np.testing.assert_array_max_ulp(in_kernel(function, x), function(x), 1)
