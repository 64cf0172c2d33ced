"""A finding calls a ref what its author calls it, however the ref came to be."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from sample_kernels import HBM, TILE, like

import pallas_sim

BUFFER = pltpu.VMEM(TILE.shape, TILE.dtype)
DMA = pltpu.SemaphoreType.DMA


def read_too_early(x_hbm, target, sem, out_ref):
    copy = pltpu.async_copy(x_hbm, target, sem)
    out_ref[...] = target[...]
    copy.wait()


def scoped(x):
    def kernel(x_hbm, out_ref):
        def body(sem, other, culprit):
            read_too_early(x_hbm, culprit, sem, out_ref)

        pl.run_scoped(body, DMA, BUFFER, culprit=BUFFER)

    return pl.pallas_call(kernel, like(x), in_specs=[HBM])(x)


def empty_ref(x):
    def kernel(x_hbm, out_ref, sem):
        other = jax.empty_ref(like(x), memory_space=pltpu.VMEM)
        culprit = jax.empty_ref(like(x), memory_space=pltpu.VMEM)
        pltpu.sync_copy(x_hbm, other)
        read_too_early(x_hbm, culprit, sem, out_ref)

    return pl.pallas_call(kernel, like(x), in_specs=[HBM], scratch_shapes=[DMA])(x)


def on_one_core(*scratch):
    mesh = pltpu.TensorCoreMesh(axis_name="core", num_cores=1)
    return pl.kernel(mesh=mesh, scratch_types=scratch)


def write_too_early(target, buffer, sem, value):
    buffer[...] = jnp.full(buffer.shape, value, buffer.dtype)
    pltpu.sync_copy(buffer, target)
    copy = pltpu.async_copy(target, buffer, sem)
    pl.run_scoped(lambda more: pltpu.sync_copy(more, target), BUFFER)
    copy.wait()


def closed_over(x):
    culprit, scalar = jax.new_ref(x), x[0, 0]

    @on_one_core(BUFFER, DMA)
    def kernel(buffer, sem):
        write_too_early(culprit, buffer, sem, scalar)

    kernel()
    return culprit[...]


def passed_in(x):
    @on_one_core(BUFFER, DMA)
    def kernel(culprit, buffer, sem):
        write_too_early(culprit, buffer, sem, 1)

    ref = jax.new_ref(x)
    kernel(ref)
    return ref[...]


@pytest.mark.parametrize("program", [scoped, empty_ref, closed_over, passed_in])
def test_a_race_names_the_ref(run, program):
    with pallas_sim.expect_finding("race") as found:
        jax.jit(program)(TILE)
    assert "`culprit`" in found[0].message
    assert {site.file for site in found[0].sites} == {__file__}
