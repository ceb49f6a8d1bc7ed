"""Old spellings of the slices and reshapes that tensor and memref have in common."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tosaref.ir import (
    DYNAMIC,
    INDEX,
    DenseArray,
    Evidence,
    History,
    IllegalError,
    Number,
    Operation,
    Upgrade,
    Value,
    plain,
    shape_of,
)

_OLD_MARKERS = {
    "static_offsets": DYNAMIC,
    "static_sizes": -1,
    "static_strides": DYNAMIC,
    "static_low": -1,
    "static_high": -1,
}
"""What stood for an operand while these lists were written as `[...]`."""


def _bracketed_lists(op: Operation) -> int | None:
    return 15 if any(isinstance(op.attributes.get(name), tuple) for name in _OLD_MARKERS) else None


def _dense_lists(op: Operation, release: int) -> None:
    for name, marker in _OLD_MARKERS.items():
        items = op.attributes.get(name)
        if isinstance(items, tuple) and all(isinstance(item, Number) for item in items):
            op.attributes[name] = DenseArray(tuple(DYNAMIC if item == marker else item for item in plain(items)))


def _no_output_shape(op: Operation) -> int | None:
    return None if "static_output_shape" in op.attributes else 18


def _output_shape(op: Operation, release: int) -> Sequence[Operation] | None:
    """Up to release 18 a group had at most one dynamic size, which was what its static ones left of the source's."""
    if "static_output_shape" in op.attributes or len(op.operands) != 1 or len(op.results) != 1:
        return None
    shape: Any = shape_of(op.results[0].type) or ()
    op.attributes["static_output_shape"] = DenseArray(tuple(DYNAMIC if size is None else size for size in shape))
    groups, added = op.get("reassociation"), []
    if not isinstance(groups, tuple) or not all(isinstance(group, tuple) for group in groups):
        return None

    def add(name: str, *operands: Value, **attributes: Any) -> Value:
        added.append(Operation.build(name, operands, [INDEX], attributes, location=op.location))
        added[-1].old_name = op.spelled
        return added[-1].results[0]

    for axis, group in enumerate(groups):
        sizes = [size for position, size in enumerate(shape) if position in group]
        if sizes.count(None) > 1:
            raise IllegalError(f"needs an output shape, since dimensions {list(group)} have several dynamic sizes")
        if None in sizes:
            whole = add(f"{op.dialect}.dim", op.operands[0], add("arith.constant", value=Number(axis, INDEX)))
            known = add("arith.constant", value=Number(prod(filter(None, sizes)), INDEX))
            op.operands.append(add("arith.divui", whole, known))
    return [*added, op]


MIXED_LISTS: History = (Evidence(_bracketed_lists), Upgrade(_dense_lists))
EXPANSION: History = (Evidence(_no_output_shape), Upgrade(_output_shape))
