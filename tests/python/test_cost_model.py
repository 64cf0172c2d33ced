"""What must hold of predicted times, whatever the fitted figures are."""

import functools
import random
import tomllib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from timed_kernels import gather_tiles, mapped, matmul, shape, tunable

import pallas_sim

CHIPS = ["v4", "v5e", "v5p", "v6e", "7x"]


def documented(chip, *keys):
    """For one device."""
    file = tomllib.loads((Path(__file__).parents[2] / "chips" / f"{chip}.toml").read_text())
    core = file["tensor_core"]
    devices = 1 if core["megacore"]["documented"] else core["per_chip"]["documented"]
    return functools.reduce(dict.get, keys, file)["documented"] / devices


def estimate(function, /, *args, chip="v6e", **knobs):
    return pallas_sim.estimate(functools.partial(function, **knobs), *args, chip=chip)


def cycles(function, /, *args, **options):
    return estimate(function, *args, **options).cycles


@pytest.mark.parametrize("seed", range(20))
def test_no_matmul_beats_the_peak_rates(seed):
    draw, chip = random.Random(seed), CHIPS[seed % len(CHIPS)]
    dtype, rate = draw.choice([(jnp.bfloat16, "bf16"), (jnp.float32, "bf16"), (jnp.int8, "int8")])
    peak = documented(chip, "matrix", f"{rate}_ops_per_second")
    if not peak:
        dtype, peak = jnp.bfloat16, documented(chip, "matrix", "bf16_ops_per_second")
    bm, bk, bn = (
        draw.choice([32, 256, 1024]),
        draw.choice([128, 384, 512]),
        draw.choice([128, 1024]),
    )
    m, k, n = (block * draw.randint(1, 16) for block in (bm, bk, bn))
    x, y = shape(m, k, dtype=dtype), shape(k, n, dtype=dtype)
    seconds = estimate(matmul, x, y, chip=chip, bm=bm, bk=bk, bn=bn).seconds
    assert 2 * m * k * n / seconds <= peak
    least_bytes = (x.size + y.size) * x.dtype.itemsize + 4 * m * n
    assert least_bytes / seconds <= documented(chip, "hbm_bytes_per_second")


@pytest.mark.parametrize("chip", CHIPS)
def test_a_copy_in_large_blocks_comes_near_the_bandwidth_but_not_beyond(chip):
    x = shape(1 << 16, 2048)
    seconds = estimate(mapped, x, chip=chip, function=lambda x: x, block=(512, 2048)).seconds
    assert 0.6 < 4 * x.size / seconds / documented(chip, "hbm_bytes_per_second") <= 1


@pytest.mark.parametrize("chip", CHIPS)
def test_writes_alone_do_not_beat_the_bandwidth(chip):
    def fill(out):
        out[...] = jnp.ones_like(out)

    out, block = shape(1 << 16, 2048), pl.BlockSpec((512, 2048), lambda i: (i, 0))
    seconds = estimate(pl.pallas_call(fill, out, grid=(128,), out_specs=block), chip=chip).seconds
    assert 2 * out.size / seconds <= documented(chip, "hbm_bytes_per_second")


@pytest.mark.parametrize("seed", range(12))
def test_more_bandwidth_never_slows_a_kernel_on_one_core(seed, tmp_path):
    draw = random.Random(seed)
    block = draw.choice([128, 256, 512])
    x = shape(block * draw.randint(1, 6), 1024)
    program = [
        (functools.partial(matmul, bm=block, bn=block), x, shape(1024, 1024)),
        (functools.partial(mapped, function=jnp.exp, block=(block, 256)), x),
        (functools.partial(tunable, rows=block), x),
        (gather_tiles, np.array([9], np.int32), np.arange(9, dtype=np.int32), shape(9, block, 128)),
    ][seed % 4]
    base, bandwidth, times = draw.choice(["v5e", "v6e", "7x"]), 1e11, []
    for step in range(4):
        chip = tmp_path / f"{step}.toml"
        chip.write_text(f'version = 1\nbase = "{base}"\nhbm_bytes_per_second = {bandwidth}')
        times.append(cycles(*program, chip=chip))
        bandwidth *= draw.choice([1.001, 1.3, 8])
    assert times == sorted(times, reverse=True)
    assert times[-1] < times[0]


def repeated(x):
    return functools.reduce(lambda y, _: y * y + 1, range(200), x)


def test_rows_that_do_not_fill_the_lanes_cost_whole_registers():
    narrow, full, wide = (shape(2048, n, dtype=jnp.float32) for n in (8, 128, 256))
    narrow, full, wide = (cycles(mapped, x, function=repeated) for x in (narrow, full, wide))
    # XLA has to turn the narrow array, and leaves it in VMEM.
    assert 0.9 * full < narrow <= full
    assert wide > 1.5 * full


@pytest.mark.parametrize(("chip", "packs"), [("v5e", False), ("v6e", True)])
def test_bf16_arithmetic_is_faster_only_where_it_is_packed(chip, packs):
    half, single = (
        cycles(mapped, shape(128, 128, dtype=dtype), chip=chip, function=repeated)
        for dtype in (jnp.bfloat16, jnp.float32)
    )
    assert (half < single) == packs


