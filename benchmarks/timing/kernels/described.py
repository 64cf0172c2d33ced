# mypy: allow-untyped-decorators
"""Kernels that are written from the description in their rows of more_kernels.csv."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from benchmarks.timing.kernels.jax_docs import blocked_matmul
from benchmarks.timing.program import Accounts, Program, array, size_of
from benchmarks.timing.rows import Row

_EPSILON = 1e-6
_IN_HBM = pl.BlockSpec(memory_space=pl.ANY)


def _matrix(row: Row) -> Any:
    return array(row.config["dtype"], row.config["rows"], row.config["cols"])


def _by_rows(
    kernel: Callable[..., None], rows: int, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Program:
    """A grid over blocks of so many rows. An array of one row stays in place."""

    def spec(x: Any) -> Any:
        if x.shape[0] == 1:
            return pl.BlockSpec(x.shape, lambda i: (0, 0))
        return pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))

    call = pl.pallas_call(
        kernel,
        outputs,
        grid=(inputs[0].shape[0] // rows,),
        in_specs=[spec(x) for x in inputs],
        out_specs=[spec(x) for x in outputs],
    )
    return Program(call, inputs, Accounts(hbm_bytes=size_of(inputs, outputs)))


def _add(row: Row) -> Program:
    def kernel(x: Any, y: Any, out: Any) -> None:
        out[...] = x[...] + y[...]

    x, block = _matrix(row), row.config["block"]
    spec = pl.BlockSpec(block, lambda i, j: (i, j))
    grid = (x.shape[0] // block[0], x.shape[1] // block[1])
    call = pl.pallas_call(kernel, x, grid=grid, in_specs=[spec, spec], out_specs=spec)
    return Program(call, (x, x), Accounts(hbm_bytes=3 * size_of(x)))


def _column_sum(row: Row) -> Program:
    def kernel(x: Any, total: Any) -> None:
        @pl.when(pl.program_id(0) == 0)
        def _() -> None:
            total[...] = jnp.zeros_like(total)

        total[...] += x[...].sum(axis=0, keepdims=True)

    x = _matrix(row)
    return _by_rows(kernel, row.config["block_rows"], [x], [array("f32", 1, x.shape[1])])


def _layer_norm(row: Row) -> Program:
    def kernel(x_ref: Any, gain: Any, bias: Any, out: Any) -> None:
        x = x_ref[...].astype(jnp.float32)
        centred = x - x.mean(axis=1, keepdims=True)
        variance = (centred * centred).mean(axis=1, keepdims=True)
        normal = centred * jax.lax.rsqrt(variance + _EPSILON)
        out[...] = (normal * gain[...] + bias[...]).astype(out.dtype)

    x = _matrix(row)
    line = array("f32", 1, x.shape[1])
    return _by_rows(kernel, row.config["block_rows"], [x, line, line], [x])


def _residual_rms_norm(row: Row) -> Program:
    def kernel(x: Any, residual: Any, gain: Any, out: Any, new_residual: Any) -> None:
        total = x[...].astype(jnp.float32) + residual[...].astype(jnp.float32)
        scale = jax.lax.rsqrt((total * total).mean(axis=1, keepdims=True) + _EPSILON)
        out[...] = (total * scale * gain[...]).astype(out.dtype)
        new_residual[...] = total.astype(new_residual.dtype)

    x = _matrix(row)
    return _by_rows(kernel, row.config["block_rows"], [x, x, array("f32", 1, x.shape[1])], [x, x])


def _softmax(row: Row) -> Program:
    def kernel(x_ref: Any, out: Any) -> None:
        x = x_ref[...].astype(jnp.float32)
        weights = jnp.exp(x - x.max(axis=1, keepdims=True))
        out[...] = (weights / weights.sum(axis=1, keepdims=True)).astype(out.dtype)

    return _by_rows(kernel, row.config["block_rows"], [_matrix(row)], [_matrix(row)])


def _rope(row: Row) -> Program:
    tokens, heads, depth = (row.config[key] for key in ("tokens", "heads", "d"))

    def kernel(x: Any, cos_ref: Any, sin_ref: Any, out: Any) -> None:
        cos, sin = cos_ref[...], sin_ref[...]
        for head in range(heads):
            lanes = slice(head * depth, (head + 1) * depth)
            a, b = jnp.split(x[:, lanes].astype(jnp.float32), 2, axis=1)
            turned = jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=1)
            out[:, lanes] = turned.astype(out.dtype)

    x, angles = array(row.config["dtype"], tokens, heads * depth), array("f32", tokens, depth // 2)
    return _by_rows(kernel, row.config["block_tokens"], [x, angles, angles], [x])


def _quantized_matmul(row: Row) -> Program:
    config = row.config
    bm, bn, bk = (config[f"block_{side}"] for side in ("batch", "out", "in"))
    m, k, n = -(-config["m"] // bm) * bm, config["k"], config["n"]
    steps = k // bk
    quantizes = config["mode"] == "w8a8"
    caches = quantizes and steps == 1 and n > bn
    sum_type = jnp.int32 if quantizes else jnp.float32

    def kernel(x: Any, w: Any, w_scale: Any, x_most: Any, out: Any, *scratch: Any) -> None:
        def left_operand(is_fresh: bool) -> tuple[Any, Any]:
            if not quantizes:
                return x[...], None
            if not is_fresh:
                return scratch[0][...], scratch[1][...]
            scale = (x_most[...] / 127).T
            pair = (x[...] / scale).astype(jnp.int8), scale.astype(jnp.float32)
            if caches:
                scratch[0][...], scratch[1][...] = pair
            return pair

        def multiply(is_fresh: bool, is_first: bool, is_last: bool) -> None:
            left, x_scale = left_operand(is_fresh)
            total = jnp.einsum("mk,nk->mn", left, w[...], preferred_element_type=sum_type)
            total = total if is_first else total + scratch[0][...]
            if not is_last:
                scratch[0][...] = total
                return
            total *= w_scale[...]
            out[...] = (total * x_scale if quantizes else total).astype(out.dtype)

        tests = (
            pl.program_id(1) == 0 if caches else True,
            pl.program_id(2) == 0 if steps > 1 else True,
            pl.program_id(2) == steps - 1 if steps > 1 else True,
        )
        for case in itertools.product(*([True] if x is True else [True, False] for x in tests)):
            holds = [x == known for x, known in zip(tests, case, strict=True) if x is not True]
            pl.when(functools.reduce(operator.and_, holds, True))(
                functools.partial(multiply, *case)
            )

    def program(x: Any, w: Any, w_scale: Any) -> Any:
        padded = jnp.pad(x, ((0, m - x.shape[0]), (0, 0)))
        return call(padded, w, w_scale, abs(padded).max(axis=1)[None])[: x.shape[0]]

    weights = jax.ShapeDtypeStruct((n, k), jnp.int8)
    operands = (array("bf16", config["m"], k), weights, array("f32", 1, n))
    cache = [pltpu.VMEM((bm, bk), jnp.int8), pltpu.VMEM((bm, 1), jnp.float32)]
    out = array("bf16", m, n)
    call = pl.pallas_call(
        kernel,
        out,
        grid=(m // bm, n // bn, steps),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, step: (i, step)),
            pl.BlockSpec((bn, bk), lambda i, j, step: (j, step)),
            pl.BlockSpec((1, bn), lambda i, j, step: (0, j)),
            pl.BlockSpec((1, bm), lambda i, j, step: (0, i)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, step: (i, j)),
        scratch_shapes=cache if caches else [pltpu.VMEM((bm, bn), sum_type)] * (steps > 1),
    )
    return Program(program, operands, Accounts(2 * m * k * n, size_of(operands, out)))


def _add_one(row: Row) -> Program:
    def kernel(x: Any, out: Any) -> None:
        out[...] = x[...] + 1

    x = _matrix(row)
    return Program(pl.pallas_call(kernel, x), (x,), Accounts(hbm_bytes=2 * size_of(x)))


def _serial_copies(row: Row) -> Program:
    x, copies = _matrix(row), row.config["copies"]

    def kernel(source: Any, _out: Any, buffer: Any, done: Any) -> None:
        for _ in range(copies):
            pltpu.async_copy(source, buffer, done).wait()

    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(kernel, x, in_specs=[_IN_HBM], out_specs=_IN_HBM, scratch_shapes=scratch)
    return Program(call, (x,), Accounts(hbm_bytes=copies * size_of(x)))


def _chains_of_additions(row: Row) -> Program:
    chains, trips = row.config["chains"], row.config.get("trips")

    def kernel(_out: Any, sums: Any, addend_ref: Any) -> None:
        addend = addend_ref[...]

        def add(_: Any, values: list[Any]) -> list[Any]:
            for _ in range(row.config["adds"]):
                values = [jax.lax.add(value, addend) for value in values]
            return values

        values = [sums[chain] for chain in range(chains)]
        values = jax.lax.fori_loop(0, trips, add, values) if trips else add(0, values)
        for chain, value in enumerate(values):
            sums[chain] = value

    scratch = [pltpu.VMEM((chains, 8, 128), jnp.float32), pltpu.VMEM((8, 128), jnp.float32)]
    call = pl.pallas_call(kernel, array("f32", 8, 128), out_specs=_IN_HBM, scratch_shapes=scratch)
    return Program(call, (), Accounts())


BUILDERS = {
    "add": _add,
    "column_sum": _column_sum,
    "layernorm": _layer_norm,
    "residual_rmsnorm": _residual_rms_norm,
    "softmax": _softmax,
    "rope": _rope,
    "tiled_matmul": lambda row: blocked_matmul(row.config),
    "quantized_matmul": _quantized_matmul,
    "add_one": _add_one,
    "serial_dma": _serial_copies,
    "add_chains": _chains_of_additions,
}
