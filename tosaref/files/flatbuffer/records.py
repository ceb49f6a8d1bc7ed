"""A flatbuffer's tables as dictionaries, from the binary form or from JSON. Every field of the schema is there."""

from __future__ import annotations

import json
import re
import struct
from typing import Any, TypeAlias

from flatbuffers import number_types
from flatbuffers.table import Table

from tosaref.files.flatbuffer.schema import ENUMERATIONS, OPERATORS, SCALARS, TABLES

Record: TypeAlias = dict[str, Any]

_STORED = {kind: getattr(number_types, f"{stored}Flags") for kind, (stored, _) in SCALARS.items()}
_ABSENT = {kind: default for kind, (_, default) in SCALARS.items()} | {"string": "", "bytes": b"", "union": None}
_EMPTY = {
    table: {name: () if kind[0] == "[" else _ABSENT.get(kind) for name, kind in fields.items()}
    for table, fields in TABLES.items()
}
_TAGS = {f"{name.replace('_', '')}ATTRIBUTE": n for n, name in enumerate(OPERATORS, 1)} | {"NONE": 0}
_STRING_OR_KEY = re.compile(r'"(?:[^"\\]|\\.)*"?|(\w+)(\s*:)?')
_TABLE_COST = 16


class DamageError(Exception):
    """What is wrong with the file itself, rather than with the graph in it."""


def _case(kind: str, number: int) -> str | None:
    if number and number not in ENUMERATIONS[kind]:
        raise DamageError(f"no {kind} has the number {number}")
    return ENUMERATIONS[kind].get(number)


def _held(field: str, record: Record) -> str | None:
    """The kind to read a field as. That of a union is in the field before it."""
    return _case("op", record["attribute_type"]) if field == "union" else None if field == "skipped" else field


class Binary:
    """Offsets can lead to one place many times over, so the work is held to a multiple of the file's length."""

    def __init__(self, data: bytes) -> None:
        self.data, self.view = data, memoryview(data)
        self.allowance = 4 * len(data)
        self.strings: dict[int, str] = {}

    def root(self, kind: str) -> Record:
        try:
            record: Record = self._value(Table(self.data, 0), 0, kind)
        except (struct.error, TypeError):  # The second is how `flatbuffers` refuses a negative offset.
            raise DamageError("an offset leads outside the file") from None
        return record

    def _spend(self, work: int) -> None:
        self.allowance -= work
        if self.allowance < 0:
            raise DamageError("its tables overlap")

    def _table(self, table: Table, kind: str) -> Record:
        self._spend(_TABLE_COST)
        record = dict(_EMPTY[kind])
        layout = table.Pos - table.Get(number_types.SOffsetTFlags, table.Pos)
        length = table.Get(number_types.VOffsetTFlags, layout)
        if length < 4 or length % 2:
            raise DamageError(f"there is no table at byte {table.Pos}")
        offsets = struct.unpack_from(f"<{min(length // 2 - 2, len(record))}H", self.data, layout + 4)
        for (name, field), offset in zip(TABLES[kind].items(), offsets):
            if offset and (held := _held(field, record)):
                record[name] = self._value(table, table.Pos + offset, held)
        return record

    def _value(self, table: Table, at: int, kind: str) -> Any:
        if kind in _STORED:
            return table.Get(_STORED[kind], at)
        if kind in ENUMERATIONS:
            return _case(kind, table.Get(number_types.Uint32Flags, at))
        at = table.Indirect(at)
        if kind in TABLES:
            return self._table(Table(self.data, at), kind)
        count, start = table.Get(number_types.UOffsetTFlags, at), at + 4
        if start + count * (4 if kind[0] == "[" else 1) + (kind == "string") > len(self.data):
            raise DamageError(f"the {count:,} items at byte {at} run past the end of the file")
        if kind == "bytes":
            return self.view[start : start + count]
        if kind == "string":
            return self.strings.get(start) or self._string(start, count)
        self._spend(4 * count)
        if kind == "[int]":
            return struct.unpack_from(f"<{count}i", self.data, start)
        return [self._value(table, start + 4 * n, kind[1:-1]) for n in range(count)]

    def _string(self, start: int, count: int) -> str:
        self._spend(count)
        if self.data[start + count]:
            raise DamageError(f"the string at byte {start} has no end")
        try:
            return self.strings.setdefault(start, self.data[start : start + count].decode())
        except UnicodeDecodeError:
            raise DamageError(f"the string at byte {start} is not UTF-8") from None


class Json:
    """As the FlatBuffers library writes it, which may leave keys without quotes."""

    def __init__(self, data: bytes) -> None:
        try:
            text = data.decode("utf-8-sig")
            if not re.match(r'\s*\{\s*"', text):
                text = _STRING_OR_KEY.sub(lambda found: f'"{found[1]}"{found[2]}' if found[2] else found[0], text)
            self.fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise DamageError(f"it is not JSON: {error}") from None

    def root(self, kind: str) -> Record:
        return self._table(self.fields, kind)

    def _table(self, given: Record, kind: str) -> Record:
        record = dict(_EMPTY[kind])
        if kind != "Header" and (unknown := given.keys() - record.keys()):
            raise DamageError(f"{kind} has no field {min(unknown)!r:.60}")
        for name, field in TABLES[kind].items():
            if name in given and (held := _held(field, record)):
                record[name] = self._value(given[name], held)
        return record

    def _value(self, value: Any, kind: str) -> Any:
        match value:
            case dict() if kind in TABLES:
                return self._table(value, kind)
            case list() if kind[0] == "[":
                return tuple(self._value(item, kind[1:-1]) for item in value)
            case list() if kind == "bytes" and all(type(item) is int and 0 <= item < 256 for item in value):
                return bytes(value)
            case str() if kind == "string":
                return value.encode(errors="replace").decode()
            case str() if kind == "tag" and value.upper() in _TAGS:
                return _TAGS[value.upper()]
            case str() if kind in ENUMERATIONS and value in ("UNKNOWN", *ENUMERATIONS[kind].values()):
                return None if value == "UNKNOWN" else value
            case int() if kind in ENUMERATIONS:
                return _case(kind, value)
            case int() if kind in _STORED and _STORED[kind].min_val <= value <= _STORED[kind].max_val:
                return _STORED[kind].py_type(value)
        raise DamageError(f"{value!r:.60} is no {kind}")
