"""The parts that an operand can play, and the values that are legal for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from tosaref.ir.types import IntegerType, storage_of

if TYPE_CHECKING:
    from tosaref.ir.operations import Operation, Value


@dataclass(frozen=True)
class Domain:
    """The values that an operand may take. `distinct` holds along the last axis.

    With `mirrored`, a negative float is brought in by its magnitude. `centre` is the zero point that it will meet.
    """

    low: float = -inf
    high: float = inf
    nonzero: bool = False
    distinct: bool = False
    mirrored: bool = False
    centre: int | None = None

    def __and__(self, other: Domain) -> Domain:
        low, high = max(self.low, other.low), min(self.high, other.high)
        flags = (self.nonzero or other.nonzero, self.distinct or other.distinct, self.mirrored or other.mirrored)
        return Domain(low, high, *flags, other.centre if self.centre is None else self.centre) if low <= high else self


@dataclass(frozen=True)
class Use:
    """`legal` gives the values for which the operation is defined, where those are not all."""

    role: str
    legal: Callable[[Operation, Value], Domain] | None = None


def _shift(op: Operation, value: Value) -> Domain:
    storage = storage_of(value.type)
    return Domain(0, (storage.width if isinstance(storage, IntegerType) else 64) - 1)


DATA = Use("data")
SHIFT = Use("shift", _shift)
DIVISOR = Use("divisor", lambda op, value: Domain(nonzero=True))
SOURCE = Use("source")
"""A tensor that is only read, and for which the kernel also takes the `MemRef` that a loop keeps it in."""
DESTINATION = Use("destination")
"""A tensor of which the result is an updated copy. Given a `MemRef`, the kernel updates that and gives it back."""
