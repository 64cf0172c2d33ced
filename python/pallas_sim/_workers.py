"""Local processes that outlive each other's deaths."""

import concurrent.futures
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

import loky

from pallas_sim import _children, _self_test
from pallas_sim._jax import real_tpu
from pallas_sim._jax.patches import Patches


class WorkerDiedError(RuntimeError):
    """The process that had this task, and no other, ended."""


def _prepare_worker() -> None:
    # Interrupts are the parent's business.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Loading a task imports JAX, before any run has begun.
    real_tpu.hide_libtpu(Patches())


class LocalWorkers(concurrent.futures.Executor):
    """A process pool fails all its tasks when one worker dies, so each worker is a pool of its own.

    They are loky's, which do not run the program's main module again.
    """

    def __init__(self, count: int | None) -> None:
        if "jax" in sys.modules:
            # The workers inherit the verdict, and so do not each test and warn.
            _self_test.require_pass()
        self._threads = concurrent.futures.ThreadPoolExecutor(count or loky.cpu_count())
        self._lock = threading.Lock()
        # By the thread that feeds it.
        self._pools: dict[int, Any] = {}
        self._closed = False

    def submit[T](
        self, fn: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[T]:
        return self._threads.submit(self._call, fn, args, kwargs)

    def _call(self, fn: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise concurrent.futures.CancelledError
            if thread not in self._pools:
                self._pools[thread] = loky.ProcessPoolExecutor(
                    max_workers=1,
                    initializer=_prepare_worker,
                    # Each trial is a run of its own, and no part of one around `tune`.
                    env={"JAX_PLATFORMS": "cpu", _children.VARIABLE: ""},
                )
            future = self._pools[thread].submit(fn, *args, **kwargs)
        try:
            return future.result()
        except concurrent.futures.BrokenExecutor as error:
            with self._lock:
                self._pools.pop(thread, None)
            raise WorkerDiedError(str(error).strip().splitlines()[-1]) from error

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Whatever is still running is of no more use."""
        with self._lock:
            self._closed = True
            pools = list(self._pools.values())
        for pool in pools:
            pool.shutdown(kill_workers=True)
        self._threads.shutdown(wait, cancel_futures=True)
