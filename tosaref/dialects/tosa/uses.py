"""The parts that TOSA's operands play, and the values that are legal for them."""

from __future__ import annotations

from dataclasses import replace

from tosaref.dialects.tosa.constants import constant_of
from tosaref.ir import Domain, IntegerType, Operation, Use, Value, shape_of, storage_of


def _width(value: Value) -> int:
    storage = storage_of(value.type)
    return storage.width if isinstance(storage, IntegerType) else 0


def _index(op: Operation, value: Value) -> Domain:
    shape = shape_of(op.operands[0].type) or ()
    return Domain(0, (shape[1] or 4) - 1 if len(shape) > 1 else 0)


def _rows_for_each_index(op: Operation) -> int:
    """ROW_GATHER's `row_count`: the constant, or else the one that its types ask for."""
    if (fetch := constant_of(op.operands[2])) and fetch().size == 1:
        return int(fetch().item())
    indices, result = (shape_of(value.type) or () for value in (op.operands[1], op.results[0]))
    return (result[1] or 1) // (indices[1] or result[1] or 1) if min(len(indices), len(result)) > 1 else 1


def _row_count(op: Operation, value: Value) -> Domain:
    return Domain(_rows_for_each_index(op), _rows_for_each_index(op))


def _first_row(op: Operation, value: Value) -> Domain:
    return Domain(0, max(_index(op, value).high + 1 - _rows_for_each_index(op), 0))


def _slope_fits(op: Operation, value: Value) -> Domain:
    return Domain(-(2**14), 2**14 - 1) if _width(value) == 16 else Domain()


CARRIED = Use("carried")
"""Of the first operand: the result has the operands' elements, so what is legal for it is legal for them."""
RESULT_SIZES = Use("size")
"""The result's shape, in which MLIR allows -1."""
ZERO_POINT = Use("zero point", lambda op, value: Domain() if _width(value) == 8 else Domain(0, 0))
INDEX = Use("index", _index)
DISTINCT_INDEX = Use("index", lambda op, value: replace(_index(op, value), distinct=True))
ROWS = {1: Use("index", _first_row), 2: Use("size", _row_count)}
BASE = Use("base", lambda op, value: Domain() if "any_operands" in op.older else Domain(0, mirrored=True))
PRODUCT_SHIFT = Use("shift", lambda op, value: Domain(0, 63 if _width(op.operands[0]) == 32 else 0))
TABLE = Use("table", _slope_fits)
SCALING = {1: Use("multiplier", lambda op, value: Domain(low=0)), 2: Use("shift", lambda op, value: Domain(2, 62))}


def zero_points(first: int) -> dict[int, Use]:
    """The operand at `first` is the zero point of operand 0, and the next is a zero point too."""

    def centred(op: Operation, value: Value) -> Domain:
        fetch = constant_of(op.operands[first]) if first < len(op.operands) else None
        if fetch and 8 <= _width(value) <= 16 and fetch().size == 1:
            return Domain(centre=int(fetch().item()))
        return Domain()

    return {0: Use("data", centred), first: ZERO_POINT, first + 1: ZERO_POINT}
