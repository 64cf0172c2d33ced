"""`search` finds the input that breaks a kernel, shrinks it, and keeps what it has found."""

import concurrent.futures
import dataclasses
import functools
import multiprocessing
import os
import signal
import sys

import cloudpickle
import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import searched_kernels as kernels
from hypothesis import strategies as st
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim
from pallas_sim import strategies
from pallas_sim._search.literals import literal

search = functools.partial(pallas_sim.search, progress=False)
PERCENT = st.integers(0, 100)
REPORTED = {
    "prefetches": (strategies.offsets(4, 16), "dma-in-flight", [0, 0, 0, 0, 0]),
    "parks": (strategies.lengths(2, 24), "out-of-bounds", [0, 0]),
    "fetches_pages": (
        strategies.page_tables(1, st.integers(4, 8), 16),
        "out-of-bounds",
        [[0, 1, 2, 3, 4]],
    ),
}


@pytest.fixture(autouse=True)
def functions_travel_by_value():
    modules = (kernels, sys.modules[__name__])
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    yield
    for module in modules:
        cloudpickle.unregister_pickle_by_value(module)


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_bug_is_found_and_shrunk_and_its_fix_passes(name):
    fn, (strategy, kind, smallest) = getattr(kernels, name), REPORTED[name]
    result = search(fn, strategy)
    assert (kinds(result)[0], result.args[0].tolist()) == (kind, smallest)
    assert "hypothesis" not in result.findings[0].text
    fixed = search(functools.partial(fn, fixed=True), strategy, max_examples=60)
    assert (fixed.args, fixed.findings, fixed.code, fixed.tried) == (None, [], "", 60)


@pytest.mark.parametrize("strategy", [st.integers(0, 36_000), strategies.length(36_000)])
def test_it_shrinks_to_the_very_threshold_and_gives_a_test_that_fails(strategy):
    result = search(kernels.reads_row, strategy, chip="v5p")
    assert result.args == (32_769,)
    assert result.code in str(result)
    names = {"reads_row": kernels.reads_row}
    exec(result.code, names)
    with pytest.raises(jax.errors.JaxRuntimeError, match="out-of-bounds"):
        names["test_reads_row"]()


def test_coverage_leads_it_to_one_input_in_a_million():
    result = search(
        lambda *digits: kernels.locked(np.array(digits, np.int32)),
        st.tuples(*[st.integers(0, 9)] * 6),
        max_examples=20_000,
    )
    assert result.args == (5, 8, 1, 4, 7, 0)
    assert kinds(result) == ["semaphore-not-drained"]


def test_each_shape_is_traced_once_and_each_input_runs_once():
    traced, tried = [], []

    @jax.jit
    def fetch(table):
        traced.append(table.shape)
        return kernels.fetches_pages(table, fixed=True)

    def fn(columns, page):
        tried.append((columns, page))
        fetch(np.full((1, columns), page, np.int32))

    assert search(fn, st.tuples(st.integers(1, 3), st.integers(0, 4))).tried == 15
    assert len(traced) == 3
    assert len(set(tried)) == len(tried) == 15


def test_a_failed_assertion_is_shrunk_and_no_other_failure_takes_its_place():
    failed = []

    def fn(n):
        kernels.reads_row(0)
        if n >= 50:
            failed.append(n)
            raise AssertionError("too large")
        if failed:
            raise KeyError(n)

    result = search(fn, PERCENT)
    assert (result.args, result.findings) == ((50,), [])
    assert "AssertionError: too large" in result.error


def test_an_assumption_rejects_an_input_and_a_tuple_can_be_the_only_argument():
    def fn(pair):
        hypothesis.assume(pair[0] > 0)
        kernels.reads_row(pair[0] * pair[1])

    [(first, second)] = search(fn, st.tuples(st.integers(0, 2), st.integers(0, 40_000))).args
    assert (first, second) in [(1, 32_769), (2, 16_385)]


def test_the_input_is_kept_as_it_was_before_the_function_changed_it():
    def fn(lengths):
        given = lengths.copy()
        lengths += 8
        kernels.parks(given)

    assert search(fn, strategies.lengths(2, 24)).args[0].tolist() == [0, 0]


def test_what_shows_only_when_a_program_ends_is_laid_to_its_input():
    result = search(kernels.leaves_copy, PERCENT)
    assert (result.args, kinds(result)) == ((50,), ["semaphore-not-drained"])


