"""The self-test's kernels. Findings may point into this file, as into a user's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

# Small whole numbers, whose sums and products are exact in any order.
X = (np.arange(16 * 128, dtype=np.float32) % 13).reshape(16, 128)

_HBM = pl.BlockSpec(memory_space=pl.ANY)
_DMA = pltpu.SemaphoreType.DMA


def double(x: Any, **options: Any) -> Any:
    def kernel(x_ref: Any, out_ref: Any) -> None:
        out_ref[...] = x_ref[...] + x_ref[...]

    return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), **options)(x)


def add_products(order: Any, a: Any, b: Any, start: Any) -> Any:
    """`start + a @ b.T`, with the blocks of `a`'s rows taken in that order."""

    def kernel(_: Any, a_ref: Any, b_ref: Any, start_ref: Any, out_ref: Any) -> None:
        product = jnp.einsum("ik,jk->ij", a_ref[...], b_ref[...], preferred_element_type=X.dtype)
        out_ref[...] = start_ref[...] + product

    rows = pl.BlockSpec((8, 128), lambda i, _: (i, 0))
    chosen = pl.BlockSpec((8, 128), lambda i, order: (order[i], 0))
    whole = pl.BlockSpec(b.shape, lambda *_: (0, 0))
    grid = pltpu.PrefetchScalarGridSpec(1, (len(order),), [chosen, whole, rows], rows)
    call = pl.pallas_call(kernel, X, grid_spec=grid, input_output_aliases={3: 0})
    return call(order, a, b, start)


def fetch(x: Any, waits_before: int, waits_after: int) -> Any:
    """It is right with one wait before the read, and none after it."""

    def kernel(x_hbm: Any, out_ref: Any) -> None:
        def body(stage: Any, arrived: Any) -> None:
            copy = pltpu.async_copy(x_hbm, stage, arrived)
            for _ in range(waits_before):
                copy.wait()
            out_ref[...] = stage[...]
            for _ in range(waits_after):
                copy.wait()

        pl.run_scoped(body, pltpu.VMEM(X.shape, X.dtype), _DMA)

    return pl.pallas_call(kernel, X, in_specs=[_HBM])(x)


def copy_in_a_pipeline(x: Any, steps: int) -> Any:
    """It comes back to its first block in the third step, and then writes only half of it."""

    def body(x_ref: Any, out_ref: Any) -> None:
        def copy_lower_half() -> None:
            out_ref[4:] = x_ref[4:]

        pl.when(pl.program_id(0) < 2)(copy_lower_half)
        out_ref[:4] = x_ref[:4]

    def kernel(x_hbm: Any, out_hbm: Any) -> None:
        rows = [pl.BlockSpec((8, 128), lambda i: (i % 2, 0))]
        pltpu.emit_pipeline(body, grid=(steps,), in_specs=rows, out_specs=rows)(x_hbm, out_hbm)

    return pl.pallas_call(kernel, X, in_specs=[_HBM], out_specs=_HBM)(x)


def swap_halves(x: Any, has_barrier: bool) -> Any:
    """Between two devices."""

    def kernel(x_ref: Any, out_ref: Any, sent: Any, arrived: Any) -> None:
        other, barrier = {"x": 1 - jax.lax.axis_index("x")}, pltpu.get_barrier_semaphore()
        pl.semaphore_signal(barrier, device_id=other if has_barrier else None)
        pl.semaphore_wait(barrier)
        pltpu.async_remote_copy(x_ref, out_ref, sent, arrived, other).wait()

    params = pltpu.CompilerParams(collective_id=0)
    swap = pl.pallas_call(kernel, X[:8], scratch_shapes=[_DMA, _DMA], compiler_params=params)
    mesh, spec = jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x")
    return jax.shard_map(swap, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)(x)


def gather_on_a_sparse_core(table: Any, ids: Any) -> Any:
    from jax.experimental.pallas import tpu_sc as plsc

    def kernel(table_hbm: Any, ids_hbm: Any, out_hbm: Any, own_ids: Any, rows: Any) -> None:
        def gather() -> None:
            pltpu.sync_copy(ids_hbm, own_ids)
            pltpu.sync_copy(table_hbm.at[own_ids], rows)
            pltpu.sync_copy(rows, out_hbm)

        pl.when(jax.lax.axis_index("subcore") == 1)(gather)

    mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore", num_cores=1)
    out = jax.ShapeDtypeStruct((len(ids), 128), table.dtype)
    scratch = [pltpu.VMEM(ids.shape, ids.dtype), pltpu.VMEM(out.shape, out.dtype)]
    return pl.kernel(kernel, out, mesh=mesh, scratch_types=scratch)(table, ids)
