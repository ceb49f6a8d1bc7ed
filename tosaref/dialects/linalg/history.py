"""linalg's old spellings."""

from __future__ import annotations

from tosaref.ir import (
    I32,
    AffineMap,
    DenseArray,
    DialectAttribute,
    Evidence,
    History,
    Operation,
    Upgrade,
    Value,
    element_of,
    shape_of,
)

SPARE_TILES = "spare tiles"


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


def spare_tiles(op: Operation, release: int) -> None:
    """Before release 22 a packed value could have whole tiles of padding."""
    if release < 22:
        op.older |= {SPARE_TILES}
