"""The kernels that come with JAX, in `jax.experimental.pallas.ops.tpu`."""

import functools
import importlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.pallas.ops.tpu import flash_attention, matmul, splash_attention
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import ragged_paged_attention
from jax.experimental.pallas.ops.tpu.random import threefry

from benchmarks.timing.program import Accounts, CannotRebuildError, Program, array, size_of
from benchmarks.timing.rows import Row

# Its package gives the module's name to a function.
_megablox = importlib.import_module("jax.experimental.pallas.ops.tpu.megablox.gmm")


def _matmul(row: Row) -> Program:
    m, k, n, bm, bk, bn = (row.config[key] for key in ("m", "k", "n", "bm", "bk", "bn"))
    x, y, out = (array(row.config["dtype"], *shape) for shape in ((m, k), (k, n), (m, n)))
    multiply = functools.partial(matmul.matmul, block_shape=(bm, bn), block_k=bk)
    return Program(multiply, (x, y), Accounts(2 * m * k * n, size_of(x, y, out)))


def _attention_accounts(q: Any, kv: Any, share: float) -> Accounts:
    flops = 4 * size_of(q) / q.dtype.itemsize * kv.shape[-2] * share
    return Accounts(flops, 2 * size_of(q, kv))


def _flash(row: Row) -> Program:
    config = row.config
    x = array(config["dtype"], *(config[key] for key in ("batch", "heads", "s", "d")))
    blocks = {key: value for key, value in config.items() if key.startswith("block")}
    attend = functools.partial(
        flash_attention.flash_attention,
        causal=config["causal"],
        sm_scale=config["d"] ** -0.5,
        block_sizes=flash_attention.BlockSizes(**blocks),
    )
    return Program(attend, (x, x, x), _attention_accounts(x, x, 0.5 if config["causal"] else 1))


def _splash(row: Row) -> Program:
    config = row.config
    heads, length = config["heads"], config["s"]
    if config["mask"] == "causal":
        mask, share = splash_attention.CausalMask((length, length)), 0.5
    elif config["mask"] == "chunked":
        chunk = config["chunk_size"]
        mask = splash_attention.splash_attention_mask.ChunkedCausalMask((length, length), chunk)
        share = chunk / length / 2
    else:
        raise CannotRebuildError(f"its mask is {config['mask']}")
    q = array(config["dtype"], heads, length, config["d"])
    shares_keys = config.get("mqa", False)
    kv = array(config["dtype"], *q.shape[1:]) if shares_keys else q
    make = getattr(splash_attention, f"make_splash_{'mqa' if shares_keys else 'mha'}_single_device")
    blocks = {key: value for key, value in config.items() if key.startswith("block")}

    def attend(q: Any, k: Any, v: Any) -> Any:
        masks = splash_attention.MultiHeadMask([mask] * heads)
        kernel = make(masks, block_sizes=splash_attention.BlockSizes(**blocks))
        return kernel(q * config["d"] ** -0.5, k, v)

    return Program(attend, (q, kv, kv), _attention_accounts(q, kv, share))


def _grouped_matmul(row: Row) -> Program:
    config = row.config
    m, k, n, dtype = (config[key] for key in ("m", "k", "n", "dtype"))
    sizes = np.array(config["group_sizes"], np.int32)
    shapes: tuple[tuple[int, ...], ...]
    if row.kernel == "tgmm":
        multiply, shapes = _megablox.tgmm, ((k, m), (m, n), (len(sizes), k, n))
    else:
        multiply, shapes = _megablox.gmm, ((m, k), (len(sizes), k, n), (m, n))
    lhs, rhs = (array(dtype, *shape) for shape in shapes[:2])
    out = array(config["out_dtype"], *shapes[2])
    options = {"preferred_element_type": out.dtype, "tiling": tuple(config["tiling"])}
    accounts = Accounts(2 * m * k * n, size_of(lhs, rhs, out))
    return Program(functools.partial(multiply, **options), (lhs, rhs, sizes), accounts)


def _page_table(config: dict[str, Any], sequences: int, pages_each: int) -> Any:
    pages = np.arange(max(config["total_pages"], sequences * pages_each)) % config["total_pages"]
    if config["pages"] == "shuffled":
        pages = np.random.default_rng(0).permutation(pages)
    return pages[: sequences * pages_each].reshape(sequences, pages_each).astype(np.int32)


def _paged_accounts(config: dict[str, Any], new_tokens: Any, lengths: Any) -> Accounts:
    token = size_of(array(config["dtype"], 2 * config["kv_heads"], config["d"]))
    scores = np.dot(new_tokens, np.subtract(lengths, np.subtract(new_tokens, 1) / 2))
    return Accounts(float(4 * config["q_heads"] * config["d"] * scores), token * sum(lengths))


def _paged(row: Row) -> Program:
    config = row.config
    dtype, lengths = config["dtype"], config["lengths"]
    q = array(dtype, len(lengths), config["q_heads"], config["d"])
    cache = array(dtype, *(config[key] for key in ("kv_heads", "total_pages", "page_size", "d")))
    table = _page_table(config, len(lengths), config["pages_per_seq"])
    attend = functools.partial(
        paged_attention, pages_per_compute_block=config["pages_per_compute_block"]
    )
    accounts = _paged_accounts(config, np.ones(len(lengths)), lengths)
    return Program(attend, (q, cache, cache, np.array(lengths, np.int32), table), accounts)


def _ragged_paged(row: Row) -> Program:
    config = row.config
    dtype, depth, page = config["dtype"], config["d"], config["page_size"]
    new_tokens, lengths = config["q_lens"], config["kv_lens"]
    q = array(dtype, sum(new_tokens), config["q_heads"], depth)
    cache = array(dtype, config["total_pages"], page, 2 * config["kv_heads"], depth)
    layout = (
        np.array(lengths, np.int32),
        _page_table(config, len(lengths), -(-max(lengths) // page)),
        np.cumulative_sum(new_tokens, include_initial=True, dtype=np.int32),
        np.array([len(lengths)], np.int32),
    )
    blocks = {key: value for key, value in config.items() if key.endswith("per_block")}
    attend = functools.partial(ragged_paged_attention, sm_scale=depth**-0.5, **blocks)
    return Program(attend, (q, cache, *layout), _paged_accounts(config, new_tokens, lengths))


def _threefry(row: Row) -> Program:
    shape, block = tuple(row.config["shape"]), tuple(row.config["block"])
    key = jax.ShapeDtypeStruct((2,), jnp.uint32)
    accounts = Accounts(hbm_bytes=size_of(array("i32", *shape)))
    return Program(lambda x: threefry.threefry_2x32_count(x, shape, shape, block), (key,), accounts)


# vLLM's two are its copies of JAX's.
BUILDERS = {
    "jax_matmul": _matmul,
    "flash": _flash,
    "vllm_flash": _flash,
    "splash": _splash,
    "gmm": _grouped_matmul,
    "vllm_gmm": _grouped_matmul,
    "tgmm": _grouped_matmul,
    "paged": _paged,
    "ragged_paged": _ragged_paged,
    "threefry": _threefry,
}
