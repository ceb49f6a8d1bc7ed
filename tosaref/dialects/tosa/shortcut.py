"""Faster ways to an operator's result. The operator's own function stays the definition, and the last resort."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from tosaref.dialects.tosa.operator import keywords_of
from tosaref.ir import Array

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Shortcut:
    function: Callable[..., Array | None]
    least: int

    @cached_property
    def _wanted(self) -> list[str]:
        return list(keywords_of(self.function))

    def applied(self, keywords: Mapping[str, Any]) -> Callable[..., Array | None]:
        return partial(self.function, **{name: keywords[name] for name in self._wanted})


SHORTCUTS: dict[str, list[Shortcut]] = defaultdict(list)
"""For each operator, in the order in which they are tried."""


def shortcut(*names: str, least: int) -> Callable[[Function], Function]:
    """Register a shortcut, to be tried when an operand or the result has at least `least` elements.

    It takes the operands, with floats not widened, and any of the operator's keywords. Two more keywords are `plain`,
    the operator as a function from such operands to its stored result, and `result`, that result's dtype.

    It gives the operator's result, or None. It never reports a failed `REQUIRE`: unless it knows that all hold, it
    gives None or lets `plain` raise, and the operator then runs on the whole operands and names the first bad element.
    """

    def register(function: Function) -> Function:
        for name in names:
            SHORTCUTS[name].append(Shortcut(function, least))
        return function

    return register
