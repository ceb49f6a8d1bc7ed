"""Operations, blocks and SSA values. All compare by identity."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

from tosaref.ir.attributes import Attribute, plain
from tosaref.ir.effects import OPAQUE, Effect
from tosaref.ir.errors import IllegalError
from tosaref.ir.locations import Location
from tosaref.ir.spec import OpSpec
from tosaref.ir.types import Type

_REQUIRED: Any = object()


@dataclass(eq=False, slots=True)
class Value:
    """`name` is as written, with its `%`. `owner` is the defining operation, or None for a block argument."""

    type: Type
    name: str = ""
    owner: Operation | None = field(default=None, repr=False)


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


Region: TypeAlias = list[Block]


@dataclass(eq=False, slots=True)
class Operation:
    name: str
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    """Properties and discardable attributes alike."""
    regions: list[Region] = field(default_factory=list)
    successors: Sequence[Block] = ()
    location: Location | None = None
    """Where the operation's name stands in the text."""
    origin: str | None = None
    """What its `loc(...)` says, with aliases resolved."""
    old_name: str | None = None
    """Its name as written, where that is an older one."""
    fault: str | None = None
    """Something that the parser found wrong with it and kept for verification to report."""
    discardable: frozenset[str] = frozenset()
    """The attributes that the text shows not to be the operation's own."""
    older: frozenset[str] = frozenset()
    """The ways in which its meaning is that of an older release. No text sets them, and none shows them."""
    spec: OpSpec | None = field(default=None, repr=False)
    """Its declaration, in canonical form and if it is known."""
    has_properties: bool = False
    """Whether the text has `<{...}>`, which then holds all but the discardable attributes."""
    unread: str | None = None
    """Its text, where its custom syntax is unknown."""

    @staticmethod
    def build(
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attributes: dict[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
        location: Location | None = None,
    ) -> Operation:
        """An operation with new results of these types."""
        op = Operation(name, list(operands), [], attributes or {}, list(regions), (), location)
        op.results = [Value(type_, "", op) for type_ in types]
        return op

    @property
    def spelled(self) -> str:
        return self.old_name or self.name

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def effect(self) -> Effect:
        return self.spec.effect if self.spec else OPAQUE

    @property
    def body(self) -> Block:
        """The first block of the first region."""
        if not self.regions or not self.regions[0]:
            raise IllegalError("needs a body").at(self)
        return self.regions[0][0]

    def get(self, name: str, default: Any = _REQUIRED) -> Any:
        """The `plain` value of an attribute."""
        if name in self.attributes:
            return plain(self.attributes[name])
        if default is _REQUIRED:
            raise IllegalError(f"needs the attribute '{name}'").at(self)
        return default

    def segments(self, count: int) -> list[list[Value]]:
        """The operands in the `count` groups that `operandSegmentSizes` gives."""
        sizes = self.get("operandSegmentSizes")
        whole = isinstance(sizes, tuple) and all(isinstance(size, int) and size >= 0 for size in sizes)
        if not whole or len(sizes) != count or sum(sizes) != len(self.operands):
            raise IllegalError(f"operandSegmentSizes must divide the operands into {count} groups").at(self)
        rest = iter(self.operands)
        return [[next(rest) for _ in range(size)] for size in sizes]

    def walk(self) -> Iterator[Operation]:
        """This operation, then all nested in it, in the order of the text."""
        pending: list[Iterator[Operation]] = [iter((self,))]
        while pending:
            for op in pending[-1]:
                yield op
                if op.regions:
                    pending.append(chain.from_iterable([block.operations for region in op.regions for block in region]))
                    break
            else:
                pending.pop()

    def clone(self, mapping: dict[Any, Any] | None = None) -> Operation:
        """A deep copy. `mapping` takes old values and blocks to new ones; it is both read and extended."""
        mapping = {} if mapping is None else mapping
        copy = self._copy(mapping)
        for op in copy.walk():
            op.operands = [mapping.get(value, value) for value in op.operands]
            if op.successors:
                op.successors = [mapping.get(block, block) for block in op.successors]
        return copy

    def _copy(self, mapping: dict[Any, Any]) -> Operation:
        copy = Operation(
            self.name, self.operands, [], dict(self.attributes), [], self.successors,
            self.location, self.origin, self.old_name, self.fault, self.discardable, self.older, self.spec,
            self.has_properties, self.unread,
        )  # fmt: skip
        copy.results = [Value(value.type, value.name, copy) for value in self.results]
        mapping.update(zip(self.results, copy.results))
        for region in self.regions:
            for block in region:
                arguments = [Value(value.type, value.name) for value in block.arguments]
                mapping.update(zip(block.arguments, arguments))
                mapping[block] = Block(arguments, [op._copy(mapping) for op in block.operations])
            copy.regions.append([mapping[block] for block in region])
        return copy
