"""Which kernels to generate."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tosaref.generate.kernels import contractions, elementwise, layout, reductions, transfers, updates, vectors
from tosaref.generate.kernels.builder import Builder, Family
from tosaref.generate.kernels.scalars import ELEMENTS
from tosaref.generate.programs.choices import Choices
from tosaref.generate.programs.elements import OLDEST
from tosaref.ir import UsageError

_FAMILIES = [
    family
    for module in (elementwise, reductions, contractions, layout, updates, vectors, transfers)
    for family in module.FAMILIES
]
OPS = tuple(dict.fromkeys(name for family in _FAMILIES for name in family.ops))
TYPES = ELEMENTS
_FIRST_WITH_ALL_FORMS = 19
"""Dynamic sizes and memrefs are spelled for this release and later ones."""


class Kernels:
    """`ops` defaults to all of `OPS`. `types` limits each operation's first data operand.

    Operands are made by whatever they need, such as constants, `linalg.fill` and masks, whether `ops` has it or not.
    """

    def __init__(self, release: int, ops: Iterable[str] | None = None, types: Iterable[str] | None = None) -> None:
        if release < OLDEST:
            raise UsageError(f"cannot generate programs for release {release}; the oldest is {OLDEST}")
        names, elements = _known(ops, OPS), _known(types, TYPES)
        self.release = release
        # By dialect, since a tensor operation cannot take a vector; then by family, or the many convolutions
        # would crowd out the rest.
        self._dialects: dict[bool, list[tuple[Family, list[str], list[str]]]] = {}
        for family in _FAMILIES:
            present = [name for name, releases in family.ops.items() if name in names and release in releases]
            taken = [element for element in family.elements if element in elements]
            if present and taken:
                rows = self._dialects.setdefault(present[0].startswith("vector."), [])
                rows += [(family, present, taken)] * family.weight
        found = {name for rows in self._dialects.values() for _, present, _ in rows for name in present}
        self.ops = [name for name in OPS if name in found]
        if not self.ops:
            raise UsageError(f"none of the operations {names} takes one of {elements} on release {release}")

    def function(self, choices: Choices, name: str = "main", most_operations: int = 3) -> str:
        rows = choices.pick(list(self._dialects.values()))
        varied, structured = self.release >= _FIRST_WITH_ALL_FORMS, [row for row in rows if row[0].structured]
        on_memrefs = varied and len(structured) * 2 > len(rows) and choices.integer(0, 7) == 7
        dynamic = varied and choices.integer(0, 3) == 3
        builder = Builder(choices, self.release, "memref" if on_memrefs else "tensor", dynamic)
        rows = structured if on_memrefs else rows

        def add_and_go_on() -> bool:
            family, names, elements = choices.pick(rows)
            family.add(builder, choices.pick(names), elements)
            return choices.integer(0, 2) > 0

        for _ in range(most_operations):
            if not choices.group(add_and_go_on):
                break
        return builder.function(name)


def _known(given: Iterable[str] | None, known: Collection[str]) -> list[str]:
    """The names in the table's order, so that a set of them gives the same programs in every process."""
    names = list(known if given is None else given)
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"cannot generate {', '.join(unknown)}; choose from {', '.join(known)}")
    return [name for name in known if name in names]
