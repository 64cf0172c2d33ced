"""Kernels whose result depends on when things happen: races, polls, tickets and shared waits."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from twins.kit import ANY, DMA, REGULAR, SMEM, TILE, VMEM, array, call, numbers, vmem

X = numbers(*TILE)


def store_after_a_delay(cycles, x=X):
    """The store races with the copy of its buffer, which may long be over in the timing model."""

    def kernel(x_ref, o_hbm, buf, sem):
        buf[...] = x_ref[...]
        copy = pltpu.async_copy(buf, o_hbm, sem)
        pl.delay(cycles)
        buf[2:4, :] = 3 * x_ref[2:4, :]
        copy.wait()

    return call(kernel, x, [VMEM], [vmem(*TILE, dtype=x.dtype), DMA], out_specs=ANY)(x)


def store_after_arithmetic(rounds):
    def kernel(x_ref, o_hbm, buf, sem):
        buf[...] = x = x_ref[...]
        copy = pltpu.async_copy(buf, o_hbm, sem)
        for _ in range(rounds):
            x = jnp.tanh(x)
        buf[...] = x
        copy.wait()

    return call(kernel, X, [VMEM], [vmem(*TILE), DMA], out_specs=ANY)(X)


def far_race_then_near_race():
    def kernel(x_hbm, o_ref, far, near, sems):
        first = pltpu.async_copy(x_hbm, far, sems.at[0])
        pl.delay(100_000)
        o_ref[...] = far[...]
        second = pltpu.async_copy(x_hbm, near, sems.at[1])
        o_ref[...] += near[...]
        first.wait()
        second.wait()

    return call(kernel, X, [ANY], [vmem(*TILE), vmem(*TILE), DMA((2,))])(X)


def stale_count(use):
    """It reads a count before its copy is awaited, and waits for that many or indexes by it."""

    def kernel(count_hbm, o_ref, count, copied, credits):
        count[0] = 9
        copy = pltpu.async_copy(count_hbm, count, copied)
        pl.delay(10_000)
        if use == "wait":
            pl.semaphore_signal(credits)
            pl.semaphore_wait(credits, count[0])
        o_ref[count[0] if use == "index" else 1] = 7
        o_ref[0] = 7
        copy.wait()

    scratch = [pltpu.SMEM((1,), np.int32), DMA, REGULAR]
    return call(kernel, np.zeros(2, np.int32), [ANY], scratch, SMEM)(np.ones(1, np.int32))


def _on_subcores(kernel, subcores, scratch):
    names = {"core_axis_name": "core", "subcore_axis_name": "subcore"}
    mesh = plsc.VectorSubcoreMesh(**names, num_cores=1, num_subcores=subcores)
    params = pltpu.CompilerParams(use_tc_tiling_on_sc=False, needs_layout_passes=False)
    x = numbers(subcores, 8)
    options = {"mesh": mesh, "scratch_types": scratch, "compiler_params": params}
    return jax.jit(pl.kernel(kernel, array(*x.shape), **options))(x)


def _me():
    return jax.lax.axis_index("subcore")


def _draw_ticket(counter):
    """Subcores come in the order of their numbers, under any seed."""
    counter[0] = 0
    plsc.subcore_barrier()
    for subcore in range(1, 4):
        pl.when(_me() >= subcore)(lambda: pl.delay(100_000))
    return plsc.fetch_and_add(counter.at[0], 1, subcore_id=0)


def tickets(subcores, row_of):
    """Each subcore copies row `row_of(me, ticket)[0]` to row `row_of(me, ticket)[1]`."""

    def kernel(x_hbm, o_hbm, counter):
        source, target = row_of(_me(), _draw_ticket(counter))
        pltpu.sync_copy(x_hbm.at[source], o_hbm.at[target])

    return _on_subcores(kernel, subcores, [pltpu.SMEM((1,), np.int32)])


def tickets_that_deal_out_rows(subcores=3):
    return tickets(subcores, lambda me, ticket: (ticket, ticket))


def tickets_that_order_rows():
    return tickets(3, lambda me, ticket: (me, ticket))


def tickets_that_collide_in_one_order():
    """If subcore 2 is first, it writes the row of subcore 0."""
    return tickets(3, lambda me, ticket: (me, jnp.where((me == 2) & (ticket == 0), 0, me)))


def ticket_that_decides_a_wait():
    """Whoever is second waits for a signal that only subcore 0 sends, when it is first."""

    def kernel(x_hbm, o_hbm, counter, done):
        ticket = _draw_ticket(counter)
        pl.when(ticket == 1)(lambda: pl.semaphore_wait(done))
        is_first = (ticket == 0) & (_me() == 0)
        pl.when(is_first)(lambda: pl.semaphore_signal(done, device_id={"subcore": 1}))
        pltpu.sync_copy(x_hbm.at[_me()], o_hbm.at[_me()])

    return _on_subcores(kernel, 2, [pltpu.SMEM((1,), np.int32), REGULAR])


def adds_that_happen_to_order(subcores, bug):
    """Only the order of their adds keeps the last subcore's read behind the first's write."""

    def kernel(x_hbm, o_hbm, counter, shared):
        pl.when(_me() == 0)(lambda: pltpu.sync_copy(x_hbm, shared))
        if not bug:
            plsc.subcore_barrier()
        pl.when(_me() > 0)(lambda: pl.delay(100_000))
        plsc.fetch_and_add(counter.at[0], 1, subcore_id=0)
        pl.when(_me() == subcores - 1)(lambda: pltpu.sync_copy(shared, o_hbm))

    scratch = [pltpu.SMEM((1,), np.int32), pltpu.VMEM_SHARED((subcores, 8), np.float32)]
    return _on_subcores(kernel, subcores, scratch)


def look_before_waiting(bug):
    """It takes a copy that has not landed at its one look never to need a wait."""

    def kernel(x_hbm, o_ref, buf, sem):
        copy = pltpu.async_copy(x_hbm, buf, sem)
        pl.delay(100_000)
        pl.when((pl.semaphore_read(sem) > 0) | (not bug))(copy.wait)
        o_ref[...] = buf[...]

    return call(kernel, X, [ANY], [vmem(*TILE), DMA])(X)


def poll_until_signalled():
    def kernel(x_hbm, o_hbm, flag):
        @pl.when(_me() == 0)
        def _():
            jax.lax.while_loop(lambda seen: seen == 0, lambda _: pl.semaphore_read(flag), 0)
            pl.semaphore_wait(flag)
            pltpu.sync_copy(x_hbm, o_hbm)

        pl.when(_me() == 1)(lambda: pl.semaphore_signal(flag, device_id={"subcore": 0}))

    return _on_subcores(kernel, 2, [REGULAR])
