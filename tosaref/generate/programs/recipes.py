"""Which programs to generate."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tosaref.generate.programs.builder import Builder
from tosaref.generate.programs.choices import Choices
from tosaref.generate.programs.elements import OLDEST, exists
from tosaref.generate.programs.families import FAMILIES
from tosaref.generate.programs.graphs import Graph
from tosaref.ir import QuantizedType, Type, UsageError


class Recipe:
    """`ops` defaults to the TOSA operators. `types` limits each operation's first data operand."""

    def __init__(self, release: int, ops: Iterable[str] | None = None, types: Iterable[str] | None = None) -> None:
        if release < OLDEST:
            raise UsageError(f"cannot generate programs for release {release}; the oldest is {OLDEST}")
        names = [name for name in FAMILIES if name.startswith("tosa.")]
        if ops is not None:
            names = _known([op if "." in op else f"tosa.{op}" for op in ops], FAMILIES)
        every = {_type_name(element): None for family in FAMILIES.values() for element in family.elements}
        wanted = every if types is None else _known(list(types), every)
        rows = [
            (name, [e for e in FAMILIES[name].elements if _type_name(e) in wanted and exists(e, release, name)])
            for name in names
            if release >= FAMILIES[name].since
        ]
        self.release, self.rows = release, [(name, elements) for name, elements in rows if elements]
        if not self.rows:
            raise UsageError(f"none of the operations {names} takes one of {list(wanted)} on release {release}")

    def graph(self, choices: Choices, most_operations: int = 4) -> Graph:
        builder = Builder(choices, self.release)

        def add_and_go_on() -> bool:
            name, elements = choices.pick(self.rows)
            FAMILIES[name].add(builder, name, elements)
            return choices.boolean()

        for _ in range(most_operations):
            if not choices.group(add_and_go_on):
                break
        return builder.graph


def _type_name(element: Type) -> str:
    return "quantized" if isinstance(element, QuantizedType) else str(element)


def _known(names: list[str], known: Collection[str]) -> list[str]:
    """The names in the table's order, so that a set of them gives the same programs in every process."""
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"cannot generate {', '.join(unknown)}; choose from {', '.join(known)}")
    return [name for name in known if name in names]
