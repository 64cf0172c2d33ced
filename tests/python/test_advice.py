"""Advice gains what it predicts, never asks for a race, and says what was not tried."""

import functools
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks" / "advice")
    import slow_kernels

    follow_advice = runpy.run_path(str(Path(slow_kernels.__file__).with_name("run.py")))

HBM = pl.BlockSpec(memory_space=pl.ANY)
DMA = pltpu.SemaphoreType.DMA
Shape = jax.ShapeDtypeStruct


def launch_of(name, chip="v6e", **edit):
    return follow_advice["launch_of"](slow_kernels.CASES[name], slow_kernels.Edit(**edit), chip)


def changes(launch):
    return [advice.change for advice in launch.advice]


@pytest.mark.parametrize("name", sorted(slow_kernels.CASES.keys() - {"unaligned_slice"}))
def test_following_the_first_advice_gains_what_it_predicts(name):
    first = next(follow_advice["follow"](slow_kernels.CASES[name], launch_of(name), "v6e"))
    assert first.measured == pytest.approx(first.predicted, rel=0.2)


def test_the_gain_of_an_aligned_slice_is_understated():
    """The edit saves more than the relayouts, which are all that the experiment takes away."""
    name = "unaligned_slice"
    first = next(follow_advice["follow"](slow_kernels.CASES[name], launch_of(name), "v6e"))
    assert first.change == "no-relayout"
    assert first.measured / 2 < first.predicted < first.measured


def test_advice_names_the_line_the_buffer_and_the_wait():
    launch = launch_of("drained_prefetch")
    advice = launch.advice[0]
    lines = Path(advice.file).read_text().splitlines()
    assert (advice.change, advice.buffers) == ("prefetch", ["chunk"])
    assert ".start()" in lines[advice.line - 1]
    wait = 1 + lines.index("            copy(t).wait()")
    assert f"slow_kernels.py:{wait} at the start of each grid step" in advice.text
    assert advice.cycles + advice.gain_cycles == launch.cycles
    assert advice.text in launch.text


def test_it_says_when_nothing_is_left():
    launch = launch_of("one_buffer", change="more-buffers", amount=1, buffers=["rows"])
    assert launch.advice == []
    assert "nothing is left" in launch.text


def sum_of_blocks(count, x):
    def kernel(count, x_hbm, total, block):
        total[...] = jnp.zeros_like(total)

        @pl.loop(0, count[0])
        def _(i):
            pltpu.sync_copy(x_hbm.at[i % len(x)], block)
            total[...] += block[...].reshape(-1, *total.shape).sum(0)

    return pl.pallas_call(
        kernel,
        Shape((8, x.shape[2]), x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), HBM],
        scratch_shapes=[pltpu.VMEM(x.shape[1:], x.dtype)],
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=128 << 20),
    )(count, x)


def estimate_sum(count, rows, **options):
    x = Shape((4, rows, 1024), jnp.float32)
    [launch] = pallas_sim.estimate(sum_of_blocks, np.int32([count]), x, **options).kernels
    return launch


def test_no_buffer_is_proposed_that_the_chip_has_no_room_for():
    [fits] = [a for a in estimate_sum(8, 10_240).advice if a.change == "more-buffers"]
    assert fits.extra_vmem_bytes == 40 << 20
    assert "vmem_limit_bytes" in fits.text
    assert "more-buffers" not in changes(estimate_sum(8, 20_480))


def test_a_plain_run_leaves_a_long_launch_to_the_flag():
    plain = estimate_sum(60_000, 8)
    assert plain.advice == []
    assert "--advise" in plain.experiments
    assert "untried" in plain.text.splitlines()[-1]
    assert changes(estimate_sum(60_000, 8, advise=True))[0] == "more-buffers"


@pytest.mark.parametrize("advise", [False, True])
def test_later_launches_say_whose_advice_they_have(start_run, advise):
    run, x = start_run(advise=advise), np.zeros((4, 8, 128), np.float32)
    for count in (4, 30, 30, 50):
        jax.jit(sum_of_blocks)(np.int32([count]), x)
    _, second, third, longest = run.kernels
    assert second.advice
    assert third == second
    assert (longest.advice == second.advice) != advise
    assert (f"earlier launch of {second.cycles:,} cycles" in longest.experiments) != advise


