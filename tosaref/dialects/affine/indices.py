"""The affine operations that compute indices. They may be speculated, so a broken promise gives poison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tosaref.dialects.affine import DIALECT, formulas, history, syntax
from tosaref.dialects.affine.maps import evaluator, mentioned, overflow_test
from tosaref.dialects.common.control import as_results, expect_types
from tosaref.ir import (
    DYNAMIC,
    INDEX,
    OPAQUE,
    AffineExpr,
    AffineMap,
    Attributes,
    Binary,
    Dim,
    Operation,
    UnpredictableError,
    Upgrade,
    Value,
    element_of,
)
from tosaref.ir.formulas import Formula
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, expect, expect_counts, shadowed
from tosaref.runtime.disputes import Dispute


class Applied(Attributes):
    map: AffineMap


class Basis(Attributes):
    static_basis: tuple[int, ...]


class Linearized(Basis):
    disjoint: bool = False


def expect_operands(map_: AffineMap, operands: Sequence[Value]) -> None:
    expect_types(operands, [INDEX] * (map_.dims + map_.symbols), f"the operands of {map_}")


def _poisoned(value: Any, broken: Any, op: Operation, machine: Machine, why: str) -> Any:
    if broken is False or not np.any(broken):
        return value
    earlier = value.shadow if type(value) is Shadowed else 0
    return shadowed(data_of(value), np.where(broken, machine.cause(op, f"poison ({why})"), earlier))


def _computing(map_: AffineMap, choose: Kernel, op: Operation, machine: Machine) -> Kernel:
    """Gives the chosen result of a map, which is poison where it overflows or an operand that it mentions is."""
    evaluate, overflows, positions = evaluator(map_), overflow_test(map_), mentioned(map_)

    def run(*operands: Any) -> Any:
        causes = []
        if Shadowed in map(type, operands):
            causes = [operands[n].shadow for n in positions if type(operands[n]) is Shadowed]
            operands = tuple(map(data_of, operands))
        result = reduce(choose, evaluate(*operands))
        if type(result) is int:
            result = np.int64(result)
        if causes:
            result = shadowed(result, reduce(np.maximum, causes))
        return _poisoned(result, overflows(operands), op, machine, "signed overflow")

    return run


def _verify_extreme(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    expect_types(op.results, [INDEX], "its result")
    map_ = Applied.of(op).map
    expect_operands(map_, op.operands)
    expect(map_.results, f"{map_} has no result")


def _verify_apply(op: Operation, machine: Machine) -> None:
    _verify_extreme(op, machine)
    expect(len(Applied.of(op).map.results) == 1, f"{Applied.of(op).map} must have one result")


def _apply(choose: Kernel, op: Operation, machine: Machine) -> Kernel:
    return _computing(Applied.of(op).map, choose, op, machine)


def _formula(choose: Kernel, op: Operation) -> Formula | None:
    return formulas.chosen("min" if choose is np.minimum else "max", Applied.of(op).map)


for _name, _verify, _choose in (
    ("affine.apply", _verify_apply, np.maximum),
    ("affine.min", _verify_extreme, np.minimum),
    ("affine.max", _verify_extreme, np.maximum),
):
    DIALECT.operation(
        _name,
        effect=OPAQUE,
        attributes=Applied,
        verify=_verify,
        syntax=syntax.APPLY,
        lanewise=True,
        formula=partial(_formula, _choose),
    )(partial(_apply, _choose))


def _expect_basis(op: Operation, linear: Value, parts: Sequence[Value], dynamic: Sequence[Value]) -> None:
    basis = Basis.of(op).static_basis
    expect(all(-(2**63) <= size < 2**63 for size in basis), "the entries of 'static_basis' must fit in i64")
    expect(parts, "needs at least one index")
    expect(element_of(linear.type) == INDEX, f"works on indices, not {linear.type}")
    expect_types(parts, [linear.type] * len(parts), "the parts of the index")
    expect(len(parts) - len(basis) in (0, 1), f"a basis of {len(basis)} sizes does not suit {len(parts)} indices")
    expect_types(dynamic, [INDEX] * basis.count(DYNAMIC), "the operands of its basis")


def _sizes(op: Operation, count: int, static: Callable[[int], Any]) -> Callable[[Sequence[Any]], list[Any]]:
    """From the dynamic sizes to those of all `count` dimensions. The first is None if there is no outer bound."""
    basis = Basis.of(op).static_basis

    def sizes(dynamic: Sequence[Any]) -> list[Any]:
        given = iter(dynamic)
        return [None] * (count - len(basis)) + [next(given) if size == DYNAMIC else static(size) for size in basis]

    return sizes


def _past_outer_bound(index: Any, bound: Any) -> Any:
    """The outermost index may be negative, except that MLIR folds it to 0 where its bound is 1."""
    if bound is None:
        return False
    index, bound = data_of(index), data_of(bound)
    return (index >= bound) | (bound <= 0) | ((index < 0) & (bound == 1))


def _verify_delinearize(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    expect(op.operands, "needs a linear index")
    _expect_basis(op, op.operands[0], op.results, op.operands[1:])
    expect(all(size > 0 or size == DYNAMIC for size in Basis.of(op).static_basis), "its basis must be positive")


@DIALECT.operation(
    "affine.delinearize_index",
    effect=OPAQUE,
    attributes=Basis,
    verify=_verify_delinearize,
    syntax=syntax.DELINEARIZE,
    history=[Upgrade(history.dynamic_basis)],
    lanewise=True,
)
def _delinearize(op: Operation, machine: Machine) -> Kernel:
    basis, promises = _sizes(op, len(op.results), np.int64), history.UNBOUNDED not in op.older

    def run(linear: Any, *dynamic: Any) -> Sequence[Any]:
        (outer, *inner), rest, parts = basis(dynamic), data_of(linear), []
        total, broken = np.int64(1), np.False_
        for size in reversed(inner):
            divisor = machine.defined(size, "a size in the basis")
            if (divisor <= 0).any():
                raise UnpredictableError(f"the basis has the size {divisor.min()}, which is not positive")
            total, broken = total * divisor, broken | (total > (2**63 - 1) // divisor)
            rest, part = divmod(rest, divisor)
            parts.append(part)
        if promises and outer is not None:
            broken = broken | _past_outer_bound(rest, outer) | (data_of(outer) > (2**63 - 1) // np.maximum(total, 1))
        causes = linear.shadow if type(linear) is Shadowed else None
        why = "an index past the outer bound, or a basis that overflows"
        return [_poisoned(shadowed(part, causes), broken, op, machine, why) for part in (rest, *reversed(parts))]

    return as_results(op, run)


def _verify_linearize(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    _expect_basis(op, op.results[0], *op.segments(2))


def _linear_map(op: Operation, count: int) -> AffineMap:
    """The sum of each index times its stride, over all the operands."""
    variables: list[AffineExpr] = [Dim(position) for position in range(len(op.operands))]
    sizes = _sizes(op, count, int)(variables[count:])
    total, stride = variables[count - 1], None
    for axis in reversed(range(count - 1)):
        stride = sizes[axis + 1] if stride is None else Binary("*", stride, sizes[axis + 1])
        total = Binary("+", Binary("*", variables[axis], stride), total)
    return AffineMap(len(variables), 0, (total,))


@DIALECT.operation(
    "affine.linearize_index",
    effect=OPAQUE,
    attributes=Linearized,
    verify=_verify_linearize,
    syntax=syntax.LINEARIZE,
    history=[Upgrade(history.absent_hint)],
    lanewise=True,
)
def _linearize(op: Operation, machine: Machine) -> Kernel:
    count = len(op.segments(2)[0])
    linear, basis = _computing(_linear_map(op, count), np.maximum, op, machine), _sizes(op, count, np.int64)

    disjoint = Linearized.of(op).disjoint
    if not disjoint and len(Basis.of(op).static_basis) < count:
        return linear

    def run(*operands: Any) -> Any:
        """Canonicalization takes the outer bound, and with `disjoint` each, as one of the index in all its uses."""
        outer, *inner = basis(operands[count:])
        broken = _past_outer_bound(operands[0], outer)
        for index, size in zip(map(data_of, operands[1:]), map(data_of, inner if disjoint else ())):
            broken = broken | (index < 0) | (index >= size)
        if np.any(broken):
            machine.disputes.meet(Dispute.ASSUMED_BOUND, op)
        return _poisoned(linear(*operands), disjoint and broken, op, machine, "a disjoint index outside its basis")

    return run
