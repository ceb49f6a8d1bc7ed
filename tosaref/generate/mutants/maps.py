"""Mutations of affine maps and sets."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

from tosaref.generate.mutants.numbers import nearby
from tosaref.generate.mutants.specimen import Specimen
from tosaref.ir import AffineExpr, AffineMap, AffineSet, Attribute, Binary, Dim, Sym

_DIVISIONS = ("mod", "floordiv", "ceildiv")


def _has_map(attribute: Attribute) -> bool:
    if isinstance(attribute, tuple):
        return bool(attribute) and all(isinstance(entry, AffineMap) for entry in attribute)
    return isinstance(attribute, AffineMap | AffineSet)


def other_map(specimen: Specimen) -> str:
    op, name = specimen.site(specimen.free, _has_map)
    old = op.attributes[name]
    if isinstance(old, tuple):
        chosen = specimen.pick(range(len(old)))
        # Parallel iterations must not meet in one element of an output, and a pass may take it to be written whole.
        is_output = chosen >= len(old) - op.get("operandSegmentSizes", (1,))[-1]
        new = _permuted(specimen, old[chosen]) if is_output else _map(specimen, old[chosen])
        op.attributes[name] = (*old[:chosen], new, *old[chosen + 1 :])
    else:
        op.attributes[name] = _map(specimen, old) if isinstance(old, AffineMap) else _set(specimen, old)
    return f"{name} of {op.name}"


def _permuted(specimen: Specimen, old: AffineMap) -> AffineMap:
    results = list(old.results)
    m, n = specimen.pick((m, n) for m, n in combinations(range(len(results)), 2) if results[m] != results[n])
    results[m], results[n] = results[n], results[m]
    return replace(old, results=tuple(results))


def _map(specimen: Specimen, old: AffineMap) -> AffineMap:
    if len(set(old.results)) > 1 and specimen.choices.integer(0, 2) == 0:
        return _permuted(specimen, old)
    results = list(old.results)
    chosen = specimen.pick(range(len(results)))
    results[chosen] = _expression(specimen, results[chosen], old)
    return replace(old, results=tuple(results))


def _set(specimen: Specimen, old: AffineSet) -> AffineSet:
    constraints = list(old.constraints)
    chosen = specimen.pick(range(len(constraints)))
    expr, is_equal = constraints[chosen]
    flips = specimen.choices.integer(0, 3) == 0
    constraints[chosen] = (expr, not is_equal) if flips else (_expression(specimen, expr, old), is_equal)
    return replace(old, constraints=tuple(constraints))


def _expression(specimen: Specimen, old: AffineExpr, home: AffineMap | AffineSet) -> AffineExpr:
    choices = specimen.choices
    if isinstance(old, int):
        return nearby(choices, old)
    if isinstance(old, Binary) and choices.integer(0, 3):
        return _inside(specimen, old, home)
    variables: list[AffineExpr] = [*map(Dim, range(home.dims)), *map(Sym, range(home.symbols))]
    variable = specimen.pick(variables)
    options: tuple[AffineExpr, ...] = (
        Binary("+", old, choices.pick((1, -1, 2))),
        Binary("+", old, variable),
        Binary("*", old, choices.pick((2, 3, -1))),
        Binary("+", Binary("*", old, -1), choices.integer(1, 9)),
        Binary(choices.pick(_DIVISIONS), old, choices.integer(2, 4)),
        variable,
        0,
    )
    return specimen.other(options, old)


def _inside(specimen: Specimen, old: Binary, home: AffineMap | AffineSet) -> Binary:
    """A divisor stays positive, as the dialect requires."""
    side = specimen.choices.integer(0, 2)
    if side == 0:
        return replace(old, left=_expression(specimen, old.left, home))
    if old.kind not in _DIVISIONS:
        return replace(old, right=_expression(specimen, old.right, home))
    if side == 1 and isinstance(old.right, int):
        return replace(old, right=max(1, nearby(specimen.choices, old.right)))
    return replace(old, kind=specimen.other(_DIVISIONS, old.kind))
