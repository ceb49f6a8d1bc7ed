"""Lets long work end in good order when it is told to stop."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def serve_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def on_signals(react: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can have handlers. A signal that is ignored, as under `nohup`, stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if is_main and number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    former = {n: handler for n in numbers if (handler := signal.getsignal(n)) not in (None, signal.SIG_IGN)}
    try:
        for number in former:
            signal.signal(number, lambda number, frame: react())
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
