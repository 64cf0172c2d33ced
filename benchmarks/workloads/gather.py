"""An embedding lookup on every vector subcore. `scale` multiplies the rows that are looked up."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

# JAX 0.12 says this of its own `sync_copy`.
warnings.filterwarnings("ignore", "Destination semaphore is ignored for push streams")

TABLE_ROWS, WIDTH = 65_536, 128
LOOKUPS, WINDOW = 32_768, 128


def gather_kernel(
    table_hbm: jax.Ref, ids_hbm: jax.Ref, out_hbm: jax.Ref, ids: jax.Ref, rows: jax.Ref
) -> None:
    workers = lax.axis_size("core") * lax.axis_size("subcore")
    me = lax.axis_index("core") * lax.axis_size("subcore") + lax.axis_index("subcore")

    @pl.loop(0, ids_hbm.shape[0] // (WINDOW * workers))
    def _(step: jax.Array) -> None:
        window = pl.ds((step * workers + me) * WINDOW, WINDOW)
        pltpu.sync_copy(ids_hbm.at[window], ids)
        pltpu.sync_copy(table_hbm.at[ids], rows)
        pltpu.sync_copy(rows, out_hbm.at[window])


def gather(table: jax.Array, ids: jax.Array) -> jax.Array:
    return pl.kernel(
        gather_kernel,
        out_type=jax.ShapeDtypeStruct((ids.size, WIDTH), table.dtype),
        mesh=plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore"),
        scratch_types=[pltpu.VMEM((WINDOW,), ids.dtype), pltpu.VMEM((WINDOW, WIDTH), table.dtype)],
    )(table, ids)


def reference(table: jax.Array, ids: jax.Array) -> jax.Array:
    return table[ids]


def make(scale: int = 1) -> tuple[Callable[..., Any], tuple[jax.Array, ...], Callable[..., Any]]:
    table_key, ids_key = jax.random.split(jax.random.key(0))
    table = jax.random.uniform(table_key, (TABLE_ROWS, WIDTH), jnp.float32)
    ids = jax.random.randint(ids_key, (int(LOOKUPS * scale),), 0, TABLE_ROWS, jnp.int32)
    return jax.jit(gather), (table, ids), reference
