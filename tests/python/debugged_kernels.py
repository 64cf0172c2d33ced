"""Kernels for the debugger's tests, which find lines by their text."""

import collections
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from twins.kit import ANY, SMEM, array, call, numbers, rows, vmem

State = collections.namedtuple("State", "total count")
X = numbers(8, 128)
OFFSET = 7


@jax.jit
def scaled(value, factor):
    product = value * factor
    return product + 1


def many_names(x_ref, o_ref, *, half):
    x = x_ref[...]

    def add(i, state):
        total = state.total + x * i
        return State(total, state.count + 1)

    state = lax.fori_loop(0, 3, add, State(jnp.zeros_like(x), 0))
    y = state.total + state.count

    # A comment, which has no op.
    for factor in (2, 3):
        y = scaled(y, factor)
    is_large = y > 100
    bits = lax.bitcast_convert_type(-y, jnp.uint32)
    unused = y * 3  # noqa: F841

    def with_scratch(narrow):
        top = narrow.at[pl.ds(2, 4)]
        words = narrow.bitcast(jnp.uint32).reshape(2, 4, 128).at[0]  # noqa: F841
        top[...] = y[0:4].astype(jnp.bfloat16)
        o_ref[...] = jnp.where(is_large, (bits >> 31).astype(jnp.int32) + half, OFFSET)

    pl.run_scoped(with_scratch, vmem(16, 128, dtype=jnp.bfloat16))


def run_many_names():
    return call(functools.partial(many_names, half=0.5), X, [pl.BlockSpec()])(X)


def count(out):
    out[0] = 0

    @pl.loop(0, 6)
    def _(i):
        twice = 2 * i
        out[0] += twice - pl.program_id(0) - pl.program_id(1)

    out[1] = 1


def run_count():
    return call(count, array(2, dtype=np.int32), [], out_specs=SMEM, grid=(2, 3))()


def shuffle(x_ref, o_ref):
    x = x_ref[...]
    rolled = pltpu.roll(pltpu.roll(x, 3, 1), 1, 1, stride=2, stride_axis=0)
    joined = jnp.concatenate([rolled[4:], x[:4]]).reshape(2, 4, 128)
    gathered = jnp.take_along_axis(x, (lax.broadcasted_iota(jnp.int32, x.shape, 1) * 5) % 128, 1)
    o_ref[0:4] = joined[0]
    o_ref[4:8] = joined[1]
    o_ref[8:16] = gathered
    o_ref[16:24] = jnp.broadcast_to(x[2:3], x.shape)
    o_ref[24:32, 0:8] = x[:, 16:24].T


def run_shuffle():
    return call(shuffle, array(32, 128), [pl.BlockSpec()])(X)


def softmax(x_ref, o_ref, weights_ref):
    x = x_ref[...]
    weights_ref[...] = jnp.exp(x - x.max(axis=1, keepdims=True))
    o_ref[...] = weights_ref[...] @ jnp.ones((128, 128)) / 2


def run_softmax_with_a_masked_row():
    x = numbers(24, 128) / 1000
    x[11] = -np.inf
    return np.asarray(call(softmax, x, [rows()], [vmem(8, 128)], rows(), grid=(3,))(x))


def inner_pipeline(x_hbm, o_hbm):
    def double(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 2

    pltpu.emit_pipeline(double, grid=(3,), in_specs=[rows()], out_specs=[rows()])(x_hbm, o_hbm)


def run_inner_pipeline():
    return call(inner_pipeline, numbers(24, 128), [ANY], out_specs=ANY)(numbers(24, 128))


@jax.jit
def run_with_an_outer_ref(x):
    outer = jax.new_ref(x)

    @pl.kernel(
        mesh=pltpu.TensorCoreMesh(axis_name="core"), out_type=(), scratch_types=[vmem(8, 128)]
    )
    def triple(buffer):
        pltpu.sync_copy(outer, buffer)
        breakpoint()
        tripled = buffer[...] * 3
        buffer[...] = tripled
        pltpu.sync_copy(buffer, outer)

    triple()
    return outer[...]


def alone(x_ref, o_ref):
    o_ref[...] = x_ref[...] * 2


def run_each_alone():
    return on_two_devices(call(alone, X, [pl.BlockSpec()]))


def on_two_devices(function):
    mesh, spec = jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x")
    sharded = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return jax.jit(sharded)(numbers(16, 128))


def run_a_launch_apart():
    """Device 1 waits in its first launch for what device 0 signals only in its third."""

    def waits(x_ref, o_ref):
        barrier = pltpu.get_barrier_semaphore()
        pl.when(lax.axis_index("x") == 1)(lambda: pl.semaphore_wait(barrier))
        o_ref[...] = x_ref[...] + 1

    def signals(x_ref, o_ref):
        barrier = pltpu.get_barrier_semaphore()
        pl.when(lax.axis_index("x") == 0)(lambda: pl.semaphore_signal(barrier, device_id={"x": 1}))
        o_ref[...] = x_ref[...] + 5

    def all_three(x):
        x = call(waits, x, [pl.BlockSpec()], collective_id=0)(x)
        x = call(alone, x, [pl.BlockSpec()])(x)
        return call(signals, x, [pl.BlockSpec()], collective_id=0)(x)

    return on_two_devices(all_three)
