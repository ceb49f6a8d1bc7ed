"""The grammar of affine expressions, maps and sets."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.ir import AffineExpr, AffineMap, AffineSet, Binary, Dim, Sym
from tosaref.text.scanner import Scanner


def affine_expression(scanner: Scanner, variable: Callable[[], AffineExpr]) -> AffineExpr:
    """An expression, whose dimensions and symbols `variable` reads."""
    depth = scanner.depth
    expr = _sum(scanner, variable)
    scanner.depth = depth
    return expr


def _sum(scanner: Scanner, variable: Callable[[], AffineExpr]) -> AffineExpr:
    def atom() -> AffineExpr:
        scanner.descend()  # Each operand may deepen the tree, so all of them count until the expression ends.
        if scanner.accept("-"):
            expr = _negated(atom())
        elif scanner.accept("("):
            expr = _sum(scanner, variable)
            scanner.expect(")")
        else:
            expr = _constant(scanner) if scanner.text[scanner.pos : scanner.pos + 1].isdigit() else variable()
        return expr

    def product() -> AffineExpr:
        expr = atom()
        while kind := next(filter(scanner.accept, ("*", "mod", "floordiv", "ceildiv")), None):
            expr = Binary(kind, expr, atom())
        return expr

    total = product()
    while sign := next(filter(scanner.accept, "+-"), None):
        total = Binary("+", total, product() if sign == "+" else _negated(product()))
    return total


def _constant(scanner: Scanner) -> int:
    """2**63 is how the least index is spelled after its minus sign."""
    return _wrapped(scanner.integer(most=2**63))


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _negated(expr: AffineExpr) -> AffineExpr:
    if isinstance(expr, Binary) and expr.kind == "*" and isinstance(expr.right, int):
        return Binary("*", expr.left, _wrapped(-expr.right))
    return _wrapped(-expr) if isinstance(expr, int) else Binary("*", expr, -1)


def _variables(scanner: Scanner) -> tuple[int, int, Callable[[], AffineExpr]]:
    """Read `<(d0)[s0]`. Gives the two counts, and a reader of expressions over them."""
    scanner.expect("<")
    dims = scanner.listed(scanner.word)
    symbols = scanner.listed(scanner.word, "[]") if scanner.peek("[") else []
    names: dict[str, AffineExpr] = {name: Dim(n) for n, name in enumerate(dims)}
    names.update({name: Sym(n) for n, name in enumerate(symbols)})

    def variable() -> AffineExpr:
        start, name = scanner.pos, scanner.word()
        return names.get(name) or scanner.fail(f"'{name}' is neither a dimension nor a symbol here", start)

    return len(dims), len(symbols), lambda: affine_expression(scanner, variable)


def affine_map(scanner: Scanner) -> AffineMap:
    """What follows the keyword `affine_map`."""
    dims, symbols, expression = _variables(scanner)
    scanner.expect("->")
    results = scanner.listed(expression)
    scanner.expect(">")
    return AffineMap(dims, symbols, tuple(results))


def affine_set(scanner: Scanner) -> AffineSet:
    """What follows the keyword `affine_set`."""
    dims, symbols, expression = _variables(scanner)

    def constraint() -> tuple[AffineExpr, bool]:
        left = expression()
        relation = next(filter(scanner.accept, ("==", ">=", "<=")), None) or scanner.fail("expected '==', '>=' or '<='")
        right = expression()
        if relation == "<=":
            left, right = right, left
        return left if right == 0 else Binary("+", left, _negated(right)), relation == "=="

    scanner.expect(":")
    constraints = scanner.listed(constraint)
    scanner.expect(">")
    return AffineSet(dims, symbols, tuple(constraints))