def chase(links, x, is_chained):
    """Fetches a link and then a block. In a chain, each link says where the next one is."""

    def kernel(links_hbm, x_hbm, total, link, block):
        total[...] = jnp.zeros_like(total)

        def hop(i, at):
            pltpu.sync_copy(x_hbm.at[at if is_chained else i], block)
            total[...] += block[...]
            if not is_chained:
                return at
            pltpu.sync_copy(links_hbm.at[at], link)
            return link[0, 0]

        jax.lax.fori_loop(0, len(x), hop, 0)

    scratch = [pltpu.SMEM(links.shape[1:], jnp.int32), pltpu.VMEM(x.shape[1:], x.dtype)]
    out = Shape(x.shape[1:], x.dtype)
    return pl.pallas_call(kernel, out, in_specs=[HBM, HBM], scratch_shapes=scratch)(links, x)


def test_a_copy_is_not_started_before_its_address_is_known():
    links = np.tile((np.arange(32, dtype=np.int32)[:, None, None] + 1) % 32, (1, 1, 128))
    x = Shape((32, 8, 128), jnp.float32)
    free, chained = (
        pallas_sim.estimate(functools.partial(chase, is_chained=is_chained), links, x).kernels[0]
        for is_chained in (False, True)
    )
    assert free.advice[0].gain_cycles > 0.7 * free.cycles
    # A block and a link can travel together, but each hop still takes a round trip.
    assert all(advice.gain_cycles < 0.55 * chained.cycles for advice in chained.advice)


def test_copies_that_depend_on_each_other_through_hbm_stay_in_turn():
    def kernel(x_hbm, out_hbm, block):
        pltpu.sync_copy(x_hbm, out_hbm)

        @pl.loop(0, 16)
        def _(_):
            pltpu.sync_copy(out_hbm, block)
            block[...] += 1
            pltpu.sync_copy(block, out_hbm)

    x = Shape((8, 128), jnp.float32)
    scratch = [pltpu.VMEM(x.shape, x.dtype)]
    call = pl.pallas_call(kernel, x, in_specs=[HBM], out_specs=HBM, scratch_shapes=scratch)
    [launch] = pallas_sim.estimate(call, x).kernels
    assert launch.advice == []
    assert "nothing is left" in launch.text


def test_two_copies_to_one_place_are_not_put_in_flight_together():
    def kernel(x_hbm, out):
        pl.loop(0, 16)(lambda i: pltpu.sync_copy(x_hbm.at[i], out))

    call = pl.pallas_call(kernel, Shape((8, 128), jnp.float32), in_specs=[HBM])
    assert pallas_sim.estimate(call, Shape((16, 8, 128), jnp.float32)).kernels[0].advice == []


@pytest.mark.parametrize(("stride", "expected"), [(1, ["larger-blocks"]), (27, [])])
def test_blocks_that_are_gathered_are_not_to_be_larger(stride, expected):
    def kernel(x_ref, out):
        out[...] = x_ref[...]

    x = Shape((64 * 8, 128), jnp.float32)
    gathered = pl.BlockSpec((8, 128), lambda i: (i * stride % 64, 0))
    in_order = pl.BlockSpec((8, 128), lambda i: (i, 0))
    call = pl.pallas_call(kernel, x, grid=(64,), in_specs=[gathered], out_specs=in_order)
    assert changes(pallas_sim.estimate(call, x).kernels[0]) == expected


def test_a_kernel_that_polls_is_not_replayed(run):
    def kernel(out, sem):
        pl.semaphore_signal(sem)
        out[0] = pl.semaphore_read(sem)
        pl.semaphore_wait(sem)

    pl.pallas_call(
        kernel,
        Shape((1,), jnp.int32),
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
        scratch_shapes=[pltpu.SemaphoreType.REGULAR],
    )()
    assert "polls" in run.kernels[0].experiments
