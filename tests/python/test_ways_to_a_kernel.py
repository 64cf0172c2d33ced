"""Kernels that JAX's transformations make, move or drop."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.state.primitives import pin, unpin
from jax.experimental import pallas as pl
from jax.experimental.pallas import fuser
from jax.experimental.pallas import tpu as pltpu
from op_kernels import assert_same, small_integers

ROWS = pl.BlockSpec((8, 128), lambda i: (i, 0))
X = small_integers((16, 128), np.float32)
Y = small_integers((16, 128), np.float32, seed=1)


def product_kernel(x_ref, y_ref, o_ref):
    o_ref[...] = x_ref[...] * y_ref[...]


@jax.custom_vjp
def multiply(x, y):
    return pl.pallas_call(
        product_kernel,
        grid=(x.shape[0] // 8,),
        in_specs=[ROWS, ROWS],
        out_specs=ROWS,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
    )(x, y)


multiply.defvjp(
    lambda x, y: (multiply(x, y), (x, y)),
    lambda saved, grad: (multiply(grad, saved[1]), multiply(grad, saved[0])),
)


def cubes(f, x, y):
    return f(f(x, x), x).sum() + y.sum()


def scanned(f, x, y):
    return jax.lax.scan(lambda carry, _: (f(carry, y), carry.sum()), x, length=3)


# Each with the number of launches that it makes.
WAYS = {
    "vmap": (lambda f, x, y: jax.vmap(f, (0, None))(jnp.stack([x, y, x + y]), y), 1),
    "vmap of vmap": (lambda f, x, y: jax.vmap(jax.vmap(f))(*[jnp.tile(x, (2, 3, 1, 1))] * 2), 1),
    "grad": (lambda f, x, y: jax.value_and_grad(functools.partial(cubes, f))(x, y), 6),
    "remat": (lambda f, x, y: jax.value_and_grad(jax.remat(functools.partial(cubes, f)))(x, y), 7),
    "scan": (scanned, 3),
    "grad of scan": (lambda f, x, y: jax.grad(lambda x: scanned(f, x, y)[0].sum())(x), 3),
    "cond": (lambda f, x, y: jax.lax.cond(x.sum() < 1e9, f, lambda x, y: f(f(x, x), y), x, y), 1),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_transformed_kernel_agrees_with_plain_jax(run, way):
    program, launches = WAYS[way]
    got, want = (jax.jit(functools.partial(program, f))(X, Y) for f in (multiply, jnp.multiply))
    assert_same(got, want, atol=1e-30)
    assert len(run.kernels) == launches
    assert not run.findings


@pytest.mark.parametrize("batched", [False, True])
def test_a_dynamic_grid_runs_as_many_steps_as_it_is_told(run, batched):
    def kernel(_, o_ref):
        o_ref[...] = jnp.full((8, 128), pl.num_programs(0) * 10 + pl.program_id(0))

    def fill(steps):
        return pl.pallas_call(
            kernel,
            grid=(steps,),
            in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
            out_specs=ROWS,
            out_shape=jax.ShapeDtypeStruct((24, 128), jnp.int32),
            input_output_aliases={0: 0},
        )(jnp.full((24, 128), -1))[::8, 0]

    steps = np.int32([0, 2, 3])
    got = jax.vmap(fill)(steps) if batched else [jax.jit(fill)(count) for count in steps]
    np.testing.assert_array_equal(got, [[-1, -1, -1], [20, 21, -1], [30, 31, 32]])


def test_the_fuser_moves_the_ops_before_a_kernel_into_it(run):
    @fuser.fusible
    def double(read, _):
        read, values, _ = fuser.get_fusion_values(read)
        read, (specs,), _ = fuser.pull_block_spec(read, ROWS, grid_len=1)(values)

        def kernel(refs, o_ref):
            blocks = jax.tree.map(lambda ref: ref[...], refs)
            o_ref[...] = 2 * read((pl.program_id(0),), None, blocks)

        out_shape = jax.ShapeDtypeStruct(X.shape, X.dtype)
        return pl.pallas_call(kernel, out_shape, grid=(2,), in_specs=[specs], out_specs=ROWS)(
            values
        )

    fused = jax.jit(fuser.fuse(lambda x, y: double(jnp.abs(x - y))))
    assert "stablehlo.subtract" not in fused.lower(X, Y).as_text()
    np.testing.assert_array_equal(fused(X, Y), np.abs(2 * (X - Y)))
    assert len(run.kernels) == 1


@pytest.mark.parametrize(
    ("effect", "launches"), [("PURE", 0), ("DATAFLOW_SIDE_EFFECTING", 0), ("SIDE_EFFECTING", 1)]
)
def test_a_kernel_whose_result_is_unused_runs_only_for_its_side_effects(run, effect, launches):
    params = pltpu.CompilerParams(has_side_effects=pltpu.SideEffectType[effect])

    @jax.jit
    def program(x):
        pl.pallas_call(lambda *refs: pltpu.sync_copy(*refs), x, compiler_params=params)(x)
        return x

    program(X)
    assert len(run.kernels) == launches


def test_a_kernel_updates_a_pinned_buffer(run):
    def kernel(_, o_ref, scratch):
        pltpu.sync_copy(o_ref, scratch)
        scratch[...] += 1
        pltpu.sync_copy(scratch, o_ref)

    def increment(pinned):
        anywhere = pl.BlockSpec(memory_space=pl.ANY)
        return pl.pallas_call(
            kernel,
            out_shape=pinned,
            in_specs=[anywhere],
            out_specs=anywhere,
            scratch_shapes=[pltpu.VMEM(X.shape, X.dtype)],
            input_output_aliases={0: 0},
        )(pinned)

    got, kept = jax.jit(lambda x: (unpin(increment(increment(pin(x)))), x))(X)
    assert_same((got, kept), (X + 2, X))


def test_the_cost_analysis_of_a_program_counts_its_kernels_estimates(run):
    estimate = pl.CostEstimate(flops=1000, transcendentals=20, bytes_accessed=3000)
    call = pl.pallas_call(product_kernel, X, cost_estimate=estimate)
    analysis = jax.jit(lambda x: call(call(x, x), x)).lower(X).compile().cost_analysis()
    names = ("flops", "transcendentals", "bytes accessed")
    assert [analysis[name] for name in names] == [2000, 40, 6000]
