"""The operations at the top of a module, by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosaref.ir import Error, Operation, Registry, Symbol, Value


class Checked(NamedTuple):
    """What verification found in one operation at the top of a module."""

    errors: list[Error]
    unknown: list[Operation]
    notes: dict[str, None]


class Symbols(dict[str, Operation]):
    """A module's functions share one table, so that the work for each does not grow with their number."""

    def __init__(self, module: Operation, registry: Registry | None = None) -> None:
        """A module that is not in canonical form needs its `registry`."""
        super().__init__((op.get("sym_name"), op) for op in module.body.operations if "sym_name" in op.attributes)
        specs = ((op, registry.get(op.name) if registry else op.spec) for op in module.body.operations)
        self.at_load = [op for op, spec in specs if spec and spec.at_load]
        self.checked: dict[Operation, Checked] = {}
        self.homes: dict[Value, Operation] = {}
        """While a function is verified, the operation whose region defines each of its values."""
        self._named: dict[Operation, list[Operation]] = {}

    def reachable(self, functions: Sequence[Operation]) -> list[Operation]:
        """The functions, and the operations at the top of the module that they name, directly or not."""
        found = list(dict.fromkeys((*functions, *self.at_load)))
        seen = set(found)
        for top in found:
            if top not in self._named:
                self._named[top] = [self[name] for name in _names(top) if name in self]
            for target in self._named[top]:
                if target not in seen:
                    seen.add(target)
                    found.append(target)
        return found


def _names(top: Operation) -> Iterator[str]:
    for op in top.walk():
        for key, attribute in op.attributes.items():
            if type(attribute) is Symbol:
                yield attribute.name
            elif type(attribute) is tuple:
                yield from (entry.name.partition("::")[0] for entry in attribute if type(entry) is Symbol)
            elif type(attribute) is str and key != "sym_name":
                yield attribute
