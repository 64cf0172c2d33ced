"""Where inputs are tried: in this process, or on the workers of an executor."""

import concurrent.futures
import contextlib
import functools
import os
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from pallas_sim import _jobs
from pallas_sim._errors import UsageError
from pallas_sim._search.bench import Args, Bench, Outcome, open_bench

# Begins an input, and gives the function that waits for its outcome.
type Start = Callable[[Args], Callable[[], Outcome]]

# A worker that hears nothing for this long takes the search to be over.
_IDLE_SECONDS = 20


@contextlib.contextmanager
def in_this_process(fn: Callable[..., Any], options: dict[str, Any]) -> Iterator[Start]:
    with open_bench(fn, options) as bench:
        yield lambda args: functools.partial(bench.run, args)


@contextlib.contextmanager
def on_workers(
    fn: Callable[..., Any],
    options: dict[str, Any],
    executor: concurrent.futures.Executor | None,
    workers: int | None,
) -> Iterator[Start]:
    from pallas_sim._workers import LocalWorkers

    problem = _jobs.pack((fn, _jobs.PortableOptions(options)))
    with LocalWorkers(workers) as local, warnings.catch_warnings():
        # Dask's threads use that module at any time, and Hypothesis blames the strategy.
        warnings.filterwarnings("ignore", "Do not use the `random` module inside strategies")
        pool = _Pool(problem, executor or local, local)
        try:
            yield pool.start
        finally:
            pool.close()


def inputs_under_way(executor: object, workers: int | None) -> int:
    """Each worker has its next input at hand."""
    return 1 if executor is None and workers is None else 2 * (workers or os.cpu_count() or 1)


class _Pool:
    def __init__(
        self,
        problem: bytes,
        executor: concurrent.futures.Executor,
        local: concurrent.futures.Executor,
    ) -> None:
        self._name = uuid.uuid4().hex
        self._problem = problem
        self._executor = executor
        self._local = local
        self._under_way: set[concurrent.futures.Future[Outcome]] = set()

    def start(self, args: Args) -> Callable[[], Outcome]:
        packed = _jobs.pack(args)
        return functools.partial(self._outcome, packed, self._submit(packed))

    def _submit(self, args: bytes) -> concurrent.futures.Future[Outcome]:
        try:
            future = _jobs.submit(self._executor, _try, self._name, self._problem, args)
        except _jobs.LOST:
            self._executor = self._local
            return self._submit(args)
        self._under_way.add(future)
        return future

    def _outcome(
        self, args: bytes, future: concurrent.futures.Future[Outcome], is_alone: bool = False
    ) -> Outcome:
        try:
            concurrent.futures.wait([future])
            self._under_way.remove(future)
            return future.result()
        except UsageError:
            raise
        except _jobs.LOST:
            self._executor = self._local
            return self._outcome(args, self._submit(args))
        except Exception as error:
            if is_alone:
                return Outcome(failure="worker-died", error=f"the worker died: {error}\n")
        # Dask fails every job that a worker had when it died, so each gets a turn alone.
        concurrent.futures.wait(self._under_way)
        return self._outcome(args, self._submit(args), is_alone=True)

    def close(self) -> None:
        for future in self._under_way:
            future.cancel()
        # An executor of threads has opened the run in this process, whose JAX must be restored.
        _resident.leave(self._name)


class _Resident:
    """Keeps a worker's run open from one input to the next, on a thread that owns it."""

    def __init__(self) -> None:
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "pallas-sim search")
        self._cleanup = contextlib.ExitStack()
        self._name = ""
        self._bench: Bench | None = None
        self._idle: threading.Timer | None = None
        # A job that was under way when its search ended must not open the run again.
        self._ended = ""

    def run(self, name: str, problem: bytes, args: bytes) -> Outcome:
        return self._thread.submit(self._run, name, problem, args).result()

    def leave(self, name: str) -> None:
        self._ended = name
        self._thread.submit(self._close).result()

    def _run(self, name: str, problem: bytes, args: bytes) -> Outcome:
        if name == self._ended:
            return Outcome()
        if self._idle is not None:
            self._idle.cancel()
        try:
            if self._bench is None or name != self._name:
                self._close()
                fn, portable = _unpack(problem)
                options = self._cleanup.enter_context(portable.unpacked())
                self._bench = self._cleanup.enter_context(open_bench(fn, options))
                self._name = name
            return self._bench.run(_unpack(args))
        finally:
            self._idle = threading.Timer(_IDLE_SECONDS, self._thread.submit, [self._close])
            self._idle.daemon = True
            self._idle.start()

    def _close(self) -> None:
        if self._idle is not None:
            self._idle.cancel()
        self._bench = None
        self._cleanup.close()


_resident = _Resident()


def _try(name: str, problem: bytes, args: bytes) -> Outcome:
    return _resident.run(name, problem, args)


def _unpack(packed: bytes) -> Any:
    try:
        return pickle.loads(packed)
    except Exception as error:
        raise UsageError(
            f"a worker cannot load the function or its arguments ({error!r}): "
            "it must be able to import their modules"
        ) from None
