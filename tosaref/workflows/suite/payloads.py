"""The functions in one part of a test, each with what it refers to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

from tosaref.files import Program
from tosaref.ir import Block, Error, Operation, Source
from tosaref.runtime import Settings, Symbols
from tosaref.text import text_of
from tosaref.text.scanner import STRING
from tosaref.workflows.suite.places import place_like

Key: TypeAlias = tuple[str, int]
"""A function's name, and how many in the part have had that name before it."""
_LOCAL_NAME = re.compile(rf"{STRING}|%\w+")
_KEPT = 64


class Payload:
    def __init__(self, program: Program) -> None:
        self.program, self.module = program, program.parts[0]
        self.functions: dict[Key, Operation] = {}
        self._homes: dict[Key, Operation] = {}
        self._symbols: dict[Operation, Symbols] = {}
        self._texts: dict[Operation, str] = {}
        for home, op in _functions(self.module):
            key = next((op.get("sym_name"), n) for n in range(2**31) if (op.get("sym_name"), n) not in self.functions)
            self.functions[key], self._homes[key] = op, home

    def reach(self, key: Key) -> list[Operation]:
        home = self._homes[key]
        if home not in self._symbols:
            self._symbols[home] = Symbols(home, self.program.registry)
        return list(self._symbols[home].reachable([self.functions[key]]))

    def is_unchanged(self, key: Key, output: Payload) -> bool:
        return key in output.functions and self._fingerprint(key) == output._fingerprint(key)

    def _fingerprint(self, key: Key) -> list[str]:
        """The same for a function that has not changed, and refers to nothing that has."""
        reach = self.reach(key)
        self._texts |= {op: self._text(op) for op in reach if op not in self._texts}
        return sorted(self._texts[op] for op in reach)

    def _text(self, op: Operation) -> str:
        """An operation with a constant that cannot be decoded counts as changed, so it alone gets no verdict."""
        try:
            return _renumbered(text_of(op))
        except Error:
            return self.program.source.name

    def alone(self, key: Key, written: Payload | None = None) -> Program:
        """A program of this function and what it refers to. Its reports speak of the function as it is `written`."""
        home, whole, (function, *others) = self._homes[key], self.program, self.reach(key)
        if written and key in written.functions:
            place_like(function := function.clone(), written.functions[key])
        body = [[Block([], [function, *others])]]
        is_module = home.name == self.module.name
        module = replace(home, regions=body) if is_module else Operation("builtin.module", regions=body)
        return Program(whole.source, whole.settings, key[0], whole.stated_release, [module])

    def text_without_others(self, key: Key) -> str:
        """The part, with any transform script, less the functions that this one does not need."""
        others = set(self.functions.values()) - set(self.reach(key))
        copy = self.module.clone()
        dropped = {twin for op, twin in zip(self.module.walk(), copy.walk()) if op in others}
        for block in [block for op in copy.walk() for region in op.regions for block in region]:
            block.operations = [op for op in block.operations if op not in dropped]
        return text_of(copy)

    def text_with_public(self, key: Key) -> str:
        copy = self.module.clone()
        twin = next(twin for op, twin in zip(self.module.walk(), copy.walk()) if op is self.functions[key])
        del twin.attributes["sym_visibility"]
        return text_of(copy)


@lru_cache(_KEPT)
def payload_of(name: str, text: str, settings: Settings, release: int | None) -> Payload:
    return Payload(Program(Source(name, text), settings, release=release).whole())


def _functions(home: Operation) -> Iterator[tuple[Operation, Operation]]:
    """Those of any dialect that have a body, each after the operation that holds it."""
    for op in (op for region in home.regions for block in region for op in block.operations):
        if op.dialect == "transform":
            continue
        if not {"sym_name", "function_type"} <= op.attributes.keys():
            yield from _functions(op)
        elif any(op.regions):
            yield home, op


def _renumbered(text: str) -> str:
    """The generic form numbers values across functions."""
    numbers: dict[str, str] = {}
    return _LOCAL_NAME.sub(lambda n: numbers.setdefault(n[0], f"%{len(numbers)}") if n[0][0] == "%" else n[0], text)
