"""A SparseCore kernel sends a tile to the TensorCore's VMEM and returns once its source has been
read. The TensorCore kernel uses the tile before waiting on the semaphore that acknowledges its
arrival."""

# chip: v6e
# devices: 1
# expect: race
import sys

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

BUG = "--bug" in sys.argv
TILE = (16, 128)
OPTIONS = {
    "xla_mosaic_unsafe_allow_multicore_remote_dma": True,
    "xla_msa_enable": False,
    "xla_tpu_vmem_scavenging_mode": "NONE",
}
scalar_mesh = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
tensor_mesh = pltpu.TensorCoreMesh(axis_name="tensorcore", num_cores=1)


def produce(x_hbm, tile, arrived, sent):
    copy = pltpu.async_remote_copy(x_hbm, tile, sent, arrived, {"tensorcore": 0})  # here
    copy.wait_send()


def consume(x_hbm, tile, arrived):
    arrival = pltpu.make_async_copy(x_hbm, tile, arrived)
    if not BUG:
        arrival.wait()
    squares = tile[...] * tile[...]  # here
    if BUG:
        arrival.wait()
    tile[...] = squares


@jax.jit(compiler_options=OPTIONS)
def run(x):
    x_hbm = jax.new_ref(x)
    handover = (pltpu.VMEM(TILE, x.dtype) @ tensor_mesh, pltpu.SemaphoreType.DMA(()) @ tensor_mesh)
    start = pl.kernel(
        produce, out_type=handover, mesh=scalar_mesh, scratch_types=[pltpu.SemaphoreType.DMA(())]
    )
    tile, arrived = start(x_hbm)
    tile = jax.new_ref(tile, memory_space=pltpu.VMEM @ tensor_mesh)
    arrived = jax.new_ref(arrived, memory_space=pltpu.SEMAPHORE @ tensor_mesh)
    pl.kernel(consume, mesh=tensor_mesh)(x_hbm, tile, arrived)
    return jax.freeze(tile)


x = np.random.default_rng(0).integers(0, 1000, TILE, dtype=np.int32)
out = jax.block_until_ready(run(x))
if not BUG:
    np.testing.assert_array_equal(out, x * x)
