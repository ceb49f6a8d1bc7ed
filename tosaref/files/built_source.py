"""The source of a module that was not read from text. Its text, in generic form, is printed on demand."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from math import prod

from tosaref.ir import Attribute, Dense, DialectAttribute, Location, Operation, Source, static_shape
from tosaref.text.printer import Printer, text_of

_OPERATION = re.compile(r'^ *(?:%[^"\n]* = )?(?=")', re.MULTILINE)
_MOST_SHOWN = 16


class BuiltSource(Source):
    module: Operation
    data: bytes
    """What it was built from."""

    def __init__(self, name: str, module: Operation, data: bytes) -> None:
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "module", module)
        for number, op in enumerate(module.walk()):
            op.location = _Place(self, number)

    @cached_property
    def text(self) -> str:
        return text_of(self.module)

    @cached_property
    def places(self) -> list[Location]:
        """Of each operation, in a text with the same lines and columns but no weights."""
        outline = Source(self.name, _Outliner(None).operation(self.module))
        return [Location(outline, found.end()) for found in _OPERATION.finditer(outline.text)]


class _Outliner(Printer):
    def attribute_dict(self, attributes: Mapping[str, Attribute], omit: Collection[str] = ()) -> str:
        large = (
            k for k, v in attributes.items() if type(v) is Dense and prod(static_shape(v.type) or ()) > _MOST_SHOWN
        )
        return super().attribute_dict({**attributes, **dict.fromkeys(large, DialectAttribute("elided"))}, omit)


class _Place(Location):
    """Its `offset` counts operations."""

    __slots__ = ()

    @property
    def _printed(self) -> Location:
        assert isinstance(self.source, BuiltSource)
        return self.source.places[self.offset]

    @property
    def line(self) -> int:
        return self._printed.line

    @property
    def column(self) -> int:
        return self._printed.column

    def excerpt(self) -> str:
        return self._printed.excerpt()
