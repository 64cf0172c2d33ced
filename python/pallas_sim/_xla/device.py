"""The figures that XLA's ops are costed with."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

from pallas_sim._xla.graph import NO_DIMENSION, Op, Shape, Tiling


@dataclasses.dataclass(frozen=True)
class Fitted:
    """What `benchmarks.programs.refit` sets. They describe the compiler, and serve every chip."""

    # The share of the chip's sustained HBM rate that a fusion reaches.
    hbm_share: float = 0.922
    mxu_efficiency: float = 1.0
    alu_efficiency: float = 0.999
    # The share of the shorter of two things that the longer does not hide.
    unhidden_vector_work: float = 0.811
    unhidden_preparation: float = 0.994
    unhidden_traffic: float = 0.117
    # A matmul's square window of results takes this share of a fusion's VMEM, in f32.
    window_share: float = 0.197
    # An operand that n windows need is prepared n to this power times.
    repeat_exponent: float = 0.355
    # Cycles, for a fusion's start and end.
    fusion_cycles: float = 491.0
    # Cycles for each register that changes its lanes, and that a convolution's patches fill.
    relayout_cycles: float = 4.92
    patch_cycles: float = 1.37
    # ALU ops for each register of f16, which no TPU computes in.
    f16_unpack_ops: float = 24.2
    f16_pack_ops: float = 25.9


@dataclasses.dataclass(frozen=True)
class Device:
    # By their keys in a chip file.
    figures: Mapping[str, float]
    # The coordinates of the chip of each of the program's devices, and the sides of the slice.
    coordinates: Sequence[Sequence[int]] = ((0, 0, 0),)
    sides: Sequence[int] = (1, 1, 1)
    fitted: Fitted = Fitted()

    @functools.cached_property
    def cores(self) -> int:
        figures = self.figures
        return int(figures["tensor_core.per_chip"]) if figures["tensor_core.megacore"] else 1

    @functools.cached_property
    def per_chip(self) -> int:
        return int(self.figures["tensor_core.per_chip"]) // self.cores

    @functools.cached_property
    def lanes(self) -> int:
        return int(self.figures["tensor_core.lanes"])

    @functools.cached_property
    def sublanes(self) -> int:
        return int(self.figures["tensor_core.sublanes"])

    def per_cycle(self, key: str) -> float:
        """The device's share of a rate that the chip's file gives for each second."""
        return self.figures[key] / self.per_chip / self.figures["clock_hz"]

    @functools.cached_property
    def hbm_bytes_per_cycle(self) -> float:
        sustained = self.per_cycle("hbm_bytes_per_second") * self.figures["dma.hbm_efficiency"]
        return sustained * self.fitted.hbm_share

    @functools.cached_property
    def alu_ops_per_cycle(self) -> float:
        return self.figures["tensor_core.vector_alus"] * self.cores * self.fitted.alu_efficiency

    @functools.cached_property
    def fusion_vmem_bytes(self) -> float:
        """What one fusion has for its windows, on each core."""
        limit = self.figures["tensor_core.default_vmem_limit_bytes"]
        return limit or self.figures["tensor_core.vmem_bytes"] / 2

    @functools.cached_property
    def spare_bytes(self) -> float:
        """The rest of the memory on the chip, in which XLA keeps whole arrays."""
        vmem = self.figures["tensor_core.vmem_bytes"] - self.fusion_vmem_bytes
        return vmem + self.figures["cmem_bytes"] / self.per_chip

    def padded_elements(self, shape: Shape, tiling: Tiling) -> int:
        """An array with few rows gets tiles with few rows."""
        sublane, lane = tiling
        sizes = list(shape)
        if lane != NO_DIMENSION:
            sizes[lane] = round_up(sizes[lane], self.lanes)
        if sublane != NO_DIMENSION:
            rows = sizes[sublane]
            sizes[sublane] = round_up(rows, min(self.sublanes, 1 << (rows - 1).bit_length()))
        return math.prod(sizes)

    def tightest_tiling(self, shape: Shape) -> Tiling:
        """XLA turns an array to save padding. Otherwise it is row-major."""
        if shape not in self._tightest:
            plain = row_major(shape)
            wide = [d for d in reversed(range(len(shape))) if shape[d] > 1]
            others = [(s, lane) for lane in wide for s in wide if s != lane]
            if len(wide) == 1:
                others = [(NO_DIMENSION, wide[0])]
            self._tightest[shape] = min(
                [plain, *others], key=lambda tiling: self.padded_elements(shape, tiling)
            )
        return self._tightest[shape]

    @functools.cached_property
    def _tightest(self) -> dict[Shape, Tiling]:
        return {}

    def tiling_of(self, op: Op) -> Tiling:
        return op.tilings[0] if op.tilings else self.tightest_tiling(op.shape)

    def registers(self, op: Op) -> float:
        """How many its elements fill, at 32 bits each."""
        return self.padded_elements(op.shape, self.tiling_of(op)) / (self.lanes * self.sublanes)

    def size(self, op: Op) -> float:
        """In bytes, with its padding."""
        return self.padded_elements(op.shape, self.tiling_of(op)) * op.bits / 8


def row_major(shape: Shape) -> Tiling:
    rank = len(shape)
    sublane = rank - 2 if rank > 1 and shape[-2] > 1 else NO_DIMENSION
    return sublane, max(rank - 1, NO_DIMENSION)


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
