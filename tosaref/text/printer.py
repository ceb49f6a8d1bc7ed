"""Prints IR: in custom syntax where a dialect registers it, else in the generic form."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from textwrap import dedent

from tosaref.ir import Attribute, Block, FunctionType, Operation, Region, Registry, Value
from tosaref.ir.sinks import SINK
from tosaref.text.spelling import attribute_text, dictionary_text, quoted

_PLAIN_NAME = re.compile(r"%(?:[0-9]+|[A-Za-z_$.][A-Za-z0-9_$.\-]*)")


def text_of(op: Operation, registry: Registry | None = None) -> str:
    """An operation as MLIR text: in the custom syntax that `registry` has, else in generic form."""
    return Printer(registry).operation(op) + "\n"


class Printer:
    def __init__(self, registry: Registry | None) -> None:
        self.registry = registry
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._labels: dict[Block, str] = {}
        self._numbers = count()

    def value(self, value: Value) -> str:
        """The name of a value: its own, unless it has none or another value has taken it."""
        if value not in self._names:
            self._names[value] = self._free(value.name)
        return self._names[value]

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def arguments(self, values: Iterable[Value]) -> str:
        """`%a: type, %b: type`."""
        return ", ".join(f"{self.value(value)}: {value.type}" for value in values)

    def typed_values(self, values: Collection[Value]) -> str:
        """`%a, %b : type, type`."""
        return f"{self.values(values)} : {', '.join(str(value.type) for value in values)}" if values else ""

    def attribute(self, attribute: Attribute) -> str:
        return attribute_text(attribute)

    def attribute_dict(self, attributes: Mapping[str, Attribute], omit: Collection[str] = ()) -> str:
        """` {name = attribute}` with its leading space, or nothing."""
        shown = {name: value for name, value in attributes.items() if name not in omit}
        return f" {dictionary_text(shown)}" if shown else ""

    def signature(self, op: Operation) -> FunctionType:
        return FunctionType(tuple(value.type for value in op.operands), tuple(value.type for value in op.results))

    def region(self, region: Region, entry_arguments: bool = True) -> str:
        """`{ blocks }`. Without `entry_arguments`, the caller has named those."""
        self._labels.update({block: f"^bb{n}" for n, block in enumerate(region)})
        lines = ["{"]
        for block in region:
            if block is not region[0] or (entry_arguments and (block.arguments or not block.operations)):
                lines.append(
                    self._labels[block] + (f"({self.arguments(block.arguments)}):" if block.arguments else ":")
                )
            lines.extend("  " + self.operation(op).replace("\n", "\n  ") for op in block.operations)
        for block in region:
            defined = (*block.arguments, *(value for op in block.operations for value in op.results))
            self._taken.difference_update(self._names[value].partition("#")[0] for value in defined)
        return "\n".join([*lines, "}"])

    def operation(self, op: Operation) -> str:
        syntax = self.registry.syntax(op.name) if self.registry else None
        write = syntax.write if syntax else None
        results = self._results(op)
        first, newline, rest = (op.unread or "").partition("\n")
        text = first + newline + dedent(rest) or (write and write(self, op)) or self._generic(op)
        return results + text + (f" loc({op.origin})" if op.origin else "")

    def _results(self, op: Operation) -> str:
        if len(op.results) > 1 and "#" in op.results[0].name and not any(v in self._names for v in op.results):
            stem = self._free(op.results[0].name.partition("#")[0])
            self._names.update({value: f"{stem}#{n}" for n, value in enumerate(op.results)})
            return f"{stem}:{len(op.results)} = "
        return f"{self.values(op.results)} = " if op.results else ""

    def _free(self, name: str) -> str:
        while name in self._taken or not _PLAIN_NAME.fullmatch(name):
            name = f"%v{next(self._numbers)}"
        self._taken.add(name)
        return name

    def _generic(self, op: Operation) -> str:
        text = f"{quoted(op.spelled if op.name == SINK else op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{', '.join(self._labels[block] for block in op.successors)}]"
        properties = op.attributes.keys() - op.discardable if op.has_properties else set()
        if properties:
            text += f" <{self.attribute_dict(op.attributes, op.discardable).lstrip()}>"
        if op.regions:
            text += f" ({', '.join(map(self.region, op.regions))})"
        return f"{text}{self.attribute_dict(op.attributes, properties)} : {self.signature(op)}"
