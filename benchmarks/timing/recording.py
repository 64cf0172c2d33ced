"""Keeps a program's lowered kernels and launches on disk, and times them again without JAX."""

import dataclasses
import hashlib
import json
import os
import pickle
import zlib
from pathlib import Path
from typing import Any

from benchmarks.timing.rows import Row
from pallas_sim import _engine

_VERSION = 1
CACHE = Path(os.environ.get("PALLAS_SIM_TIMING_CACHE", Path(__file__).parents[2] / "build/timing"))


@dataclasses.dataclass(frozen=True)
class Recording:
    # By call: the fields of its KernelSpec.
    calls: dict[int, dict[str, Any]]
    launches: list[Any]
    # The fields of `Accounts`.
    accounts: dict[str, Any]


def topology_of(row: Row) -> str:
    return str(row.config.get("topology", ""))


def path_of(row: Row) -> Path:
    key = json.dumps([_VERSION, row.chip, row.kernel, row.commit, row.config], sort_keys=True)
    return CACHE / "recordings" / hashlib.sha256(key.encode()).hexdigest()[:24]


def save(row: Row, outcome: Recording | str) -> None:
    """`outcome` may be the reason why there is no recording."""
    path = path_of(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(zlib.compress(pickle.dumps(outcome), 1))
    partial.replace(path)


def load(path: Path) -> Recording | str:
    outcome: Recording | str = pickle.loads(zlib.decompress(path.read_bytes()))
    return outcome


class HaltedError(Exception):
    """A launch ended with an error finding."""


def replay(
    recording: Recording, chip: str, topology: str = "", vmem_limit: int = 0
) -> list[dict[str, Any]]:
    """The report's entry for each launch. `chip` is a name, or the path of a chip file."""
    options = _engine.SessionOptions()
    options.chip, options.topology, options.checks = chip, topology, False
    options.engine.timing_only, options.engine.track_undefined = True, False
    options.engine.threads = 1
    session = _engine.open_session(options)
    numbers = {}
    for call, fields in recording.calls.items():
        spec = _engine.KernelSpec()
        for name, value in fields.items():
            setattr(spec, name, value)
        spec.vmem_limit_bytes = vmem_limit or spec.vmem_limit_bytes
        numbers[call] = session.register(spec)
    renumbered: list[Any] = [(numbers[call], *rest) for call, *rest in recording.launches]
    session.replay(renumbered)
    session.finish()
    for finding in json.loads(session.findings_json()):
        if finding["severity"] == "error":
            raise HaltedError(f"{finding['kind']}: {finding['message']}")
    return list(json.loads(session.kernels_json(0)))
