"""Unknown tokens should share the table's last row but their ids go to the gather unclamped, so it
reads HBM beyond the end of the table."""

# chip: v6e
# devices: 1
# expect: out-of-bounds
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
SUBCORES, LANES, VOCABULARY, WINDOW, WIDTH = 16, 8, 256, 16, 128


def kernel(table_hbm, ids_hbm, o_hbm, ids, rows):
    s = jax.lax.axis_index("subcore")
    pltpu.sync_copy(ids_hbm.at[s], ids)

    if not BUG:

        @pl.loop(0, WINDOW, step=LANES)
        def _(i):
            ids[pl.ds(i, LANES)] = jnp.minimum(ids[pl.ds(i, LANES)], VOCABULARY - 1)

    pltpu.sync_copy(table_hbm.at[ids], rows)  # here
    pltpu.async_copy(rows, o_hbm.at[s]).wait()


@jax.jit
def run(table, ids):
    return pl.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct((*ids.shape, WIDTH), table.dtype),
        mesh=plsc.VectorSubcoreMesh(
            core_axis_name="core", subcore_axis_name="subcore", num_cores=1
        ),
        scratch_types=[pltpu.VMEM((WINDOW,), ids.dtype), pltpu.VMEM((WINDOW, WIDTH), table.dtype)],
        compiler_params=pltpu.CompilerParams(use_tc_tiling_on_sc=False),
    )(table, ids)


rng = np.random.default_rng(0)
table = rng.integers(0, 1000, (VOCABULARY, WIDTH)).astype(np.float32)
ids = rng.integers(0, VOCABULARY, (SUBCORES, WINDOW), dtype=np.int32)
ids[11, 5] = VOCABULARY
out = jax.block_until_ready(run(table, ids))
if not BUG:
    np.testing.assert_array_equal(out, table[np.minimum(ids, VOCABULARY - 1)])
