"""`compare` traces wrong elements back to the lines and the steps that wrote them."""

import functools
import re

import compared_kernels as kernels
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compared_kernels import blocked, double, double_but_at, line_of, random
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

pytestmark = pytest.mark.filterwarnings(
    "ignore:Destination semaphore is ignored", "ignore:pltpu.emit_pipeline without"
)
compare = functools.partial(pallas_sim.compare, rerun=False)
WRONG_STORE = line_of(double_but_at, "3 * x_ref")


def section(comparison, heading):
    return re.search(rf"(?m)^  {heading} +(.*(\n {{14}}.*)*)", str(comparison))[1]


def test_a_wrong_block_has_its_line_its_step_and_its_input():
    found = compare(functools.partial(double_but_at, (1, 2)), double, random(16, 384))
    assert not found
    assert section(found, "where") == "result[8:16, 256:384]"
    assert re.fullmatch(
        rf"{WRONG_STORE}  o_ref.*\s+stores to `o_ref` at grid step \(1, 2\)",
        section(found, "written by"),
    )
    assert section(found, "inputs").startswith("x_ref[8:16, 256:384]: block (1, 2), by ")
    assert re.split(r"\n +", section(found, "pattern")) == [
        "only block (1, 2), of 6",
        f"only wrong elements depend on {WRONG_STORE}",
        "1.5 times the reference's values",
    ]
    assert re.search(r"\[0, :\] +\.{24}\n +\[8, :\] +\.{16}#{8}\n", section(found, "map"))


def test_results_that_agree_are_true_and_say_how_near_they_are():
    x = random(8, 128)
    right = functools.partial(double_but_at, (9, 9))
    assert "equals the reference" in str(compare(right, double, x))
    near = compare(right, lambda x: 2 * x + 1e-3, x, atol=1e-2)
    assert near
    assert "within rtol=0, atol=0.01: it is off by at most 0.001" in str(near)
    np.testing.assert_array_equal(near.actual, 2 * x)


def test_a_wrong_index_map_shows_whose_block_it_took_and_what_is_never_read():
    def kernel(x_ref, o_ref):
        o_ref[...] = 2 * x_ref[...]

    def fn(x):
        return blocked(kernel, x, pl.BlockSpec((8, 128), lambda i, j: (i, jnp.minimum(j, 1))))

    found = compare(fn, double, random(16, 384))
    assert "only the last block of each row: blocks (0, 2), (1, 2)" in str(found)
    assert "block (0, 2) is equal to the reference's block (0, 1)" in str(found)
    index_map = line_of(fn, "jnp.minimum")
    assert f"blocks (0, 1), (1, 1), by {index_map}" in section(found, "inputs")
    assert "nothing of x_ref[0:16, 256:384] goes into `o_ref`" in section(found, "inputs")


def test_an_accumulator_leads_to_all_its_steps_and_to_no_others():
    found = compare(
        lambda x: kernels.summed(x, jnp.float32, skips=True), kernels.plain_sum, random(5, 8, 128)
    )
    before = section(found, "before that")
    assert line_of(kernels.summed, "+= term") in before
    assert "stores to `total` at grid steps (0), (1), (2), (4)" in before
    assert "nothing of x_ref[3, 0:8, 0:128] goes into" in section(found, "inputs")


def test_data_that_a_loop_carries_in_registers_keeps_its_inputs():
    def kernel(x_hbm, o_ref, row):
        def add(i, total):
            pltpu.sync_copy(x_hbm.at[i], row)
            return total + row[...]

        o_ref[...] = jax.lax.fori_loop(1, 4, add, jnp.zeros(row.shape))

    def fn(x):
        scratch = [pltpu.VMEM(x.shape[1:], x.dtype)]
        return pl.pallas_call(kernel, x[0], in_specs=[kernels.ANY], scratch_shapes=scratch)(x)

    found = compare(fn, lambda x: x.sum(0), random(4, 8, 128))
    assert section(found, "inputs").startswith("x_hbm[1:4, 0:8, 0:128], by ")


