"""Counts the work that runs do, so that a budget means the same on every machine.

A unit is roughly a microsecond of CPU time. Only sizes and counts go into it, never a clock.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import inf, prod
from typing import Any

from tosaref.ir import Block, Controls, Kernel, Moves, Operation, Reduces, ShapedType, shape_of, static_shape

SECOND = 1_000_000
ELEMENTS_PER_UNIT = 250
PRODUCTS_PER_UNIT = 10_000
"""Multiply-adds in a matrix product."""
_TERMS_PER_UNIT = 2_000
_PER_SCALAR_OPERATION = 2
SAVED_BY_A_FORMULA = 1
"""In a loop's body, which is compiled before its passes can come to much. It counts from the first pass."""
_PER_ARRAY_OPERATION = 8
_TO_SET_UP = 30
"""For an operation on arrays that has a body, indexing maps, or the run-time checks of TOSA."""


class _Meter(threading.local):
    done = 0
    """By this thread, in runs that have ended."""
    shares: Mapping[object, float] = {}
    """The most work for one run, by the function that runs."""


METER = _Meter()


@contextmanager
def rationed(shares: Mapping[object, float]) -> Iterator[None]:
    """Cut off each run of these functions when it has done its share."""
    outer, METER.shares = METER.shares, shares
    try:
        yield
    finally:
        METER.shares = outer


def share_of(function: Operation) -> float:
    return METER.shares.get(function, inf)


def work_of(block: Block) -> int:
    """What one pass through a block costs, less nested blocks and what `is_measured` leaves to the run."""
    return 1 + sum(map(work_of_one, block.operations))


def is_measured(op: Operation) -> bool:
    """Whether only the values tell what it costs."""
    if _only_directs(op):
        return False
    return isinstance(op.effect, Reduces) or any(static_shape(type_) is None for type_ in _handled(op))


def measured(op: Operation, kernel: Kernel, spend: Kernel) -> Kernel:
    """The kernel, which now tells `spend` what its elements cost. That follows from their shapes."""
    effect, inner, single = op.effect, sum(1 for _ in op.walk()), len(op.results) == 1
    moves, sums = isinstance(effect, Moves), effect if isinstance(effect, Reduces) else None
    shapes = [static_shape(value.type) for value in (*op.operands, *op.results)]
    if sums and shapes and None not in shapes:
        # Paid for first, since one large product can take minutes.
        made, elements = prod(shapes[-1] or ()), max(prod(shape or ()) for shape in shapes)

        cost = None

        def prepaid(*operands: Any) -> Any:
            nonlocal cost
            if cost is None:
                cost = inner * elements // ELEMENTS_PER_UNIT + made * sums.terms(op, operands) // _TERMS_PER_UNIT
            spend(cost)
            return kernel(*operands)

        return prepaid

    latest, work = None, 0

    def run(*operands: Any) -> Any:
        nonlocal latest, work
        result = kernel(*operands)
        if (sizes := [getattr(value, "shape", ()) for value in (*operands, result)]) != latest:
            made = _size(result) if single else _size(operands[-1]) if operands else 0
            touched = made if moves and single else max([made, *map(_size, operands)])
            terms = made * sums.terms(op, operands) if sums else 0
            latest, work = sizes, inner * touched // ELEMENTS_PER_UNIT + terms // _TERMS_PER_UNIT
        spend(work)
        return result

    return run


def _only_directs(op: Operation) -> bool:
    """Whether its work is that of the blocks that it runs, which pay for themselves."""
    if not op.spec or (op.regions and op.dialect in ("scf", "affine")):
        return True
    return isinstance(op.effect, Controls) and not _maps_elements(op)


def _maps_elements(op: Operation) -> bool:
    """Whether its body takes the elements of its arrays. One pass through that body may serve them all."""
    inner = op.body.arguments if op.regions and op.regions[0] else ()
    shaped = [any(isinstance(value.type, ShapedType) for value in values) for values in (op.operands, inner)]
    return bool(inner) and shaped == [True, False]


def _size(value: Any) -> int:
    return int(prod(getattr(value, "shape", ())))


def _handled(op: Operation) -> list[ShapedType]:
    """The types of the arrays that it goes through. What only moves elements may take a few from a large one."""
    values = [*op.operands, *op.results]
    if isinstance(op.effect, Moves):
        values = list(op.results or op.operands[:1])
    return [value.type for value in values if isinstance(value.type, ShapedType)]


def work_of_one(op: Operation) -> int:
    """An operation's part in `work_of` its block."""
    if _only_directs(op) or not (types := _handled(op)):
        shaped = any(isinstance(value.type, ShapedType) for value in op.operands)
        return _PER_ARRAY_OPERATION if op.regions else _PER_SCALAR_OPERATION * (2 if shaped else 1)
    if not op.operands and not op.regions:
        return _PER_SCALAR_OPERATION
    inner = sum(1 for _ in op.walk())
    setup = _TO_SET_UP if op.regions or "indexing_maps" in op.attributes or op.dialect == "tosa" else 0
    elements = 0 if is_measured(op) else max(prod(size or 0 for size in shape_of(type_) or ()) for type_ in types)
    return setup + _PER_ARRAY_OPERATION + inner * elements // ELEMENTS_PER_UNIT
