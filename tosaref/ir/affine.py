"""Affine expressions, maps and sets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Dim:
    position: int

    def __str__(self) -> str:
        return f"d{self.position}"


@dataclass(frozen=True, slots=True)
class Sym:
    position: int

    def __str__(self) -> str:
        return f"s{self.position}"


@dataclass(frozen=True, slots=True)
class Binary:
    """`kind` is +, *, mod, floordiv or ceildiv. As in MLIR, `a - b` is `a + b * -1`."""

    kind: str
    left: AffineExpr
    right: AffineExpr

    def __str__(self) -> str:
        loose = self.kind == "+"
        left = f"({self.left})" if isinstance(self.left, Binary) and not loose else self.left
        grouped = isinstance(self.right, Binary) and (not loose or self.right.kind == "+")
        return f"{left} {self.kind} {f'({self.right})' if grouped else self.right}"


AffineExpr: TypeAlias = int | Dim | Sym | Binary


def leaves(expr: AffineExpr) -> Iterator[int | Dim | Sym]:
    if isinstance(expr, Binary):
        yield from leaves(expr.left)
        yield from leaves(expr.right)
    else:
        yield expr


def _variables(dims: int, symbols: int) -> str:
    names = ", ".join(f"s{n}" for n in range(symbols))
    return f"({', '.join(f'd{n}' for n in range(dims))})" + (f"[{names}]" if symbols else "")


@dataclass(frozen=True, slots=True)
class AffineMap:
    dims: int
    symbols: int
    results: tuple[AffineExpr, ...]

    @staticmethod
    def of(dims: int, positions: Iterable[int]) -> AffineMap:
        """The map that picks these of `dims` dimensions."""
        return AffineMap(dims, 0, tuple(map(Dim, positions)))

    def __str__(self) -> str:
        return f"affine_map<{_variables(self.dims, self.symbols)} -> ({', '.join(map(str, self.results))})>"


@dataclass(frozen=True, slots=True)
class AffineSet:
    """Each constraint is an expression and whether it must equal 0, rather than be at least 0."""

    dims: int
    symbols: int
    constraints: tuple[tuple[AffineExpr, bool], ...]

    def __str__(self) -> str:
        constraints = ", ".join(f"{expr} {'==' if equal else '>='} 0" for expr, equal in self.constraints)
        return f"affine_set<{_variables(self.dims, self.symbols)} : ({constraints})>"
