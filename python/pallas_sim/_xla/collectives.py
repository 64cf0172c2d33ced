"""XLA's collectives on the slice's links, as rings along each axis that a group spans.

The formulas are those of https://jax-ml.github.io/scaling-book/sharding/.
"""

from pallas_sim._xla.device import Device
from pallas_sim._xla.graph import Op

# From this generation on, the SparseCores add for a reduction, and leave the TensorCore free.
_OFFLOADS_REDUCTIONS = 7
# The two devices of a chip are joined by as much as this many links.
_LINKS_WITHIN_CHIP = 6


def runs_beside(op: Op, device: Device) -> bool:
    reduces = op.name in ("all_reduce", "reduce_scatter")
    return not reduces or device.figures["generation"] >= _OFFLOADS_REDUCTIONS


def cycles(op: Op, device: Device) -> float:
    size = sum(map(device.size, op.operands))
    if "pairs" in op.facts:
        hops = max((_hops(device, *pair) for pair in op.facts["pairs"]), default=0)
        # Where every device sends that far, as many transfers share a link.
        sharers = min(hops, len(op.facts["pairs"]))
        return _latency(device, hops) + size * (sharers or 1 / _LINKS_WITHIN_CHIP) / _rate(device)
    group = op.facts["group"]
    count = len(group)
    if count < 2:
        return 0
    lengths = [len(set(axis)) for axis in zip(*(device.coordinates[d] for d in group), strict=True)]
    rings = [
        (length, 2 if length == side and _wraps(device, side) else 1)
        for length, side in zip(lengths, device.sides, strict=True)
        if length > 1
    ]
    chips = len({tuple(device.coordinates[d]) for d in group})
    links = sum(ways for _, ways in rings) * count / chips if rings else _LINKS_WITHIN_CHIP
    steps = sum((length - 1) / ways for length, ways in rings)
    if op.name == "all_to_all":
        # A quarter of all bytes cross the middle of the longest axis, each way.
        longest = max((length / ways for length, ways in rings), default=1 / links)
        return _latency(device, steps) + size * longest / 4 / _rate(device)
    received = size * (count - 1) / (1 if op.name == "all_gather" else count)
    once = _latency(device, steps) + received / links / _rate(device)
    return 2 * once if op.name == "all_reduce" else once


def _rate(device: Device) -> float:
    return device.per_cycle("link_bytes_per_second")


def _latency(device: Device, hops: float) -> float:
    figures = device.figures
    return figures["interconnect.latency"] + hops * figures["interconnect.hop_latency"]


def _wraps(device: Device, side: int) -> bool:
    unit = device.figures["interconnect.wrap_side"]
    if device.figures["interconnect.axes"] == 2:
        return side == unit
    return all(other % unit == 0 for other in device.sides)


def _hops(device: Device, source: int, target: int) -> int:
    ends = zip(device.coordinates[source], device.coordinates[target], device.sides, strict=True)
    return sum(
        min(abs(a - b), side - abs(a - b)) if _wraps(device, side) else abs(a - b)
        for a, b, side in ends
    )
