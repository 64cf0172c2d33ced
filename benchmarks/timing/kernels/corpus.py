"""Kernels that do what two of SJTU-IFS/pallas-kernel-corpus do."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from benchmarks.timing.program import Accounts, Program, array, size_of
from benchmarks.timing.rows import Row


def _dense_attention(row: Row) -> Program:
    length, depth, block = (row.config[key] for key in ("s", "d", "block_q"))

    def kernel(q: Any, k: Any, v: Any, out: Any) -> None:
        scores = jnp.dot(q[...], k[...].T, preferred_element_type=jnp.float32) / depth**0.5
        weights = jax.nn.softmax(scores)
        out[...] = jnp.dot(weights, v[...], preferred_element_type=jnp.float32).astype(out.dtype)

    x = array("bf16", length, depth)
    part = pl.BlockSpec((block, depth), lambda i: (i, 0))
    whole = pl.BlockSpec(x.shape, lambda i: (0, 0))
    call = pl.pallas_call(
        kernel, x, grid=(length // block,), in_specs=[part, whole, whole], out_specs=part
    )
    accounts = Accounts(4 * length**2 * depth, 4 * size_of(x))
    return Program(call, (x, x, x), accounts)


def _cache_update(row: Row) -> Program:
    """Each step reads a batch of pages into VMEM, and then writes them into the cache."""
    config = row.config
    page, slices, batch = config["page_size"], config["num_slices"], config["num_slices_per_block"]
    token = (config["combined_kv_heads"], config["d"])
    new, cache = (
        array("bf16", config["tokens"], *token),
        array("bf16", config["pages"] * page, *token),
    )
    pages = np.random.default_rng(0).permutation(config["pages"])[:slices]
    table = np.array([pages * page, np.arange(slices) * page, np.full(slices, page)], np.int32)

    def kernel(table: Any, new: Any, _: Any, cache: Any, staged: Any, done: Any) -> None:
        first = pl.program_id(0) * batch
        for outward in (False, True):
            copies = []
            for i in range(batch):
                length = table[2, first + i]
                far = (cache if outward else new).at[pl.ds(table[1 - outward, first + i], length)]
                near = staged.at[i, pl.ds(0, length)]
                copies.append(pltpu.async_copy(*((near, far) if outward else (far, near)), done))
            for copy in copies:
                copy.wait()

    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(slices // batch,),
        in_specs=[anywhere, anywhere],
        out_specs=anywhere,
        scratch_shapes=[pltpu.VMEM((batch, page, *token), new.dtype), pltpu.SemaphoreType.DMA],
    )
    call = pl.pallas_call(kernel, cache, grid_spec=grid, input_output_aliases={2: 0})
    return Program(call, (table, new, cache), Accounts(hbm_bytes=2 * size_of(new)))


BUILDERS = {"small_dense_attention": _dense_attention, "kv_cache_update_sglang": _cache_update}
