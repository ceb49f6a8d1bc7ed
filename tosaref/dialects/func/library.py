"""Declared functions whose meaning is known by their name."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.dialects.func import runner
from tosaref.ir import Operation
from tosaref.runtime import Kernel, Machine

LIBRARY: dict[str, Callable[[Operation, Machine], Kernel]] = dict(runner.functions())
"""For a function's name, what prepares a call to it. The kernel gives a sequence of results."""
