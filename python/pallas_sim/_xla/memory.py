"""Where each array lives, and how much of HBM they take at once."""

import collections
import dataclasses
import itertools

from pallas_sim._xla.device import Device
from pallas_sim._xla.fusion import Fusion, is_free
from pallas_sim._xla.graph import COLLECTIVES, CONTAINERS, HOLDERS, Op

# XLA keeps the rest of the spare memory for operands that it fetches ahead.
_SHARE_FOR_RESULTS = 0.5
_WORK_ON_HBM = COLLECTIVES | CONTAINERS | HOLDERS | {"kernel", "unknown"}


@dataclasses.dataclass(frozen=True)
class Placement:
    on_chip: set[Op]
    # The most bytes that are in HBM at once, and the op that runs then.
    peak_bytes: float
    peak_op: Op | None
    # For each kernel, the numbers of its operands that it finds in VMEM, and the bytes that XLA
    # reads only to put them there.
    operands_on_chip: dict[Op, set[int]]
    fetched_bytes: dict[Op, float]


def place(
    fusions: list[Fusion], results: list[Op], inner_peaks: dict[Op, float], device: Device
) -> Placement:
    """`inner_peaks` has what each loop and branch needs beside its operands."""
    owners = _owners(fusions)
    last_use: dict[Op, int] = {}
    in_hbm = {owners[result] for result in results}
    for time, fusion in enumerate(fusions):
        used = [owners[array] for array in (*fusion.inputs, *fusion.results)]
        last_use |= dict.fromkeys(used, time)
        if fusion.root.name in _WORK_ON_HBM:
            free = set(_movable_operands(fusion.root, owners, device).values())
            in_hbm.update(array for array in used if array not in free)
    kept = {owners[result] for result in results}
    dying = collections.defaultdict(list)
    for array, time in last_use.items():
        if array not in kept and not array.facts.get("is_borrowed"):
            dying[time].append(array)

    # What a loop or a branch is given belongs to the body around it.
    sizes = {x: 0 if x.facts.get("is_outer") else device.size(x) for x in last_use}
    on_chip: set[Op] = set()
    hbm = peak = sum(size for array, size in sizes.items() if array.name == "parameter")
    room, peak_op = device.spare_bytes * _SHARE_FOR_RESULTS, None
    operands_on_chip: dict[Op, set[int]] = {}
    fetched_bytes: dict[Op, float] = {}
    # What XLA's own ops have read from HBM since the last kernel.
    just_read: dict[Op, float] = {}
    for time, fusion in enumerate(fusions):
        if fusion.root.name == "kernel":
            movable = _movable_operands(fusion.root, owners, device)
            # XLA fetches an operand ahead if its own ops take long enough to hide that.
            hidden = sum(just_read.values())
            early = [x for x in movable.values() if x not in on_chip and device.size(x) <= hidden]
            fetched = _fitting(early, room, device)
            operands_on_chip[fusion.root] = {
                number for number, array in movable.items() if array in on_chip or array in fetched
            }
            fetched_bytes[fusion.root] = sum(device.size(x) for x in fetched if x not in just_read)
            just_read = {}
        elif fusion.root.name not in _WORK_ON_HBM and not is_free(fusion):
            reads = ((owners[x], share) for x, share in fusion.inputs.items())
            just_read |= {x: device.size(x) * share for x, share in reads if x not in on_chip}
        for array in (x for x in fusion.results if owners[x] is x and x.name != "parameter"):
            if array not in in_hbm and sizes[array] <= room:
                on_chip.add(array)
                room -= sizes[array]
            else:
                hbm += sizes[array]
        if (needed := hbm + inner_peaks.get(fusion.root, 0)) > peak or peak_op is None:
            peak, peak_op = max(peak, needed), fusion.root if fusion.root.operands else None
        for array in dying[time]:
            room += sizes[array] if array in on_chip else 0
            hbm -= 0 if array in on_chip else sizes[array]
    shared = {x for x, owner in owners.items() if owner in on_chip}
    return Placement(shared, peak, peak_op, operands_on_chip, fetched_bytes)


def _movable_operands(op: Op, owners: dict[Op, Op], device: Device) -> dict[int, Op]:
    """By number, those of a kernel's that may lie in VMEM beside what the kernel itself takes."""
    if op.name != "kernel":
        return {}
    arrays = {number: owners[op.operands[number]] for number in op.facts["movable"]}
    room = device.figures["tensor_core.vmem_bytes"] - (
        op.facts["vmem_limit"] or device.fusion_vmem_bytes
    )
    fitting = _fitting([x for x in arrays.values() if x.name != "constant"], room, device)
    return {number: array for number, array in arrays.items() if array in fitting}


def _fitting(arrays: list[Op], room: float, device: Device) -> set[Op]:
    """As many as fit, from the smallest on."""
    ordered = sorted(dict.fromkeys(arrays), key=device.size)
    totals = itertools.accumulate(map(device.size, ordered))
    return {array for array, total in zip(ordered, totals, strict=True) if total <= room}


def _owners(fusions: list[Fusion]) -> dict[Op, Op]:
    """For each array, the first one that had its memory."""
    owners = {result: result for fusion in fusions for result in fusion.results}
    for fusion in fusions:
        root = fusion.root
        whole, number = (
            (root.operands[0], root.facts["number"]) if root.name == "part" else (root, 0)
        )
        if number in whole.overwritten and (root.name == "part" or root.bits):
            owners[root] = owners[whole.operands[whole.overwritten[number]]]
        elif root.is_fusible and fusion.inputs and is_free(fusion):
            owners[root] = owners[next(iter(fusion.inputs))]
    return owners
