"""linalg's old spellings."""

from __future__ import annotations

from tosaref.dialects.common.tightening import legal_until
from tosaref.ir import (
    I32,
    AffineMap,
    DenseArray,
    DialectAttribute,
    Evidence,
    FloatType,
    History,
    IllegalError,
    MemRefType,
    Operation,
    Type,
    Upgrade,
    Value,
    element_of,
    shape_of,
)

LOOSE_TILES = "loose tiles"


def iterator_types(op: Operation, release: int) -> None:
    """They were strings up to release 15."""
    if isinstance(kinds := op.attributes.get("iterator_types"), tuple):
        op.attributes["iterator_types"] = tuple(
            DialectAttribute("linalg.iterator_type", kind) if isinstance(kind, str) else kind for kind in kinds
        )


def _positional(op: Operation) -> int | None:
    """Up to release 14 these had two plain operands."""
    return None if {"operandSegmentSizes", "operand_segment_sizes"} & op.attributes.keys() else 14


def _without_segments(op: Operation, release: int) -> None:
    op.attributes.setdefault("operandSegmentSizes", DenseArray((1, 1), I32))


POSITIONAL: History = (Evidence(_positional), Upgrade(_without_segments))


def permuted_copy(op: Operation, release: int) -> None:
    """Up to release 14 a copy could permute either operand, which makes it a generic."""
    names = ("inputPermutation", "outputPermutation")
    if op.operands and any(name in op.attributes for name in names):
        rank = len(shape_of(op.operands[-1].type) or ())
        op.old_name, op.name = op.spelled, "linalg.generic"
        op.attributes["indexing_maps"] = tuple(
            op.attributes.pop(name, AffineMap.of(rank, range(rank))) for name in names
        )
        op.attributes["iterator_types"] = (DialectAttribute("linalg.iterator_type", "parallel"),) * rank


def output_argument(op: Operation, release: int) -> None:
    """Before release 22 the body had no argument for the output."""
    if len(op.body.arguments) == len(op.operands) - 1:
        op.body.arguments.append(Value(element_of(op.operands[-1].type)))


def _elements(op: Operation) -> list[Type]:
    return [element_of(value.type) for value in op.operands]


def _casts(op: Operation) -> bool:
    """A vector may be the element of what is filled."""
    return len(set(_elements(op))) > 1 and op.operands[0].type != _elements(op)[-1]


CASTING_FILL = legal_until(21, _casts, "cannot cast its value")
UNSIGNED_FLOATS = legal_until(
    21,
    lambda op: any(isinstance(type_, FloatType) for type_ in _elements(op)[-1:]),
    "cannot compare floats as unsigned",
)


def loose_tiles(op: Operation, release: int) -> None:
    """Before release 22 a packed value could have whole tiles of padding, and a looser type than its tiles."""
    if release < 22:
        op.older |= {LOOSE_TILES}


def packed_buffers(op: Operation, release: int) -> None:
    if release < 23 and any(isinstance(value.type, MemRefType) for value in op.operands):
        raise IllegalError("takes only tensors before release 23")
