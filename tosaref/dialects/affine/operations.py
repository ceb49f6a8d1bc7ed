"""Affine control flow. A parallel loop runs in row-major order, which is one that it permits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate
from math import inf, nan
from operator import and_
from typing import Any

import numpy as np

from tosaref.dialects.affine import DIALECT, history, syntax
from tosaref.dialects.affine.indices import expect_operands
from tosaref.dialects.affine.maps import evaluator, mentioned, overflow_test
from tosaref.dialects.affine.scopes import expect_affine
from tosaref.dialects.common.atomic_kinds import operation_of
from tosaref.dialects.common.control import (
    arms,
    as_results,
    count_of,
    countable,
    expect_arms,
    expect_region,
    expect_types,
    sequential,
    types_of,
)
from tosaref.dialects.common.in_place import Loop
from tosaref.dialects.common.parallel import iterations
from tosaref.dialects.func.syntax import TERMINATOR
from tosaref.dialects.nests import tree
from tosaref.dialects.nests.nest import with_lanes
from tosaref.ir import (
    CONTROLS,
    INDEX,
    AffineMap,
    AffineSet,
    Attributes,
    Binary,
    Cause,
    Dense,
    Evidence,
    FloatType,
    IntegerType,
    Operation,
    Reduces,
    Type,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    Value,
    dtype_of,
    integer_range,
)
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, expect, expect_counts
from tosaref.runtime.budget import steps_of

DIALECT.terminator("affine.yield", syntax=TERMINATOR)


class For(Attributes):
    lowerBoundMap: AffineMap
    upperBoundMap: AffineMap
    step: int


class If(Attributes):
    condition: AffineSet


class Parallel(Attributes):
    lowerBoundsMap: AffineMap
    upperBoundsMap: AffineMap
    lowerBoundsGroups: Dense
    upperBoundsGroups: Dense
    steps: tuple[int, ...]
    reductions: tuple[int, ...]


def _expect_map(map_: AffineMap, operands: Sequence[Value], machine: Machine) -> None:
    expect_operands(map_, operands)
    expect_affine(operands[: map_.dims], operands[map_.dims :], machine)


@lru_cache(1024)
def _parts(map_: AffineMap) -> tuple[Kernel, Kernel | None, list[int]]:
    """A program's bounds and accesses have few maps between them."""
    computes = any(isinstance(expr, Binary) for expr in map_.results)
    return evaluator(map_), overflow_test(map_) if computes else None, mentioned(map_)


def strict(map_: AffineMap, machine: Machine, use: str) -> Callable[..., tuple[Any, ...]]:
    """Evaluate a map at one point or over lanes, for a use that poison or overflow makes undefined."""
    evaluate, overflows, positions = _parts(map_)

    def run(*operands: Any) -> tuple[Any, ...]:
        if Shadowed in map(type, operands):
            for position in positions:
                machine.defined(operands[position], use)
            operands = tuple(map(data_of, operands))
        if overflows and (broken := overflows(operands)) is not False and broken.any():
            raise UnpredictableError(f"{use} is undefined: {map_} overflows", cause=Cause.POISON)
        return tuple([x if type(x) is np.ndarray and x.ndim else int(x) for x in evaluate(*operands)])

    return run


def _at(map_: AffineMap, values: Sequence[Any]) -> tuple[int, ...]:
    return tuple(map(int, evaluator(map_)(*map(data_of, values))))


