"""Slow kernels of different kinds. Each can also be built as edited after a piece of its advice."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

HBM = pl.BlockSpec(memory_space=pl.ANY)
ROOMY = pltpu.CompilerParams(vmem_limit_bytes=120 << 20)
DMA = pltpu.SemaphoreType.DMA
F32, BF16 = jnp.float32, jnp.bfloat16
Shape = jax.ShapeDtypeStruct


@dataclasses.dataclass(frozen=True)
class Edit:
    """The fields of an entry of a launch's `advice` that say what to do."""

    change: str = ""
    amount: int = 0
    buffers: Sequence[str] = ()
    extra_vmem_bytes: int = 0

    def more_buffers(self, name: str) -> int:
        return self.amount if self.change == "more-buffers" and name in self.buffers else 0

    def factor(self, change: str) -> int:
        return self.amount if self.change == change else 1


@dataclasses.dataclass(frozen=True)
class Case:
    # It takes an Edit, and then the arguments.
    function: Callable[..., jax.Array]
    arguments: tuple[Any, ...]
    # The changes that the function can make.
    edits: tuple[str, ...]
    devices: int = 1


CASES: dict[str, Case] = {}


def case(*arguments: Any, edits: str, devices: int = 1) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        CASES[function.__name__] = Case(function, arguments, tuple(edits.split()), devices)
        return function

    return register


