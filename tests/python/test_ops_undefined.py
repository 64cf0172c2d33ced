"""How far each kind of op carries undefined data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

SHAPE = (16, 128)
# The rows from here on are never written.
WRITTEN = 8


def rows():
    return lax.broadcasted_iota(jnp.int32, SHAPE, 0)


def ones(*shape):
    return jnp.ones(shape, jnp.float32)


def integers(x):
    return pltpu.bitcast(x, jnp.int32)


def scalar(x):
    return integers(x)[WRITTEN, 0]


def spread(value):
    return jnp.full(SHAPE, value)


def packed_field(x, index):
    packed = pltpu.pack_elementwise([x[:WRITTEN], x[WRITTEN:]], packed_dtype=jnp.bfloat16)
    return pltpu.unpack_elementwise(
        packed, index=index, packed_dtype=jnp.bfloat16, unpacked_dtype=jnp.float32
    )


# Each keeps the undefined rows out of its result, unless `leak` is 1.
CASES = {
    "slice": lambda x, leak: jnp.exp(x + 1).astype(jnp.bfloat16)[leak : WRITTEN + leak],
    "select": lambda x, leak: jnp.where(rows() < WRITTEN + leak, x, 0),
    "condition": lambda x, leak: jnp.where((x > 0) & (rows() < WRITTEN + leak), 1, 0),
    "or": lambda x, leak: jnp.where((x > 0) | (rows() >= WRITTEN + leak), 1, 0),
    "integer product": lambda x, leak: integers(x) * (rows() < WRITTEN + leak).astype(jnp.int32),
    "float product": lambda x, leak: (x * 0)[: WRITTEN + leak],
    "shift and truncate": lambda x, leak: ((integers(x) << 8 - leak) + 1).astype(jnp.int8),
    "extend and mask": lambda x, leak: integers(x).astype(jnp.uint8).astype(jnp.int32) >> 8 - leak,
    "transpose": lambda x, leak: x.T[:, leak : WRITTEN + leak],
    "roll": lambda x, leak: pltpu.roll(x, WRITTEN + leak, 0)[WRITTEN:],
    "concatenate": lambda x, leak: jnp.concatenate([ones(*SHAPE), x])[: 24 + leak],
    "gather": lambda x, leak: jnp.take_along_axis(x, rows() % (WRITTEN + leak), 0),
    "bitcast": lambda x, leak: pltpu.bitcast(x, jnp.int8)[: 4 * WRITTEN + leak],
    "pack": packed_field,
    "sum": lambda x, leak: x.sum(1 - leak, keepdims=True)[:WRITTEN],
    "argmax": lambda x, leak: x.argmax(1, keepdims=True)[: WRITTEN + leak],
    "matmul rows": lambda x, leak: (x @ ones(128, 128))[: WRITTEN + leak],
    "matmul columns": lambda x, leak: (ones(8, 128) @ x.T)[:, : WRITTEN + leak],
    "scalar and": lambda x, leak: spread(scalar(x) & (rows()[0, 0] + leak)),
    "scalar select": lambda x, leak: spread(jnp.where(rows()[0, 0] < leak, scalar(x) + 1, 0)),
}


@pytest.mark.parametrize("leak", [0, 1])
@pytest.mark.parametrize("case", CASES)
def test_undefined_data_is_reported_only_where_it_reaches_the_output(run, case, leak):
    def kernel(out_ref, scratch_ref):
        scratch_ref[:WRITTEN] = ones(WRITTEN, 128)
        out_ref[...] = CASES[case](scratch_ref[...], leak)

    out = jax.eval_shape(lambda x: CASES[case](x, leak), np.zeros(SHAPE, np.float32))
    scratch = [pltpu.VMEM(SHAPE, jnp.float32)]
    pl.pallas_call(kernel, out, scratch_shapes=scratch)().block_until_ready()
    assert [finding.kind for finding in run.findings] == leak * ["uninitialized-read"]
