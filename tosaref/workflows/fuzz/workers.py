"""Where jobs run: in this process, in local ones, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from tosaref.ir import Error, UsageError
from tosaref.workflows.signals import serve_parent

_T = TypeVar("_T")
_CONNECTING_SECONDS = 15
_PARTING_SECONDS = 1.0


class SchedulerLostError(Exception):
    pass


class Workers:
    """One worker, which is this process. A job that is lost with its worker leaves an exception in its future."""

    @property
    def count(self) -> int:
        return 1

    def submit(self, job: Callable[[], _T]) -> Future[_T | str]:
        """The future gives a string in place of a `UsageError`."""
        future: Future[_T | str] = Future()
        try:
            future.set_result(_guarded(job))
        except Exception as error:
            future.set_exception(error)
        return future

    def expect_reachable(self) -> None:
        pass

    def close(self) -> None:
        pass


def _guarded(job: Callable[[], _T]) -> _T | str:
    try:
        return job()
    except Error as error:
        return error.message


class Processes(Workers):
    def __init__(self, count: int) -> None:
        self._count, self._others = count, set(multiprocessing.active_children())
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), serve_parent)

    @property
    def count(self) -> int:
        return self._count

    def submit(self, job: Callable[[], _T]) -> Future[_T | str]:
        try:
            return self._pool.submit(_in_child, job)
        except BrokenExecutor:
            self._pool = self._new_pool()
            return self._pool.submit(_in_child, job)

    def close(self) -> None:
        children = set(multiprocessing.active_children()) - self._others
        self._pool.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.terminate()
        for child in children:
            child.join(_PARTING_SECONDS)
            child.kill()


def _in_child(job: Callable[[], _T]) -> _T | str:
    """A job that is told to stop unwinds first, which kills its compiler and removes its temporary files."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _guarded(job)
    except KeyboardInterrupt:
        os._exit(1)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class Cluster(Workers):
    def __init__(self, address: str, most: int | None) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--scheduler needs Dask; install tosaref with its extra 'dask'") from None
        try:
            self._client: Any = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._executor, self._most = self._client.get_executor(pure=False), most

    @property
    def count(self) -> int:
        """Workers come and go. With none, one job waits for the first."""
        with self._asking():
            threads = max(1, sum(self._client.nthreads().values()))
        return min(threads, self._most or threads)

    def submit(self, job: Callable[[], _T]) -> Future[_T | str]:
        with self._asking():
            future: Future[_T | str] = self._executor.submit(_guarded, job)
        return future

    def expect_reachable(self) -> None:
        if self._client.status != "running":
            raise SchedulerLostError

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Dask has no one exception for a lost scheduler: it depends on how far the client has closed."""
        self.expect_reachable()
        try:
            yield
        except OSError as error:
            raise SchedulerLostError from error
        except Exception:
            self.expect_reachable()
            raise

    def close(self) -> None:
        with suppress(SchedulerLostError), self._asking():
            self._executor.shutdown(wait=False)
        with suppress(OSError):
            self._client.close(timeout=_PARTING_SECONDS)
