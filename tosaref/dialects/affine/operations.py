"""The affine dialect. A parallel loop runs in row-major order, which is one of the orders that it permits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import accumulate
from math import inf, nan
from typing import Any

import numpy as np

from tosaref.dialects.affine.maps import evaluator
from tosaref.dialects.common.control import (
    arms,
    as_results,
    expect_arms,
    expect_region,
    expect_types,
    integers,
    points,
    sequential,
    types_of,
)
from tosaref.dialects.common.indexing import checked
from tosaref.dialects.legacy import operation, terminator
from tosaref.ir import (
    DYNAMIC,
    INDEX,
    AffineExpr,
    AffineMap,
    AffineSet,
    Dense,
    Dim,
    FloatType,
    IllegalError,
    IntegerType,
    MemRefType,
    Operation,
    Sym,
    Type,
    UnpredictableError,
    UnsupportedError,
    Value,
    dtype_of,
    element_of,
    integer_range,
    leaves,
)
from tosaref.runtime import Kernel, Machine, MemRef, Poisoned, data_of, expect, expect_counts, tainted
from tosaref.runtime.budget import steps_of

terminator("affine.yield")


def _expect_map(op: Operation, name: str, operands: Sequence[Value]) -> AffineMap:
    map_ = op.get(name)
    if not isinstance(map_, AffineMap):
        raise IllegalError(f"'{name}' must be an affine map")
    expect_types(operands, [INDEX] * (map_.dims + map_.symbols), f"the operands of {map_}")
    return map_


def _mentioned(map_: AffineMap) -> list[int]:
    """The operands that a map's results depend on. MLIR drops the others, and their poison with them."""
    variables = {leaf for expr in map_.results for leaf in leaves(expr) if isinstance(leaf, Dim | Sym)}
    return sorted(leaf.position + (map_.dims if isinstance(leaf, Sym) else 0) for leaf in variables)


def _spreading(compute: Kernel, mentioned: Iterable[int]) -> Kernel:
    """`compute`, with a result that is poison wherever one of the `mentioned` operands is."""
    positions = list(mentioned)

    def run(*operands: Any) -> Any:
        if Poisoned not in map(type, operands):
            return compute(*operands)
        causes = [operands[n].causes for n in positions if type(operands[n]) is Poisoned]
        return tainted(compute(*map(data_of, operands)), reduce(np.maximum, causes) if causes else None)

    return run


def _strict(map_: AffineMap, machine: Machine, use: str) -> Callable[..., tuple[int, ...]]:
    """Evaluate a map at one point, for a use that poison makes undefined."""
    evaluate, mentioned = evaluator(map_), _mentioned(map_)

    def run(*operands: Any) -> tuple[int, ...]:
        if Poisoned in map(type, operands):
            for position in mentioned:
                machine.defined(operands[position], use)
            operands = tuple(map(data_of, operands))
        return tuple(map(int, evaluate(*operands)))

    return run


