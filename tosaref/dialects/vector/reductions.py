"""Reductions and scans."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common.indexing import part_of
from tosaref.dialects.common.shaped import expect_operands
from tosaref.dialects.vector import DIALECT, history, syntax
from tosaref.dialects.vector.combining import Combining, FlaggedCombining, combiner, expect_kind, neutral
from tosaref.dialects.vector.masks import chosen, maskable
from tosaref.dialects.vector.rules import Sizes, expect_shape, expect_type, sizes_of, vector
from tosaref.ir import (
    CONTROLS,
    Array,
    FloatType,
    Operation,
    Reduces,
    element_of,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged


class MultiReduction(FlaggedCombining):
    reduction_dims: tuple[int, ...]


class Scan(Combining):
    reduction_dim: int
    inclusive: bool


def _reducer(op: Operation, machine: Machine, axes: Sizes) -> Kernel:
    """The accumulator comes first, then the elements in row-major order."""
    shape, kind, element = sizes_of(op.operands[0]), Combining.of(op).kind, element_of(op.operands[0].type)
    order = sorted(axes) + [axis for axis in range(len(shape)) if axis not in axes]
    rows_shape = (prod(shape[axis] for axis in axes), *sizes_of(op.results[0]))
    combine, identity = combiner(op, machine, kind, element, FlaggedCombining.of(op).fastmath), neutral(op, element)
    fold = _in_order if isinstance(element, FloatType) and kind in ("add", "mul") else _by_halves

    def reduce(mask: Array | None, source: Any, accumulator: Any = None) -> Any:
        if mask is not None:
            source = chosen(mask, source, identity)
        rows = rearranged(lambda x: x.transpose(order).reshape(rows_shape), source)
        return fold(combine, rows, accumulator)

    return reduce


def _in_order(combine: Kernel, rows: Any, total: Any) -> Any:
    for position in range(rows.shape[0]):
        row = part_of(rows, position)
        total = row if total is None else combine(total, row)
    return total


def _by_halves(combine: Kernel, rows: Any, total: Any) -> Any:
    """For kinds that give the same in any order."""
    while count := rows.shape[0]:
        if count % 2:
            last = part_of(rows, count - 1)
            total = last if total is None else combine(total, last)
        if count == 1:
            break
        half = count // 2
        rows = combine(part_of(rows, slice(half)), part_of(rows, slice(half, 2 * half)))
    return total


def _lanes(op: Operation) -> Sizes:
    return sizes_of(op.operands[0])


def _terms(op: Operation, values: object) -> int:
    return prod(_lanes(op)) // prod(sizes_of(op.results[0]))


def _verify_source(op: Operation) -> Sizes:
    expect_operands(op, 1, 1, most=2)
    shape = vector(op.operands[0], "the source")
    expect_kind(op, element_of(op.operands[0].type))
    for accumulator in op.operands[1:]:
        expect_type(accumulator, op.results[0].type, "the accumulator")
    return shape


def _verify_reduction(op: Operation, machine: Machine) -> None:
    shape, source = _verify_source(op), op.operands[0].type
    expect(len(shape) <= 1, f"reduces a vector of rank 0 or 1, not {source}")
    expect_type(op.results[0], element_of(source), f"the result for {source}")


@DIALECT.operation(
    "vector.reduction",
    effect=Reduces(_terms),
    verify=_verify_reduction,
    syntax=syntax.REDUCTION,
    attributes=FlaggedCombining,
    history=[history.KIND, history.NO_FASTMATH],
)
@maskable(_lanes)
def _reduction(op: Operation, machine: Machine) -> Kernel:
    return _reducer(op, machine, tuple(range(len(_lanes(op)))))


def _verify_multi_reduction(op: Operation, machine: Machine) -> None:
    shape, source, axes = _verify_source(op), op.operands[0], MultiReduction.of(op).reduction_dims
    expect(set(axes) <= set(range(len(shape))), f"{list(axes)} are not all dimensions of {source.type}")
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    expect_shape(op.results[0], kept, source, f"the result of reducing dimensions {list(axes)}")


@DIALECT.operation(
    "vector.multi_reduction",
    effect=Reduces(_terms),
    verify=_verify_multi_reduction,
    syntax=syntax.MULTI_REDUCTION,
    attributes=MultiReduction,
    history=[history.integer_list("reduction_dims"), history.KIND],
)
@maskable(_lanes)
def _multi_reduction(op: Operation, machine: Machine) -> Kernel:
    return _reducer(op, machine, tuple(set(MultiReduction.of(op).reduction_dims)))


def _verify_scan(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 2)
    source, initial = op.operands
    shape, axis = vector(source, "the source"), Scan.of(op).reduction_dim
    expect(0 <= axis < len(shape), f"{axis} is not a dimension of {source.type}")
    expect_kind(op, element_of(source.type))
    expect_shape(initial, shape[:axis] + shape[axis + 1 :], source, "the initial value")
    expect_type(op.results[0], source.type, "the first result")
    expect_type(op.results[1], initial.type, "the second result")


@DIALECT.operation(
    "vector.scan", effect=CONTROLS, verify=_verify_scan, syntax=syntax.SCAN, attributes=Scan, history=[history.KIND]
)
def _scan(op: Operation, machine: Machine) -> Kernel:
    """As MLIR lowers it: only an exclusive scan uses the initial value, and the second result is the last step."""
    axis, inclusive = Scan.of(op).reduction_dim, Scan.of(op).inclusive
    combine = combiner(op, machine, Combining.of(op).kind, element_of(op.operands[0].type))

    def scan(source: Any, initial: Any) -> Any:
        rows = [part_of(source, (slice(None),) * axis + (step,)) for step in range(source.shape[axis])]
        first, *rest = rows if inclusive else [initial, *rows[:-1]]
        totals = [first]
        for row in rest:
            totals.append(combine(totals[-1], row))
        return rearranged(lambda *steps: np.stack(steps, axis), *totals), totals[-1]

    return scan
