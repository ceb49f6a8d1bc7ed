"""Evaluation of affine maps, on single points or on whole arrays of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tosaref.ir import AffineExpr, AffineMap, Dim, Sym, UnpredictableError, UnsupportedError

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
