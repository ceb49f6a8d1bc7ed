"""Elementwise operators on one or two tensors of few values, as one table that the operators themselves fill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosaref.dialects.tosa.plans.plan import Held, Plan, Tensor
from tosaref.dialects.tosa.shortcuts.elementwise import Plain, looked_up
from tosaref.dialects.tosa.signatures import Slot
from tosaref.ir import Array, UnpredictableError

MOST_VALUES = 1024
LEAST_FOR_PAIRS = 512
"""Elements of a tensor that is worth a table of every pair of bytes."""


@dataclass(frozen=True, eq=False)
class Lookup:
    """A recipe. The table has an axis for each source, along which that goes through its `_values`."""

    sources: tuple[Tensor, ...]
    table: Array

    def __call__(self, plan: Plan, tensor: Tensor, form: Held) -> None:
        table, shape = self.table.reshape(-1), tensor.shape
        if form is not Held.STORED:
            table = table.view(np.uint8) ^ 128 if form is Held.RAISED else table.astype(np.int64)
        keys = [_keys(plan, source) for source in self.sources]
        if len(keys) == 2:
            keys = [plan.step(_paired, *keys)]
        tensor.registers[form] = plan.step(lambda x: looked_up(table, x).reshape(shape), *keys)


def _values(source: Tensor) -> Array:
    low, high = (-128, 127) if source.dtype == np.int8 else (source.low, source.high)
    return (np.arange(high + 1 - low) + low).astype(source.dtype)


def _keys(plan: Plan, source: Tensor) -> int:
    if source.dtype == np.int8:
        return plan.held(source, Held.RAISED)
    if source.dtype == np.uint8 and source.low == 0:
        return plan.held(source, Held.STORED)
    low = np.array(source.low, np.int64)
    return plan.step(lambda x: x - low, plan.somehow(source, Held.STORED)[1])


def _paired(first: Array, second: Array) -> Array:
    keys = first.astype(np.uint16).reshape(-1)
    keys *= 256
    keys += second.reshape(-1)
    return keys


def _lookup_of(x: Tensor) -> Lookup | None:
    if isinstance(x.recipe, Lookup):
        return x.recipe
    few = x.dtype.kind in "iu" and x.dtype.itemsize < 8 and x.high - x.low < MOST_VALUES
    return Lookup((x,), _values(x)) if few and (x.signed or x.dtype == np.uint8) else None


def _aligned(lookup: Lookup, sources: Sequence[Tensor]) -> Array:
    """Its table, with an axis for each of these sources."""
    table = lookup.table.reshape(len(lookup.table), -1)
    return lookup.table if len(sources) == 1 else table if lookup.sources[0] is sources[0] else table.T


def tabulated(plan: Plan, result: Tensor, *operands: Tensor, plain: Plain, slots: Sequence[Slot]) -> Tensor | None:
    """It does not apply if a `REQUIRE` fails for any entry."""
    fixed = {x: x.constant for x, slot in zip(operands, slots) if slot.constant or x.size == 1}
    data = {x: _lookup_of(x) for x in operands if fixed.get(x) is None}
    lookups = {x: lookup for x, lookup in data.items() if lookup and x.size == result.size > 1}
    if not lookups or len(lookups) < len(data) or result.dtype.kind not in "iub":
        return None
    sources = tuple(dict.fromkeys(source for lookup in lookups.values() for source in lookup.sources))
    if len(sources) > 1 and (result.size < LEAST_FOR_PAIRS or [x.dtype for x in sources] != [np.int8] * 2):
        return None
    arrays: list[Array] = [_aligned(lookups[x], sources) if x in lookups else fixed[x] for x in operands]
    arrays = [x if slot.constant or x.size > 1 else x.reshape([1] * len(sources)) for x, slot in zip(arrays, slots)]
    try:
        table = np.ascontiguousarray(plain(*arrays))
    except UnpredictableError:
        return None
    return result.narrowed(int(table.min()), int(table.max()), Lookup(sources, table))


def extended(plan: Plan, result: Tensor, *operands: Tensor, plain: Plain, slots: Sequence[Slot]) -> Tensor | None:
    """Most operators are quicker than a table of their own, but cost nothing as part of another's."""
    if not any(isinstance(x.recipe, Lookup) for x in operands):
        return None
    return tabulated(plan, result, *operands, plain=plain, slots=slots)
