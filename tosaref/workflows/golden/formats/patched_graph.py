"""Gives a flatbuffer from `tosa-translate` what that tool leaves out: the graph's version, and its tensors' names.

Offsets in a flatbuffer point forwards, so a new object goes at the end. Slots are those of `tosa.fbs`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping

_VERSION, _REGIONS = 0, 1
_BLOCKS = 1
_OPERATORS, _TENSORS, _BLOCK_ENDS = 1, 2, (3, 4)
_OPERATOR_ENDS = (3, 4)
_NAME = 0


def stamped_1_0(graph: bytes) -> bytes:
    """The tool stamps every graph as the draft of 1.1, which a consumer of 1.0 refuses."""
    data = bytearray(graph)
    vtable = struct.pack("<6H", 12, 20, 4, 8, 12, 16)
    table = _append(data, vtable + struct.pack("<4i?", len(vtable), 1, 0, 0, False)) + len(vtable)
    _point(data, _field(data, _target(data, 0), _VERSION), table)
    return bytes(data)


def renamed(graph: bytes, names: Mapping[str, str]) -> bytes:
    data = bytearray(graph)
    strings = {old.encode(): _append(data, _string(new)) for old, new in names.items() if new != old}
    # A list may be shared, so each place is read before any is written.
    for place, start in [(place, _target(data, place)) for place in _tensor_names(data)]:
        if new := strings.get(graph[start + 4 : start + 4 + _word(data, start)]):
            _point(data, place, new)
    return bytes(data)


def _tensor_names(data: bytearray) -> Iterator[int]:
    regions = _tables(data, _target(data, 0), _REGIONS)
    for block in (block for region in regions for block in _tables(data, region, _BLOCKS)):
        yield from (_field(data, tensor, _NAME) for tensor in _tables(data, block, _TENSORS))
        yield from (place for slot in _BLOCK_ENDS for place in _items(data, block, slot))
        for operator in _tables(data, block, _OPERATORS):
            yield from (place for slot in _OPERATOR_ENDS for place in _items(data, operator, slot))


def _string(text: str) -> bytes:
    encoded = text.encode(errors="surrogateescape")
    return struct.pack("<I", len(encoded)) + encoded + b"\0"


def _append(data: bytearray, new: bytes) -> int:
    data += bytes(-len(data) % 4)
    start = len(data)
    data += new + bytes(-len(new) % 4)
    return start


def _word(data: bytearray, place: int, code: str = "I") -> int:
    return int(struct.unpack_from(f"<{code}", data, place)[0])


def _target(data: bytearray, place: int) -> int:
    return place + _word(data, place)


def _point(data: bytearray, place: int, target: int) -> None:
    struct.pack_into("<I", data, place, target - place)


def _field(data: bytearray, table: int, slot: int) -> int:
    """Its place, or 0 if the table lacks it."""
    vtable, entry = table - _word(data, table, "i"), 4 + 2 * slot
    offset = _word(data, vtable + entry, "H") if entry < _word(data, vtable, "H") else 0
    return offset and table + offset


def _items(data: bytearray, table: int, slot: int) -> range:
    if not (field := _field(data, table, slot)):
        return range(0)
    start = _target(data, field)
    return range(start + 4, start + 4 + 4 * _word(data, start), 4)


def _tables(data: bytearray, table: int, slot: int) -> list[int]:
    return [_target(data, place) for place in _items(data, table, slot)]
