"""What the TPU's compiler takes of a memory besides the kernel's buffers."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pallas_sim

MIB = 1 << 20
TILE = jax.ShapeDtypeStruct((8, 128), jnp.float32)


def launch(kernel, x=TILE, *, chip="v6e", limit=None, **options):
    params = pltpu.CompilerParams(vmem_limit_bytes=limit)
    call = pl.pallas_call(kernel, x, compiler_params=params, **options)
    return pallas_sim.estimate(call, x, chip=chip)


def copy(x_ref, o_ref, *_):
    o_ref[...] = x_ref[...]


def doubt(estimate):
    [finding] = estimate.findings
    assert (finding.kind, finding.severity) == ("memory-exceeded", "warning")
    assert "may not fit" in finding.text
    return finding


def on_scores(function, limit=None):
    """The buffers take 2 MiB, and the scores 16 MiB."""

    def kernel(x_ref, o_ref):
        x = x_ref[...]
        o_ref[...] = function(x @ x.T) @ x

    return launch(kernel, jax.ShapeDtypeStruct((2048, 128), jnp.float32), limit=limit)


def less_its_maximum(scores):
    return scores - scores.max(axis=0, keepdims=True)


def test_a_value_that_is_read_again_after_a_reduction_is_spilled():
    roomy = on_scores(less_its_maximum)
    assert not roomy.findings
    assert 17 * MIB < roomy.kernels[0].peak_vmem_bytes < 20 * MIB
    finding = doubt(on_scores(less_its_maximum, limit=8 * MIB))
    line = on_scores.__code__.co_firstlineno + 5
    assert f"spilled values of test_capacity.py:{line}" in finding.text
    assert line in [site.line for site in finding.sites]


def test_a_value_that_flows_to_its_readers_is_not_spilled():
    estimate = on_scores(lambda scores: jnp.exp(scores) * scores, limit=8 * MIB)
    assert not estimate.findings
    assert estimate.kernels[0].peak_vmem_bytes < 4 * MIB


def test_blocks_just_over_the_limit_may_still_fit():
    block = pl.BlockSpec((2048, 128), lambda i: (i, 0))
    x = jax.ShapeDtypeStruct((8192, 128), jnp.float32)
    options = {"grid": (4,), "in_specs": [block], "out_specs": block}
    assert not launch(copy, x, limit=4 * MIB, **options).findings
    assert "about 4 MiB" in doubt(launch(copy, x, limit=4 * MIB - 65536, **options)).text
    with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"):
        launch(copy, x, limit=3 * MIB, **options)


def scratch_of(size):
    return [pltpu.VMEM((size // 512, 128), jnp.float32)]


def test_scratch_just_over_the_limit_does_not_fit():
    with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"):
        launch(copy, limit=4 * MIB, scratch_shapes=scratch_of(4 * MIB + 65536))


def test_the_compiler_keeps_some_of_vmem():
    def leaving(free):
        scratch = scratch_of(64 * MIB - free)
        return launch(copy, chip="7x", limit=64 * MIB, scratch_shapes=scratch)

    assert not leaving(128 << 10).findings
    assert "keeps 64 KiB" in doubt(leaving(32 << 10)).text


def test_the_default_limit_of_a_v5p_is_only_likely():
    options = {"chip": "v5p", "scratch_shapes": scratch_of(24 * MIB)}
    assert "is probably 16 MiB" in doubt(launch(copy, **options)).text
    assert not launch(copy, limit=32 * MIB, **options).findings


def test_smem_has_a_reserve_and_padding():
    def with_table(*shape):
        return launch(copy, scratch_shapes=[pltpu.SMEM(shape, jnp.int32)])

    assert not with_table(248, 1024).findings
    assert "about 2 MiB of SMEM" in doubt(with_table(4096, 2)).text
    with pytest.raises(jax.errors.JaxRuntimeError, match="needs 1 MiB of SMEM"):
        with_table(256, 1024)
