"""Keeps Python's cycle collector from taking half the time of a long program."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30


@contextmanager
def building() -> Iterator[None]:
    """Put off full collections while objects are made that will all stay alive. One that falls due follows after."""
    young, middle, old = gc.get_threshold()
    if old == _NEVER:
        yield
        return
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