def dot(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.dot(x, y, preferred_element_type=F32)


def fetch_ahead(
    count: int, slots: int, copy: Callable[[Any], Any], use: Callable[..., Any]
) -> None:
    """With one slot, each copy is started and at once awaited."""
    for first in range(slots - 1):
        copy(first).start()

    @pl.loop(0, count)
    def _(i: jax.Array) -> None:
        pl.when(i + slots - 1 < count)(lambda: copy(i + slots - 1).start())
        copy(i).wait()
        use(i)


@case(Shape((32, 1024, 1024), BF16), Shape((1024, 1024), BF16), edits="more-buffers")
def one_buffer(edit: Edit, x: jax.Array, w: jax.Array) -> jax.Array:
    slots = 1 + edit.more_buffers("rows")

    def kernel(x_hbm: Any, w_ref: Any, total: Any, rows: Any, sems: Any) -> None:
        def add(i: jax.Array) -> None:
            total[...] += dot(rows[i % slots], w_ref[...])

        def copy(i: Any) -> Any:
            return pltpu.make_async_copy(x_hbm.at[i], rows.at[i % slots], sems.at[i % slots])

        total[...] = jnp.zeros_like(total)
        fetch_ahead(len(x), slots, copy, add)

    return pl.pallas_call(
        kernel,
        Shape(x.shape[1:], F32),
        in_specs=[HBM, pl.BlockSpec()],
        scratch_shapes=[pltpu.VMEM((slots, *x.shape[1:]), x.dtype), DMA((slots,))],
        compiler_params=ROOMY,
    )(x, w)


@case(Shape((512, 256, 128), F32), edits="more-buffers")
def two_small_buffers(edit: Edit, x: jax.Array) -> jax.Array:
    slots = 2 + edit.more_buffers("pages")

    def kernel(x_hbm: Any, peak: Any, pages: Any, sems: Any) -> None:
        def fold(i: jax.Array) -> None:
            peak[...] = jnp.maximum(peak[...], pages[i % slots])

        def copy(i: Any) -> Any:
            return pltpu.make_async_copy(x_hbm.at[i], pages.at[i % slots], sems.at[i % slots])

        peak[...] = jnp.full_like(peak, -jnp.inf)
        fetch_ahead(len(x), slots, copy, fold)

    scratch = [pltpu.VMEM((slots, *x.shape[1:]), x.dtype), DMA((slots,))]
    return pl.pallas_call(kernel, Shape(x.shape[1:], F32), in_specs=[HBM], scratch_shapes=scratch)(
        x
    )


@case(Shape((16, 8, 128), BF16), Shape((16, 2, 8192, 128), BF16), edits="prefetch")
def drained_prefetch(edit: Edit, q: jax.Array, keys: jax.Array) -> jax.Array:
    heads, chunks = keys.shape[:2]
    across, slots = edit.change == "prefetch", 2 + edit.amount

    def kernel(q_ref: Any, keys_hbm: Any, out: Any, chunk: Any, sems: Any) -> None:
        head = pl.program_id(0)
        end = (heads if across else head + 1) * chunks

        def copy(t: Any) -> Any:
            source = keys_hbm.at[t // chunks, t % chunks]
            return pltpu.make_async_copy(source, chunk.at[t % slots], sems.at[t % slots])

        @pl.when(head == 0 if across else True)
        def _() -> None:
            for first in range(slots - 1):
                copy(head * chunks + first).start()

        out[...] = jnp.zeros_like(out)

        @pl.loop(head * chunks, (head + 1) * chunks)
        def _(t: jax.Array) -> None:
            pl.when(t + slots - 1 < end)(lambda: copy(t + slots - 1).start())
            copy(t).wait()
            scores = jnp.einsum(
                "qd,kd->qk", q_ref[...], chunk[t % slots], preferred_element_type=F32
            )
            out[...] += dot(jnp.tanh(scores).astype(BF16), chunk[t % slots])

    block = pl.BlockSpec((None, *q.shape[1:]), lambda head: (head, 0, 0))
    return pl.pallas_call(
        kernel,
        Shape(q.shape, F32),
        grid=(heads,),
        in_specs=[block, HBM],
        out_specs=block,
        scratch_shapes=[pltpu.VMEM((slots, *keys.shape[2:]), BF16), DMA((slots,))],
    )(q, keys)


@case(Shape((512, 1024), BF16), Shape((1024, 1024), BF16), edits="more-buffers wait-later")
def awaited_write_back(edit: Edit, x: jax.Array, w: jax.Array) -> jax.Array:
    count, slots = 32, 1 + edit.more_buffers("staged")

    def kernel(x_ref: Any, w_ref: Any, out_hbm: Any, staged: Any, sems: Any) -> None:
        def copy(i: Any) -> Any:
            return pltpu.make_async_copy(staged.at[i % slots], out_hbm.at[i], sems.at[i % slots])

        @pl.loop(0, count)
        def _(i: jax.Array) -> None:
            if edit.change:
                pl.when(i >= slots)(lambda: copy(i - slots).wait())
            staged[i % slots] = dot(x_ref[...], w_ref[...]) * i.astype(F32)
            copy(i).start()
            if not edit.change:
                copy(i).wait()

        for last in range(count - slots, count) if edit.change else ():
            copy(last).wait()

    return pl.pallas_call(
        kernel,
        Shape((count, len(x), w.shape[1]), F32),
        out_specs=HBM,
        scratch_shapes=[pltpu.VMEM((slots, len(x), w.shape[1]), F32), DMA((slots,))],
        compiler_params=ROOMY,
    )(x, w)


@case(Shape((64, 512, 512), F32), edits="more-buffers")
def update_in_place(edit: Edit, x: jax.Array) -> jax.Array:
    slots, count = 1 + edit.extra_vmem_bytes // (x.nbytes // len(x)), len(x)
    # The buffers that are not for fetching ahead let a write-back end so many turns late.
    ahead = edit.more_buffers("block")
    turns = slots - 1 - ahead

    def kernel(x_hbm: Any, out_hbm: Any, block: Any, sems: Any) -> None:
        def fetch(i: Any) -> Any:
            return pltpu.make_async_copy(x_hbm.at[i], block.at[i % slots], sems.at[i % slots])

        def store(i: Any) -> Any:
            return pltpu.make_async_copy(block.at[i % slots], out_hbm.at[i], sems.at[i % slots])

        def update(i: jax.Array) -> None:
            block[i % slots] = jnp.tanh(jnp.exp(block[i % slots]))
            store(i).start()
            pl.when(i >= turns)(lambda: store(i - turns).wait())

        fetch_ahead(count, 1 + ahead, fetch, update)
        for last in range(count - turns, count):
            store(last).wait()

    scratch = [pltpu.VMEM((slots, *x.shape[1:]), F32), DMA((slots,))]
    out = Shape(x.shape, F32)
    return pl.pallas_call(kernel, out, in_specs=[HBM], out_specs=HBM, scratch_shapes=scratch)(x)


@case(*[Shape((64, 128), F32)] * 6, edits="start-earlier wait-later")
def copies_in_turn(edit: Edit, *tables: jax.Array) -> jax.Array:
    def kernel(sources: Any, out: Any, held: Any, sems: Any) -> None:
        copies = [
            pltpu.make_async_copy(source, held.at[i], sems.at[i])
            for i, source in enumerate(sources)
        ]
        for copy in copies:
            copy.start()
            if not edit.change:
                copy.wait()
        for copy in copies if edit.change else ():
            copy.wait()
        out[...] = held[...].sum(0)

    scratch = [pltpu.VMEM((len(tables), *tables[0].shape), F32), DMA((len(tables),))]
    out, specs = Shape(tables[0].shape, F32), [[HBM] * len(tables)]
    return pl.pallas_call(kernel, out, in_specs=specs, scratch_shapes=scratch)(list(tables))


@case(Shape((4096, 8, 128), F32), edits="start-earlier wait-later")
def row_by_row_gather(edit: Edit, table: jax.Array) -> jax.Array:
    steps, rows = 8, 64

    def kernel(ids: Any, table_hbm: Any, out: Any, found: Any, sem: Any) -> None:
        first = pl.program_id(0) * rows

        def copy(i: jax.Array) -> Any:
            return pltpu.make_async_copy(table_hbm.at[ids[first + i]], found.at[i], sem)

        @pl.loop(0, rows)
        def _(i: jax.Array) -> None:
            copy(i).start()
            if not edit.change:
                copy(i).wait()

        if edit.change:
            pl.loop(0, rows)(lambda i: copy(i).wait())
        out[...] = found[...] * 2

    spec = pltpu.PrefetchScalarGridSpec(
        1,
        (steps,),
        [HBM],
        pl.BlockSpec((rows, 8, 128), lambda step, _: (step, 0, 0)),
        [pltpu.VMEM((rows, 8, 128), F32), DMA],
    )
    ids = jnp.arange(steps * rows) * 37 % len(table)
    return pl.pallas_call(kernel, Shape((steps * rows, 8, 128), F32), grid_spec=spec)(ids, table)


@case(Shape((16384, 1024), BF16), Shape((1024, 1024), BF16), edits="more-buffers")
def unbuffered_block_spec(edit: Edit, x: jax.Array, w: jax.Array) -> jax.Array:
    def kernel(x_ref: Any, w_ref: Any, out: Any) -> None:
        out[...] = dot(x_ref[...], w_ref[...]).astype(BF16)

    def rows(name: str) -> pl.BlockSpec:
        mode = pl.Buffered(1 + edit.more_buffers(name))
        return pl.BlockSpec((1024, 1024), lambda i: (i, 0), pipeline_mode=mode)

    return pl.pallas_call(
        kernel,
        Shape(x.shape, BF16),
        grid=(len(x) // 1024,),
        in_specs=[rows("x_ref"), pl.BlockSpec(w.shape, lambda _: (0, 0))],
        out_specs=rows("out"),
    )(x, w)


@case(Shape((8192, 512), F32), Shape((8192, 512), F32), edits="larger-blocks")
def small_blocks(edit: Edit, x: jax.Array, y: jax.Array) -> jax.Array:
    def kernel(x_ref: Any, y_ref: Any, out: Any) -> None:
        out[...] = x_ref[...] * 2 + y_ref[...]

    rows = 32 * edit.factor("larger-blocks")
    block = pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
    return pl.pallas_call(
        kernel, Shape(x.shape, F32), grid=(len(x) // rows,), in_specs=[block] * 2, out_specs=block
    )(x, y)


@case(Shape((1024, 4096), BF16), Shape((4096, 1024), BF16), edits="larger-blocks")
def matmul_in_small_tiles(edit: Edit, x: jax.Array, y: jax.Array) -> jax.Array:
    def kernel(x_ref: Any, y_ref: Any, out: Any) -> None:
        @pl.when(pl.program_id(2) == 0)
        def _() -> None:
            out[...] = jnp.zeros_like(out)

        out[...] += dot(x_ref[...], y_ref[...])

    side, depth = 512, 128 * edit.factor("larger-blocks")
    return pl.pallas_call(
        kernel,
        Shape((len(x), y.shape[1]), F32),
        grid=(len(x) // side, y.shape[1] // side, len(y) // depth),
        in_specs=[
            pl.BlockSpec((side, depth), lambda i, j, k: (i, k)),
            pl.BlockSpec((depth, side), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((side, side), lambda i, j, k: (i, j)),
    )(x, y)


@case(Shape((16384, 256), F32), edits="more-buffers")
def shallow_emit_pipeline(edit: Edit, x: jax.Array) -> jax.Array:
    def kernel(x_hbm: Any, total: Any) -> None:
        def add(_: Any, block: Any) -> None:
            total[...] += block[...]

        total[...] = jnp.zeros_like(total)
        mode = pl.Buffered(2 + edit.more_buffers("blocks(x_hbm)"))
        spec = pl.BlockSpec(total.shape, lambda i: (i, 0), pipeline_mode=mode)
        pltpu.emit_pipeline(add, grid=(len(x) // 128,), in_specs=[spec], _explicit_indices=True)(
            x_hbm
        )

    return pl.pallas_call(kernel, Shape((128, x.shape[1]), F32), in_specs=[HBM])(x)


@case(Shape((8192, 1024), BF16), Shape((1024, 2048), BF16), edits="fetch-once")
def refetched_weights(edit: Edit, x: jax.Array, w: jax.Array) -> jax.Array:
    def kernel(x_ref: Any, w_hbm: Any, out: Any, weights: Any) -> None:
        is_needed = pl.program_id(0) == 0 if edit.change else True
        pl.when(is_needed)(lambda: pltpu.sync_copy(w_hbm, weights))
        out[...] = dot(x_ref[...], weights[...]).astype(BF16)

    return pl.pallas_call(
        kernel,
        Shape((len(x), w.shape[1]), BF16),
        grid=(len(x) // 256,),
        in_specs=[pl.BlockSpec((256, x.shape[1]), lambda i: (i, 0)), HBM],
        out_specs=pl.BlockSpec((256, w.shape[1]), lambda i: (i, 0)),
        scratch_shapes=[pltpu.VMEM(w.shape, BF16)],
    )(x, w)


@case(Shape((2048, 1024), BF16), Shape((1024, 4096), BF16), edits="wait-later", devices=4)
def ring_without_overlap(edit: Edit, x: jax.Array, w: jax.Array) -> jax.Array:
    size = jax.device_count()

    def kernel(x_ref: Any, w_ref: Any, total: Any, shards: Any, sent: Any, arrived: Any) -> None:
        right = {"ring": (jax.lax.axis_index("ring") + 1) % size}
        shards[0] = x_ref[...]
        total[...] = jnp.zeros_like(total)
        for step in range(size - 1):
            copy = pltpu.make_async_remote_copy(
                shards.at[step], shards.at[step + 1], sent, arrived.at[step], right
            )
            copy.start()
            if not edit.change:
                copy.wait()
            total[...] += dot(shards[step], w_ref[...])
            if edit.change:
                copy.wait()
        total[...] += dot(shards[size - 1], w_ref[...])

    shard = (len(x) // size, x.shape[1])
    call = pl.pallas_call(
        kernel,
        Shape((shard[0], w.shape[1]), F32),
        scratch_shapes=[pltpu.VMEM((size, *shard), BF16), DMA, DMA((size,))],
        compiler_params=ROOMY,
    )
    mesh = jax.make_mesh((size,), ("ring",), (jax.sharding.AxisType.Auto,))
    specs = jax.P("ring"), jax.P()
    return jax.shard_map(call, mesh=mesh, in_specs=specs, out_specs=specs[0], check_vma=False)(x, w)


@case(Shape((4096, 128), F32), edits="unroll")
def short_loop_body(edit: Edit, x: jax.Array) -> jax.Array:
    def kernel(x_ref: Any, out: Any) -> None:
        def add(i: jax.Array, total: jax.Array) -> jax.Array:
            rows = x_ref[pl.ds(pl.multiple_of(8 * i, 8), 8)]
            return total + jnp.exp(rows - rows.max(1, keepdims=True))

        unroll = edit.factor("unroll")
        out[...] = jax.lax.fori_loop(0, len(x) // 8, add, jnp.zeros(out.shape), unroll=unroll)

    return pl.pallas_call(kernel, Shape((8, 128), F32))(x)


@case(Shape((1024, 512), F32), Shape((1024,), F32), edits="no-relayout")
def row_used_as_column(edit: Edit, x: jax.Array, scales: jax.Array) -> jax.Array:
    def kernel(x_ref: Any, scales_ref: Any, out: Any) -> None:
        out[...] = x_ref[...]

        @pl.loop(0, 64)
        def _(_: jax.Array) -> None:
            out[:, :128] *= scales_ref[...].reshape(-1, 1)

    shape = (-1, 1) if edit.change else (1, -1)
    return pl.pallas_call(kernel, Shape(x.shape, F32))(x, scales.reshape(shape))


def on_subcores(kernel: Callable[..., None], out: Any, *scratch: Any) -> Any:
    """The kernel gets its subcore's number as `worker`."""

    @functools.wraps(kernel)
    def numbered(*refs: Any) -> None:
        kernel(*refs, worker=jax.lax.axis_index(("core", "subcore")))

    mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore")
    return pl.kernel(numbered, out_type=out, mesh=mesh, scratch_types=scratch)


@case(Shape((32, 128, 128), F32), edits="more-buffers")
def sparse_core_stream(edit: Edit, x: jax.Array) -> jax.Array:
    slots, lanes = 1 + edit.more_buffers("rows"), pltpu.get_tpu_info().sparse_core.num_lanes

    def kernel(x_hbm: Any, out_hbm: Any, rows: Any, total: Any, sems: Any, *, worker: Any) -> None:
        def copy(i: Any) -> Any:
            slot = i % slots
            return pltpu.make_async_copy(x_hbm.at[worker, i], rows.at[slot], sems.at[slot])

        def add(i: jax.Array) -> None:
            for column in range(0, x.shape[2], lanes):
                total[pl.ds(column, lanes)] += rows[i % slots, pl.ds(column, lanes)]

        pltpu.sync_copy(x_hbm.at[worker, 0], total)
        fetch_ahead(x.shape[1], slots, copy, add)
        pltpu.sync_copy(total, out_hbm.at[worker])

    scratch = pltpu.VMEM((slots, x.shape[2]), F32), pltpu.VMEM(x.shape[2:], F32), DMA((slots,))
    return on_subcores(kernel, Shape((len(x), x.shape[2]), F32), *scratch)(x)
