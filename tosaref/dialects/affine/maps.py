"""Evaluation of affine maps, on single points or on whole arrays of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from tosaref.ir import AffineExpr, AffineMap, Binary, Dim, Sym, UnpredictableError, UnsupportedError, leaves

_Term: TypeAlias = Callable[[Sequence[Any]], Any]

# With a positive divisor, Python's // and % are MLIR's floordiv and mod.
_DIVISIONS: dict[str, Callable[[Any, Any], Any]] = {
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: a // b + (a % b != 0),
}
_OPERATORS = {"+": operator.add, "*": operator.mul, **_DIVISIONS}


def evaluator(map_: AffineMap) -> Callable[..., tuple[Any, ...]]:
    """A function from the dimensions, then the symbols, to the tuple of results.

    Each argument is an int, an int64 scalar or an int64 array. A result has the broadcast shape of the arguments that
    it mentions, so a constant result is an int.
    """
    terms = [_term(expr, map_.dims) for expr in map_.results]
    if len(terms) == 1:
        only = terms[0]
        return lambda *point: (only(point),)
    return lambda *point: tuple([term(point) for term in terms])


def mentioned(map_: AffineMap) -> list[int]:
    """The operands that a map's results depend on. MLIR drops the others, and their poison with them."""
    variables = {leaf for expr in map_.results for leaf in leaves(expr) if isinstance(leaf, Dim | Sym)}
    return sorted(leaf.position + (map_.dims if isinstance(leaf, Sym) else 0) for leaf in variables)


def harmless_size(map_: AffineMap) -> int:
    """No step of the map overflows if the magnitude of each operand is below this. It may be 0."""
    return next((2**n for n in (48, 31, 20, 12, 6) if all(_reach(e, 2**n) < 2**63 for e in map_.results)), 0)


def overflow_test(map_: AffineMap) -> Callable[[Sequence[Any]], Any]:
    """A function from a point to where a step of the map leaves the signed range of an index, or False."""
    safe, positions = harmless_size(map_), mentioned(map_)
    exact = [_exact(expr, map_.dims) for expr in map_.results]

    def in_full(point: Sequence[Any]) -> Any:
        if any(point[position].ndim for position in positions):
            return reduce(operator.or_, (_wrapping(expr, map_.dims, point)[1] for expr in map_.results))
        try:
            for term in exact:
                term(point)
        except OverflowError:
            return np.True_
        return False

    def test(point: Sequence[Any]) -> Any:
        for position in positions:
            x = point[position]
            if not (-safe < x.min(initial=0) and x.max(initial=0) < safe if x.ndim else -safe < int(x) < safe):
                return in_full(point)
        return False

    return test


def _reach(expr: AffineExpr, size: int) -> int:
    """A bound on the magnitude of each step, if no variable's is above `size`."""
    if not isinstance(expr, Binary):
        return max(abs(expr), 1) if isinstance(expr, int) else size
    left, right = _reach(expr.left, size), _reach(expr.right, size)
    return min(max(left, right) if expr.kind in _DIVISIONS else _OPERATORS[expr.kind](left, right), 2**63)


def _exact(expr: AffineExpr, dims: int) -> _Term:
    """The value at a single point, as a Python integer. It raises `OverflowError` if a step does not fit."""
    if not isinstance(expr, Binary):
        leaf = _term(expr, dims)
        return leaf if isinstance(expr, int) else lambda point: int(leaf(point))
    apply, left, right = _OPERATORS[expr.kind], _exact(expr.left, dims), _exact(expr.right, dims)
    if expr.kind in _DIVISIONS:
        return lambda point: apply(left(point), max(right(point), 1))  # Evaluation reports a divisor below 1.

    def step(point: Sequence[Any]) -> Any:
        if -(2**63) <= (value := apply(left(point), right(point))) < 2**63:
            return value
        raise OverflowError

    return step


def _wrapping(expr: AffineExpr, dims: int, point: Sequence[Any]) -> tuple[Any, Any]:
    """The value, wrapped to 64 bits, and where a step on the way to it does not fit."""
    if not isinstance(expr, Binary):
        return np.asarray(_term(expr, dims)(point), np.int64), np.False_
    (left, before), (right, also) = _wrapping(expr.left, dims, point), _wrapping(expr.right, dims, point)
    apply = _OPERATORS[expr.kind]
    if expr.kind in _DIVISIONS:
        return apply(left, np.maximum(right, 1)), before | also  # Evaluation reports a divisor below 1.
    with np.errstate(over="ignore"):
        wrapped = apply(left, right)
    # Wrapping changes a value by a multiple of 2**64, which is far more than rounding to f64 does.
    return wrapped, before | also | (abs(apply(left.astype(np.float64), right) - wrapped) > 2.0**63)


def _term(expr: AffineExpr, dims: int) -> _Term:
    if isinstance(expr, int):
        return lambda point: expr
    if isinstance(expr, Dim):
        return operator.itemgetter(expr.position)
    if isinstance(expr, Sym):
        return operator.itemgetter(dims + expr.position)

    apply, left, constant = _OPERATORS[expr.kind], _term(expr.left, dims), expr.right
    if isinstance(constant, int) and (constant > 0 or expr.kind not in _DIVISIONS):
        if isinstance(expr.left, int):
            folded = (apply(expr.left, constant) + 2**63) % 2**64 - 2**63
            return lambda point: folded
        return lambda point: apply(left(point), constant)
    right = _term(expr.right, dims)
    if expr.kind in _DIVISIONS:
        return lambda point: apply(left(point), _divisor(right(point), expr))
    return lambda point: apply(left(point), right(point))


def _divisor(value: Any, expr: AffineExpr) -> Any:
    least = np.min(value, initial=1)
    if least > 0:
        return value
    if np.any(value == 0):
        raise UnpredictableError(f"the affine expression {expr} divides by zero")
    # MLIR's folder and its lowering to arith give different results here.
    raise UnsupportedError(f"the affine expression {expr} divides by {least}; MLIR defines only positive divisors")
