"""Kernels that talk across the devices of a slice."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from sample_kernels import HBM, TILE, add_one, like, on_each_device

import pallas_sim

DMA = pltpu.SemaphoreType.DMA


def shards(count):
    return np.concatenate([TILE + 1000 * device for device in range(count)])


def neighbour(axis, step=1):
    return (jax.lax.axis_index(axis) + step) % jax.lax.axis_size(axis)


def send(x, target=lambda: {"x": neighbour("x")}, name="send", **options):
    def kernel(x_hbm, out_hbm, sent, arrived):
        pltpu.async_remote_copy(x_hbm, out_hbm, sent, arrived, target(), **options).wait()

    return pl.pallas_call(
        kernel, like(x), in_specs=[HBM], out_specs=HBM, scratch_shapes=[DMA, DMA], name=name
    )(x)


def on_ring(function, devices):
    return jax.jit(on_each_device(function))(shards(devices))


def rolled(devices, steps=1):
    return np.roll(shards(devices), 8 * steps, axis=0)


@pytest.mark.filterwarnings("ignore:.*device_id_type:DeprecationWarning")
@pytest.mark.parametrize(("chip", "devices"), [("v4", 4), ("v5e", 8), ("v6e", 2), ("7x", 8)])
def test_a_logical_id_counts_devices_in_the_order_of_the_mesh(start_run, chip, devices):
    run = start_run(chip, devices=devices)
    mesh = jax.sharding.Mesh(np.roll(jax.devices()[::-1], 1), ("x",))
    logical = pl.DeviceIdType.LOGICAL
    shift = functools.partial(send, target=lambda: neighbour("x"), device_id_type=logical)
    spec = jax.P("x")
    mapped = jax.shard_map(shift, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    np.testing.assert_array_equal(jax.jit(mapped)(shards(devices)), rolled(devices))
    assert not run.findings


@pytest.mark.parametrize("axis", ["x", "y"])
def test_a_kernel_may_talk_along_one_axis_of_two(start_run, axis):
    run = start_run(devices=8)
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y"))
    shift = functools.partial(send, target=lambda: {axis: neighbour(axis)})
    spec = jax.P(("x", "y"))
    mapped = jax.shard_map(shift, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    expected = np.roll(shards(8).reshape(2, 4, 8, 128), 1, "xy".index(axis))
    np.testing.assert_array_equal(jax.jit(mapped)(shards(8)), expected.reshape(-1, 128))
    assert not run.findings


@pytest.mark.simulate("v6e", devices=4)
@pytest.mark.parametrize("kind", ["scalar", "vector"])
def test_a_sparsecore_sends_to_its_like_on_another_device(run, kind):
    def shift(x):
        mesh = plsc.ScalarSubcoreMesh(axis_name="c", num_cores=1)
        if kind == "vector":
            mesh = plsc.VectorSubcoreMesh(
                core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1
            )

        @pl.kernel(mesh=mesh, out_type=like(x), scratch_types=[DMA, DMA])
        def kernel(x_hbm, out_hbm, sent, arrived):
            pltpu.async_remote_copy(x_hbm, out_hbm, sent, arrived, {"x": neighbour("x")}).wait()

        return kernel(x)

    np.testing.assert_array_equal(on_ring(shift, 4), rolled(4))
    assert not run.findings


@pytest.mark.simulate("v5p", devices=4)
def test_a_tensorcore_sends_to_the_other_core_of_another_megacore(run):
    def shift(x):
        half = pltpu.VMEM((4, 128), x.dtype)

        @pl.kernel(
            mesh=pltpu.TensorCoreMesh(axis_name="core", num_cores=2),
            out_type=like(x),
            scratch_types=[half, DMA, DMA],
        )
        def kernel(x_hbm, out_hbm, landing, sent, arrived):
            rows = pl.ds(4 * jax.lax.axis_index("core"), 4)
            target = {"x": neighbour("x"), "core": neighbour("core")}
            pltpu.async_remote_copy(x_hbm.at[rows], landing, sent, arrived, target).wait()
            pltpu.sync_copy(landing, out_hbm.at[rows])

        return kernel(x)

    expected = rolled(4).reshape(4, 2, 4, 128)[:, ::-1].reshape(-1, 128)
    np.testing.assert_array_equal(on_ring(shift, 4), expected)
    assert not [finding for finding in run.findings if finding.severity == "error"]


@pytest.mark.simulate(devices=4)
def test_a_copy_started_in_one_kernel_is_awaited_in_the_next(run):
    semaphore = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def copy(*refs):
        return pltpu.make_async_remote_copy(*refs, {"x": neighbour("x")})

    def shift(x):
        x, out, *semaphores = pl.pallas_call(
            lambda _, *refs: copy(*refs).start(),
            (like(x), like(x), DMA(()), DMA(())),
            in_specs=[HBM],
            out_specs=(HBM, HBM, semaphore, semaphore),
            input_output_aliases={0: 0},
        )(x)
        return pl.pallas_call(
            lambda *refs: copy(*refs[:4]).wait(),
            like(x),
            in_specs=[HBM, HBM, semaphore, semaphore],
            out_specs=HBM,
            input_output_aliases={1: 0},
        )(x, out, *semaphores)

    np.testing.assert_array_equal(on_ring(shift, 4), rolled(4))
    assert not run.findings


def test_a_further_device_takes_longer_to_reach_unless_the_torus_wraps(start_run):
    def cycles(steps, **slice_):
        run = start_run("v5e", **slice_)
        order = sorted(jax.devices(), key=lambda device: device.coords[::-1])
        mesh = jax.sharding.Mesh(np.reshape(order, (-1, order[-1].coords[0] + 1)), ("y", "x"))
        shift = functools.partial(send, target=lambda: {"x": neighbour("x", steps)})
        spec = jax.P(("y", "x"))
        mapped = jax.shard_map(shift, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        jax.jit(mapped)(shards(len(order)))
        return run.kernels[0].cycles

    # One step round an open row of four is three hops for the last chip; two steps are two for all.
    assert cycles(1, topology="4x4") > cycles(2, topology="4x4")


def test_a_report_does_not_depend_on_the_order_in_which_devices_arrive(start_run):
    def report(late, seconds):
        def dawdle(device):
            time.sleep(seconds * (int(device) == late))
            return np.float32(0)

        def program(x):
            zero = jax.pure_callback(dawdle, like(np.float32(0)), jax.lax.axis_index("x"))
            return send(add_one(send(x + zero)))

        run = start_run(devices=4)
        np.testing.assert_array_equal(on_ring(program, 4), rolled(4, 2) + 1)
        return run.kernels

    # A device that sleeps for seconds is late, and not absent.
    assert report(late=0, seconds=0.05) == report(late=3, seconds=2)


@pytest.mark.simulate(devices=4)
def test_a_device_outside_the_mesh_ends_all_and_the_next_kernel_is_clean(run):
    past_the_edge = functools.partial(send, target=lambda: {"x": jax.lax.axis_index("x") + 1})
    with pallas_sim.expect_finding("out-of-bounds", match="names device 4"):
        on_ring(past_the_edge, 4)
    np.testing.assert_array_equal(on_ring(send, 4), rolled(4))
    assert not run.findings


@pytest.mark.simulate(devices=4)
def test_a_device_that_never_launches_is_named(run):
    def program(x):
        return jax.lax.cond(jax.lax.axis_index("x") == 2, jnp.negative, send, x)

    with pallas_sim.expect_finding("deadlock", match="device 2"):
        on_ring(program, 4)


@pytest.mark.simulate(devices=4)
def test_devices_that_launch_different_kernels_are_named(run):
    backwards = functools.partial(send, target=lambda: {"x": neighbour("x", -1)}, name="backwards")

    def program(x):
        return jax.lax.cond(jax.lax.axis_index("x") == 3, backwards, send, x)

    with pallas_sim.expect_finding("deadlock", match="device 3"):
        on_ring(program, 4)


@pytest.mark.simulate(devices=4)
def test_later_kernels_are_not_blamed_for_what_a_failed_one_left_undone(run):
    def program(x):
        def hang(x_ref, out_ref, never):
            pl.when(x_ref[0, 0] == 0)(lambda: pl.semaphore_wait(never))
            out_ref[...] = jnp.zeros_like(out_ref)

        x = send(x)
        scalars = pl.BlockSpec(memory_space=pltpu.SMEM)
        scratch = [pltpu.SemaphoreType.REGULAR]
        x = x + pl.pallas_call(hang, like(x), in_specs=[scalars], scratch_shapes=scratch)(x[:1, :1])
        return send(x, lambda: {"x": neighbour("x") + 9})

    with pytest.raises(jax.errors.JaxRuntimeError, match="deadlock"):
        on_ring(program, 4)
    assert [finding.kind for finding in run.findings] == ["deadlock"]