def _verify_for(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    lower, upper, initial = op.segments(3)
    loop, carried = For.of(op), types_of(op.results)
    for map_, operands in ((loop.lowerBoundMap, lower), (loop.upperBoundMap, upper)):
        _expect_map(map_, operands, machine)
        expect(map_.results, f"its bound {map_} has no result")
    expect(0 < loop.step < 2**63, f"its step must be a positive integer, not {loop.step}")
    expect_types(initial, carried, "its initial values")
    expect_region(op.regions[0], [INDEX, *carried], "affine.yield", carried, "its body")


def _trips_of_for(op: Operation, values: Sequence[Any]) -> int:
    loop, (middle, end, _) = For.of(op), accumulate(map(len, op.segments(3)))
    lower, upper = _at(loop.lowerBoundMap, values[:middle]), _at(loop.upperBoundMap, values[middle:end])
    return count_of([range(max(lower), min(upper), loop.step)])


def _fixed_trips_of_for(op: Operation) -> int:
    return 0 if len(op.operands) > len(op.results) else _trips_of_for(op, ())


def _span(op: Operation, machine: Machine) -> Callable[..., range]:
    """From the operands of the bounds to the range."""
    given, middle = For.of(op), len(op.segments(3)[0])
    lower, upper = (strict(map_, machine, "a bound") for map_ in (given.lowerBoundMap, given.upperBoundMap))
    return lambda *bounds: countable(range(max(lower(*bounds[:middle])), min(upper(*bounds[middle:])), given.step))


@DIALECT.operation(
    "affine.for",
    in_nest=lambda op, machine: tree.for_loop(op, machine, _span(op, machine)),
    verify=_verify_for,
    effect=Loop(_trips_of_for, fixed_trips=_fixed_trips_of_for),
    attributes=For,
    syntax=syntax.FOR,
    history=[Evidence(history.has_old_bounds), Upgrade(history.bounds)],
)
@with_lanes
def _for(op: Operation, machine: Machine) -> Kernel:
    span, loop, end = _span(op, machine), sequential(op, machine), len(op.operands) - len(op.results)
    return lambda *operands: loop(span(*operands[:end]), np.int64, operands[end:])


def _verify_if(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    _expect_map(_sides(If.of(op).condition), op.operands, machine)
    expect_arms(op, "affine.yield")


def _sides(condition: AffineSet) -> AffineMap:
    return AffineMap(condition.dims, condition.symbols, tuple(expr for expr, _ in condition.constraints))


def _holds(op: Operation, machine: Machine) -> Kernel:
    condition = If.of(op).condition
    evaluate = strict(_sides(condition), machine, "the condition")

    def run(*operands: Any) -> Any:
        pairs = zip(evaluate(*operands), condition.constraints)
        return reduce(and_, (side == 0 if equal else side >= 0 for side, (_, equal) in pairs), True)

    return run


@DIALECT.operation(
    "affine.if",
    verify=_verify_if,
    effect=CONTROLS,
    syntax=syntax.IF,
    attributes=If,
    in_nest=lambda op, machine: tree.choice(op, machine, _holds(op, machine)),
)
def _if(op: Operation, machine: Machine) -> Kernel:
    holds, (then, otherwise) = _holds(op, machine), arms(op, machine)
    return as_results(op, lambda *operands: then() if holds(*operands) else otherwise())


# By number in arith's AtomicRMWKind: the identity; a slice picks it from the type's range.
_LEAST, _GREATEST = slice(0, 1), slice(1, 2)
_IDENTITIES: dict[int, float | slice] = {
    0: 0.0,
    1: 0,
    2: -1,
    4: -inf,
    5: nan,
    6: _LEAST,
    7: 0,
    8: inf,
    9: nan,
    10: _GREATEST,
    11: -1,
    12: 1.0,
    13: 1,
    14: 0,
    15: 0,
}


def _identity(kind: int, type_: Type) -> Any:
    identity = _IDENTITIES[kind]
    if isinstance(identity, slice):
        # A true i1 is -1 to a signed comparison.
        limits: Sequence[int] = (-1, 0) if dtype_of(type_).kind == "b" else integer_range(type_)
        identity = limits[identity][0]
    return np.asarray(identity).astype(dtype_of(type_))[()]


def _groups(sizes: Dense) -> list[slice]:
    """The results of a map of bounds that belong to each dimension."""
    expect(sizes.array.ndim == 1 and sizes.array.dtype == np.int32, "the groups of its bounds must be a vector of i32")
    ends = list(accumulate(sizes.listed(), initial=0))
    return list(map(slice, ends, ends[1:]))


def _ranges(loop: Parallel, at: Callable[[AffineMap], Kernel]) -> Callable[[Sequence[Any]], list[range]]:
    """From the operands to the range of each dimension. `at` prepares a map."""
    lower, upper = at(loop.lowerBoundsMap), at(loop.upperBoundsMap)
    axes = list(zip(_groups(loop.lowerBoundsGroups), _groups(loop.upperBoundsGroups), loop.steps))
    middle = loop.lowerBoundsMap.dims + loop.lowerBoundsMap.symbols

    def ranges(operands: Sequence[Any]) -> list[range]:
        starts, ends = lower(*operands[:middle]), upper(*operands[middle:])
        return [countable(range(max(starts[low]), min(ends[high]), step)) for low, high, step in axes]

    return ranges


def _trips_of_parallel(op: Operation, values: Sequence[Any]) -> int:
    return count_of(_ranges(Parallel.of(op), lambda map_: lambda *point: _at(map_, point))(values))


def _verify_parallel(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    loop = Parallel.of(op)
    steps, kinds, middle = loop.steps, loop.reductions, loop.lowerBoundsMap.dims + loop.lowerBoundsMap.symbols
    expect(all(0 < step < 2**63 for step in steps), f"its steps must be positive, not {list(steps)}")
    for side, map_, groups, operands in (
        ("lower", loop.lowerBoundsMap, _groups(loop.lowerBoundsGroups), op.operands[:middle]),
        ("upper", loop.upperBoundsMap, _groups(loop.upperBoundsGroups), op.operands[middle:]),
    ):
        _expect_map(map_, operands, machine)
        covered = all(g.start < g.stop for g in groups) and (groups[-1].stop if groups else 0) == len(map_.results)
        expect(covered and len(groups) == len(steps), f"'{side}BoundsGroups' must divide {map_} in {len(steps)}")
    expect_region(op.regions[0], [INDEX] * len(steps), "affine.yield", types_of(op.results), "its body")
    expect(len(kinds) == len(op.results), f"has {len(kinds)} reductions for {len(op.results)} results")
    for kind, type_ in zip(kinds, types_of(op.results)):
        if kind not in _IDENTITIES:
            raise UnsupportedError("the result of an 'assign' reduction depends on the order of the iterations")
        name = operation_of(kind)
        if not (isinstance(type_, FloatType) or type_ == INDEX or (isinstance(type_, IntegerType) and not type_.sign)):
            raise UnsupportedError(f"tosaref reduces only scalars that {name} takes, not {type_}")
        expect(name.endswith("f") == isinstance(type_, FloatType), f"cannot reduce {type_} with {name}")


def _spans(op: Operation, machine: Machine) -> Callable[[Sequence[Any]], list[range]]:
    return _ranges(Parallel.of(op), lambda map_: strict(map_, machine, "a bound"))


@DIALECT.operation(
    "affine.parallel",
    in_nest=lambda op, machine: tree.parallel_loops(op, machine, _spans(op, machine)),
    verify=_verify_parallel,
    effect=Reduces(_trips_of_parallel),
    attributes=Parallel,
    syntax=syntax.PARALLEL,
    history=[Evidence(history.has_old_kinds), Upgrade(history.reductions)],
)
@with_lanes
def _parallel(op: Operation, machine: Machine) -> Kernel:
    loop, ranges_at = Parallel.of(op), _spans(op, machine)
    body, parallel = machine.region(op.regions[0]), iterations(op, machine, steps_of(op.body))
    kinds = list(zip(loop.reductions, types_of(op.results)))
    reductions = [machine.borrow(op, operation_of(kind), [type_, type_], type_) for kind, type_ in kinds]
    identities = [_identity(kind, type_) for kind, type_ in kinds]

    def run(*operands: Any) -> Sequence[Any]:
        totals = identities
        with parallel(ranges_at(operands)) as points:
            for point in points:
                parts = body(*map(np.int64, point))
                totals = [combine(total, part) for combine, total, part in zip(reductions, totals, parts)]
        return totals

    return as_results(op, run)
