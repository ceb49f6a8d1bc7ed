"""Formulas for affine maps at points where they cannot overflow."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tosaref.dialects.affine.maps import harmless_size, mentioned
from tosaref.ir import AffineExpr, AffineMap, Binary, Dim, Operation, Sym, leaves
from tosaref.ir.formulas import Formula

_MOST_LEAVES = 64
"""Python's parser has a limit on nesting."""
_QUICK_TO_COMPARE = 2**30 - 1
_TEMPLATES = {
    "+": "({} + {})",
    "*": "({} * {})",
    "mod": "({} % {})",
    "floordiv": "({} // {})",
    "ceildiv": "(-(-{} // {}))",
}


def _is_simple(expr: AffineExpr) -> bool:
    """Whether each divisor is a positive constant."""
    if not isinstance(expr, Binary):
        return True
    positive = isinstance(expr.right, int) and expr.right > 0
    return (expr.kind in "+*" or positive) and _is_simple(expr.left) and _is_simple(expr.right)


def _source(expr: AffineExpr, dims: int, first: int) -> str:
    if isinstance(expr, Dim | Sym):
        return f"{{{first + expr.position + (dims if isinstance(expr, Sym) else 0)}}}"
    if isinstance(expr, Binary):
        return _TEMPLATES[expr.kind].format(_source(expr.left, dims, first), _source(expr.right, dims, first))
    return f"({int(expr)})"


def _results(map_: AffineMap, first: int) -> tuple[list[str], str] | None:
    """The source of each result and their guard, if the map's operands start at `first`."""
    if not all(_is_simple(expr) and len(list(leaves(expr))) <= _MOST_LEAVES for expr in map_.results):
        return None
    computed = AffineMap(map_.dims, map_.symbols, tuple(expr for expr in map_.results if isinstance(expr, Binary)))
    if not (size := min(harmless_size(computed), _QUICK_TO_COMPARE)):
        return None
    guard = " and ".join(f"{-size} < {{{first + n}}} < {size}" for n in mentioned(computed))
    return [_source(expr, map_.dims, first) for expr in map_.results], guard or "True"


def chosen(choice: str, map_: AffineMap) -> Formula | None:
    """`choice` is "min" or "max"."""
    if not (found := _results(map_, 0)):
        return None
    results, guard = found
    return Formula(f"{{r}} = {choice if len(results) > 1 else ''}({', '.join(results)})", guard)


def access(
    plain: Callable[[Operation, Sequence[str], str], Formula | None], op: Operation, map_: AffineMap
) -> Formula | None:
    """A load or a store at the results of the map."""
    if not (found := _results(map_, len(op.operands) - map_.dims - map_.symbols)):
        return None
    indices, guard = found
    for n, expr in enumerate(map_.results):
        if isinstance(expr, Binary):
            guard, indices[n] = f"{guard} and (t{n} := {indices[n]}) >= 0", f"t{n}"
    return plain(op, indices, guard)