def _verify_apply(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    expect_types(op.results, [INDEX], "its result")
    map_ = _expect_map(op, "map", op.operands)
    expect(map_.results, f"{map_} has no result")
    expect(len(map_.results) == 1 or op.name != "affine.apply", f"{map_} must have one result")


@operation("affine.apply", "affine.min", "affine.max", verify=_verify_apply, lanewise=True)
def _apply(op: Operation, machine: Machine) -> Kernel:
    map_ = op.get("map")
    evaluate, choose = evaluator(map_), np.minimum if op.name == "affine.min" else np.maximum

    def compute(*operands: Any) -> Any:
        result = reduce(choose, evaluate(*operands))
        return np.int64(result) if type(result) is int else result

    return _spreading(compute, _mentioned(map_))


def _verify_access(op: Operation, machine: Machine) -> None:
    stored = int(op.name == "affine.store")
    expect_counts(op, None, 1 - stored)
    memref = op.operands[stored].type if len(op.operands) > stored else None
    if not isinstance(memref, MemRefType) or memref.shape is None:
        raise IllegalError(f"operand {stored} must be a ranked memref")
    map_ = _expect_map(op, "map", op.operands[stored + 1 :])
    expect(len(map_.results) == len(memref.shape), f"{map_} must have one result for each dimension of {memref}")
    expect_types(op.operands[:1] if stored else op.results, [memref.element], f"the element of {memref}")


def _index(op: Operation, machine: Machine) -> Callable[[MemRef, Sequence[Any]], tuple[Any, ...]]:
    evaluate = _strict(op.get("map"), machine, "an index")
    return lambda memref, operands: checked(evaluate(*operands), memref.shape, machine)


@operation("affine.load", verify=_verify_access)
def _load(op: Operation, machine: Machine) -> Kernel:
    index = _index(op, machine)
    return lambda memref, *operands: memref.read(index(memref, operands))


@operation("affine.store", verify=_verify_access)
def _store(op: Operation, machine: Machine) -> Kernel:
    index = _index(op, machine)
    return lambda value, memref, *operands: memref.write(value, index(memref, operands))


def _verify_for(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    lower, upper, initial = op.segments(3)
    for name, operands in (("lowerBoundMap", lower), ("upperBoundMap", upper)):
        expect(_expect_map(op, name, operands).results, f"'{name}' has no result")
    step, carried = op.get("step"), types_of(op.results)
    expect(type(step) is int and step > 0, f"its step must be a positive integer, not {step}")
    expect_types(initial, carried, "its initial values")
    expect_region(op.regions[0], [INDEX, *carried], "affine.yield", carried, "its body")


@operation("affine.for", verify=_verify_for)
def _for(op: Operation, machine: Machine) -> Kernel:
    lower, upper = (_strict(op.get(name), machine, "a bound") for name in ("lowerBoundMap", "upperBoundMap"))
    middle, end, _ = accumulate(map(len, op.segments(3)))
    loop, step = sequential(op, machine), op.get("step")

    def run(*operands: Any) -> Any:
        inductions = range(max(lower(*operands[:middle])), min(upper(*operands[middle:end])), step)
        return loop(inductions, np.int64, operands[end:])

    return run


def _verify_if(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    condition = op.get("condition")
    expect(isinstance(condition, AffineSet), "'condition' must be an integer set")
    expect_types(op.operands, [INDEX] * (condition.dims + condition.symbols), f"the operands of {condition}")
    expect_arms(op, "affine.yield")


@operation("affine.if", verify=_verify_if)
def _if(op: Operation, machine: Machine) -> Kernel:
    condition, (then, otherwise) = op.get("condition"), arms(op, machine)
    sides: tuple[AffineExpr, ...] = tuple(expr for expr, _ in condition.constraints)
    evaluate = _strict(AffineMap(condition.dims, condition.symbols, sides), machine, "the condition")

    def run(*operands: Any) -> Any:
        pairs = zip(evaluate(*operands), condition.constraints)
        return then() if all(side == 0 if equal else side >= 0 for side, (_, equal) in pairs) else otherwise()

    return as_results(op, run)


# By number in arith's AtomicRMWKind: the operation, and its identity; a slice picks that from the type's range.
_LEAST, _GREATEST = slice(0, 1), slice(1, 2)
_REDUCTIONS: dict[int, tuple[str, float | slice]] = {
    0: ("arith.addf", 0.0),
    1: ("arith.addi", 0),
    2: ("arith.andi", -1),
    4: ("arith.maximumf", -inf),
    5: ("arith.maxnumf", nan),
    6: ("arith.maxsi", _LEAST),
    7: ("arith.maxui", 0),
    8: ("arith.minimumf", inf),
    9: ("arith.minnumf", nan),
    10: ("arith.minsi", _GREATEST),
    11: ("arith.minui", -1),
    12: ("arith.mulf", 1.0),
    13: ("arith.muli", 1),
    14: ("arith.ori", 0),
    15: ("arith.xori", 0),
}


def _identity(kind: int, type_: Type) -> Any:
    identity = _REDUCTIONS[kind][1]
    if isinstance(identity, slice):
        # A true i1 is -1 to a signed comparison.
        limits: Sequence[int] = (-1, 0) if dtype_of(type_).kind == "b" else integer_range(type_)
        identity = limits[identity][0]
    return np.asarray(identity).astype(dtype_of(type_))[()]


def _groups(op: Operation, side: str) -> list[slice]:
    """The results of the map of lower or upper bounds that belong to each dimension."""
    sizes = op.attributes.get(f"{side}BoundsGroups")
    if not isinstance(sizes, Dense) or sizes.array.ndim != 1 or sizes.array.dtype.kind != "i":
        raise IllegalError(f"'{side}BoundsGroups' must be a constant vector of integers")
    ends = list(accumulate(sizes.listed(), initial=0))
    return list(map(slice, ends, ends[1:]))


def _lower_operand_count(op: Operation) -> int:
    map_ = op.get("lowerBoundsMap")
    return map_.dims + map_.symbols if isinstance(map_, AffineMap) else 0


def _verify_parallel(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    steps, kinds, middle = integers(op, "steps"), integers(op, "reductions"), _lower_operand_count(op)
    expect(all(step > 0 for step in steps), f"its steps must be positive, not {list(steps)}")
    for side, operands in (("lower", op.operands[:middle]), ("upper", op.operands[middle:])):
        map_, groups = _expect_map(op, f"{side}BoundsMap", operands), _groups(op, side)
        covered = all(g.start < g.stop for g in groups) and (groups[-1].stop if groups else 0) == len(map_.results)
        expect(covered and len(groups) == len(steps), f"'{side}BoundsGroups' must divide {map_} in {len(steps)}")
    expect_region(op.regions[0], [INDEX] * len(steps), "affine.yield", types_of(op.results), "its body")
    expect(len(kinds) == len(op.results), f"has {len(kinds)} reductions for {len(op.results)} results")
    for kind, type_ in zip(kinds, types_of(op.results)):
        if kind not in _REDUCTIONS:
            raise UnsupportedError("the result of an 'assign' reduction depends on the order of the iterations")
        name = _REDUCTIONS[kind][0]
        if not (isinstance(type_, FloatType) or type_ == INDEX or (isinstance(type_, IntegerType) and not type_.sign)):
            raise UnsupportedError(f"tosaref reduces only scalars that {name} takes, not {type_}")
        expect(name.endswith("f") == isinstance(type_, FloatType), f"cannot reduce {type_} with {name}")


@operation("affine.parallel", verify=_verify_parallel)
def _parallel(op: Operation, machine: Machine) -> Kernel:
    lower, upper = (_strict(op.get(name), machine, "a bound") for name in ("lowerBoundsMap", "upperBoundsMap"))
    axes, middle = list(zip(_groups(op, "lower"), _groups(op, "upper"), op.get("steps"))), _lower_operand_count(op)
    body, cost = machine.region(op.regions[0]), steps_of(op.body)
    kinds = list(zip(op.get("reductions"), types_of(op.results)))
    reductions = [machine.borrow(op, _REDUCTIONS[kind][0], [type_, type_], type_) for kind, type_ in kinds]
    identities = [_identity(kind, type_) for kind, type_ in kinds]

    def run(*operands: Any) -> Sequence[Any]:
        starts, ends, totals = lower(*operands[:middle]), upper(*operands[middle:]), identities
        ranges = [range(max(starts[low]), min(ends[high]), step) for low, high, step in axes]
        machine.budget.foresee(ranges, cost)
        for point in points(ranges):
            machine.budget.spend(cost)
            parts = body(*map(np.int64, point))
            totals = [combine(total, part) for combine, total, part in zip(reductions, totals, parts)]
        return totals

    return as_results(op, run)


def _expect_basis(op: Operation, linear: Value, parts: Sequence[Value], dynamic: Sequence[Value]) -> None:
    basis = integers(op, "static_basis")
    expect(parts, "needs at least one index")
    expect(element_of(linear.type) == INDEX, f"works on indices, not {linear.type}")
    expect_types(parts, [linear.type] * len(parts), "the parts of the index")
    expect(len(parts) - len(basis) in (0, 1), f"a basis of {len(basis)} sizes does not suit {len(parts)} indices")
    expect_types(dynamic, [INDEX] * basis.count(DYNAMIC), "the operands of its basis")


def _inner_basis(op: Operation, count: int) -> Callable[[Sequence[Any]], list[Any]]:
    """From the dynamic sizes to the sizes of all `count` dimensions but the outermost, whose size is only a hint."""
    static = op.get("static_basis")

    def sizes(dynamic: Sequence[Any]) -> list[Any]:
        given = iter(dynamic)
        return [next(given) if size == DYNAMIC else np.int64(size) for size in static][len(static) - count + 1 :]

    return sizes


def _verify_delinearize(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    expect(op.operands, "needs a linear index")
    _expect_basis(op, op.operands[0], op.results, op.operands[1:])


@operation("affine.delinearize_index", verify=_verify_delinearize, lanewise=True)
def _delinearize(op: Operation, machine: Machine) -> Kernel:
    basis = _inner_basis(op, len(op.results))

    def run(linear: Any, *dynamic: Any) -> Sequence[Any]:
        rest, parts = data_of(linear), []
        for size in reversed(basis(dynamic)):
            divisor = machine.defined(size, "a size in the basis")
            if (divisor <= 0).any():
                raise UnpredictableError(f"the basis has the size {divisor.min()}, which is not positive")
            rest, part = divmod(rest, divisor)
            parts.append(part)
        causes = linear.causes if type(linear) is Poisoned else None
        return [tainted(part, causes) for part in (rest, *reversed(parts))]

    return as_results(op, run)


def _verify_linearize(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    _expect_basis(op, op.results[0], *op.segments(2))


@operation("affine.linearize_index", verify=_verify_linearize, lanewise=True)
def _linearize(op: Operation, machine: Machine) -> Kernel:
    count = len(op.segments(2)[0])
    basis = _inner_basis(op, count)
    step = _spreading(lambda outer, size, part: outer * size + part, range(3))

    def run(linear: Any, *operands: Any) -> Any:
        for size, part in zip(basis(operands[count - 1 :]), operands):
            linear = step(linear, size, part)
        return linear

    return run
