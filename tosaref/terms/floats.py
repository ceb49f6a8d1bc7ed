"""Terms for floats, which are their bit patterns. Every NaN that is computed has one pattern."""

from __future__ import annotations

import numpy as np

from tosaref.ir import Type
from tosaref.terms.algebra import Algebra, Terms
from tosaref.terms.float_values import FORMATS, SATURATED, Format, encoded, float_values
from tosaref.terms.graph import NotModelledError, Op


def _format(type_: Type) -> Format:
    if str(type_) not in FORMATS:
        raise NotModelledError(f"terms do not model {type_}")
    return FORMATS[str(type_)]


def constant(algebra: Algebra, number: float, type_: Type) -> Terms:
    return algebra.constant(encoded(np.array([float(number)]), _format(type_))[0])


def is_negative(x: Terms, type_: Type) -> Terms:
    """The sign bit."""
    return x > _format(type_).nan


def magnitude(x: Terms, type_: Type) -> Terms:
    return x.wrap(_format(type_).width - 1, signed=False)


def negated(x: Terms, type_: Type) -> Terms:
    return x ^ (_format(type_).nan + 1)


def is_nan(x: Terms, type_: Type) -> Terms:
    return magnitude(x, type_) > _format(type_).greatest


def is_infinite(x: Terms, type_: Type) -> Terms:
    return magnitude(x, type_).eq(_format(type_).greatest) & _format(type_).has_infinity


def _rank(x: Terms, type_: Type) -> Terms:
    size = magnitude(x, type_)
    return is_negative(x, type_).select(-size, size)


def less(a: Terms, b: Terms, type_: Type) -> Terms:
    return (_rank(a, type_) < _rank(b, type_)) & ~(is_nan(a, type_) | is_nan(b, type_))


def equal(a: Terms, b: Terms, type_: Type) -> Terms:
    return _rank(a, type_).eq(_rank(b, type_)) & ~(is_nan(a, type_) | is_nan(b, type_))


def same(a: Terms, b: Terms, type_: Type) -> Terms:
    return a.eq(b) | (is_nan(a, type_) & is_nan(b, type_))


def _apply(what: str, source: Type | None, target: Type | None, *operands: Terms) -> Terms:
    algebra = operands[0].algebra
    graph = algebra.graph
    parameter = what, _format(source) if source else None, _format(target) if target else None
    low, high = (0, 2 ** parameter[2].width - 1) if parameter[2] else (-SATURATED, SATURATED)

    def build(*terms: int) -> int:
        if all(graph.known(term) is not None for term in terms):
            return graph.constant(int(float_values(parameter, *(np.array([graph.low[t]], object) for t in terms))[0]))
        return graph.make((Op.FLOAT, parameter, *(sorted(terms) if what in ("add", "mul") else terms)), low, high)

    return algebra.apply(build, *operands)


def from_integer(x: Terms, type_: Type) -> Terms:
    return _apply("convert", None, type_, x)


def to_integer(x: Terms, type_: Type) -> Terms:
    """Towards zero, and no further from it than `SATURATED`. NaN gives 0."""
    return _apply("trunc", type_, None, x)


def converted(x: Terms, type_: Type, target: Type) -> Terms:
    return _apply("convert", type_, target, x)


def rounded(x: Terms, type_: Type, mode: str) -> Terms:
    """To a whole number: "even", "floor", "ceil" or "trunc"."""
    return _apply(mode, type_, type_, x)


def arithmetic(what: str, a: Terms, b: Terms, type_: Type) -> Terms:
    """One of "add", "sub", "mul" and "div"."""
    return _apply(what, type_, type_, a, b)
