"""Keeps a capture of each row's program on disk, and times it again without JAX."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from benchmarks.timing.rows import Row
from pallas_sim import _engine, _report

_VERSION = 3
CACHE = Path(os.environ.get("PALLAS_SIM_TIMING_CACHE", Path(__file__).parents[2] / "build/timing"))


@dataclasses.dataclass(frozen=True)
class Recording:
    capture: Path
    # The fields of `Accounts`.
    accounts: dict[str, Any]


def topology_of(row: Row) -> str:
    return str(row.config.get("topology", ""))


def path_of(row: Row) -> Path:
    key = json.dumps([_VERSION, row.chip, row.kernel, row.commit, row.config], sort_keys=True)
    return CACHE / "recordings" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"


def capture_beside(path: Path) -> Path:
    return path.with_suffix(".capture")


def save(row: Row, outcome: dict[str, Any] | str) -> None:
    """`outcome` is the row's accounts, or the reason why its capture is of no use."""
    path = path_of(row)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(outcome))
    partial.replace(path)


def load(path: Path) -> Recording | str:
    outcome = json.loads(path.read_text())
    return outcome if isinstance(outcome, str) else Recording(capture_beside(path), outcome)


class HaltedError(Exception):
    """A launch ended with an error finding."""


@dataclasses.dataclass(frozen=True)
class Replay:
    # The report's entry for each launch.
    launches: list[_report.Record]
    # With XLA's ops, at the cost that they had when the program was lowered.
    program_seconds: float


def replay(recording: Recording, chip: str, vmem_limit: int = 0) -> Replay:
    """`chip` is a name, or the path of a chip file."""
    session = _engine.replay_capture(str(recording.capture), chip, vmem_limit or None)
    for finding in _report.records(session.findings(None).findings):
        # As in `tune`, a candidate that may not fit is set aside.
        if finding["severity"] == "error" or (vmem_limit and finding["kind"] == "memory-exceeded"):
            raise HaltedError(f"{finding['kind']}: {finding['message']}")
    launches = list(_report.launch_records(session.launches(0)))
    return Replay(launches, _report.program_record(session.take_programs()).seconds)
