"""What the model of XLA makes of programs without kernels."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from timed_kernels import shape

import pallas_sim
from pallas_sim._xla import overlap

# It is too large to stay on the chip.
LARGE = shape(8192, 8192)
SIZE = 2 * 8192 * 8192
PEAK_FLOPS, PEAK_BYTES = 920e12, 1.64e12


def timed(function, *args, **options):
    program = pallas_sim.estimate(function, *args, **options).program
    assert not any("LEFT OUT" in note for note in program.notes)
    return program


def passes(function, *args):
    """How many arrays of the size of LARGE go into or out of HBM."""
    return round(sum(op.hbm_bytes for op in timed(function, *args).ops) / SIZE, 1)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        pytest.param(lambda x: jnp.tanh(2 * x + 1) * x, 2, id="an elementwise chain"),
        pytest.param(lambda x: (x.max(-1), (x * x).sum(-1)), 1, id="two reductions"),
        pytest.param(jax.nn.softmax, 4, id="a softmax"),
        pytest.param(lambda x: (x + 1, x * 3), 3, id="two results"),
        pytest.param(lambda x: x[:4096] + 1, 1, id="a slice"),
        pytest.param(lambda x: x.T.T + 1, 2, id="transposes that cancel"),
        pytest.param(lambda x: x.T + x, 5, id="a transpose that has to be made"),
        pytest.param(lambda x: lax.optimization_barrier(x + 1) + 1, 4, id="a barrier"),
        pytest.param(lambda x: x.at[5].set(0), 2, id="an update of an argument"),
        pytest.param(jax.jit(lambda x: x.at[5].set(0), donate_argnums=0), 0, id="a donation"),
    ],
)
def test_only_what_leaves_a_fusion_goes_through_hbm(function, expected):
    assert passes(function, LARGE) == expected


def test_a_matmul_takes_the_ops_after_it_and_runs_near_its_peak():
    x = shape(4096, 4096)
    [op] = timed(lambda x, w: jax.nn.relu(x @ w.T + 1), x, x).ops
    assert (op.name, op.bound, op.flops) == ("matmul fusion", "the MXU", 2 * 4096**3)
    assert 1 < op.seconds / (op.flops / PEAK_FLOPS) < 1.25
    assert op.site.file == __file__


def test_a_matmul_pays_for_its_padding_and_its_precision():
    def seconds(depth, **options):
        x, w = shape(4096, depth, dtype=jnp.float32), shape(depth, 4096, dtype=jnp.float32)
        return timed(lambda x, w: jnp.dot(x, w, **options).sum(0), x, w).seconds

    assert seconds(2049) == pytest.approx(seconds(2304), rel=0.02)
    assert 5 < seconds(2304, precision="highest") / seconds(2304) < 6


def test_a_convolution_counts_its_taps():
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))

    [op] = timed(convolve, shape(64, 32, 32, 256), shape(3, 3, 256, 512)).ops
    assert op.flops == 2 * 64 * 32 * 32 * 9 * 256 * 512
    assert 1 < op.seconds / (op.flops / PEAK_FLOPS) < 1.25


def test_a_gather_reads_its_rows_and_not_its_table():
    program = timed(lambda x, rows: x[rows], LARGE, shape(1024, dtype=jnp.int32))
    assert program.ops[0].name == "gather"
    assert program.ops[0].hbm_bytes == pytest.approx(2 * SIZE / 8, rel=0.01)


def test_a_ragged_dot_multiplies_each_row_once():
    sizes = shape(8, dtype=jnp.int32)
    [op] = timed(lax.ragged_dot, shape(4096, 512), shape(8, 512, 1024), sizes).ops
    assert op.flops == 2 * 4096 * 512 * 1024


@pytest.mark.parametrize(
    "loop",
    [
        lambda f, x, n: lax.fori_loop(0, 7, lambda _, x: f(x), x),
        lambda f, x, n: lax.fori_loop(0, n, lambda _, x: f(x), x),
        lambda f, x, n: lax.while_loop(lambda s: s[0] > 1, lambda s: (s[0] - 3, f(s[1])), (21, x)),
    ],
    ids=["fixed", "by an argument", "downwards"],
)
def test_a_loop_counts_its_trips(loop):
    program = timed(lambda x, n: loop(jnp.tanh, x, n), LARGE, np.array(7, np.int32))
    assert (program.ops[0].name, program.ops[0].count, program.notes) == ("tanh", 7, [])


def test_what_the_model_has_to_guess_is_said(capsys):
    def program(x):
        return jnp.linalg.cholesky(lax.while_loop(lambda x: x.sum() > 0, lambda x: x - 1, x))

    timed(program, shape(512, 512, dtype=jnp.float32))
    said = capsys.readouterr().err
    assert "counts as one trip" in said
    assert "counts only by its bytes" in said
    assert "NOTHING WAS CHECKED" not in said


@pytest.mark.simulate(chip="v5p", devices=4)
def test_a_collective_takes_its_links_and_runs_beside_a_matmul(run):
    mesh = jax.sharding.Mesh(jax.devices(), ("x",))

    def gather(x, w):
        return lax.all_gather(x, "x", tiled=True), w @ w

    specs = {"in_specs": (jax.P("x"), jax.P()), "out_specs": jax.P(), "check_vma": False}
    program = timed(jax.shard_map(gather, mesh=mesh, **specs), LARGE, shape(4096, 4096))
    collective, product = program.ops
    # Each chip of a 2 x 2 slice gets three quarters over two links.
    assert collective.seconds == pytest.approx(0.75 * SIZE / (2 * 90e9), rel=0.02)
    assert (product.name, program.cycles) == ("matmul", collective.cycles)


@pytest.mark.simulate(devices=4)
def test_ops_outside_a_shard_map_are_shared_out(run):
    mesh = jax.sharding.Mesh(jax.devices(), ("x",))

    def sharded(*spec):
        sharding = jax.NamedSharding(mesh, jax.P(*spec))
        return jax.ShapeDtypeStruct(LARGE.shape, LARGE.dtype, sharding=sharding)

    ops = {op.name: op for op in timed(jnp.dot, sharded(None, "x"), sharded("x")).ops}
    assert ops.keys() == {"matmul", "all_reduce"}
    assert ops["matmul"].flops == 2 * 8192**3 / 4


def test_arrays_that_cannot_fit_hbm_are_a_warning():
    x = shape(100_000, 100_000)  # 20 GB of the chip's 34.
    [finding] = pallas_sim.estimate(lambda x: x + 1, x).findings
    assert (finding.kind, finding.severity) == ("memory-exceeded", "warning")
    assert pallas_sim.estimate(lambda x: (x + 1).sum(), x).findings == []


@pytest.mark.parametrize("seed", range(20))
def test_hiding_latency_keeps_every_dependency(seed):
    rng = random.Random(seed)
    needs = {task: rng.sample(range(task), min(task, rng.randrange(3))) for task in range(30)}
    chain = sorted(rng.sample(range(30), 8))
    follows = dict(zip(chain[1:], chain, strict=False))
    order = overlap.order(needs, set(rng.sample(range(30), 6)), follows)
    assert sorted(order) == list(needs)
    for task, own in needs.items():
        assert all(order.index(x) <= order.index(task) for x in [*own, follows.get(task, task)])
