"""The debugger's words for cores, semaphores, copies and writes."""

import math
from collections.abc import Sequence

import numpy as np

from pallas_sim._debug import arrays, native
from pallas_sim._debug.kernels import place_of
from pallas_sim._debug.places import Episode, Place

_COPIES = {
    native.TransferKind.dma: "copy",
    native.TransferKind.pipeline: "pipeline's copy",
    native.TransferKind.remote: "remote copy",
    native.TransferKind.push: "push stream",
    native.TransferKind.pull: "pull stream",
    native.TransferKind.gather: "gather",
    native.TransferKind.scatter: "scatter",
}


def core_at(core: native.CoreId, grid_step: Sequence[int]) -> str:
    return f"{core}, grid step {tuple(grid_step)}" if grid_step else str(core)


def memory(buffer: native.Buffer) -> str:
    """Such as "HBM of device 1". Each vector subcore has memory of its own."""
    owner = buffer.owner
    is_own = buffer.space in ("VMEM", "SMEM") and (owner.kind or owner.core)
    return f"{buffer.space} of {owner if is_own else f'device {owner.device}'}"


def element(episode: Episode, buffer: native.Buffer, bit: int) -> str:
    index = np.unravel_index(bit // buffer.width, episode.shape_of(buffer))
    return buffer.name + arrays.index_text(index)


def region(episode: Episode, buffer: native.Buffer, extent: native.Extent) -> str:
    """Such as "x[1, 0:8, 0:128]", or a count for what is no slice."""
    if not extent.count:
        return f"nothing of {buffer.name}"
    ends = [np.unravel_index(end, episode.shape_of(buffer)) for end in (extent.first, extent.last)]
    spans = [range(first, last + 1) for first, last in zip(*ends, strict=True)]
    if math.prod(map(len, spans)) == extent.count:
        parts = [s.start if len(s) == 1 else f"{s.start}:{s.stop}" for s in spans]
        return buffer.name + arrays.index_text(parts)
    return f"{extent.count:,} elements of {buffer.name}"


def _copy_at(kind: native.TransferKind, lines: list[tuple[str, int]]) -> str:
    is_pipelines = kind is native.TransferKind.pipeline
    return f"{_COPIES[kind]} at {place_of(lines[:1] if is_pipelines else lines)}"


def writer(episode: Episode, write: native.Write) -> str:
    kind, lines = write.transfer, write.lines
    what = f"store at {place_of(lines)}" if kind is None else _copy_at(kind, lines)
    return f"the {'adding ' * write.adds}{what}, on {core_at(write.core, episode.grid_of(write))}"


def activity(place: Place, core: native.Core) -> str:
    """What a core is doing, and where."""
    statement = place.statement_of(core)
    step = f", grid step {grid}" if (grid := place.grid_of(core)) else ""
    if core.has_ended:
        return "has ended"
    if (awaited := core.awaited) is not None:
        if awaited.name in ("the start of the kernel", "the end of the other cores"):
            return f"waits for {awaited.name}"
        wanted = f"{core.wanted:,}{' bytes' if awaited.counts_bytes else ''}"
        where = place_of(core.waits_at)
        return f"waits at {where}{step} for {wanted} of `{awaited.name}`, which {holds(awaited)}"
    if statement is not None:
        return f"is at {statement.place}{step}"
    return f"is between lines{step}" if core.grid_step else "is in no line of the kernel"


def holds(semaphore: native.Semaphore) -> str:
    coming = f", with {semaphore.under_way:,} on the way" if semaphore.under_way else ""
    unit = " bytes" if semaphore.counts_bytes else ""
    return f"holds {semaphore.holds:,}{unit}{coming}"


def copy(episode: Episode, one: native.Copy) -> str:
    ends = (one.source, one.source_extent), (one.target, one.target_extent)
    return (
        " -> ".join(f"{region(episode, *end)} ({memory(end[0])})" for end in ends)
        + f"\n    the {_copy_at(one.kind, one.lines)}, on {one.issuer}"
        + f"\n    from cycle {one.started_at:,} to {one.written_at:,}, signals `{one.semaphore}`"
    )
