"""Keeps Python's cycle collector from taking half the time of a long program."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**30
_YOUNG = 50_000
"""Objects between collections. It is enough for some small programs to come and go before any is looked at twice."""


@contextmanager
def building() -> Iterator[None]:
    """Put off collections while objects are made that will all stay alive. One that falls due follows after."""
    young, middle, old = gc.get_threshold()
    if old == _NEVER:
        yield
        return
    gc.set_threshold(young and max(young, _YOUNG), middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
