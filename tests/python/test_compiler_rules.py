"""What the TPU's compiler would refuse. Each refused kernel has a twin that it takes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.pallas.mosaic.error_handling import MosaicError
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from op_kernels import in_kernel

import pallas_sim

SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
HBM = pl.BlockSpec(memory_space=pl.ANY)
VMEM = pl.BlockSpec(memory_space=pltpu.VMEM)


def take(index, shape, space):
    """`x[index(n)]` by a DMA from HBM or a load from VMEM, where `n` is 128 but not constant."""
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    want = jax.new_ref(jnp.asarray(x))[index(128, lambda n, _: n)]

    def kernel(n_ref, x_ref, o_ref):
        part = index(n_ref[0], pl.multiple_of)
        if space is HBM:
            pltpu.sync_copy(x_ref.at[part], o_ref)
        else:
            o_ref[...] = x_ref[part]

    got = pl.pallas_call(kernel, out_shape=want, in_specs=[SMEM, space])(np.int32([128]), x)
    np.testing.assert_array_equal(got, want)


ALL = slice(None)
REFUSED = {
    "dma size": (lambda n, _: (ALL, pl.ds(0, 64)), HBM, "size, 64, is no multiple of 128"),
    "dma start": (lambda n, _: (ALL, pl.ds(64, 128)), HBM, "start, 64, is no multiple of 128"),
    "dma rows": (lambda n, _: (pl.ds(8, 9), ALL), HBM, "size, 9, is no multiple of 8"),
    "dma unproven": (lambda n, _: (pl.ds(n, 8), ALL), HBM, "not known to be a multiple of 8"),
    "load lanes": (lambda n, _: (ALL, pl.ds(n, 128)), VMEM, "has to be a multiple of 128"),
    "load rows": (lambda n, _: (pl.ds(n, 8), ALL), VMEM, "a multiple of 8"),
    "lane stride": (lambda n, _: (ALL, pl.ds(0, 32, 8)), VMEM, "steps by 8"),
}
TAKEN = {
    "dma tiles": (lambda n, _: (pl.ds(8, 16), pl.ds(128, 128)), HBM),
    "dma rows of one tile": (lambda n, _: (pl.ds(3, 9), pl.ds(0, 128)), HBM),
    "dma promised": (lambda n, promise: (pl.ds(promise(n, 8), 8), ALL), HBM),
    "load static": (lambda n, _: (pl.ds(3, 9), pl.ds(5, 70)), VMEM),
    "load product": (lambda n, _: (pl.ds((n - 127) * 8 + 16, 8), ALL), VMEM),
    "load one row": (lambda n, _: (pl.ds(n, 1), ALL), VMEM),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unaligned_slice_runs_with_a_warning(run, case):
    index, space, text = REFUSED[case]
    take(index, (256, 256), space)
    [finding] = run.findings
    assert (finding.kind, finding.severity) == ("invalid-kernel", "warning")
    assert text in finding.text
    assert finding.sites[0].file == __file__


@pytest.mark.parametrize("case", TAKEN)
def test_a_slice_that_compiles_has_no_finding(run, case):
    index, space = TAKEN[case]
    take(index, (256, 256), space)
    assert not run.findings


def test_a_dma_of_one_column_is_an_error(run):
    with pallas_sim.expect_finding("invalid-kernel", match="single column of `x_ref`"):
        take(lambda n, _: (ALL, ALL, 0), (2, 8, 128), HBM)


def double_a_scalar(dtype):
    def kernel(x_ref, o_ref):
        o_ref[0] = x_ref[0] + x_ref[0]

    x = jnp.array([3], dtype)
    return pl.pallas_call(kernel, out_shape=x, in_specs=[SMEM], out_specs=SMEM)(x)


@pytest.mark.parametrize("caught_as", [MosaicError, jax.errors.JaxRuntimeError])
def test_narrow_scalar_arithmetic_is_refused_as_by_the_compiler(run, caught_as):
    assert double_a_scalar(jnp.int32) == 6
    with pytest.raises(caught_as, match="no arithmetic on 16-bit scalars"):
        double_a_scalar(jnp.int16)


@pytest.mark.parametrize(("dtype", "warnings"), [(np.int8, 1), (np.int16, 0)])
def test_adding_vectors_of_bytes_is_a_warning(run, dtype, warnings):
    assert (in_kernel(lambda x: x + x, np.ones((32, 128), dtype)) == 2).all()
    assert [finding.severity for finding in run.findings] == ["warning"] * warnings


def with_large_block(grid, index_map):
    """One block takes 1 MiB of the 1.5 MiB that the kernel may use."""
    return pl.pallas_call(
        lambda x_ref: None,
        grid=grid,
        in_specs=[pl.BlockSpec((2048, 128), index_map)],
        out_shape=[],
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=3 << 19, has_side_effects=True),
    )


def test_a_block_that_never_moves_takes_one_buffer(run):
    x = np.zeros((8192, 128), np.float32)
    with_large_block((4, 1), lambda i, j: (j, 0))(x)
    assert len(run.kernels) == 1
    with pallas_sim.expect_finding("memory-exceeded", match="needs 2 MiB"):
        with_large_block((4, 1), lambda i, j: (i, 0))(x)


def test_compiling_ahead_of_time_refuses_a_kernel_that_does_not_fit(run):
    x = jax.ShapeDtypeStruct((8192, 128), np.float32)
    jax.jit(with_large_block((4,), lambda i: (0, 0))).lower(x).compile()
    with pytest.raises(jax.errors.JaxRuntimeError, match="Ran out of memory"):
        jax.jit(with_large_block((4,), lambda i: (i, 0))).lower(x).compile()
    assert [finding.kind for finding in run.findings] == ["memory-exceeded"]
    assert not run.kernels


def test_a_load_past_the_end_is_only_a_warning_when_bounds_checks_are_off(run):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[pl.ds(pl.program_id(0), 16)]

    x = np.ones((8, 128), np.float32)
    params = pltpu.CompilerParams(disable_bounds_checks=True)
    got = pl.pallas_call(kernel, np.tile(x, (2, 1)), grid=(1,), compiler_params=params)(x)
    np.testing.assert_array_equal(np.asarray(got)[:8], x)
    assert [(f.kind, f.severity) for f in run.findings] == [("uninitialized-read", "warning")]


def the_warning(run, kind):
    [finding] = run.findings
    assert (finding.kind, finding.severity) == (kind, "warning")
    assert finding.sites[0].file == __file__
    return finding.text


def test_a_mask_gets_no_trailing_axis(run):
    def keep_rows(mask):
        def kernel(o_ref):
            o_ref[...] = mask(jnp.arange(32)).astype(jnp.float32) * jnp.ones(o_ref.shape)

        return pl.pallas_call(kernel, jax.ShapeDtypeStruct((32, 16), jnp.float32))()

    want = keep_rows(lambda rows: rows[:, None] < 11).block_until_ready()
    assert not run.findings
    np.testing.assert_array_equal(keep_rows(lambda rows: (rows < 11)[:, None]), want)
    text = the_warning(run, "invalid-kernel")
    assert "compare afterwards" in text and "known for JAX 0.8.1 and 0.9.2" in text


def test_a_table_of_scalars_belongs_in_smem(run):
    def look_up(space):
        def kernel(table_ref, o_ref):
            o_ref[...] = jnp.full(o_ref.shape, table_ref[pl.program_id(0)])

        out = jax.ShapeDtypeStruct((8, 128), jnp.int32)
        return pl.pallas_call(kernel, out, grid=(4,), in_specs=[space])(np.int32([5, 6, 7, 8]))

    assert (look_up(SMEM) == 8).all() and not run.findings
    assert (look_up(VMEM) == 8).all()
    assert "put the array in SMEM" in the_warning(run, "invalid-kernel")


def test_a_seed_has_at_most_two_words(run):
    def draw(*seed):
        def kernel(o_ref):
            pltpu.prng_seed(*seed)
            o_ref[...] = pltpu.prng_random_bits(o_ref.shape)

        pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), jnp.int32))().block_until_ready()

    draw(1, 2)
    assert not run.findings
    draw(1, 2, 3)
    assert "gives 3" in the_warning(run, "invalid-kernel")


def test_a_sparse_core_gathers_only_32_bit_elements(run):
    def kernel(table_hbm, ids_hbm, o_hbm, ids, rows):
        pltpu.sync_copy(ids_hbm, ids)
        pltpu.sync_copy(table_hbm.at[ids], rows)
        pltpu.sync_copy(rows, o_hbm)

    def gather(dtype):
        mesh = plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1, num_subcores=1
        )
        table = jnp.ones((128, 256), dtype)
        scratch = [pltpu.VMEM((128,), jnp.int32), pltpu.VMEM(table.shape, dtype)]
        call = pl.kernel(kernel, jax.typeof(table), mesh=mesh, scratch_types=scratch)
        return jax.jit(call)(table, np.arange(128, dtype=np.int32))

    assert (gather(jnp.float32) == 1).all() and not run.findings
    assert (gather(jnp.bfloat16) == 1).all()
    assert "only 32-bit elements" in the_warning(run, "invalid-kernel")
