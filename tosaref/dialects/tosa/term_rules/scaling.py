"""The specification's "Precision Scaling", on terms."""

from __future__ import annotations

from tosaref.dialects.tosa.scaling import Bound
from tosaref.dialects.tosa.term_rules.conditions import fitted, require, within
from tosaref.ir import I32
from tosaref.terms import Terms


def half_of(shift: Terms) -> Terms:
    return (shift.algebra.constant(1) << shift) >> 1


def rounded_shift(x: Terms, shift: Terms) -> Terms:
    return (x + half_of(shift)) >> shift


def scaled(value: Terms, multiplier: Terms, shift: Terms, double_round: bool) -> Terms:
    product = value * multiplier
    if double_round:
        product = product + (shift > 31).select((value >= 0).select(2**30, -(2**30)), 0)
    return rounded_shift(product, shift)


def _checked_shift(multiplier: Terms, shift: Terms) -> Terms:
    require(multiplier >= 0, wraps=True)
    require(within(shift, 2, 62))
    return shift.clamp(0, 63)


def apply_scale_32(
    value: Terms, multiplier: Terms, shift: Terms, double_round: bool = False, bound: Bound = "HALF"
) -> Terms:
    """A bound on the value implies that the result fits. To state that too saves a solver from finding it out."""
    shift = _checked_shift(multiplier, shift)
    require(value.fits(32))
    if bound != "RESULT":
        limit = half_of(shift) >> 1 if bound == "QUARTER" else half_of(shift)
        require((value >= -limit) & (value < limit), wraps=True)
    return fitted(scaled(value, multiplier, shift, double_round), I32)


def apply_scale_16(value: Terms, multiplier: Terms, shift: Terms) -> Terms:
    shift = _checked_shift(multiplier, shift)
    require(value.fits(48))
    return fitted(scaled(value, multiplier, shift, False), I32)
