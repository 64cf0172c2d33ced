"""The simulator's time for a row, and a roofline's."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.timing import recording
from benchmarks.timing.chips import XLA_EFFICIENCY, ChipFile
from benchmarks.timing.rows import Row

# Wall times include this much on the host: JAX's guide to the SparseCore times `x + 1` at 113 us.
_DISPATCH_SECONDS = 115e-6

_load = functools.lru_cache(maxsize=1024)(recording.load)


def _accounts(row: Row) -> dict[str, Any]:
    recorded = _load(recording.path_of(row))
    assert not isinstance(recorded, str)
    return recorded.accounts


def around_kernels(row: Row, chip: ChipFile) -> float:
    """What the measurement includes beside the kernels: dispatch, and XLA's copies."""
    dispatch = _DISPATCH_SECONDS if row.is_wall_time else 0
    rate = chip.per_device("hbm_bytes_per_second") * chip[XLA_EFFICIENCY]
    return float(dispatch + _accounts(row)["xla_bytes"] / rate)


def _seconds(row: Row, chip: ChipFile, chip_path: str, vmem_limit: int) -> float | str:
    recorded = _load(recording.path_of(row))
    if isinstance(recorded, str):
        return recorded
    try:
        launches = recording.replay(recorded, chip_path, vmem_limit)
    except recording.HaltedError as error:
        return str(error)
    weights = recorded.accounts["weights"] or [1] * len(launches)
    kernels = sum(w * launch["seconds"] for w, launch in zip(weights, launches, strict=True))
    return float(kernels + around_kernels(row, chip))


def simulated(rows: Sequence[Row], chip: ChipFile, vmem_limit: int = 0) -> list[float | str]:
    """For each row, its seconds or the reason why it has none."""
    paths = [recording.path_of(row) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "chip.toml")
        file.write_text(chip.text)
        distinct = dict(zip(paths, rows, strict=True))
        results = {
            path: _seconds(row, chip, str(file), vmem_limit) for path, row in distinct.items()
        }
    return [results[path] for path in paths]


def roofline(row: Row, chip: ChipFile) -> float:
    """The longest of arithmetic, HBM and links at their peaks, and the same time around it."""
    rates = {
        "flops": chip.per_device("matrix.bf16_ops_per_second"),
        "hbm_bytes": chip.per_device("hbm_bytes_per_second"),
        "link_bytes": chip["link_bytes_per_second"],
    }
    longest = max(_accounts(row)[name] / rate for name, rate in rates.items())
    return float(longest + around_kernels(row, chip))
