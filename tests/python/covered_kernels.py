"""Kernels for the tests of coverage. A comment says how often its line runs, and after a colon how
often each of its arms does. As a script, it launches `guarded` with the given flags.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from sample_kernels import HBM, TILE, like

SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)


def with_scalars(kernel, scalars, **options):
    """The kernel gets them, a tile and an output."""
    specs = [SMEM, pl.BlockSpec(memory_space=pltpu.VMEM)]
    call = pl.pallas_call(kernel, like(TILE), in_specs=specs, **options)
    return call(np.array(scalars, np.int32), TILE)


def untaken_branch():
    def kernel(flags, x_ref, o_ref):
        o_ref[...] = x_ref[...]  # 3

        @pl.when(pl.program_id(0) == 1)  # 3: 1 2
        def _():
            o_ref[...] += 1  # 1

        @pl.when(flags[0] > 0)  # 3: 0 3
        def _():
            o_ref[...] = jnp.zeros_like(o_ref)  # 0

            @pl.when(flags[1] > 0)  # 0: - -
            def _():
                o_ref[...] += 2  # 0

    with_scalars(kernel, [0, 1], grid=(3,))


def known_to_python():
    def kernel(flags, x_ref, o_ref):
        @pl.when(True)  # 1
        def _():
            o_ref[...] = x_ref[...]  # 1

        @pl.when(False)
        def _():
            o_ref[...] += 1

    with_scalars(kernel, [0])


def dropped_merged_and_fused():
    def kernel(flags, x_ref, o_ref):
        n = flags[0]  # 2
        first = n * 3  # 2
        # JAX drops the next line, and the engine merges the one after it with `first`.
        _ = x_ref[...] * 2
        same = n * 3  # 2
        a = x_ref[...] + 1  # 2
        b = jnp.exp(a)  # 2
        o_ref[...] = b * a  # 2

        @pl.when(first + same > 0)  # 2: 0 2
        def _():
            again = n * 3  # 0
            o_ref[...] += again  # 0

    with_scalars(kernel, [0], grid=(2,))


def loops():
    def kernel(bounds, x_ref, o_ref):
        total = 0
        for row in range(4):
            part = x_ref[row : row + 1, :]  # 4
            total = total + part  # 4
        o_ref[...] = jnp.broadcast_to(total, o_ref.shape)  # 1

        @pl.loop(0, 3)  # 1
        def _(i):
            @pl.loop(0, bounds[i])  # 3: 2 1
            def _(j):
                o_ref[...] += 1  # 7

        count = bounds[2]  # 1

        @pl.loop(0, count)  # 1: 1 0
        def _(i):
            o_ref[...] += 1  # 2

        def goes_on(n):
            return n * n < bounds[0]  # 4

        def advance(n):
            o_ref[...] += 2  # 3
            return n + 1  # 3

        lax.while_loop(goes_on, advance, 0)  # 1: 3 1

    with_scalars(kernel, [5, 0, 2])


def switch():
    def kernel(cases, x_ref, o_ref):
        def first():
            return x_ref[...]  # 1

        def second():
            return x_ref[...] + 1  # 0

        def third():
            return x_ref[...] + 2  # 2

        def fourth():
            return x_ref[...] + 3  # 3

        case = cases[pl.program_id(0)]  # 6
        o_ref[...] = lax.switch(case, [first, second, third, fourth])  # 6: 1 0 2 3

    with_scalars(kernel, [0, 2, 2, 3, 3, 3], grid=(6,))


def helper():
    def kernel(flags, x_ref, o_ref):
        def add(amount):
            o_ref[...] = x_ref[...] + amount  # 2

        add(1)  # 1
        add(2)  # 1

        @pl.when(flags[0] > 0)  # 1: 0 1
        def _():
            add(3)  # 0

    with_scalars(kernel, [0])


def deadlocks():
    def kernel(flags, x_ref, o_ref, sem):
        o_ref[...] = x_ref[...]  # 2

        @pl.when(pl.program_id(0) == 1)  # 2: 1 1
        def _():
            pl.semaphore_wait(sem)  # 1
            o_ref[...] += 1  # 0

        o_ref[...] += 2  # 1

    with_scalars(kernel, [0], grid=(3,), scratch_shapes=[pltpu.SemaphoreType.REGULAR])


def faults():
    def kernel(rows, x_ref, o_ref):
        o_ref[...] = x_ref[...]  # 1
        o_ref[pl.ds(rows[0], 1), :] = x_ref[:1, :]  # 1
        o_ref[...] += 2  # 0

    with_scalars(kernel, [99])


ANNOTATED = (
    untaken_branch,
    known_to_python,
    dropped_merged_and_fused,
    loops,
    switch,
    helper,
    deadlocks,
    faults,
)


def guarded_kernel(flags, x_hbm, o_ref, sem):
    def fetch():
        copy = pltpu.async_copy(x_hbm, o_ref, sem)  # start
        copy.wait()  # wait

    @pl.when(flags[0] == 1)  # first condition
    def _():
        fetch()  # first call

    @pl.when(flags[0] == 2)
    def _():
        fetch()  # second call


@jax.jit
def _guarded(flags):
    scratch = [pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(guarded_kernel, like(TILE), in_specs=[SMEM, HBM], scratch_shapes=scratch)
    return call(flags, TILE)


def guarded(flag):
    return _guarded(np.array([flag], np.int32))


if __name__ == "__main__":
    for word in sys.argv[1:]:
        guarded(int(word))
