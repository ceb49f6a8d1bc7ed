"""A module under mutation, and the places in it that can change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tosaref.files.functions import is_function
from tosaref.generate.programs import Choices
from tosaref.ir import Attribute, Block, FunctionType, Operation, Value

_T = TypeVar("_T")
_STRUCTURAL = ("operandSegmentSizes", "resultSegmentSizes", "static_output_shape")
"""These only repeat what the operands and types say."""
_WITH_OWN_BODY = ("linalg.generic", "linalg.map", "linalg.reduce")


class NoSiteError(Exception):
    """The program has nothing that this mutation could change."""


@dataclass(frozen=True)
class Statement:
    """An operation, with the values that it could use."""

    op: Operation
    block: Block
    visible: tuple[Value, ...]


@dataclass(frozen=True)
class Specimen:
    module: Operation
    entry: str
    choices: Choices

    @staticmethod
    def of(module: Operation, entry: str, choices: Choices) -> Specimen:
        """A copy, less what the compiler has cached in it, which would be stale after a change."""
        copy = module.clone()
        for op in copy.walk():
            op.attributes.pop("linalg.memoized_indexing_maps", None)
        return Specimen(copy, entry, choices)

    @property
    def function(self) -> Operation:
        return self.pick(op for op in self.payload if is_function(op) and op.get("sym_name") == self.entry)

    @property
    def payload(self) -> list[Operation]:
        return [op for op in self.module.walk() if op.dialect != "transform"]

    @property
    def free(self) -> list[Operation]:
        """What can change by itself."""
        return [statement.op for statement in self.statements]

    @property
    def schedule(self) -> list[Operation]:
        return [op for op in self.module.walk() if op.dialect == "transform"]

    @property
    def statements(self) -> list[Statement]:
        return [each for function in filter(is_function, self.payload) for each in _statements(function, ())]

    def pick(self, options: Iterable[_T]) -> _T:
        if not (listed := list(options)):
            raise NoSiteError
        return self.choices.pick(listed)

    def other(self, options: Iterable[_T], old: _T) -> _T:
        return self.pick(option for option in options if option != old)

    def site(self, ops: Iterable[Operation], fits: Callable[[Attribute], bool]) -> tuple[Operation, str]:
        """An operation and one of its own attributes. Discardable ones are often orders to the pass under test."""
        own = ((op, name) for op in ops for name in op.attributes if op.has_properties and name not in op.discardable)
        return self.pick((op, name) for op, name in own if name not in _STRUCTURAL and fits(op.attributes[name]))

    def sign(self) -> None:
        """Make the function's type agree with its body."""
        function = self.function
        results = function.attributes["function_type"].results
        if len(function.regions[0]) == 1:
            results = tuple(value.type for value in function.body.operations[-1].operands)
        function.attributes["function_type"] = FunctionType(tuple(v.type for v in function.body.arguments), results)
        for name, count in (("arg_attrs", len(function.body.arguments)), ("res_attrs", len(results))):
            if name in function.attributes:
                function.attributes[name] += ({},) * (count - len(function.attributes[name]))


def has_fixed_body(op: Operation) -> bool:
    """The generic form spells out the body of a named operation. No verifier holds it to the name, but passes do."""
    return op.dialect == "linalg" and bool(op.regions) and op.name not in _WITH_OWN_BODY


def _statements(op: Operation, outer: tuple[Value, ...]) -> Iterator[Statement]:
    if has_fixed_body(op):
        return
    for block in (block for region in op.regions for block in region):
        visible = (*outer, *block.arguments)
        for inner in block.operations:
            yield Statement(inner, block, visible)
            yield from _statements(inner, visible)
            visible = (*visible, *inner.results)