def test_a_block_that_no_line_stores_to_is_not_blamed_on_an_earlier_step():
    def kernel(x_ref, o_ref):
        @pl.when(pl.program_id(0) < 3)
        def _():
            o_ref[...] = 2 * x_ref[...]

    found = compare(lambda x: blocked(kernel, x), double, random(32, 128))
    assert "with nothing stored to it, at grid step (3, 0)" in section(found, "written by")
    assert [finding.kind for finding in found.findings] == ["uninitialized-read"]
    assert "warning[uninitialized-read]" in str(found)


def test_copies_by_hand_have_their_loop_iteration():
    found = compare(kernels.by_hand, double, random(32, 128))
    assert line_of(kernels.by_hand, "2 * rows") in section(found, "written by")
    assert "in loop iteration (3)" in section(found, "written by")
    assert line_of(kernels.by_hand, "o_hbm.at") in section(found, "then")
    assert section(found, "inputs").startswith("x_hbm[16:24, 0:128], by ")
    assert "block (3, 0) is equal to the reference's block (2, 0)" in str(found)


def test_an_emit_pipeline_has_its_own_steps():
    found = compare(kernels.inner_pipeline, double, random(16, 256))
    assert line_of(kernels.inner_pipeline, "+ is_wrong") in section(found, "written by")
    assert section(found, "written by").endswith(" at emit_pipeline's grid step (1, 0)")
    assert section(found, "inputs").startswith("x_hbm[8:16, 0:128]")
    assert "the reference's values plus 1" in section(found, "pattern")


def test_a_gather_on_a_sparse_core_has_its_subcore_and_its_rows():
    ids = np.arange(128, dtype=np.int32) * 2
    found = compare(kernels.on_subcores, lambda table, ids: table[ids], random(256, 128), ids)
    assert line_of(kernels.on_subcores, "table_hbm.at") in section(found, "written by")
    assert "only what sparse core 0, vector subcore 3 writes" in section(found, "pattern")
    assert section(found, "inputs").startswith("table_hbm[32, 0:128], table_hbm[34, 0:128], ")
    assert f"ids_hbm[16:24], by {line_of(kernels.on_subcores, 'me == 3')}" in str(found)


@pytest.mark.parametrize("encloses", [False, True])
def test_a_remote_copy_leads_to_the_device_that_sent_it(start_run, encloses):
    run = start_run(devices=4) if encloses else None
    found = compare(
        functools.partial(kernels.on_devices, kernels.pass_on),
        lambda x: 2 * np.roll(x, 8, 0),
        random(32, 128),
        **({} if encloses else {"devices": 4}),
    )
    assert "only on device 2 (ring=3), of 4" in section(found, "pattern")
    assert line_of(kernels.pass_on, "me == 2") in section(found, "written by")
    assert section(found, "written by").endswith("stores to `doubled` on device 3 (ring=2)")
    assert "copies `doubled` to `o_ref` of device 2 (ring=3), on device 3" in section(found, "then")
    assert not run or run.kernels == []


MOVES = [
    lambda y: y.T,
    lambda y: y.reshape(4, -1),
    lambda y: y[::-1],
    lambda y: jnp.concatenate([y[:, 1::2], y[:, ::2]], 1),
    lambda y: jnp.pad(y, ((2, 2), (0, 4)))[2:-2],
    lambda y: jnp.roll(y, 3, 1),
    lambda y: y[np.random.default_rng(0).permutation(len(y))],
    lambda y: jax.lax.scan(lambda _, row: (None, row[::-1]), None, y.reshape(4, -1))[1],
    lambda y: jax.lax.cond(y.size > 0, lambda: y, lambda: -y),
    lambda y: jnp.zeros((2, *y.shape)).at[1].set(y).reshape(-1, y.shape[1]),
]


@pytest.mark.parametrize("seed", range(5))
def test_random_moves_after_a_kernel_lead_back_to_the_same_step(seed):
    rng = np.random.default_rng(seed)
    step = tuple(rng.integers(2, size=2).tolist())
    moves = [MOVES[i] for i in (2 * seed, *rng.integers(len(MOVES), size=2), 2 * seed + 1)]

    def moved(y):
        return functools.reduce(lambda y, move: move(y), moves, y)

    found = compare(
        lambda x: moved(double_but_at(step, x)), jax.jit(lambda x: moved(2 * x)), random(16, 256)
    )
    assert section(found, "written by").endswith(f"stores to `o_ref` at grid step {step}")
    assert "1.5 times" in section(found, "pattern")
    assert "not traced" not in str(found)


