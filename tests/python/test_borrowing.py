"""A buffer that is filled from an input points at it, and no later write reaches the input."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from twins.kit import ANY, array, call, numbers, rows, vmem

pytestmark = pytest.mark.usefixtures("run")


def test_a_copy_into_part_of_the_buffer_keeps_the_rest_and_the_input():
    def kernel(x_hbm, o_ref, stage):
        pltpu.sync_copy(x_hbm.at[:16], stage)
        before = stage[...]
        pltpu.sync_copy(x_hbm.at[16:], stage.at[8:])
        o_ref[0], o_ref[1] = before, stage[...]

    x = numbers(24, 128)
    given = jnp.array(x)
    got = call(kernel, array(2, 16, 128), [ANY], [vmem(16, 128)])(given)
    np.testing.assert_array_equal(got, [x[:16], np.concatenate([x[:8], x[16:]])])
    np.testing.assert_array_equal(given, x)


def test_the_padding_of_a_last_block_is_not_zeroed_in_the_input():
    def kernel(x_ref, o_ref):
        o_ref[...] = 2 * x_ref[...]

    x = numbers(44, 128)
    given = jnp.array(x)
    doubled = call(kernel, x, [rows(16)], out_specs=rows(16), grid=(3,))(given)
    np.testing.assert_array_equal(doubled, 2 * x)
    np.testing.assert_array_equal(given, x)


def test_a_scope_that_is_entered_again_starts_undefined_and_leaves_the_input(run):
    def kernel(x_hbm, o_ref):
        @pl.loop(0, 2)
        def _(turn):
            def body(stage):
                pl.when(turn == 0)(lambda: pltpu.sync_copy(x_hbm, stage))
                o_ref[turn] = stage[...]

            pl.run_scoped(body, vmem(8, 128))

    x = numbers(8, 128)
    given = jnp.array(x)
    np.testing.assert_array_equal(call(kernel, array(2, 8, 128), [ANY])(given), [x, 0 * x])
    np.testing.assert_array_equal(given, x)
    assert [finding.kind for finding in run.findings] == ["uninitialized-read"]
