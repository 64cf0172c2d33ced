"""What kernels can do from JAX 0.12.2 on. Unions of refs have a file of their own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from op_kernels import assert_as_in_jax, in_kernel, on_subcore

import pallas_sim

pytestmark = [
    pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="new in JAX 0.12.2"),
    pytest.mark.usefixtures("run"),
    pytest.mark.filterwarnings("ignore:Destination semaphore is ignored"),
]

X = np.random.default_rng(0).normal(size=(16, 256)).astype(np.float32)


@pytest.mark.parametrize("start", [-3, 0, 5, 300])
def test_a_dynamic_slice_of_a_value_is_clamped(start):
    def cut(x, at):
        size = [max(1, n // 2) for n in x.shape]
        return lax.dynamic_slice(x, x.ndim * [at.ravel()[0]], size, allow_negative_indices=False)

    assert_as_in_jax(cut, X, np.full((8, 128), start, np.int32))
    assert_as_in_jax(cut, X[0], np.full((8, 128), start, np.int32))
    assert_as_in_jax(cut, X[0, :16], np.full(8, start, np.int32), where=on_laid_out_subcore)


def on_laid_out_subcore(function, *arrays):
    return on_subcore(function, *arrays, needs_layout_passes=True)


@pytest.mark.parametrize("first", [0, 5, 8])
def test_a_subcore_finds_the_first_set_lane_or_gives_their_number(first):
    lanes = np.arange(8, dtype=np.int32)
    got = on_laid_out_subcore(lambda x: plsc.all_reduce_ffs(x >= first), lanes)
    assert got.tolist() == 8 * [first]


def test_a_subcore_counts_along_either_dimension():
    def count(x):
        return [x + lax.broadcasted_iota(jnp.int32, x.shape, d) for d in (0, 1)]

    assert_as_in_jax(count, np.ones((8, 128), np.int32), where=on_laid_out_subcore)


def test_the_extreme_of_a_row_has_an_index():
    assert_as_in_jax(lambda x: jnp.full((8, 128), x.argmax() - x.argmin()), X[0])


@pytest.mark.simulate(precision="device")
@pytest.mark.parametrize("passes", [3, 6, 9])
def test_an_algorithm_of_several_passes_keeps_f32(passes):
    algorithm = getattr(lax.DotAlgorithmPreset, f"BF16_BF16_F32_X{passes}")
    got = in_kernel(lambda x: jnp.dot(x, x.T, precision=algorithm), X)
    np.testing.assert_allclose(got, X.astype(np.float64) @ X.T, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_a_block_may_be_lower_than_a_tile(run, rows):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] + pl.program_id(0)

    block = pl.BlockSpec((rows, 256), lambda i: (i, 0))
    got = pl.pallas_call(kernel, X, grid=16 // rows, in_specs=[block], out_specs=block)(X)
    np.testing.assert_array_equal(got, X + (np.arange(16)[:, None] // rows).astype(X.dtype))
    assert not run.findings


def test_the_compiler_may_emit_a_kernels_pipeline(run):
    def double(step, x_ref, out_ref):
        out_ref[...] = 2 * x_ref[...] + step.index[0]

    def kernel(x_hbm, out_hbm):
        rows = [pl.BlockSpec((8, 256), lambda i: (i, 0))]
        pltpu.emit_pipeline(
            double, grid=(2,), in_specs=rows, out_specs=rows, _explicit_indices=True
        )(x_hbm, out_hbm)

    mesh = pltpu.TensorCoreMesh(axis_name="core", num_cores=1)
    params = pltpu.CompilerParams(use_compiler_pipeline_emitter=True)
    with jax._src.config.use_emit_pipeline_primitive(True):
        got = pl.kernel(kernel, out_type=jax.typeof(X), mesh=mesh, compiler_params=params)(X)
    np.testing.assert_array_equal(got, 2 * X + (np.arange(16)[:, None] // 8).astype(X.dtype))
    assert not run.findings


def hand_over_to_the_tensor_core(waits):
    """A scalar subcore copies into the TensorCore's VMEM, on the TensorCore's semaphore."""
    tensor = pltpu.TensorCoreMesh(axis_name="tensor", num_cores=1)
    scalar = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)

    @jax.jit
    def program(x):
        x_hbm, out_hbm = jax.new_ref(x), jax.empty_ref(jax.typeof(x))
        inbox = jax.empty_ref(jax.typeof(x), memory_space=pltpu.VMEM @ tensor)
        dma = jax.ShapeDtypeStruct((), pltpu.SemaphoreType.DMA.dtype)
        arrived = jax.empty_ref(dma, memory_space=pltpu.SEMAPHORE @ tensor)

        def send():
            @pl.with_scoped(pltpu.SemaphoreType.DMA)
            def scope(sent):
                pltpu.async_remote_copy(x_hbm, inbox, sent, arrived, {"tensor": 0}).wait_send()

            scope()

        def double():
            arrival = pltpu.make_async_copy(x_hbm, inbox, arrived)
            if waits:
                arrival.wait()
            doubled = 2 * inbox[...]
            if not waits:
                arrival.wait()
            inbox[...] = doubled
            pltpu.sync_copy(inbox, out_hbm)

        pl.kernel([send, double], mesh=[scalar, tensor])()
        return jax.freeze(out_hbm)

    return program(X)


def test_one_kernel_may_span_a_tensor_core_and_a_sparse_core(run):
    np.testing.assert_array_equal(hand_over_to_the_tensor_core(waits=True), 2 * X)
    assert not run.findings
    with pallas_sim.expect_finding("race", match="inbox"):
        hand_over_to_the_tensor_core(waits=False)