def test_full_precision_takes_several_passes():
    x, blocks = shape(2048, 2048, dtype=jnp.float32), {"bm": 1024, "bk": 1024, "bn": 1024}
    default, highest = (cycles(matmul, x, x, precision=p, **blocks) for p in (None, "highest"))
    assert 2 * default < highest < 7 * default


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="new in JAX 0.12.2")
def test_each_further_pass_of_a_matmul_takes_as_long():
    # On this chip the MXUs bound even the fewest passes.
    x, blocks = shape(2048, 2048, dtype=jnp.float32), {"bm": 512, "bk": 1024, "bn": 1024}
    three, six, nine = (
        cycles(matmul, x, x, chip="v5e", precision=f"BF16_BF16_F32_X{n}", **blocks)
        for n in (3, 6, 9)
    )
    assert six > 1.5 * three
    assert nine - six == pytest.approx(six - three, rel=0.05)


def test_an_op_that_repeats_an_earlier_one_is_free():
    x = shape(64, 128, dtype=jnp.float32)
    once = cycles(mapped, x, function=lambda x: 2 * repeated(x))
    twice = cycles(mapped, x, function=lambda x: repeated(x) + repeated(x))
    different = cycles(mapped, x, function=lambda x: repeated(x) + repeated(-x))
    assert twice == pytest.approx(once, rel=0.02)
    assert different > 1.1 * once


def test_a_megacore_splits_a_parallel_grid(tmp_path):
    one_core = tmp_path / "one_core.toml"
    one_core.write_text('version = 1\nbase = "v5p"\ntensor_core.megacore = false')
    x, blocks = shape(4096, 4096), {"bm": 1024, "bk": 1024, "bn": 1024}
    split, whole = (cycles(matmul, x, x, chip=chip, **blocks) for chip in ("v5p", one_core))
    assert whole / split == pytest.approx(2, rel=0.1)


def test_a_convolution_keeps_the_mxu_busy_and_does_not_beat_its_peak():
    def kernel(x_ref, w_ref, out_ref):
        layouts = ("NWC", "WIO", "NWC")
        out_ref[...] = jax.lax.conv_general_dilated(
            x_ref[...], w_ref[...], (1,), "SAME", dimension_numbers=layouts
        )

    x, w = shape(1, 2048, 512, dtype=jnp.float32), shape(5, 512, 512, dtype=jnp.float32)
    seconds = estimate(pl.pallas_call(kernel, x), x, w, chip="v4").seconds
    peak = documented("v4", "matrix", "bf16_ops_per_second")
    assert 0.1 < 2 * 2048 * w.size / seconds / peak <= 0.5  # It runs on one of the two cores.


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="needs meshes of two kinds")
def test_an_idle_tensor_core_does_not_shorten_the_launch_of_a_sparse_core():
    def copy(x_hbm, o_hbm):
        def through(buffer):
            pltpu.sync_copy(x_hbm, buffer)
            pltpu.sync_copy(buffer, o_hbm)

        pl.run_scoped(through, pltpu.VMEM(x_hbm.shape, x_hbm.dtype))

    def launch(x, with_tensor_core):
        bodies = [copy]
        meshes = [
            plsc.VectorSubcoreMesh(
                core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1
            )
        ]
        if with_tensor_core:
            bodies.append(lambda x_hbm, o_hbm: None)
            meshes.append(pltpu.TensorCoreMesh(axis_name="t", num_cores=1))
        return pl.kernel(bodies, mesh=meshes, out_type=jax.typeof(x))(x)

    x = jax.ShapeDtypeStruct((8, 128), jnp.float32)
    alone, both = (estimate(launch, x, with_tensor_core=flag).cycles for flag in (False, True))
    assert both == pytest.approx(alone, rel=0.05)


def rows_in_a_loop(x, unroll):
    def kernel(x_ref, out_ref):
        @pl.loop(0, x.shape[0] // 8, unroll=unroll)
        def _(i):
            rows = pl.ds(pl.multiple_of(i * 8, 8), 8)
            out_ref[rows] = jnp.exp(x_ref[rows])

    return pl.pallas_call(kernel, x)(x)


def test_each_further_unrolling_hides_more_latency():
    x = shape(1024, 128, dtype=jnp.float32)
    none, four, sixteen, whole = (cycles(rows_in_a_loop, x, unroll=n) for n in (1, 4, 16, True))
    assert none > four > sixteen >= whole


def test_unrolling_does_not_shorten_a_chain_that_goes_round_the_loop():
    def chain(x, unroll):
        def kernel(x_ref, out_ref):
            def step(_, y):
                return y.sum(axis=1, keepdims=True) * x_ref[...]

            out_ref[...] = jax.lax.fori_loop(0, 512, step, x_ref[...], unroll=unroll)

        return pl.pallas_call(kernel, x)(x)

    x = shape(8, 128, dtype=jnp.float32)
    assert cycles(chain, x, unroll=8) == pytest.approx(cycles(chain, x, unroll=1), rel=0.1)


def test_independent_reductions_overlap_and_dependent_ones_do_not():
    def apart(x):
        return sum((x + i).max(axis=1, keepdims=True) for i in range(16)) + x

    def chained(x):
        return functools.reduce(lambda y, _: (x + y).max(axis=1, keepdims=True), range(16), x) + x

    x, block = shape(8 * 64, 128, dtype=jnp.float32), (8, 128)
    times = [cycles(mapped, x, function=f, block=block) for f in (apart, chained)]
    assert 2 * times[0] < times[1]


def test_a_kernel_finds_in_vmem_what_xla_has_just_made_if_it_fits(capfd):
    def time(rows, scales):
        def program(x):
            return mapped(x * 2 if scales else x, function=jnp.negative, block=(512, 1024))

        return cycles(program, shape(rows, 1024))

    assert time(4096, scales=True) < 0.7 * time(4096, scales=False)
    assert "reads some operands from VMEM" in capfd.readouterr().err
    assert time(1 << 17, scales=True) == time(1 << 17, scales=False)
