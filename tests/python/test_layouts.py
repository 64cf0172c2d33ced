"""Layouts and ops on registers, against what the open-source Mosaic passes make of a kernel."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import pallas_sim
from pallas_sim import _engine

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def agreement():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        import benchmarks.compiler.agreement

        yield benchmarks.compiler.agreement


@pytest.fixture
def cut(agreement):
    """The register ops by unit and the refusals of a function of an f32 block, on a v6e."""

    def cut(function, shape=(128, 512)):
        def kernel(x_ref, o_ref):
            o_ref[...] = function(x_ref[...])

        x = jax.ShapeDtypeStruct(shape, jnp.float32)
        with pallas_sim.simulate("v6e"):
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


LOOP_OVER_THE_REST = """
"builtin.module"() ({
  "func.func"() <{function_type = (i32, memref<8x128xf32, #tpu.memory_space<vmem>>) -> (),
                  sym_name = "k"}> ({
  ^bb0(%n: i32, %ref: memref<8x128xf32, #tpu.memory_space<vmem>>):
    %zero = "arith.constant"() <{value = 0 : index}> : () -> index
    %unroll = "arith.constant"() <{value = UNROLL : i32}> : () -> i32
    %rounds = "arith.divsi"(%n, %unroll) : (i32, i32) -> i32
    %done = "arith.muli"(%rounds, %unroll) : (i32, i32) -> i32
    %x = "arith.constant"() <{value = dense<1.0> : vector<8x128xf32>}> : () -> vector<8x128xf32>
    "scf.for"(%done, %n, %unroll) ({
    ^bb0(%i: i32):
      "tpu.vector_store"(%x, %ref, %zero, %zero)
          <{add = false, operandSegmentSizes = array<i32: 1, 1, 2, 0>, strides = array<i32>}>
          : (vector<8x128xf32>, memref<8x128xf32, #tpu.memory_space<vmem>>, index, index) -> ()
      "scf.yield"() : () -> ()
    }) : (i32, i32, i32) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
}) {stable_mosaic.version = 15 : i64} : () -> ()
"""


@pytest.mark.parametrize(("unroll", "stores"), [("1", 0), ("2", 1)])
def test_the_rounds_that_unrolling_leaves_over_count_only_if_there_can_be_any(unroll, stores):
    counts, _ = _engine.lower_as_open_source(LOOP_OVER_THE_REST.replace("UNROLL", unroll), "v6e")
    assert counts.get("store", 0) == stores


def test_a_block_as_large_as_vmem_is_counted_too(cut):
    assert cut(jnp.exp, (4096, 8192))[0]["transcendental"] == 512 * 64


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="the answers are for newer IR")
def test_random_kernels_agree_with_the_answers_of_the_passes(agreement):
    answers = json.loads(agreement.SLICE.read_text())["answers"]
    readable = [int(seed) for seed, answer in answers.items() if "unreadable" not in answer]
    kernels = [{**k, "answer": answers[k["name"]]} for k in agreement.lowered(readable)]
    assert len(kernels) > 100
    wrong = [found[0] for found in map(agreement.difference, kernels) if found]
    compiled = sum("counts" in kernel["answer"] for kernel in kernels)
    assert wrong.count("verdict") <= 0.03 * len(kernels)
    assert wrong.count("counts") <= 0.15 * compiled
