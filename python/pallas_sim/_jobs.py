"""What `tune` and `search` share to send work to an executor, and to show how far it is."""

import concurrent.futures
import contextlib
import io
import marshal
import os
import sys
import tempfile
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pallas_sim import _engine, _options
from pallas_sim._errors import UsageError

# The executor has broken, and the job is not to blame.
LOST = (concurrent.futures.BrokenExecutor, concurrent.futures.CancelledError)


def check_count(name: str, count: object) -> None:
    if count is not None and not (isinstance(count, int) and count >= 1):
        raise UsageError(f"{name} must be a positive integer: {count!r}")


class PortableOptions:
    """The checked options of `simulate`, with the chip file, which a worker may not see."""

    def __init__(self, options: dict[str, Any]) -> None:
        chosen = _options.Options(**options)
        try:
            _engine.open_session(chosen.for_session())
        except ValueError as error:
            raise UsageError(str(error)) from None
        self._options = {**options, "threads": 1}
        self._chip_file = Path(chosen.chip).read_bytes() if chosen.has_chip_file else None

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[dict[str, Any]]:
        options = dict(self._options)
        with tempfile.TemporaryDirectory() as folder:
            if self._chip_file is not None:
                options["chip"] = os.path.join(folder, "chip.toml")
                Path(options["chip"]).write_bytes(self._chip_file)
            yield options


def pack(value: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: object) -> Any:
            """cloudpickle drops the name of a function's file, which findings and rules need."""
            if isinstance(part, types.CodeType):
                return marshal.loads, (marshal.dumps(part),)
            return super().reducer_override(part)

    packed = io.BytesIO()
    try:
        Pickler(packed).dump(value)
    except Exception as error:
        raise UsageError(
            f"cannot send the function and its arguments to a worker ({error}): "
            "make meshes and shardings inside the function"
        ) from error
    return packed.getvalue()


def submit[T](
    executor: concurrent.futures.Executor, job: Callable[..., T], *args: Any
) -> concurrent.futures.Future[T]:
    """Dask answers a call that it has seen from memory, a failure too, so each one gets a name."""
    future = executor.submit(_call, uuid.uuid4().hex, job, *args)
    if not isinstance(future, concurrent.futures.Future):
        raise UsageError(
            "executor must be a concurrent.futures.Executor: "
            "for a Dask client, use its get_executor()"
        )
    return future


def _call[T](_name: str, job: Callable[..., T], *args: Any) -> T:
    return job(*args)


class StatusLine:
    """On a terminal, each text replaces the one before."""

    def __init__(self, shows: bool) -> None:
        self._shows = shows
        self.in_place = sys.stderr.isatty()

    def show(self, text: str, last: bool) -> None:
        if self._shows:
            start, end = ("\r\x1b[K", "\n" if last else "") if self.in_place else ("", "\n")
            print(f"{start}pallas-sim: {text}", end=end, file=sys.stderr, flush=True)
