"""Reductions, ARGMAX and ARGMIN, on terms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.shapes import NanMode
from tosaref.dialects.tosa.term_rules import elementwise
from tosaref.dialects.tosa.term_rules.conditions import fitted, integers_only, peak, refuse_if, wrapped
from tosaref.ir import FloatType, Type
from tosaref.terms import Terms, floats


def _slices(x: Terms, axis: int) -> list[Terms]:
    return [x[*(slice(None),) * axis, index : index + 1] for index in range(x.shape[axis])]


def _folded(step: Callable[[Terms, Terms], Terms], x: Terms, axis: int) -> Terms:
    return reduce(step, _slices(x, axis))


def reduce_all(x: Terms, *, axis: int) -> Terms:
    return _folded(elementwise.conjunction, x, axis)


def reduce_any(x: Terms, *, axis: int) -> Terms:
    return _folded(elementwise.disjunction, x, axis)


def reduce_max(x: Terms, *, axis: int, nan_mode: NanMode, plain_compare: bool, out: Type) -> Terms:
    return _folded(partial(elementwise.maximum, nan_mode=nan_mode, plain_compare=plain_compare, out=out), x, axis)


def reduce_min(x: Terms, *, axis: int, nan_mode: NanMode, plain_compare: bool, out: Type) -> Terms:
    return _folded(partial(elementwise.minimum, nan_mode=nan_mode, plain_compare=plain_compare, out=out), x, axis)


def reduce_product(x: Terms, *, axis: int, out: Type) -> Terms:
    integers_only(out)
    return _folded(lambda product, factor: wrapped(product * factor, out), x, axis)


def reduce_sum(x: Terms, *, axis: int, out: Type) -> Terms:
    integers_only(out)
    if may_overflow(peak(x) * x.shape[axis], out):
        return _folded(partial(elementwise.add, out=out), x, axis)
    return x.sum(axis).moved(lambda a: np.expand_dims(a, axis))


def _beats(x: Terms, best: Terms, element: Type, nan_mode: NanMode, least: bool = False) -> Terms:
    lower, higher = (x, best) if least else (best, x)
    if not isinstance(element, FloatType):
        return higher > lower
    wins, loses = (x, best) if nan_mode == "PROPAGATE" else (best, x)
    return floats.less(lower, higher, element) | (floats.is_nan(wins, element) & ~floats.is_nan(loses, element))


def _first_best(x: Terms, axis: int, beats: Callable[[Terms, Terms], Terms], out: Type) -> Terms:
    best, *others = _slices(x, axis)
    index = x.algebra.constant(np.zeros(best.shape, np.int64))
    for position, value in enumerate(others, 1):
        better = beats(value, best)
        best, index = better.select(value, best), better.select(position, index)
    return fitted(index.moved(lambda a: a.squeeze(axis)), out)


def argmax(
    x: Terms, *, axis: int, nan_mode: NanMode, nan_as_minimum: bool, elements: tuple[Type, ...], out: Type
) -> Terms:
    refuse_if(nan_as_minimum and isinstance(elements[0], FloatType), "the NaNs of versions before 1.0")
    return _first_best(x, axis, partial(_beats, element=elements[0], nan_mode=nan_mode), out)


def argmin(x: Terms, *, axis: int, nan_mode: NanMode, elements: tuple[Type, ...], out: Type) -> Terms:
    return _first_best(x, axis, partial(_beats, element=elements[0], nan_mode=nan_mode, least=True), out)
