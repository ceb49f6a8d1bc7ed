"""Faster ways to an operator's result. The operator's own function stays the definition, and the last resort."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tosaref.dialects.tosa.attributes import keywords_of
from tosaref.ir import Array


def is_within(x: Array, low: int, high: int) -> bool:
    """Whether all the integers lie in a closed range. Python goes through a few before NumPy has started."""
    ends = x.ravel().tolist() if x.size <= 32 else [x.min().item(), x.max().item()]
    return bool(low <= min(ends) and max(ends) <= high)


@dataclass(frozen=True)
class Shortcut:
    function: Callable[..., Array | None]
    least: int

    def applied(self, keywords: Mapping[str, Any]) -> Callable[..., Array | None]:
        return partial(self.function, **{name: keywords[name] for name, _, _ in keywords_of(self.function)})


def shortcut(*, least: int) -> Callable[[Callable[..., Array | None]], Shortcut]:
    """Make a shortcut, to be tried when an operand or the result has at least `least` elements.

    It takes the operands, with floats not widened, and any of the operator's keywords. Two more keywords are `plain`,
    the operator as a function from such operands to its stored result, and `result`, that result's dtype.

    It gives the operator's result, or None. It never reports a failed `REQUIRE`: unless it knows that all hold, it
    gives None or lets `plain` raise, and the operator then runs on the whole operands and names the first bad element.
    """
    return partial(Shortcut, least=least)
