"""Runs a large `lax.ragged_dot` beside the kernels a tile of rows at a time, as a TPU does.

On a CPU, JAX makes a masked copy of the left operand for each group, and multiplies them all. For
the reference of a mixture of experts, that takes hundreds of times the memory and the work.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

# On a barrier of a product and its operands. A TPU has one op for it, which xla_graph.py puts back.
MARK = "pallas_sim.ragged_dot"

_TILE_ROWS = 128
# While the masked copies have fewer elements, JAX's way is quick, and compiles faster.
_LEAST_DENSE_ELEMENTS = 1 << 22

# Takes what has been built so far, the first row of a tile, and which of its rows count.
_Step = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


def lower(common: Callable[..., Any], ctx: Any, *operands: Any, **params: Any) -> Any:
    [product] = _lower_for_host(common, ctx, *operands, **params)
    numbers = params["ragged_dot_dimension_numbers"]
    summed, batch = numbers.dot_dimension_numbers
    facts = {
        "batch": batch,
        "summed": summed,
        "groups_weights": bool(numbers.rhs_group_dimensions),
        "f32_passes": 1,
    }
    barrier = hlo.OptimizationBarrierOp([product, *operands[:3]])
    barrier.attributes[MARK] = ir.StringAttr.get(json.dumps(facts, default=int))
    return [barrier.results[0]]


def _lower_for_host(common: Callable[..., Any], ctx: Any, *operands: Any, **params: Any) -> Any:
    if not _suits_tiles(ctx, params):
        return common(ctx, *operands, **params)
    numbers = params["ragged_dot_dimension_numbers"]
    in_tiles = _group_by_group if numbers.rhs_group_dimensions else _sum_for_each_group
    function = functools.partial(in_tiles, numbers, params["precision"], ctx.avals_out[0])
    return mlir.lower_fun(function, multiple_results=False)(ctx, *operands)


def _suits_tiles(ctx: Any, params: dict[str, Any]) -> bool:
    """Whether it is large, with a matrix on the left, no batch and no sharding in its types."""
    lhs, rhs, sizes = ctx.avals_in
    numbers = params["ragged_dot_dimension_numbers"]
    (summed, _), (batch, _) = numbers.dot_dimension_numbers
    return bool(
        (lhs.ndim, sizes.ndim, len(summed), len(batch)) == (2, 1, 1, 0)
        and rhs.ndim == 2 + len(numbers.rhs_group_dimensions)
        and all(isinstance(size, int) for size in (*lhs.shape, *rhs.shape, *sizes.shape))
        and lhs.size * sizes.size >= _LEAST_DENSE_ELEMENTS
        and not any(any(aval.sharding.spec) for aval in (*ctx.avals_in, *ctx.avals_out))
        and isinstance(params["precision"], tuple | None)
        and params.get("group_offset") is None
        and params.get("reduction_order") is None
    )


def _over_tiles(step: _Step, start: jax.Array, end: jax.Array, rows: int, built: Any) -> Any:
    """Folds `step` over the tiles that cover rows `start` to `end`, of `rows` in all."""
    height = min(_TILE_ROWS, rows)

    def visit(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        row, built = state
        top = jnp.minimum(row, rows - height)
        numbers = top + jnp.arange(height, dtype=top.dtype)[:, None]
        return row + height, step(built, top, (row <= numbers) & (numbers < end))

    return lax.while_loop(lambda state: state[0] < jnp.minimum(end, rows), visit, (start, built))[1]


def _bounds(sizes: jax.Array) -> tuple[jax.Array, jax.Array]:
    ends = jnp.cumsum(sizes, dtype=jnp.int32)
    return ends - sizes.astype(jnp.int32), ends


def _group_by_group(
    numbers: Any, precision: Any, result: Any, lhs: jax.Array, rhs: jax.Array, sizes: jax.Array
) -> jax.Array:
    """Each group of rows has a right operand of its own."""
    [ragged], [grouped] = numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions
    [summed] = numbers.dot_dimension_numbers[0][1]
    lhs = jnp.moveaxis(lhs, ragged, 0)
    plain = (((1,), (summed - (summed > grouped),)), ((), ()))
    starts, ends = _bounds(sizes)

    def multiply(group: jax.Array, output: jax.Array) -> Any:
        matrix = lax.dynamic_index_in_dim(rhs, group, grouped, keepdims=False)

        def step(output: jax.Array, top: jax.Array, counts: jax.Array) -> jax.Array:
            tile, before = (lax.dynamic_slice_in_dim(x, top, len(counts)) for x in (lhs, output))
            product = lax.dot_general(tile, matrix, plain, precision, result.dtype)
            after = jnp.where(counts, product, before)
            return lax.dynamic_update_slice_in_dim(output, after, top, 0)

        return _over_tiles(step, starts[group], ends[group], len(lhs), output)

    zeros = lax.full_like(lhs, 0, result.dtype, result.shape)
    return jnp.asarray(lax.fori_loop(0, len(sizes), multiply, zeros))


def _sum_for_each_group(
    numbers: Any, precision: Any, result: Any, lhs: jax.Array, rhs: jax.Array, sizes: jax.Array
) -> jax.Array:
    """The groups lie along the summed dimension, as in the gradient of the right operand."""
    [left], [right] = numbers.dot_dimension_numbers[0]
    lhs, rhs = jnp.moveaxis(lhs, left, 0), jnp.moveaxis(rhs, right, 0)
    narrow = jnp.issubdtype(result.dtype, jnp.floating) and result.dtype.itemsize < 4
    wide = jnp.float32 if narrow else result.dtype

    def step(total: jax.Array, top: jax.Array, counts: jax.Array) -> jax.Array:
        tiles = (lax.dynamic_slice_in_dim(x, top, len(counts)) for x in (lhs, rhs))
        a, b = (jnp.where(counts, tile, jnp.zeros_like(tile)) for tile in tiles)
        return total + lax.dot_general(a, b, (((0,), (0,)), ((), ())), precision, wide)

    def multiply(bounds: tuple[jax.Array, jax.Array]) -> Any:
        zeros = lax.full_like(lhs, 0, wide, result.shape[1:])
        return _over_tiles(step, *bounds, len(lhs), zeros).astype(result.dtype)

    return jnp.asarray(lax.map(multiply, _bounds(sizes)))
