"""The operations of iree_linalg_ext that go along one dimension."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.iree.linalg_ext_forms import (
    ARG_COMPARE,
    SORT,
    STRUCTURED,
    at,
    elements,
    expect_body,
    expect_destinations,
    over_lanes,
    rank,
    updating,
)
from tosaref.plugin import (
    CONTROLS,
    I1,
    Attributes,
    Dispute,
    InconclusiveError,
    Kernel,
    Machine,
    MemRef,
    Operation,
    Type,
    UnpredictableError,
    data_of,
    dtype_of,
    expect,
    expect_counts,
)


class Sweep(Attributes):
    dimension: int


class Scan(Sweep):
    inclusive: bool


class Sort(Sweep):
    is_stable: bool = False


def _expect_dimension(op: Operation) -> None:
    expect(op.operands and 0 <= Sweep.of(op).dimension < rank(op.operands[0]), "its dimension is out of range")


def _steps(op: Operation, whole: Sequence[Any], reduced: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """The NumPy index of each step through the operands that are `whole`. The `reduced` ones lack the dimension."""
    axis, shape = Sweep.of(op).dimension, whole[0].shape
    if any(x.shape != shape for x in whole) or any(x.shape != shape[:axis] + shape[axis + 1 :] for x in reduced):
        raise UnpredictableError(f"the shapes {[list(x.shape) for x in (*whole, *reduced)]} do not agree")
    return [(*[slice(None)] * axis, n, ...) for n in range(shape[axis])]


def _selects(op: Operation, types: Sequence[Type], machine: Machine) -> list[Kernel]:
    return [machine.borrow(op, "arith.select", [I1, type_, type_], type_) for type_ in types]


def _verify_scan(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3, None, 1)
    expect_destinations(op, op.operands[1:])
    _expect_dimension(op)
    expect(len({*elements(*op.operands)}) == 1, "its operands must have the same elements")
    expect_body(op, elements(*op.operands[:2]), elements(op.operands[0]))


@DIALECT.operation("iree_linalg_ext.scan", effect=CONTROLS, attributes=Scan, syntax=STRUCTURED, verify=_verify_scan)
def _scan(op: Operation, machine: Machine) -> Kernel:
    combine, inclusive = over_lanes(op, machine), Scan.of(op).inclusive

    def update(source: Any, output: MemRef, accumulator: MemRef) -> None:
        steps = _steps(op, [source, output], [accumulator])
        if inclusive and len(steps) == 1:
            machine.disputes.meet(Dispute.ONE_STEP, op)
        for first in steps[:1]:
            output.write(at(source, first) if inclusive else accumulator.read(...), first)
        for last, step in pairwise(steps):
            [total] = combine(output.read(last), at(source, step if inclusive else last))
            output.write(total, step)
            accumulator.write(total)

    return updating(op, [1, 2], update)


def _verify_sort(op: Operation, machine: Machine) -> None:
    inputs, outputs = op.segments(2)
    expect_destinations(op, outputs)
    _expect_dimension(op)
    expect(elements(*inputs) in ([], elements(*outputs)), "its inputs and destinations differ in elements")
    expect_body(op, [type_ for type_ in elements(*outputs) for _ in range(2)], [I1])


def _expect_no_tie(pairs: Sequence[tuple[Any, Any]], tied: Any) -> None:
    if any(np.asarray(data_of(a))[tied].tobytes() != np.asarray(data_of(b))[tied].tobytes() for a, b in pairs):
        raise InconclusiveError("the sort is not stable, so elements that tie may come in any order")


@DIALECT.operation("iree_linalg_ext.sort", effect=CONTROLS, attributes=Sort, syntax=SORT, verify=_verify_sort)
def _sort(op: Operation, machine: Machine) -> Kernel:
    """A bubble sort. Without inputs, as IREE once had it, the destinations are sorted in place."""
    first, stable = len(op.segments(2)[0]), Sort.of(op).is_stable
    in_order, selects = over_lanes(op, machine), _selects(op, elements(*op.operands[first:]), machine)
    [either] = _selects(op, [I1], machine)

    def both_ways(pairs: Sequence[tuple[Any, Any]]) -> list[Any]:
        return [in_order(*(value for pair in pairs for value in pair[::step]))[0] for step in (1, -1)]

    def update(*operands: Any) -> None:
        steps, buffers = _steps(op, operands), operands[first:]
        for source, buffer in zip(operands[:first], buffers):
            buffer.write(source)
        for left, right in (pair for _ in steps for pair in pairwise(steps)):
            pairs = [(buffer.read(left), buffer.read(right)) for buffer in buffers]
            forward, backward = both_ways(pairs)
            if not stable:
                _expect_no_tie(pairs, np.asarray(data_of(forward) == data_of(backward)))
            keep = either(backward, forward, np.True_)
            for buffer, select, (a, b) in zip(buffers, selects, pairs):
                buffer.write(select(keep, a, b), left)
                buffer.write(select(keep, b, a), right)

    return updating(op, range(first, len(op.operands)), update)


def _verify_arg_compare(op: Operation, machine: Machine) -> None:
    sources, indices, best, places, bases = op.segments(5)
    expect(len(sources) == len(best) == len(places) == 1 >= len(indices) + len(bases), "its operands do not fit")
    expect_destinations(op, [*best, *places])
    _expect_dimension(op)
    expect(len({*elements(*sources, *best)}) == len({*elements(*indices, *places)}) == 1, "its elements differ")
    expect_body(op, elements(*sources, *best), [I1])


@DIALECT.operation(
    "iree_linalg_ext.arg_compare", effect=CONTROLS, attributes=Sweep, syntax=ARG_COMPARE, verify=_verify_arg_compare
)
def _arg_compare(op: Operation, machine: Machine) -> Kernel:
    first = 1 + len(op.segments(5)[1])
    types = elements(*op.operands[first : first + 2])
    is_better, selects = over_lanes(op, machine), _selects(op, types, machine)

    def update(*operands: Any) -> None:
        inputs, outputs, bases = operands[:first], operands[first : first + 2], operands[first + 2 :]
        start = sum(int(machine.defined(base, "an index")) for base in bases)
        for n, step in enumerate(_steps(op, inputs, outputs), start):
            candidate = [*(at(value, step) for value in inputs), np.uint64(n % 2**64).astype(dtype_of(types[1]))]
            [better] = is_better(candidate[0], outputs[0].read(...))
            for output, select, value in zip(outputs, selects, candidate):
                output.write(select(better, value, output.read(...)))

    return updating(op, [first, first + 1], update)
