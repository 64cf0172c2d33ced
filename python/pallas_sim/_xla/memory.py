"""Where each array lives, and how much of HBM they take at once."""

import collections
import dataclasses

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
            in_hbm.update(used)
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
    for time, fusion in enumerate(fusions):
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
    return Placement({x for x, owner in owners.items() if owner in on_chip}, peak, peak_op)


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