def test_each_leaf_of_a_tree_goes_to_its_own_kernel():
    def fn(x, scale):
        return {"a": (double_but_at((0, 1), x)[:, 130:], x * scale), "b": kernels.inner_pipeline(x)}

    def reference(x, scale):
        return {"a": [2 * x[:, 130:], x * scale], "b": 2 * x}

    first, second = re.split(r"\nresult\['b'\]", str(compare(fn, reference, random(16, 256), 3)))
    assert "result['a'][0][0:8, 0:126]" in first
    assert "wrong in o_ref[0:8, 130:256]" in first
    assert "emit_pipeline's grid step (1, 0)" in second
    assert section(second, "right") == "result['a'][1]"


def test_arithmetic_after_a_kernel_is_named_and_a_sum_ends_the_trail():
    def fn(x):
        y = double_but_at((1, 0), x)
        halved = y / 2
        return halved, y.sum(0), x + 1

    found = compare(fn, lambda x: (x, 2 * x.sum(0), x), random(16, 128))
    scaled, summed, plain = re.split(r"\nresult\[\d\],", str(found))
    assert f"`divide` at {line_of(fn, 'y / 2')} changes them" in section(scaled, "afterwards")
    assert WRONG_STORE in section(scaled, "written by")
    assert "cannot be traced to one place" in section(summed, "not traced")
    assert f"`reduce` at {line_of(fn, 'y.sum')}" in section(summed, "not traced")
    assert "cannot be traced to any kernel's output" in section(plain, "not traced")


def test_an_input_leads_on_to_the_kernel_that_made_it():
    def add_one(x_ref, o_ref):
        o_ref[...] = x_ref[...] + 1

    def fn(x):
        return blocked(add_one, double_but_at((1, 0), x)[::-1])

    found = compare(fn, lambda x: 2 * x[::-1] + 1, random(16, 128))
    assert section(found, "written by").endswith("at grid step (0, 0)")
    assert re.search(rf"{WRONG_STORE} .*\s.* at grid step \(1, 0\)$", section(found, "upstream"))


def test_a_partial_block_has_nothing_of_the_block_that_was_in_its_buffer():
    found = compare(functools.partial(double_but_at, (2, 1)), double, random(20, 200))
    assert section(found, "inputs").startswith("x_ref[16:20, 128:200]: block (2, 1), by")


def test_a_function_that_jit_cannot_trace_is_known_by_its_values():
    def fn(x):
        y = np.asarray(double_but_at((1, 0), x))
        return y.ravel(), y[3:]

    found = compare(fn, lambda x: (2 * x.ravel(), 2 * x[3:]), random(16, 128))
    whole, part = str(found).split("\nresult[1],")
    assert WRONG_STORE in section(whole, "written by")
    assert "jax.jit cannot trace the function" in section(part, "not traced")


def test_a_notebook_gets_a_picture_and_the_names_stay_text():
    fn = functools.partial(double_but_at, (0, 0))
    found = compare(lambda x: {"<b>\x1b": fn(x)}, lambda x: {"<b>\x1b": 2 * x}, random(16, 128))
    page = found._repr_html_()
    assert "<b>" not in page
    assert "\x1b" not in str(found)
    assert WRONG_STORE in page
    assert page.count("<title>") == page.count("<rect") // 2 > 0


@pytest.mark.parametrize(
    ("fn", "options", "words"),
    [
        (lambda x: x[:4], {}, r"has the shape \(4,\), and the reference's \(8,\)"),
        (lambda x: (x, x), {}, "the function returns PyTreeDef"),
        (lambda x: "text", {}, "is no array of numbers"),
        (np.ones(8), {}, "fn must be a function"),
        (double, {"rtol": -1}, "rtol must be"),
        (double, {"timing_only": True}, "needs values"),
    ],
)
def test_bad_input_is_refused_by_its_cause(fn, options, words):
    with pytest.raises(pallas_sim.UsageError, match=words):
        compare(fn, double, random(8), **options)
