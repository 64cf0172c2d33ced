"""The simulator's time for a row, and a roofline's."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import recording
from benchmarks.timing.chips import ChipFile
from benchmarks.timing.rows import Row

# Wall times include this much on the host: JAX's guide to the SparseCore times `x + 1` at 113 us.
_DISPATCH_SECONDS = 115e-6


@dataclasses.dataclass(frozen=True)
class Prediction:
    kernels: float
    # What the measurement includes beside them: XLA's ops, and dispatch.
    around: float

    @property
    def seconds(self) -> float:
        return self.kernels + self.around


@functools.lru_cache(maxsize=1 << 16)  # Fits that leave different rows out ask for much the same.
def _replayed(path: Path, chip_text: str, vmem_limit: int) -> tuple[float, float] | str:
    """The seconds of the kernels and of the whole program."""
    recorded = recording.load(path)
    if isinstance(recorded, str):
        return recorded
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(chip_text, file=file, flush=True)
        try:
            replay = recording.replay(recorded, file.name, vmem_limit)
        except recording.HaltedError as error:
            return str(error)
    seconds = [launch["seconds"] for launch in replay.launches]
    weights = recorded.accounts["weights"] or [1] * len(seconds)
    return sum(w * x for w, x in zip(weights, seconds, strict=True)), replay.program_seconds


def predicted(row: Row, chip: ChipFile, vmem_limit: int = 0) -> Prediction | str:
    """Or the reason why the row has no time."""
    replayed = _replayed(recording.path_of(row), chip.text, vmem_limit)
    if isinstance(replayed, str):
        return replayed
    kernels, program = replayed
    xla = program - kernels if row.is_whole_program else 0
    return Prediction(kernels, xla + _DISPATCH_SECONDS * row.is_wall_time)


def simulated(rows: Sequence[Row], chip: ChipFile, vmem_limit: int = 0) -> list[float | str]:
    """For each row, its seconds or the reason why it has none."""
    predictions = (predicted(row, chip, vmem_limit) for row in rows)
    return [x if isinstance(x, str) else x.seconds for x in predictions]


def roofline(row: Row, chip: ChipFile) -> float:
    """The longest of arithmetic, HBM and links at their peaks."""
    recorded = recording.load(recording.path_of(row))
    assert not isinstance(recorded, str)
    rates = {
        "flops": chip.per_device("matrix.bf16_ops_per_second"),
        "hbm_bytes": chip.per_device("hbm_bytes_per_second"),
        "link_bytes": chip["link_bytes_per_second"],
    }
    return float(max(recorded.accounts[name] / rate for name, rate in rates.items()))
