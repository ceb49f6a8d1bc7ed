"""Scatter and gather operators."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.context import require
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, common
from tosaref.dialects.tosa.signatures import MOVABLE, NO_PROFILE
from tosaref.dialects.tosa.term_rules import indexing as terms
from tosaref.ir import (
    MOVES,
    Array,
    Shape,
)

TYPES = MOVABLE | {"i1": NO_PROFILE}


def _in_range(indices: Array, count: int) -> Array:
    inside = (indices >= 0) & (indices < count)
    require(inside, f"an index must be from 0 to {count - 1}", index=indices)
    return inside


def _gather_rules(values: Operand, indices: Operand) -> Shape:
    (batch, _, channels), (index_batch, width) = values.sizes(3), indices.sizes(2)
    return common("the batch sizes of values and indices", batch, index_batch), width, channels


@operator("tosa.gather", "T i32 -> T", TYPES, _gather_rules, effect=MOVES, operands={1: uses.INDEX}, terms=terms.gather)
def gather(values: Array, indices: Array) -> Array:
    """GATHER. Past a failed `REQUIRE`, an index that is out of range reads zeros."""
    inside = _in_range(indices, values.shape[1])
    if inside.all():
        return values[np.arange(len(values))[:, None], indices]
    result = np.zeros((*indices.shape, values.shape[2]), values.dtype)
    result[inside] = values[np.nonzero(inside)[0], indices[inside]]
    return result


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
    "T i32 T -> T",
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