def test_it_searches_a_program_of_several_devices():
    @jax.jit
    def shift(distance):
        def kernel(distance, o_ref):
            o_ref[...] = jnp.zeros_like(o_ref)
            barrier = pltpu.get_barrier_semaphore()
            peer = (jax.lax.axis_index("x") + distance[0]) % 4
            pl.semaphore_signal(barrier, device_id=(jnp.where(distance[0] > 9, 0, peer),))
            pl.semaphore_wait(barrier)

        params = pltpu.CompilerParams(collective_id=0)
        call = pl.pallas_call(kernel, kernels.TILE, in_specs=[kernels.SMEM], compiler_params=params)
        mesh = jax.make_mesh((4,), ("x",), (jax.sharding.AxisType.Auto,))
        each = jax.shard_map(
            call, mesh=mesh, in_specs=jax.P(), out_specs=jax.P("x"), check_vma=False
        )
        return each(jnp.array([distance]))

    result = search(shift, st.integers(0, 12), devices=4)
    assert result.args == (10,)
    assert "deadlock" in kinds(result)


def test_the_function_may_start_a_run_of_its_own_or_fail_as_pytest_does():
    def with_own_run(n):
        with pallas_sim.simulate():
            kernels.reads_row(n)

    assert search(with_own_run, st.sampled_from([1, 40_000])).args == (40_000,)
    assert "Failed: no" in search(lambda n: pytest.fail("no"), PERCENT).error


def test_products_that_nothing_reads_are_skipped():
    result = search(kernels.multiplies, PERCENT, max_examples=20)
    assert result.args is None
    assert "19 of them skipped matrix products" in str(result)


def steered_by_a_result(n):
    return kernels.reads_row(kernels.multiplies(n)[0, 0].astype(np.int32) + 32_769 - 50 * 128)


@jax.jit
def launched_by_a_result(n):
    is_large = kernels.multiplies(n)[0, 0] >= 50 * 128
    return jax.lax.cond(is_large, lambda: kernels.reads_row(40_000), lambda: kernels.TILES[0])


@jax.jit
def read_in_a_callback(n):
    def check(product):
        assert not product[0, 0].item() >= 50 * 128

    jax.debug.callback(check, kernels.multiplies(n))


def read_in_python(n):
    assert not kernels.multiplies(n).max() >= 50 * 128


def read_only_for_some(n):
    product = kernels.multiplies(n)
    assert n < 50 or not np.asarray(product)[0, 0] >= 50 * 128


@pytest.mark.parametrize(
    "fn",
    [
        functools.partial(kernels.multiplies, use="branch"),
        functools.partial(kernels.multiplies, use="check"),
        steered_by_a_result,
        jax.jit(steered_by_a_result),
        launched_by_a_result,
        read_in_a_callback,
        read_in_python,
        read_only_for_some,
    ],
)
def test_a_failure_that_depends_on_a_product_is_not_lost(fn):
    with pl.enable_debug_checks(True):
        assert search(fn, PERCENT).args == (50,)


def test_undefined_data_is_followed_through_products_and_fails_only_a_strict_search():
    fn = functools.partial(kernels.multiplies, use="undefined")
    result = search(fn, PERCENT)
    [(warning, (first,))] = result.warnings
    assert (result.args, warning.kind) == (None, "uninitialized-read")
    assert first >= 50
    assert "The first input with this warning" in str(result)
    assert search(fn, PERCENT, strict=True).args == (50,)


def test_it_takes_over_the_enclosing_runs_options_and_leaves_its_findings_alone(tmp_path):
    info = tmp_path / "all.info"
    with pallas_sim.simulate("v5p", coverage=info, allow=[{"kind": "dma-in-flight"}]) as run:
        result = search(kernels.prefetches, strategies.offsets(4, 16))
        assert kinds(result) == ["semaphore-not-drained"]
        assert "chip='v5p'" in result.code
        kernels.reads_row(0)
    assert run.findings == []
    assert len(run.kernels) == 1
    assert "that includes a search" in str(run)
    assert "BRDA" in info.read_text()


def test_it_writes_the_coverage_of_all_inputs_and_shows_progress(tmp_path, capsys):
    fn, info = functools.partial(kernels.prefetches, fixed=True), tmp_path / "search.info"
    pallas_sim.search(fn, strategies.offsets(4, 16), max_examples=30, coverage=info)
    assert "no input failed: 30 inputs" in capsys.readouterr().err
    assert "BRF:6\nBRH:6" in info.read_text()


