"""The rules of operations on floats that have one right result, for operands that are terms.

The sign and payload of a NaN are not modelled, so nothing that shows them has a rule.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.flags import Rounded
from tosaref.dialects.arith.integer_terms import width_of, without_sign
from tosaref.dialects.arith.on_terms import on_terms
from tosaref.dialects.arith.rounding import Mode
from tosaref.ir import FloatType, Operation, Prepare, Value, element_of
from tosaref.terms import NotModelledError, Terms, floats


def _format(value: Value) -> FloatType:
    element = element_of(value.type)
    assert isinstance(element, FloatType)
    return element


def _strict(rule: Callable[..., Terms]) -> Prepare:
    """The result is poison wherever an operand is."""

    def checked(op: Operation, *operands: Terms) -> Terms:
        if (flags := Rounded.of(op)).fastmath or flags.mode is not Mode.TO_NEAREST_EVEN:
            raise NotModelledError(f"the prover has no rule for {op.spelled} with fast-math flags or a rounding mode")
        result = rule(op, *(x.defined() for x in operands))
        for x in operands:
            result = result.poisoned(x.is_poison())
        return result

    return on_terms(checked)


def exactly(function: Callable[..., Terms], *options: Any) -> Prepare:
    """For a function of the operands, their type and these options."""
    return _strict(lambda op, *operands: function(*operands, _format(op.operands[0]), *options))


def arithmetic(name: Any) -> Prepare:
    return exactly(lambda a, b, type_: floats.arithmetic(name, a, b, type_))


def extreme(greatest: bool) -> Prepare:
    """NaN if either is; -0 is less than +0."""

    def rule(a: Terms, b: Terms, type_: FloatType) -> Terms:
        below = floats.less(a, b, type_) | (floats.equal(a, b, type_) & floats.is_negative(a, type_))
        ordered = below.select(b, a) if greatest else below.select(a, b)
        return floats.is_nan(a, type_).select(a, floats.is_nan(b, type_).select(b, ordered))

    return exactly(rule)


def comparison(predicate: Callable[[Operation], str]) -> Prepare:
    def rule(op: Operation, a: Terms, b: Terms) -> Terms:
        type_, name = _format(op.operands[0]), predicate(op)
        less, equal, greater = floats.less(a, b, type_), floats.equal(a, b, type_), floats.less(b, a, type_)
        unordered = floats.is_nan(a, type_) | floats.is_nan(b, type_)
        whole = {"false": unordered & 0, "true": unordered | 1, "ord": ~unordered, "uno": unordered}
        if name in whole:
            return whole[name]
        relations = {"eq": equal, "gt": greater, "ge": greater | equal, "lt": less, "le": less | equal}
        holds = relations.get(name[1:], less | greater)
        return holds | unordered if name[0] == "u" else holds

    return _strict(rule)


def from_integer(signed: bool) -> Prepare:
    def rule(op: Operation, x: Terms) -> Terms:
        x = without_sign(op, x).wrap(width_of(op), signed)
        return floats.from_integer(x.defined(), _format(op.results[0])).poisoned(x.is_poison())

    return _strict(rule)


def to_integer(signed: bool) -> Prepare:
    def rule(op: Operation, x: Terms) -> Terms:
        type_, width = _format(op.operands[0]), Bits.of(op.results[0].type).width
        whole = floats.to_integer(x, type_)
        return whole.poisoned(floats.is_nan(x, type_) | ~whole.fits(width, signed))

    return _strict(rule)


CONVERSION = _strict(lambda op, x: floats.converted(x, _format(op.operands[0]), _format(op.results[0])))
