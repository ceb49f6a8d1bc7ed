"""Worker processes, of which any can be lost with no harm but to the job that it had."""

from __future__ import annotations

import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from multiprocessing.connection import Connection, wait
from typing import Any

from tosaref.ir import Error, InconclusiveError, UsageError
from tosaref.runtime import deep_stack
from tosaref.workflows.signals import serve_parent

MOST_MEMORY = 2 * 10**9
"""Bytes for one worker."""
_TICK = 0.5


@dataclass(frozen=True)
class Job:
    """`work` runs in a worker. Then `done` gets its result, or `lost` the reason that there is none."""

    work: Callable[[], Any]
    done: Callable[[Any], None]
    lost: Callable[[Error], None]
    seconds: float = inf


class _Worker:
    def __init__(self, memory: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, memory), daemon=True)
        self.process.start()
        theirs.close()
        self.deadline = inf

    def end(self) -> None:
        """It unwinds first if it can, which removes its scratch folder."""
        self.process.terminate()
        self.process.join(_TICK)
        self.process.kill()
        self.process.join()
        self.pipe.close()


def work_off(jobs: deque[Job], count: int, memory: int = MOST_MEMORY) -> None:
    """Run the jobs from the left, and any that are added meanwhile."""
    idle: list[_Worker] = []
    busy: dict[_Worker, Job] = {}
    try:
        while jobs or busy:
            while jobs and len(busy) < count:
                worker = idle.pop() if idle else _Worker(memory)
                busy[worker], worker.deadline = jobs.popleft(), inf
                with suppress(OSError):  # Its death shows when it is next read from.
                    worker.pipe.send(busy[worker].work)
            wait([worker.pipe for worker in busy], _TICK)
            for worker, job in list(busy.items()):
                if _is_over(worker, job):
                    del busy[worker]
                    idle += [worker] * (not worker.pipe.closed)
    finally:
        for worker in (*idle, *busy):
            worker.end()


def _is_over(worker: _Worker, job: Job) -> bool:
    try:
        if worker.pipe.poll():
            outcome = worker.pipe.recv()
        elif time.monotonic() < worker.deadline:
            return False
        else:
            worker.end()
            outcome = InconclusiveError(f"it was stopped after {job.seconds:g} s; raise the limit with --timeout")
    except (EOFError, OSError):
        worker.end()
        outcome = InconclusiveError("the worker died: is the machine out of memory?")
    if outcome is None:
        worker.deadline = time.monotonic() + job.seconds
        return False
    (job.lost if isinstance(outcome, Error) else job.done)(outcome)
    return True


def _serve(pipe: Connection, memory: int) -> None:
    """Answers each job twice: with None when its clock may start, and with its outcome."""
    serve_parent()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _limit_memory(memory)
    with suppress(EOFError, OSError, KeyboardInterrupt), deep_stack():
        while True:
            work = pipe.recv()
            pipe.send(None)
            pipe.send(_outcome(work))
    os._exit(0)


def _limit_memory(memory: int) -> None:
    import resource  # Windows lacks it, and gets a clear refusal before a worker starts.

    with suppress(ValueError, OverflowError, OSError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def _outcome(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Error as error:
        return UsageError(error.message)
    except MemoryError:
        return InconclusiveError("it needs more memory than a worker may have, which grows with --max-tensor-bytes")
    except Exception as error:
        return InconclusiveError(f"tosaref failed, which is a bug to report: {error!r}")