@pytest.mark.parametrize("failures", [0, 2])
def test_ctrl_c_keeps_the_smallest_failure_so_far(failures):
    failed = []

    def fn(n):
        if len(failed) == failures:
            signal.raise_signal(signal.SIGINT)
        failed.extend([n] if n > 32_768 else [])
        kernels.reads_row(n)

    result = search(fn, st.integers(0, 10**6))
    assert result.interrupted
    assert result.args == ((failed[-1],) if failures else None)
    assert kinds(result) == ["out-of-bounds"][:failures]
    assert jax.devices()[0].platform == "cpu"


def test_a_failure_that_does_not_come_again_is_still_given():
    calls = []

    def fn(data):
        kernels.reads_row(data.draw(PERCENT))
        calls.append(None)
        assert len(calls) != 5

    assert "AssertionError" in search(fn, st.data()).error


def test_a_local_process_that_dies_is_a_failure_and_none_is_left():
    def fn(n):
        if n == 2:
            os._exit(1)
        kernels.reads_row(n)

    result = search(fn, st.integers(1, 2), workers=1)
    assert result.args == (2,)
    assert "the worker died" in result.error
    assert multiprocessing.active_children() == []


def test_a_dask_cluster_runs_a_search(dask_client):
    result = search(kernels.reads_row, st.integers(0, 36_000), executor=dask_client.get_executor())
    assert (result.args, kinds(result)) == ((32_769,), ["out-of-bounds"])
    assert result.findings[0].sites[0].file == kernels.__file__
    with pytest.raises(pallas_sim.UsageError, match="get_executor"):
        search(kernels.reads_row, PERCENT, executor=dask_client)


def test_an_executor_of_threads_leaves_jax_as_it_was():
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        assert search(kernels.reads_row, st.integers(0, 36_000), executor=threads).args == (32_769,)
    assert jax.devices()[0].platform == "cpu"


def test_local_workers_take_over_from_an_executor_that_breaks():
    with concurrent.futures.ThreadPoolExecutor(1, initializer=lambda: 1 / 0) as broken:
        result = search(kernels.parks, strategies.lengths(2, 24), executor=broken, workers=1)
    assert kinds(result) == ["out-of-bounds"]


@pytest.mark.parametrize(
    ("fn", "strategy", "options", "message"),
    [
        (kernels.reads_row, [1, 2], {}, "a Hypothesis strategy"),
        (lambda a, b: None, PERCENT, {}, r"takes \(a, b\), but the strategy gives one value"),
        (lambda n: n, PERCENT, {}, "nothing was checked"),
        (kernels.reads_row, st.nothing(), {}, "gives no value"),
        (kernels.reads_row, strategies.lengths(-1, 8), {}, "count must be"),
        (kernels.reads_row, PERCENT, {"seconds": 0}, "seconds"),
        (kernels.reads_row, PERCENT, {"workers": 0}, "workers"),
        (kernels.reads_row, PERCENT, {"chip": "v9"}, "unknown chip"),
        (kernels.reads_row, PERCENT, {"html": "page.html"}, "only coverage"),
    ],
)
def test_bad_arguments_are_refused(fn, strategy, options, message):
    with pytest.raises(pallas_sim.UsageError, match=message):
        search(fn, strategy, **options)


@dataclasses.dataclass
class Tiling:
    rows: int
    dtype: object


@pytest.mark.parametrize(
    "value",
    [
        np.array([[1.5, np.nan], [-np.inf, -0.0]], jnp.bfloat16),
        np.zeros((0, 3), np.int32),
        np.full((4, 4), True),
        np.int16(3),
        (jnp.float32, np.int8, np.dtype(np.uint8), "it's", None),
        {"tiling": [Tiling(8, jnp.bfloat16)], "one": (float("inf"),)},
    ],
    ids=range(6),
)
def test_a_value_is_written_as_code_that_makes_it_again(value):
    again = eval(literal(value))
    if isinstance(value, np.ndarray | np.generic):
        assert (type(again), again.dtype, again.shape) == (type(value), value.dtype, value.shape)
        assert again.tobytes() == value.tobytes()
    else:
        assert again == value
