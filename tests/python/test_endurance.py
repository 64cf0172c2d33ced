"""What a long run, and a kernel that is too large, do to the host."""

import ctypes
import gc
import os
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sample_kernels as kernels
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from sample_kernels import TILE

import pallas_sim
from pallas_sim import _engine


class _Mallinfo(ctypes.Structure):
    _fields_ = (("counters", ctypes.c_size_t * 10),)


def heap_bytes():
    """What is allocated, which unlike the resident size owes nothing to chance."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Mallinfo
    _, _, _, _, mapped, _, _, in_use, _, _ = mallinfo().counters
    return mapped + in_use


def count_of(what):
    return len(os.listdir(f"/proc/self/{what}"))


def passes_on(x, *, waits):
    """To the next device, or to itself where there is one. Without the wait it is a race."""

    def kernel(x_ref, out_ref, buffer, sent, received):
        right = (jax.lax.axis_index("x") + 1) % jax.device_count()
        copy = pltpu.async_remote_copy(x_ref, buffer, sent, received, {"x": right})
        pl.when(waits)(copy.wait)
        out_ref[...] = buffer[...]
        pl.when(not waits)(copy.wait)

    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.DMA]
    return pl.pallas_call(kernel, kernels.like(x), scratch_shapes=scratch)(x)


@pytest.mark.parametrize(("devices", "launches"), [(1, 10_000), (2, 2_000)])
def test_launches_leave_only_their_entry_in_the_report(devices, launches, record_property):
    with pallas_sim.simulate(devices=devices) as run:
        good = jax.jit(kernels.on_each_device(lambda x: passes_on(x, waits=True)))
        bad = jax.jit(kernels.on_each_device(lambda x: passes_on(x, waits=False)))
        x = good(np.tile(TILE, (devices, 1)))

        def launch(count):
            for _ in range(count // 10):
                for _ in range(9):
                    good(x)
                with pytest.raises(jax.errors.JaxRuntimeError, match="race"):
                    bad(x)

        launch(launches // 10)
        heap, threads, files = heap_bytes(), count_of("task"), count_of("fd")
        launch(launches - launches // 10)
        growth = (heap_bytes() - heap) / (launches - launches // 10)
        np.testing.assert_array_equal(good(x), x)
        assert count_of("fd") == files
        assert settles(lambda: count_of("task") <= threads)
    record_property("bytes_for_each_launch", round(growth))
    assert growth < 300
    assert run.findings[0].count == devices * launches // 10


def settles(condition):
    """The thread that told XLA of the last launch's end may still be on its way out."""
    return any(condition() or time.sleep(0.1) for _ in range(50))


def test_runs_leave_no_thread_and_no_file_behind(tmp_path):
    errors = []

    def one_run():
        with pallas_sim.simulate(devices=2, threads=4, capture=tmp_path / "c"):
            with pytest.raises(jax.errors.JaxRuntimeError, match="race") as error:
                kernels.on_each_device(lambda x: passes_on(x, waits=False))(np.tile(TILE, (2, 1)))
            # Its traceback keeps the run's objects alive, as that of a failed test does.
            errors.append(error)

    one_run()
    threads, files = count_of("task"), count_of("fd")
    for _ in range(5):
        one_run()
    assert count_of("fd") == files
    assert settles(lambda: count_of("task") <= threads)


def test_a_run_frees_its_memory_without_the_garbage_collector():
    def sessions():
        held = gc.get_referents(*gc.get_objects())
        return {id(value) for value in held if type(value) is _engine.Session}

    gc.collect()
    gc.disable()
    try:
        before = sessions()
        with pallas_sim.simulate():
            kernels.clean(TILE)
            assert sessions() > before
        assert sessions() <= before
    finally:
        gc.enable()


def with_hbm_scratch(gib):
    def kernel(x_ref, out_ref, big):
        pltpu.sync_copy(x_ref, big.at[0])
        pltpu.sync_copy(big.at[0], out_ref)

    scratch = [pltpu.HBM((gib << 18, 8, 128), jnp.float32)]
    return pl.pallas_call(kernel, kernels.like(TILE), scratch_shapes=scratch)(TILE)


def test_a_kernel_too_large_for_ulimit_is_refused_and_the_next_one_runs():
    script = f"""if True:
        import resource, sys
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        import pallas_sim, test_endurance as test
        with pallas_sim.simulate(chip="v5p"):
            test.kernels.clean(test.TILE)
            pages = int(open("/proc/self/statm").read().split()[0])
            resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**31,) * 2)
            with pallas_sim.expect_finding("not-simulated", match="the host has no memory left"):
                test.with_hbm_scratch(gib=4)
            assert (test.kernels.clean(test.TILE) == test.TILE).all()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
