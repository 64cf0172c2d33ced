"""`compare` tells rounding from a bug."""

import functools

import compared_kernels as kernels
import jax
import jax.numpy as jnp
import numpy as np
from compared_kernels import line_of, plain_sum, random, summed
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from pallas_sim import compare


def verdict(comparison):
    return str(comparison).partition("\n  rounding    ")[2]


def test_a_narrow_accumulator_is_rounding_and_its_sum_is_to_blame():
    said = verdict(compare(lambda x: summed(x, jnp.bfloat16), plain_sum, random(64, 8, 128)))
    assert said.startswith("explains it: with f32 in the place of bf16, the results agree")
    assert f"most error enters at {line_of(summed, '+= term')}" in said
    assert f"{line_of(summed, 'term = ')} adds" in said


def test_a_skipped_step_is_no_rounding_even_beside_a_narrow_accumulator():
    fn = functools.partial(summed, accumulator=jnp.bfloat16, skips=True)
    assert verdict(compare(fn, plain_sum, random(8, 8, 128))).startswith("in the kernels is not")


def test_an_output_block_that_accumulates_in_bf16_is_widened_too():
    def kernel(x_ref, o_ref):
        o_ref[...] = jnp.where(pl.program_id(0) == 0, 0.5, o_ref[...]).astype(o_ref.dtype)
        o_ref[...] += x_ref[...]

    def fn(x):
        spec = pl.BlockSpec((None, 16, 128), lambda step: (step, 0, 0))
        return pl.pallas_call(kernel, x[0], grid=x.shape[:1], in_specs=[spec])(x)

    said = verdict(compare(fn, plain_sum, random(128, 16, 128, dtype=jnp.bfloat16)))
    assert said.startswith("explains it")
    assert f"most error enters at {line_of(kernel, '+=')}" in said


def test_a_kernel_that_reads_its_inputs_bits_still_has_its_scratch_widened():
    def kernel(x_ref, o_ref, total):
        total[...] = jnp.zeros_like(total)

        @pl.loop(0, 64)
        def _(i):
            total[...] += pltpu.bitcast(x_ref.bitcast(jnp.int32)[i], jnp.bfloat16)

        o_ref[...] = total[...].astype(jnp.float32) + 0.5

    def fn(x):
        out_shape = jax.ShapeDtypeStruct(x.shape[1:], jnp.float32)
        return pl.pallas_call(kernel, out_shape, scratch_shapes=[pltpu.VMEM(x.shape[1:], x.dtype)])(
            x
        )

    said = verdict(compare(fn, plain_sum, random(64, 16, 128, dtype=jnp.bfloat16)))
    assert said.startswith("explains it")
    assert line_of(kernel, "+=") in said


def test_cancellation_in_f32_is_rounding_and_has_its_line():
    def kernel(x_ref, o_ref):
        square = x_ref[...] * x_ref[...]
        o_ref[...] = square - 1e6

    def reference(x):
        return x.astype(np.float64) ** 2 - 1e6

    said = verdict(
        compare(lambda x: kernels.blocked(kernel, x), reference, random(8, 128) / 50 + 1e3)
    )
    assert said.startswith("can explain it: the results move as far if f32 loses")
    assert f"most error enters at {line_of(kernel, 'square = ')}" in said


def test_the_chips_matmul_rounds_its_f32_operands():
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] @ x_ref[...]

    found = compare(
        lambda x: pl.pallas_call(kernel, x)(x),
        lambda x: x @ x,
        random(128, 128),
        precision="device",
    )
    assert "within bf16's rounding" in str(found)
    assert f"most error enters at {line_of(kernel, '@')}" in verdict(found)


def test_a_reference_that_rounds_is_rerun_too():
    def reference(x):
        return functools.reduce(np.add, x) + 0.5

    def fn(x):
        return summed(x.astype(jnp.float32), jnp.float32)

    said = verdict(compare(fn, reference, random(128, 8, 128, dtype=jnp.bfloat16)))
    assert said.startswith("explains it: with f32 arguments for the reference, the results agree")
