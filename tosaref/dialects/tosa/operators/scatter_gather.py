"""Scatter and gather operators."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.context import error_if, require
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, check_scalar, common, derived
from tosaref.dialects.tosa.signatures import EITHER, FLOATS, FP8, INT16, INT64, INTEGERS, added_in_1_1
from tosaref.dialects.tosa.term_rules import indexing as terms
from tosaref.ir import (
    MOVES,
    Array,
    Shape,
)

_FLOATS = FP8 | FLOATS
_BY_I32 = {f"{element} i32": profile for element, profile in (INTEGERS | _FLOATS).items()}
_BY_I64 = {f"{element} i64": INT64 for element in ("i1", *INTEGERS, "i64")} | {
    f"{element} i64": f"{profile} and {INT64}" for element, profile in _FLOATS.items()
}
TYPES = _BY_I32 | added_in_1_1({"i1 i32": EITHER} | _BY_I64)
ROW_TYPES = (
    _BY_I32 | {"i1 i32": EITHER, "i8 i32": EITHER, "i32 i32": EITHER, "i16 i32": INT16, "i64 i32": INT64} | _BY_I64
)


def _in_range(indices: Array, count: int) -> Array:
    inside = (indices >= 0) & (indices < count)
    require(inside, f"an index must be from 0 to {count - 1}", index=indices)
    return inside


def _gather_rules(values: Operand, indices: Operand) -> Shape:
    (batch, _, channels), (index_batch, width) = values.sizes(3), indices.sizes(2)
    return common("the batch sizes of values and indices", batch, index_batch), width, channels


@operator(
    "tosa.gather", "T index -> T", TYPES, _gather_rules, effect=MOVES, operands={1: uses.INDEX}, terms=terms.gather
)
def gather(values: Array, indices: Array) -> Array:
    """GATHER. Past a failed `REQUIRE`, an index that is out of range reads zeros."""
    return _rows(values, indices, _in_range(indices, values.shape[1]))


def _rows(values: Array, indices: Array, inside: Array) -> Array:
    if inside.all():
        return values[np.arange(len(values))[:, None], indices]
    result = np.zeros((*indices.shape, values.shape[2]), values.dtype)
    result[inside] = values[np.nonzero(inside)[0], indices[inside]]
    return result


def _row_gather_rules(values: Operand, indices: Operand, row_count: Operand) -> Shape:
    batch, width, channels = _gather_rules(values, indices)
    check_scalar(row_count)
    count = None if (value := row_count.value) is None else value.item()
    error_if(count is not None and count < 1, f"row_count must be at least 1, but is {count}")
    return batch, derived(int.__mul__, width, count), channels


@operator(
    "tosa.row_gather",
    "T index i32! -> T",
    ROW_TYPES,
    _row_gather_rules,
    effect=MOVES,
    operands=uses.ROWS,
    terms=terms.row_gather,
    since="1.1",
)
def row_gather(values: Array, indices: Array, row_count: Array) -> Array:
    """ROW_GATHER: `row_count` rows from each index on. Past a failed `REQUIRE`, all the rows of an index are zeros."""
    count = row_count.item()
    inside = _in_range(indices, values.shape[1] - count + 1)
    rows = indices.astype(np.int64)[:, :, None] + np.arange(count)
    return _rows(values, rows.reshape(len(rows), indices.shape[1] * count), inside.repeat(count, 1))


def _scatter_rules(values_in: Operand, indices: Operand, updates: Operand) -> Shape:
    (batch, count, channels), (index_batch, width), given = values_in.sizes(3), indices.sizes(2), updates.sizes(3)
    common("the sizes of indices and updates along axis 1", width, given[1])
    return (
        common("the batch sizes of values_in, indices and updates", batch, index_batch, given[0]),
        count,
        common("the channels of values_in and updates", channels, given[2]),
    )


@operator(
    "tosa.scatter",
    "T index T -> T",
    TYPES,
    _scatter_rules,
    effect=MOVES,
    operands={1: uses.DISTINCT_INDEX},
    terms=terms.scatter,
)
def scatter(values_in: Array, indices: Array, updates: Array) -> Array:
    """SCATTER. Past a failed `REQUIRE`, an index that is out of range writes nothing, and the last write wins."""
    inside = _in_range(indices, values_in.shape[1])
    order = np.argsort(indices, axis=1, kind="stable")
    ordered = np.take_along_axis(indices, order, 1)
    repeats = ordered[:, 1:] == ordered[:, :-1]
    first, last = np.ones((2, *indices.shape), bool)
    np.put_along_axis(first, order[:, 1:], ~repeats, 1)
    np.put_along_axis(last, order[:, :-1], ~repeats, 1)
    require(first, "an index must not be repeated within a batch", index=indices)
    written = inside & last
    result = values_in.astype(np.result_type(values_in, updates))
    result[np.nonzero(written)[0], indices[written]] = updates[written]
    return result
