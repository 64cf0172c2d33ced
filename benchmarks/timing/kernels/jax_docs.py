# mypy: allow-untyped-decorators
"""Kernels that do what those in JAX's guides to matmuls, sparsity and the SparseCore do."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

from benchmarks.timing.program import Accounts, CannotRebuildError, Program, array, size_of
from benchmarks.timing.rows import Row


def _clear(ref: Any) -> None:
    ref[...] = jnp.zeros_like(ref)


def _product(x: Any, y: Any, y_axis: int = 0) -> Any:
    return jax.lax.dot_general(
        x, y, (((1,), (y_axis,)), ((), ())), preferred_element_type=jnp.float32
    )


def blocked_matmul(config: dict[str, Any]) -> Program:
    m, k, n, bm, bk, bn = (config[key] for key in ("m", "k", "n", "bm", "bk", "bn"))
    turned = config.get("transpose_rhs", False)
    finish = jax.nn.relu if config.get("activation") == "relu" else lambda x: x

    def kernel(x: Any, y: Any, out: Any, total: Any) -> None:
        pl.when(pl.program_id(2) == 0)(lambda: _clear(total))
        total[...] += _product(x[...], y[...], int(turned))

        @pl.when(pl.program_id(2) == k // bk - 1)
        def _() -> None:
            out[...] = finish(total[...]).astype(out.dtype)

    x, out = array("bf16", m, k), array("bf16", m, n)
    y = array("bf16", n, k) if turned else array("bf16", k, n)
    call = pl.pallas_call(
        kernel,
        out,
        grid=(m // bm, n // bn, k // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, step: (i, step)),
            pl.BlockSpec((bn, bk), lambda i, j, step: (j, step))
            if turned
            else pl.BlockSpec((bk, bn), lambda i, j, step: (step, j)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, step: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=("parallel", "parallel", "arbitrary")
        ),
    )
    return Program(call, (x, y), Accounts(2 * m * k * n, size_of(x, y, out)))


def _block_sparse(row: Row) -> Program:
    """Only some blocks of the left operand exist. They are drawn with the row's density."""
    m, k, n, bm, bk, bn = (row.config[key] for key in ("m", "k", "n", "bm", "bk", "bn"))
    cells = (m // bm) * (k // bk)
    count = round(row.config["p"] * cells)
    chosen = np.sort(np.random.default_rng(0).choice(cells, count, replace=False))
    places = np.array(np.divmod(chosen, k // bk), np.int32)

    def kernel(rows: Any, _columns: Any, x: Any, y: Any, _zeros: Any, out: Any, total: Any) -> None:
        at = pl.program_id(1)
        pl.when((at == 0) | (rows[at] != rows[jnp.maximum(at - 1, 0)]))(lambda: _clear(total))
        total[...] += _product(x[...], y[...])

        @pl.when((at == count - 1) | (rows[at] != rows[jnp.minimum(at + 1, count - 1)]))
        def _() -> None:
            out[...] = total[...].astype(out.dtype)

    x, y, out = array("bf16", count, bm, bk), array("bf16", k, n), array("bf16", m, n)
    out_block = pl.BlockSpec((bm, bn), lambda j, at, rows, columns: (rows[at], j))
    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=2,
        grid=(n // bn, count),
        in_specs=[
            pl.BlockSpec((None, bm, bk), lambda j, at, rows, columns: (at, 0, 0)),
            pl.BlockSpec((bk, bn), lambda j, at, rows, columns: (columns[at], j)),
            out_block,
        ],
        out_specs=out_block,
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
    )
    call = pl.pallas_call(kernel, out, grid_spec=grid, input_output_aliases={4: 0})
    # The zeros are not donated, so XLA copies them.
    accounts = Accounts(2 * count * bm * bk * n, size_of(x, y, out))
    return Program(call, (*places, x, y, out), accounts)


def _masked_matmul(row: Row) -> Program:
    """A lower triangle of the product. A step above it fetches for the next step that is not."""
    m, k, n, bm, bk, bn = (row.config[key] for key in ("m", "k", "n", "bm", "bk", "bn"))
    i, j = np.indices((m // bm, n // bn), np.int32)
    active = j <= i
    # Whether the block is active, and the mask, row and column of the next that is.
    plan = np.array([active, j == i, np.where(active, i, i + 1), np.where(active, j, 0)], np.int32)

    def kernel(plan: Any, x: Any, y: Any, mask: Any, out: Any, total: Any) -> None:
        i, j, step = map(pl.program_id, range(3))

        @pl.when(step == 0)
        def _() -> None:
            _clear(out)
            _clear(total)

        @pl.when(plan[0, i, j] != 0)
        def _() -> None:
            total[...] += _product(x[...], y[...])

            @pl.when(step == k // bk - 1)
            def _() -> None:
                out[...] = (mask[...] * total[...]).astype(out.dtype)

    x, y, out = array("bf16", m, k), array("bf16", k, n), array("bf16", m, n)
    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(m // bm, n // bn, k // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, s, plan: (plan[2, i, j], plan[0, i, j] * s)),
            pl.BlockSpec((bk, bn), lambda i, j, s, plan: (plan[0, i, j] * s, plan[3, i, j])),
            pl.BlockSpec((None, bm, bn), lambda i, j, s, plan: (plan[1, i, j], 0, 0)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, s, plan: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
    )
    call = pl.pallas_call(kernel, out, grid_spec=grid)
    operands = (plan, x, y, array("i32", 2, bm, bn))
    return Program(call, operands, Accounts(m * k * n, size_of(x, y, out)))


def _sparse_core_gather(row: Row) -> Program:
    table = array("i32", *row.config["table"])
    count, window = row.config["num_indices"], row.config["window"]
    out = array("i32", count, table.shape[1])
    mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore")

    def kernel(table_hbm: Any, indices_hbm: Any, out_hbm: Any) -> None:
        pltpu.emit_pipeline(
            lambda indices, rows: pltpu.sync_copy(table_hbm.at[indices.at[0]], rows),
            grid=(count // window,),
            in_specs=[pl.BlockSpec((1, window), lambda step: (0, step))],
            out_specs=[pl.BlockSpec((window, table.shape[1]), lambda step: (step, 0))],
            core_axis_name=row.config["core_axis_name"],
            dimension_semantics=(pltpu.PARALLEL,),
        )(indices_hbm, out_hbm)

    indices = np.random.default_rng(0).integers(table.shape[0], size=(1, count), dtype=np.int32)
    call = pl.kernel(kernel, out_type=out, mesh=mesh)
    return Program(call, (table, indices), Accounts(hbm_bytes=2 * size_of(out)))


def _only_dispatch(_: Row) -> Program:
    raise CannotRebuildError("it is an upper bound only: nearly all of its time is dispatch")


def _matmul(row: Row) -> Program:
    return blocked_matmul(row.config)


BUILDERS = {
    "docs_matmul": _matmul,
    "docs_matmul_relu": _matmul,
    "docs_matmul_transpose_rhs": _matmul,
    "docs_block_sparse_dsd": _block_sparse,
    "docs_sparse_mask_matmul": _masked_matmul,
    "docs_sc_gather": _sparse_core_gather,
    "docs_sc_add_one": _only_dispatch,
}
