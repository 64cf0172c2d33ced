"""Layouts and ops on registers, against what the open-source Mosaic passes make of a kernel."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from pallas_sim import _engine

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def agreement():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        import benchmarks.compiler.agreement

        yield benchmarks.compiler.agreement


@pytest.fixture
def cut(run, agreement):
    """The register ops by unit and the refusals of a function of an f32 block, on a v6e."""

    def cut(function, shape=(128, 512)):
        def kernel(x_ref, o_ref):
            o_ref[...] = function(x_ref[...])

        x = jax.ShapeDtypeStruct(shape, jnp.float32)
        ir = agreement.random_kernels.lower(kernel, jax.eval_shape(function, x), x)
        counts, refusals = _engine.lower_as_open_source(ir, "v6e")
        return {unit: count for unit, count in counts.items() if count}, refusals

    return cut


def test_a_sum_over_rows_adds_registers_before_it_crosses_lanes(cut):
    counts, refusals = cut(lambda x: x - x.sum(axis=1, keepdims=True))
    assert counts == {"load": 64, "vector": 48 + 64, "cross_lane": 16, "store": 64}
    assert not refusals


def test_what_is_repeated_or_unread_is_not_counted(cut):
    counts, _ = cut(lambda x: (jnp.exp(x) + jnp.exp(x))[:8])
    assert counts == {"load": 4, "transcendental": 4, "vector": 4, "store": 4}


def test_an_offset_costs_a_relayout_only_where_it_meets_another(cut):
    assert "cross_lane" not in cut(lambda x: x[:, :128] + x[:, 128:256])[0]
    assert cut(lambda x: x[:, :64] + x[:, 64:128])[0]["cross_lane"] == 16


def test_a_reshape_is_free_unless_it_splits_lanes(cut):
    assert cut(lambda x: x.reshape(4, 32, 512)) == ({"load": 64, "store": 64}, [])
    assert cut(lambda x: x.reshape(128, 32, 16))[1]


def test_a_block_of_a_million_registers_is_counted_and_not_listed(cut):
    assert cut(jnp.exp, (1 << 15, 1 << 15))[0]["transcendental"] == 1 << 20


def test_random_kernels_agree_with_the_answers_of_the_passes(agreement):
    answers = json.loads(agreement.SLICE.read_text())["answers"]
    readable = [int(seed) for seed, answer in answers.items() if "unreadable" not in answer]
    kernels = [{**k, "answer": answers[k["name"]]} for k in agreement.lowered(readable)]
    assert len(kernels) > 100
    wrong = [found[0] for found in map(agreement.difference, kernels) if found]
    compiled = sum("counts" in kernel["answer"] for kernel in kernels)
    assert wrong.count("verdict") <= 0.03 * len(kernels)
    assert wrong.count("counts") <= 0.2 * compiled
