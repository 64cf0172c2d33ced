"""Lowers the programs of rows that are not in the cache yet."""

import dataclasses
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pallas_sim
from benchmarks.timing import recording
from benchmarks.timing.kernels import corpus, jax_docs, tokamax, tutorial
from benchmarks.timing.program import CannotRebuildError, Program
from benchmarks.timing.rows import Row
from pallas_sim import _engine
from pallas_sim._jax import abridge, target

_BUILDERS = {**tokamax.BUILDERS, **jax_docs.BUILDERS, **corpus.BUILDERS, **tutorial.BUILDERS}
# JAX's caches grow with every program, and a new run clears them.
_ROWS_PER_RUN = 50


class _Spy:
    """A session that notes the kernels that it is given."""

    def __init__(self, session: _engine.Session) -> None:
        self._session = session
        self.calls: dict[int, dict[str, Any]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def register(self, spec: _engine.KernelSpec) -> int:
        # The rows do not say what limit the compiler was given, but their kernels did fit.
        spec.vmem_limit_bytes = self._session.chip().tensor_core.vmem_bytes
        call = self._session.register(spec)
        names = (name for name in dir(spec) if not name.startswith("_") and name != "call_stack")
        self.calls[call] = {name: getattr(spec, name) for name in names}
        return call


def record(rows: Iterable[Row], tokamax_clone: Path | None) -> None:
    tokamax.use_clone(tokamax_clone)
    missing = {recording.path_of(row): row for row in rows if not recording.path_of(row).exists()}

    def setting(row: Row) -> tuple[str, str]:
        return row.chip, recording.topology_of(row)

    ordered = sorted(missing.values(), key=lambda row: (setting(row), row.kernel, row.commit))
    done = itertools.count(1)
    for (chip, topology), alike in itertools.groupby(ordered, setting):
        for batch in itertools.batched(alike, _ROWS_PER_RUN):
            with pallas_sim.simulate(chip, topology=topology, timing_only=True, _no_checks=True):
                spy = _Spy(target.current().session)
                target.current().session = spy  # type: ignore[assignment]
                spy.log_launches()
                for row in batch:
                    recording.save(row, _record(row, spy))
                    print(f"lowered {next(done)} of {len(ordered)}: {row.id}", file=sys.stderr)


def _record(row: Row, spy: _Spy) -> recording.Recording | str:
    try:
        program = _build(row)
        abridge.run(program.function, program.args, {})
    except (ImportError, OSError):
        raise  # It is no fault of the row, and must not be cached.
    except CannotRebuildError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip().partition('\n')[0][:200]}"
    finally:
        launches = spy.take_launches()
    calls = {call: spy.calls[call] for call, *_ in launches}
    return recording.Recording(calls, launches, dataclasses.asdict(program.accounts))


def _build(row: Row) -> Program:
    if row.kernel not in _BUILDERS:
        raise CannotRebuildError("its kernel is not among ours")
    return _BUILDERS[row.kernel](row)
