"""Lowers the programs of rows that are not in the cache yet."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pallas_sim
from benchmarks.timing import recording
from benchmarks.timing.kernels import corpus, described, jax_docs, jax_ops, tokamax, tutorial
from benchmarks.timing.program import CannotRebuildError, Program
from benchmarks.timing.rows import Row
from pallas_sim import _engine
from pallas_sim._jax import shape_only, target

_BUILDERS: dict[str, Callable[[Row], Program]] = {
    name: build
    for module in (tokamax, jax_docs, jax_ops, described, corpus, tutorial)
    for name, build in module.BUILDERS.items()
}


class _WithAllOfVmem:
    """A session for kernels that did fit, though their rows do not say under which limit."""

    def __init__(self, session: _engine.Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def register(self, spec: _engine.KernelSpec) -> int:
        spec.vmem_limit_bytes = self._session.chip().tensor_core.vmem_bytes
        return self._session.register(spec)


def record(rows: Iterable[Row], tokamax_clone: Path | None) -> None:
    tokamax.use_clone(tokamax_clone)
    missing = {recording.path_of(row): row for row in rows if not recording.path_of(row).exists()}
    ordered = sorted(missing.values(), key=lambda row: (row.kernel, row.commit))
    for done, row in enumerate(ordered, 1):
        capture = recording.capture_beside(recording.path_of(row))
        capture.parent.mkdir(parents=True, exist_ok=True)
        options = {"topology": recording.topology_of(row), "timing_only": True, "capture": capture}
        with pallas_sim.simulate(row.chip, **options, _no_checks=True):
            target.current().session = _WithAllOfVmem(target.current().session)  # type: ignore[assignment]
            outcome = _run(row)
        recording.save(row, outcome)
        print(f"lowered {done} of {len(ordered)}: {row.id}", file=sys.stderr)


def _run(row: Row) -> dict[str, Any] | str:
    try:
        program = _build(row)
        shape_only.run(program.function, program.args, {})
    except (ImportError, OSError):
        raise  # It is no fault of the row, and must not be cached.
    except CannotRebuildError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip().partition('\n')[0][:200]}"
    return dataclasses.asdict(program.accounts)


def _build(row: Row) -> Program:
    if row.kernel not in _BUILDERS:
        raise CannotRebuildError("its kernel is not among ours")
    return _BUILDERS[row.kernel](row)
