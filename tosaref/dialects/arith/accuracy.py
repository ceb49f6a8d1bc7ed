"""What the effect of a scalar operation can state: its rule, and the form in which it follows its operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from tosaref.ir import Exact, Kernel, Operation

FEW_ULPS = 4


@dataclass(frozen=True)
class Ulps:
    """The rule of a function that libraries approximate."""

    count: float = FEW_ULPS
    exponential: bool = False
    """An error in the exponent grows with the logarithm of the result."""
    cancelling: bool = False
    """Its usual expansions subtract numbers near 1, so the error near a root is absolute."""
    cancelling_if_fast: bool = False
    """That holds only of those that `afn` permits."""


@dataclass(frozen=True)
class EitherZero:
    """The rule of a choice that may take either of -0 and +0."""


@dataclass(frozen=True)
class AnyRounding:
    """The rule of an integer result that may be rounded either way. `inexact` tests whether operands need rounding."""

    inexact: Callable[[Operation], Kernel]


Rule = Ulps | EitherZero | AnyRounding


class Algebra(Enum):
    """What reductions and fast-math flags may rearrange."""

    SUM = auto()
    DIFFERENCE = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    FUSED = auto()
    """The product of two operands, plus a third."""
    NARROWING = auto()


class Breaks(Enum):
    """Where the extremes of the result need not lie at the ends of the operands' ranges or at their turns."""

    NOWHERE = auto()
    BETWEEN_INTEGERS = auto()
    EVERYWHERE = auto()
    AT_NEGATIVE_BASES = auto()
    AT_POLES = auto()


@dataclass(frozen=True, kw_only=True)
class Variation:
    """How an elementwise result moves when its operands do."""

    turns: tuple[float, ...] = (0.0, -0.0, 1.0, -1.0)
    """Between these values of a float operand, it is monotone."""
    breaks: Breaks = Breaks.BETWEEN_INTEGERS
    compounds: bool = True
    """If not, it only hands on its operands' latitude."""
    periodic: bool = False
    """It stays within -1 and 1, and moves no faster than its operand."""
    compares: bool = False
    """It turns where its operands meet."""
    selects: bool = False
    """It moves elements as its first operand says."""
    algebra: Algebra | None = None


ZEROS = (0.0, -0.0)
CHOICE = Variation(turns=ZEROS, compounds=False)
CHOOSES = Exact(CHOICE)
MONOTONE = Exact(Variation(turns=ZEROS, compounds=False, breaks=Breaks.NOWHERE))
"""In integer operands too."""
ERRATIC = Exact(Variation(breaks=Breaks.EVERYWHERE))
