"""Which scalar programs and loop nests to generate."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tosaref.generate.loops import accesses, affine, arithmetic, indices, scf
from tosaref.generate.loops.scope import FLOATS, INTEGERS, Family, Scope
from tosaref.generate.programs.choices import Choices
from tosaref.ir import UsageError

OLDEST = 19
_TYPES = INTEGERS + FLOATS
_DATA = ("i32", "i32", "index", "i8", "i64", "f32")
_DEEPEST, _MOST_REGIONS = 3, 4

_OWN: dict[str, Sequence[Family]] = {
    "arith": (*arithmetic.FAMILIES, *arithmetic.SCALAR_FAMILIES),
    "affine": (*affine.FAMILIES, *indices.FAMILIES),
    "scf": scf.FAMILIES,
}
_STATEMENTS = {
    "affine": (*accesses.families("affine", 6), *accesses.families("memref", 1)[1:], *indices.FAMILIES[:2]),
    "scf": (*accesses.families("memref", 3), *indices.FAMILIES[:2], *arithmetic.FAMILIES[:2]),
}
"""What bodies are made of, whatever was asked for."""
DIALECTS = tuple(_OWN)
OPS = {name: dialect for dialect, families in _OWN.items() for family in families for name in family.ops}
"""Each operation that can be asked for, and the one of `DIALECTS` whose programs have it."""


class Loops:
    """Programs of one of `DIALECTS`. `types` limits the data that a program starts with."""

    def __init__(
        self, release: int, dialect: str, ops: Iterable[str] | None = None, types: Collection[str] | None = None
    ) -> None:
        if release < OLDEST:
            raise UsageError(f"cannot generate {dialect} programs for release {release}; the oldest is {OLDEST}")
        own = [name for name in OPS if OPS[name] == dialect]
        names = own if ops is None else list(ops)
        for given, known in ((names, own), (types or (), _TYPES)):
            if unknown := [name for name in given if name not in known]:
                raise UsageError(f"cannot generate {', '.join(unknown)}; choose from {', '.join(known)}")
        self.release, self.dialect = release, dialect
        self._elements = [x for x in (_TYPES if dialect == "arith" or types else _DATA) if x in (types or _TYPES)]
        asked = [replace(family, ops=[name for name in family.ops if name in names]) for family in _OWN[dialect]]
        self._families = [x for x in asked if x.ops and x.since <= release]
        self._first = [x for x in self._families if not set(x.elements).isdisjoint(self._elements)]
        self.ops = [name for name in own if any(name in family.ops for family in self._first)]
        if not self.ops:
            raise UsageError(f"none of the operations {names} takes one of {self._elements} on release {release}")

    def function(self, choices: Choices, name: str = "main") -> str:
        first = _drawn(choices, self._first)
        scope = Scope(choices, self.release, choices.pick([x for x in self._elements if x in first.elements]))
        (self._scalars if self.dialect == "arith" else self._nests)(scope, first)
        return scope.function(name)

    def _scalars(self, scope: Scope, first: Family) -> None:
        """Operations that were not asked for come between, to give ranges to operands and to look at results."""
        lanes = not first.ops[0].startswith("index.") and scope.choices.boolean()
        scope.shape = (scope.choices.pick((64, 64, 1, 3)),) if lanes else ()
        asked = [x for x in self._families if not (lanes and x.ops[0].startswith("index."))]
        element, has_ranges = scope.element, scope.element in INTEGERS and scope.one_in(3)
        for _ in range(2 * has_ranges):
            scope.new(element)
            arithmetic.clamp(scope)
        for _ in range(scope.choices.integer(0, 2)):
            _add(scope, arithmetic.FAMILIES)
        scope.element = scope.element if scope.element in first.elements else element
        _add(scope, [first])
        for _ in range(scope.choices.integer(0, 4)):
            fitting = [x for x in asked if scope.element in x.elements]
            _add(scope, fitting if fitting and not scope.one_in(3) else arithmetic.FAMILIES)
        if has_ranges:
            arithmetic.thresholds(scope)

    def _nests(self, scope: Scope, first: Family) -> None:
        index_ops = {name for family in indices.FAMILIES for name in family.ops}
        loops = [x for x in self._families if x.ops[0] not in index_ops]
        leaves = [*_STATEMENTS[self.dialect], *(x for x in self._families if x not in loops)]
        if first in loops:
            accesses.add_buffers(scope)
        else:
            leaves = [x for x in self._families if x not in loops]

        def statement(body: Scope) -> None:
            has_room = body.depth < _DEEPEST and len(body.opened) < _MOST_REGIONS
            goes_deeper = loops and has_room and body.one_in(2 * body.depth**2 or 1)
            _add(body, loops if goes_deeper and body.buffers else leaves)

        scope.statement = statement
        _add(scope, [first])
        for _ in range(scope.choices.pick((0, 1, 1, 2) if scope.buffers else (1, 2, 3, 4))):
            _add(scope, leaves) if scope.one_in(5) else statement(scope)


def _drawn(choices: Choices, families: Sequence[Family]) -> Family:
    return choices.pick([family for family in families for _ in range(family.weight)])


def _add(scope: Scope, families: Sequence[Family]) -> None:
    family = _drawn(scope.choices, [x for x in families if scope.element in x.elements])
    family.add(scope, scope.choices.pick(family.ops))
