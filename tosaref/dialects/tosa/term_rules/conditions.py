"""The `REQUIRE` rules as conditions on terms, and the integer types that they speak of.

A proof assumes the conditions of the program before and demands those of the program after, so a rule must state
neither more nor fewer than the specification.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.tosa.context import CURRENT
from tosaref.dialects.tosa.numerics import width_of
from tosaref.ir import FloatType, Type, integer_range
from tosaref.terms import Algebra, NotModelledError, Terms


def require(holds: Terms, *, wraps: bool = False) -> None:
    """A `REQUIRE` rule. `wraps` says that past a waived one, the rule still gives what its operator gives."""
    context = CURRENT.get()
    if not (context and context.machine.settings.allow_unpredictable):
        holds.algebra.require(holds)
    elif not wraps:
        known = holds.known()
        refuse_if(known is None or not np.all(known), "what follows a waived REQUIRE")


def refuse_if(condition: object, what: str) -> None:
    if condition:
        context = CURRENT.get()
        raise NotModelledError(f"a proof does not cover {what}" + (f" in {context.op.spelled}" if context else ""))


def operand_terms(algebra: Algebra, value: Any, element: Type) -> Terms:
    """TOSA gives poison no meaning."""
    x = algebra.lift(value, element)
    poison = x.is_poison().known()
    refuse_if(poison is None or np.any(poison), "an operand that may be poison")
    return x


def integers_only(*types: Type) -> None:
    refuse_if(any(isinstance(type_, FloatType) for type_ in types), "float arithmetic")


def is_signed(type_: Type) -> bool:
    return integer_range(type_)[0] < 0


def within(x: Terms, low: int, high: int) -> Terms:
    return (x >= low) & (x <= high)


def wrapped(x: Terms, type_: Type) -> Terms:
    return x.wrap(width_of(type_), is_signed(type_))


def fitted(x: Terms, type_: Type) -> Terms:
    """An integer that `type_` is required to hold."""
    require(x.fits(width_of(type_), is_signed(type_)), wraps=True)
    return wrapped(x, type_)


def peak(x: Terms) -> int:
    """The greatest magnitude that any element can have."""
    low, high = x.bounds()
    return max(-int(np.min(low)), int(np.max(high)))


def zero_point(value: Terms, element: Type) -> Terms:
    """It is an error for any but an 8-bit integer to have one other than 0."""
    value = value.reshape(())
    if width_of(element) == 8:
        return value
    value.algebra.require(value.eq(0))
    return value.algebra.constant(0)
