"""An embedding lookup on the SparseCores: each vector subcore gathers its share of the rows.

pallas-sim run examples/sparsecore_gather.py
"""

import warnings

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

# JAX 0.12 says this of its own `sync_copy`.
warnings.filterwarnings("ignore", "Destination semaphore is ignored for push streams")

ROWS_EACH = 32


def gather_kernel(
    table_hbm: jax.Ref, ids_hbm: jax.Ref, out_hbm: jax.Ref, ids: jax.Ref, rows: jax.Ref
) -> None:
    worker = jax.lax.axis_index("core") * jax.lax.axis_size("subcore")
    worker += jax.lax.axis_index("subcore")
    share = pl.ds(worker * ROWS_EACH, ROWS_EACH)
    pltpu.sync_copy(ids_hbm.at[share], ids)
    pltpu.sync_copy(table_hbm.at[ids], rows)
    pltpu.sync_copy(rows, out_hbm.at[share])


@jax.jit
def gather(table: jax.Array, ids: jax.Array) -> jax.Array:
    width = table.shape[1]
    return pl.kernel(
        gather_kernel,
        out_type=jax.ShapeDtypeStruct((ids.size, width), table.dtype),
        mesh=plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore"),
        scratch_types=[
            pltpu.VMEM((ROWS_EACH,), ids.dtype),
            pltpu.VMEM((ROWS_EACH, width), table.dtype),
        ],
    )(table, ids)


if __name__ == "__main__":
    cores = pltpu.get_tpu_info().sparse_core
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4096, 128)).astype(np.float32)
    ids = rng.integers(len(table), size=cores.num_cores * cores.num_subcores * ROWS_EACH)
    np.testing.assert_array_equal(gather(table, ids.astype(np.int32)), table[ids])
    print("gather: right")
