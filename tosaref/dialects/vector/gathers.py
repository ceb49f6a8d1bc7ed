"""Gather and scatter.

An offset counts elements from the one that the indices pick, in row-major order. It may leave that element's row:
the vectorizer turns `tensor.extract` into a gather with one offset into the whole tensor.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import Aligned, expect_alignment, part_of, with_part
from tosaref.dialects.common.lookups import table_of
from tosaref.dialects.common.shaped import expect_operands, expect_same_element
from tosaref.dialects.vector import DIALECT, syntax
from tosaref.dialects.vector.masks import active_lanes, chosen, maskable
from tosaref.dialects.vector.rules import Sizes, expect_base, expect_mask, expect_type, expect_updated, sizes_of, vector
from tosaref.dialects.vector.windows import fetched, out_of_bounds, starts_of
from tosaref.ir import (
    MOVES,
    Array,
    InconclusiveError,
    IndexType,
    IntegerType,
    Operation,
    UnpredictableError,
    dtype_of,
    element_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect
from tosaref.runtime.disputes import Dispute
from tosaref.terms import NotModelledError
from tosaref.terms.machine import is_symbolic
from tosaref.terms.operands import demanded, modelled


def _verify_lanes(op: Operation, results: int | None) -> None:
    expect_operands(op, 4, results)
    expect_alignment(op)
    base, *indices, offsets, mask, moved = op.operands
    expect_base(base, indices)
    shape = vector(moved, "what is moved")
    expect_same_element(base.type, moved.type)
    expect(vector(offsets, "the offsets") == shape, f"the offsets {offsets.type} and {moved.type} differ in shape")
    expect(isinstance(element_of(offsets.type), IntegerType | IndexType), f"{offsets.type} cannot hold offsets")
    expect_mask(mask, shape)


def _verify_gather(op: Operation, machine: Machine) -> None:
    _verify_lanes(op, 1)
    expect_type(op.results[0], op.operands[-1].type, "the result")


def _verify_scatter(op: Operation, machine: Machine) -> None:
    _verify_lanes(op, None)
    expect_updated(op, op.operands[0])


def _lanes(op: Operation) -> Sizes:
    return sizes_of(op.operands[-1])


def _positions(
    op: Operation, machine: Machine, verb: str, base: Any, indices: Sequence[Any], offsets: Any, mask: Array
) -> Array:
    """The row-major position in the base of each lane that is on, checked to be in bounds."""
    shape, starts = base.shape, starts_of(machine, indices)
    offsets = machine.defined(chosen(mask, offsets, np.int64(0)), "the vector of offsets")[mask].astype(np.int64)
    origin = sum(start * prod(shape[dim + 1 :]) for dim, start in enumerate(starts))
    least, most = int(offsets.min()), int(offsets.max())
    for offset in least, most:
        if not 0 <= origin + offset < prod(shape):
            raise out_of_bounds(verb, [*starts[:-1], sum(starts[-1:]) + offset], shape)
    if len(shape) > 1 and not 0 <= starts[-1] + least <= starts[-1] + most < shape[-1]:
        machine.disputes.meet(Dispute.LEAVES_ROW, op)
        if type(base) is MemRef and not base.data.flags.c_contiguous:
            raise InconclusiveError(
                f"an offset leaves its row of a memref with shape {list(shape)} and strides {list(base.strides)}; "
                "MLIR's lowerings disagree on which element that is"
            )
    return offsets - least + (origin + least)


def _index(positions: Array, shape: Sizes) -> Any:
    return np.unravel_index(positions, shape) if shape else ...


def _gather_on_terms(op: Operation, machine: Machine) -> Kernel:
    plain, type_ = _gather(op, machine), op.results[0].type

    def gather(base: Any, *rest: Any) -> Any:
        *indices, offsets, own, passthru = rest
        mask = active_lanes(machine, None, own)
        if not is_symbolic(offsets) or not mask.any() or (type(base) is MemRef and not base.data.flags.c_contiguous):
            return plain(base, *rest)
        origin = sum(start * prod(base.shape[dim + 1 :]) for dim, start in enumerate(starts_of(machine, indices)))
        offsets = demanded(machine, part_of(offsets, mask), op.operands[-3].type)
        if dtype_of(op.operands[-3].type).kind != "i":
            raise NotModelledError(f"the prover has no rule for offsets of type {op.operands[-3].type}")
        positions = offsets + origin
        machine.algebra.undefined((positions < 0) | (positions >= prod(base.shape)))
        found = machine.algebra.lookup(table_of(machine, base, type_), positions)
        return with_part(passthru, mask, machine.algebra.value(found, modelled(type_)))

    return gather


@DIALECT.operation(
    "vector.gather",
    effect=MOVES,
    on_terms=_gather_on_terms,
    verify=_verify_gather,
    syntax=syntax.MASKED_ACCESS,
    attributes=Aligned,
)
@maskable(_lanes, lambda op, mask: mask)
def _gather(op: Operation, machine: Machine) -> Kernel:
    shape = _lanes(op)

    def gather(outer: Array | None, base: Any, *rest: Any) -> Any:
        *indices, offsets, own, passthru = rest
        mask = active_lanes(machine, outer, own).reshape(shape)
        if not mask.any():
            return passthru
        positions = _positions(op, machine, "reads", base, indices, offsets, mask)
        return with_part(passthru, mask, fetched(base, _index(positions, base.shape)))

    return gather


@DIALECT.operation(
    "vector.scatter", effect=MOVES, verify=_verify_scatter, syntax=syntax.MASKED_ACCESS, attributes=Aligned
)
@maskable(_lanes)
def _scatter(op: Operation, machine: Machine) -> Kernel:
    shape = _lanes(op)

    def scatter(outer: Array | None, base: Any, *rest: Any) -> Any:
        *indices, offsets, own, value = rest
        mask = active_lanes(machine, outer, own).reshape(shape)
        if not mask.any():
            return base
        positions = _positions(op, machine, "writes", base, indices, offsets, mask)
        if np.unique(positions).size < positions.size:
            raise UnpredictableError("two lanes that are on have the same offset")
        return with_part(base, _index(positions, base.shape), part_of(value, mask))

    return scatter
