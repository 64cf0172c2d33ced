"""Undefined data, bounds, capacity and promises, on one TensorCore."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from twins.kit import ANY, DMA, SMEM, TILE, VMEM, array, call, numbers, rows, twin, vmem


def _iota(shape, axis):
    return jax.lax.broadcasted_iota(jnp.int32, shape, axis)


@twin("uninitialized-read", "`o_ref`", "warning")
def output_accumulated_without_a_first_value(bug):
    def kernel(x_ref, o_ref):
        is_first = (pl.program_id(0) == 0) & (not bug)
        o_ref[...] = jnp.where(is_first, 0, o_ref[...]) + x_ref[...]  # here

    x, total = numbers(16, 128), pl.BlockSpec(TILE, lambda i: (0, 0))
    return call(kernel, array(*TILE), [rows()], (), total, (2,))(x), x[:8] + x[8:]


@twin("uninitialized-read", "padding of `x_ref`", "warning")
def padding_multiplied_by_zero_instead_of_replaced(bug):
    def kernel(x_ref, o_ref):
        valid = _iota(x_ref.shape, 1) < 100
        x = x_ref[...]  # here
        x = x * valid.astype(x.dtype) if bug else jnp.where(valid, x, 0)
        o_ref[...] = jnp.broadcast_to(x.sum(1, keepdims=True), TILE)  # here

    x = numbers(8, 100)
    out = call(kernel, array(*TILE), [rows()], (), rows(), (1,))(x)
    return out, np.broadcast_to(x.sum(1, keepdims=True), TILE)


@twin("uninitialized-read", "padding of `b_ref`", "warning")
def ragged_contraction_masked_on_one_side_only(bug):
    def kernel(a_ref, b_ref, o_ref):
        a = jnp.where(_iota(a_ref.shape, 1) < 100, a_ref[...], 0)
        b = b_ref[...]  # here
        o_ref[...] = a @ (b if bug else jnp.where(_iota(b.shape, 0) < 100, b, 0))

    # The rows and columns past the end are never masked: they reach only the output's padding.
    a, b = numbers(5, 100) % 7, numbers(100, 70) % 5
    return call(kernel, a @ b, [rows(), rows(128)], (), rows(), (1,))(a, b), a @ b


@twin("uninitialized-read", "`pages`", "warning")
def softmax_over_pages_that_were_never_fetched(bug):
    def kernel(length, x_hbm, o_ref, pages):
        fetched = pl.ds(0, length[0])
        pltpu.sync_copy(x_hbm.at[fetched], pages.at[fetched])
        scores = pages[...]  # here
        valid = _iota(scores.shape, 0) < length[0]
        scores = scores + jnp.where(valid, 0, -1e9) if bug else jnp.where(valid, scores, -1e9)
        o_ref[...] = jnp.exp(scores - scores.max(0)).sum(0)

    x = 200 * numbers(4, *TILE)
    out = call(kernel, x[0], [SMEM, ANY], [vmem(4, *TILE)])(np.array([3], np.int32), x)
    return out, np.ones(TILE)


@twin("uninitialized-read", "`stage`", "warning")
def half_filled_buffer_copied_out_whole(bug):
    def kernel(x_ref, o_hbm, stage):
        stage[:8] = x_ref[:8]
        if not bug:
            stage[8:] = x_ref[8:]
        pltpu.sync_copy(stage, o_hbm)  # here

    x = numbers(16, 128)
    return call(kernel, x, [VMEM], [vmem(16, 128)], ANY)(x), x


@twin("uninitialized-read", "`total`", "warning")
def scoped_buffer_keeps_nothing_from_the_last_step(bug):
    def kernel(x_ref, o_ref):
        def step(total):
            @pl.when((pl.program_id(0) == 0) | (not bug))
            def _():
                total[...] = jnp.zeros_like(total)

            o_ref[...] = total[...] + x_ref[...]  # here

        pl.run_scoped(step, vmem(*TILE))

    x = numbers(16, 128)
    return call(kernel, x, [rows()], (), rows(), (2,))(x), x


@twin("uninitialized-read", "`slot` is read before it is written, and that decides an address")
def slot_counter_never_set(bug):
    def kernel(x_ref, o_ref, slot):
        if not bug:
            slot[0] = 1
        index = slot[0] % 2  # here
        o_ref[...] = x_ref[index]  # here

    x = numbers(2, *TILE)
    return call(kernel, x[1], [VMEM], [pltpu.SMEM((1,), np.int32)])(x), x[1]


@twin("uninitialized-read", "decides a branch")
def flag_tested_before_the_first_step_sets_it(bug):
    def kernel(x_ref, o_ref, seen):
        o_ref[...] = x_ref[...]
        again = seen[0] == 1  # here

        @pl.when(again if bug else (pl.program_id(0) > 0) & again)  # here
        def _():
            o_ref[...] = -x_ref[...]

        seen[0] = 1

    x = numbers(16, 128)
    out = call(kernel, x, [rows()], [pltpu.SMEM((1,), np.int32)], rows(), (2,))(x)
    return out, np.concatenate([x[:8], -x[8:]])


@twin("out-of-bounds", "`x_ref`")
def window_that_slides_off_the_end(bug):
    def kernel(x_ref, o_ref):
        o_ref[...] = jnp.zeros_like(o_ref)

        @pl.loop(0, 10 if bug else 9)
        def _(start):
            o_ref[...] += x_ref[pl.ds(start, 8)]  # here

    x = numbers(16, 128)
    return call(kernel, array(*TILE), [VMEM])(x), sum(x[i : i + 8] for i in range(9))


@twin("out-of-bounds", "`pool_hbm`")
def page_table_padded_with_minus_one(bug):
    def kernel(table, pool_hbm, o_ref):
        @pl.loop(0, 2)
        def _(i):
            page = table[i] if bug else jnp.maximum(table[i], 0)
            pltpu.sync_copy(pool_hbm.at[page], o_ref.at[i])  # here

    pool, table = numbers(4, *TILE), np.array([2, -1], np.int32)
    return call(kernel, pool[:2], [SMEM, ANY])(table, pool), pool[[2, 0]]


@twin("out-of-bounds", "`buf`")
def slice_that_leaves_its_view_but_not_its_buffer(bug):
    def kernel(start, x_ref, o_ref, buf):
        buf[...] = x_ref[...]
        o_ref[...] = buf.at[0][pl.ds(start[0], 8)]  # here

    x, start = numbers(2, 16, 128), np.array([16 if bug else 8], np.int32)
    return call(kernel, array(*TILE), [SMEM, VMEM], [vmem(2, 16, 128)])(start, x), x[0, 8:]


@twin("out-of-bounds", "`sems`")
def semaphore_chosen_by_step_instead_of_slot(bug):
    def kernel(x_hbm, o_ref, sems):
        @pl.loop(0, 3)
        def _(i):
            pltpu.async_copy(x_hbm.at[i], o_ref.at[i], sems.at[i if bug else i % 2]).wait()  # here

    x = numbers(3, *TILE)
    return call(kernel, x, [ANY], [DMA((2,))])(x), x


@twin("out-of-bounds", "`x_ref`")
def index_map_that_counts_rows_instead_of_blocks(bug):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    x = numbers(16, 128)
    block = pl.BlockSpec(TILE, lambda i: (8 * i if bug else i, 0))  # here
    return call(kernel, x, [block], (), rows(), (2,))(x), x


def _copy(x_ref, o_ref, *_):
    o_ref[...] = x_ref[...]


@twin("memory-exceeded", "`vmem_limit_bytes` is 12 KiB")
def limit_that_forgets_the_second_buffers(bug):
    x = numbers(16, 128)
    params = pltpu.CompilerParams(vmem_limit_bytes=(12 if bug else 16) * 1024)
    options = {"grid": (2,), "in_specs": [rows()], "out_specs": rows(), "compiler_params": params}
    return pl.pallas_call(_copy, array(16, 128), **options)(x), x  # here


@twin("memory-exceeded", "of VMEM")
def column_that_is_padded_to_128_lanes(bug):
    x, scratch = numbers(*TILE), vmem(1 << 17, 1) if bug else vmem(1 << 10, 128)
    return pl.pallas_call(_copy, array(*TILE), scratch_shapes=[scratch])(x), x  # here


@twin("memory-exceeded", "of SMEM")
def table_larger_than_smem(bug):
    x, table = numbers(*TILE), pltpu.SMEM((1 << 19 if bug else 1 << 10,), np.int32)
    return pl.pallas_call(_copy, array(*TILE), scratch_shapes=[table])(x), x  # here


@twin("memory-exceeded", "of VMEM")
def scopes_nested_instead_of_one_after_the_other(bug):
    def kernel(x_ref, o_ref):
        def inner(second):
            second[:8] = x_ref[...]
            o_ref[...] += second[:8]

        def outer(first):
            first[:8] = x_ref[...]
            o_ref[...] = first[:8]
            if bug:
                pl.run_scoped(inner, large)  # here

        large = vmem(40 * 1024, 128)
        pl.run_scoped(outer, large)  # here
        if not bug:
            pl.run_scoped(inner, large)

    x = numbers(*TILE)
    return call(kernel, x, [VMEM])(x), 2 * x


@twin("check-failed", "the length is positive")
def debug_check_that_is_false(bug):
    def kernel(length, x_ref, o_ref):
        pl.debug_check(length[0] > 0, "the length is positive")  # here
        o_ref[...] = x_ref[...]

    x = numbers(*TILE)
    with pl.enable_debug_checks():
        return call(kernel, x, [SMEM, VMEM])(np.array([0 if bug else 1], np.int32), x), x


@twin("check-failed", "a multiple of 128")
def copy_from_a_column_that_is_not_aligned_as_promised(bug):
    def kernel(starts, x_hbm, o_ref):
        start = pl.multiple_of(starts[0], 128)  # here
        pltpu.sync_copy(x_hbm.at[:, pl.ds(start, 128)], o_ref)  # here

    x, starts = numbers(8, 256), np.array([64 if bug else 128], np.int32)
    return call(kernel, array(*TILE), [SMEM, ANY])(starts, x), x[:, 128:]


@twin("out-of-bounds", "`table`")
def index_map_that_looks_one_step_past_its_table(bug):
    def block_of(i, table):
        return table[i + bug], 0  # here

    x, table = numbers(16, 128), np.array([1, 0], np.int32)
    grid_spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(2,),
        in_specs=[pl.BlockSpec(TILE, block_of)],
        out_specs=pl.BlockSpec(TILE, lambda i, _: (i, 0)),
    )
    run = pl.pallas_call(lambda table, *refs: _copy(*refs), array(16, 128), grid_spec=grid_spec)
    return run(table, x), np.roll(x, 8, axis=0)


@twin("uninitialized-read", "`blocks(x_hbm)`", "warning")
def ragged_last_block_of_an_inner_pipeline_summed_whole(bug):
    def kernel(x_hbm, o_ref):
        def add(x_ref):
            row = 16 * pl.program_id(0) + _iota(x_ref.shape, 0)
            x = x_ref[...]  # here
            x = x if bug else jnp.where(row < 8, x, 0)
            o_ref[...] += x[:8] + x[8:]

        o_ref[...] = jnp.zeros_like(o_ref)
        pltpu.emit_pipeline(add, grid=(1,), in_specs=[rows(16)])(x_hbm)

    x = numbers(*TILE)
    return call(kernel, x, [ANY])(x), x
