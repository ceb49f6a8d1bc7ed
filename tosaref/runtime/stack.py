"""Room on Python's stack for deeply nested programs."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from tosaref.ir import LimitError

_FRAMES = 8_000
"""Several times what the default limit on nesting takes, and few enough not to overflow the C stack."""

_lock = Lock()
_limits: list[int] = []
"""The recursion limit that each current user found. It is the whole process's, so the last to leave restores it."""


@contextmanager
def deep_stack() -> Iterator[None]:
    """Every stage recurses into regions and calls, so each way into tosaref goes through this."""
    with _lock:
        _limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(_limits[0] + _FRAMES if _limits[0] < _FRAMES else _limits[0])
    try:
        yield
    except RecursionError:
        raise LimitError("the program nests deeper than Python's stack allows, whatever --max-nesting is") from None
    finally:
        with _lock:
            found = _limits.pop()
            if not _limits:
                sys.setrecursionlimit(found)
