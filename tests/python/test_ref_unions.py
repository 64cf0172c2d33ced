"""`pl.RefUnion`: groups of refs that take turns in one stretch of memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

if jax.__version_info__ < (0, 12, 2):
    pytest.skip("new in JAX 0.12.2", allow_module_level=True)

from jax.pallas import RefUnion

X = np.arange(8 * 128, dtype=np.float32).reshape(8, 128)
BUFFER = pltpu.VMEM(X.shape, X.dtype)
HBM = pl.BlockSpec(memory_space=pl.ANY)


def call(body, union=None, **options):
    """`body` takes the input, the output, the union and a DMA semaphore."""

    def kernel(x_ref, out_ref):
        @pl.with_scoped(union or RefUnion(BUFFER, (BUFFER, BUFFER)), pltpu.SemaphoreType.DMA)
        def scope(shared, sem):
            body(x_ref, out_ref, shared, sem)

        scope()

    return pl.pallas_call(kernel, X, **options)


def test_groups_take_turns_and_the_members_of_one_keep_their_values(run):
    def body(x_ref, out_ref, shared, sem):
        first, (left, right) = shared
        out_ref[...] = x_ref[...]

        @pl.loop(0, 3)
        def _(_):
            first[...] = out_ref[...] + 1
            kept = first[...]
            left[...] = kept * 2
            right[...] = kept * 3
            out_ref[...] = left[...] - right[...] + 2 * kept

    np.testing.assert_array_equal(call(body)(X), X + 3)
    assert not run.findings


@pytest.mark.parametrize("writer", ["store", "copy"])
def test_a_write_to_another_group_leaves_no_value(run, writer):
    def body(x_ref, out_ref, shared, sem):
        first, (_, right) = shared
        first[...] = x_ref[...]
        if writer == "store":
            right[...] = x_ref[...] + 1
        else:
            pltpu.async_copy(x_ref, right, sem).wait()
        out_ref[...] = first[...]

    with pallas_sim.expect_finding("uninitialized-read", match=r"`shared\[0\]` .* reused") as found:
        call(body)(X)
    assert "right" in str(found[0]) and "writes to another group" in str(found[0])


def test_a_scalar_that_was_displaced_decides_nothing(run):
    def body(x_ref, out_ref, shared, sem):
        count, other = shared
        count[0] = 1
        other[0] = 1
        out_ref[...] = jax.lax.fori_loop(0, count[0], lambda _, x: x + 1, x_ref[...])

    word = pltpu.SMEM((1,), jnp.int32)
    with pallas_sim.expect_finding("uninitialized-read", match="reused, and that decides a loop"):
        call(body, RefUnion(word, word))(X)


def test_an_empty_copy_displaces_nothing(run):
    def body(x_ref, out_ref, shared, sem):
        first, (left, _) = shared
        first[...] = x_ref[...]
        none = pl.ds(0, pl.multiple_of(8 * pl.program_id(0), 8))
        pltpu.async_copy(x_ref.at[none], left.at[none], sem).wait()
        out_ref[...] = first[...]

    np.testing.assert_array_equal(call(body, grid=1)(X), X)
    assert not run.findings


@pytest.mark.parametrize("waits", [True, False])
def test_a_group_is_in_use_until_its_copies_end(run, waits):
    def body(x_ref, out_hbm, shared, sem):
        first, (left, _) = shared
        first[...] = x_ref[...]
        copy = pltpu.async_copy(first, out_hbm, sem)
        if waits:
            copy.wait()
        left[...] = x_ref[...]
        if not waits:
            copy.wait()

    if waits:
        np.testing.assert_array_equal(call(body, out_specs=HBM)(X), X)
        assert not run.findings
    else:
        with pallas_sim.expect_finding("race", match=r"`shared\[0\]`"):
            call(body, out_specs=HBM)(X)


@pytest.mark.simulate(devices=2)
@pytest.mark.parametrize("meets_first", [False, True])
def test_another_device_may_write_to_a_group_only_once_the_last_is_done_with(run, meets_first):
    def meet(other):
        pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=other)
        pl.semaphore_wait(pltpu.get_barrier_semaphore())

    def kernel(x_ref, out_ref, sent, received):
        @pl.with_scoped(RefUnion(BUFFER, BUFFER))
        def scope(shared):
            own, inbox = shared
            other = {"x": 1 - jax.lax.axis_index("x")}
            if meets_first:
                meet(other)
            own[...] = x_ref[...] * 2
            out_ref[...] = own[...]
            if not meets_first:
                meet(other)
            pltpu.async_remote_copy(x_ref, inbox, sent, received, other).wait()
            out_ref[...] += inbox[...]

        scope()

    params = pltpu.CompilerParams(collective_id=0)
    each = pl.pallas_call(
        kernel, X, scratch_shapes=2 * [pltpu.SemaphoreType.DMA], compiler_params=params
    )
    mesh = jax.sharding.Mesh(jax.devices(), ("x",))
    both = jax.shard_map(
        each, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False
    )
    x = np.concatenate([X, -X])
    if meets_first:
        with pallas_sim.expect_finding("race", match=r"`shared\[0\]`"):
            jax.jit(both)(x)
    else:
        np.testing.assert_array_equal(jax.jit(both)(x), x)
        assert not run.findings


def test_a_union_takes_the_room_of_its_largest_group(run):
    def body(x_ref, out_ref, shared, sem):
        out_ref[...] = x_ref[...]

    mebibyte = pltpu.VMEM((2048, 128), jnp.float32)
    limit = pltpu.CompilerParams(vmem_limit_bytes=3 << 20)
    fits = RefUnion((mebibyte, mebibyte), mebibyte, mebibyte)
    np.testing.assert_array_equal(call(body, fits, compiler_params=limit)(X), X)
    with pallas_sim.expect_finding("memory-exceeded", match=r"`shared\[1\]\[2\]`"):
        call(body, RefUnion(mebibyte, 3 * (mebibyte,)), compiler_params=limit)(X)
