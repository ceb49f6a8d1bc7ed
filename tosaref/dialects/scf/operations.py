"""The scf dialect. Parallel loops run in row-major order, which is one of the orders that they permit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.common.control import (
    arms,
    as_results,
    expect_arms,
    expect_region,
    expect_types,
    integers,
    only_block,
    points,
    sequential,
    types_of,
)
from tosaref.dialects.legacy import operation, terminator
from tosaref.dialects.scf.loop_nests import over_lanes
from tosaref.ir import (
    DYNAMIC,
    I1,
    INDEX,
    IllegalError,
    IntegerType,
    Operation,
    TensorType,
    Type,
    UnpredictableError,
    dtype_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, Role, expect, expect_counts
from tosaref.runtime.budget import steps_of

_STATIC_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")

terminator("scf.yield", "scf.condition", "scf.reduce", "scf.reduce.return", "scf.forall.in_parallel")


def _range(lower: int, upper: int, step: int) -> range:
    if step > 0:
        return range(lower, upper, step)
    if lower < upper:
        raise UnpredictableError(f"the loop from {lower} to {upper} has the step {step}, which is not positive")
    return range(0)


def _bounds(machine: Machine, values: Sequence[Any]) -> list[int]:
    return [int(machine.defined(value, "a bound or step of the loop")) for value in values]


def _verify_for(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3 + len(op.results), None, 1)
    induction, carried = op.operands[0].type, types_of(op.results)
    signless = isinstance(induction, IntegerType) and not induction.sign
    expect(signless or induction == INDEX, f"its bounds must be index or signless integers, not {induction}")
    expect(isinstance(op.get("unsignedCmp", False), bool), "'unsignedCmp' takes no value")
    expect_types(op.operands[:3], [induction] * 3, "its bounds and step")
    expect_types(op.operands[3:], carried, "its initial values")
    expect_region(op.regions[0], [induction, *carried], "scf.yield", carried, "its body")


@operation("scf.for", verify=_verify_for)
def _for(op: Operation, machine: Machine) -> Kernel:
    loop, induction, unsigned = sequential(op, machine), op.operands[0].type, op.get("unsignedCmp", False)
    scalar = dtype_of(induction).type

    if not unsigned and induction != I1:

        def in_order(*operands: Any) -> Any:
            return loop(_range(*_bounds(machine, operands[:3])), scalar, operands[3:])

        at_once = over_lanes(op, machine)
        return (lambda *bounds: at_once() or in_order(*bounds)) if at_once else in_order

    # The loop reads these bits with another sign than the one that they are held with.
    modulus: int = 2 ** (induction.width if isinstance(induction, IntegerType) else 64)

    def signed(value: int) -> int:
        return (value + modulus // 2) % modulus - modulus // 2

    def run(*operands: Any) -> Any:
        bounds = (bound % modulus if unsigned else signed(bound) for bound in _bounds(machine, operands[:3]))
        return loop(_range(*bounds), lambda value: scalar(signed(value)), operands[3:])

    return run


def _verify_if(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, None, 2)
    expect_types(op.operands, [I1], "its condition")
    expect_arms(op, "scf.yield")


@operation("scf.if", verify=_verify_if)
def _if(op: Operation, machine: Machine) -> Kernel:
    then, otherwise = arms(op, machine)
    return as_results(op, lambda condition: then() if machine.defined(condition, "the condition") else otherwise())


def _verify_while(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    initial, results = types_of(op.operands), types_of(op.results)
    expect_region(op.regions[0], initial, "scf.condition", [I1, *results], "the before region")
    expect_region(op.regions[1], results, "scf.yield", initial, "the after region")


@operation("scf.while", verify=_verify_while)
def _while(op: Operation, machine: Machine) -> Kernel:
    before, after = arms(op, machine)
    cost = sum(steps_of(region[0]) for region in op.regions)

    def run(*carried: Any) -> Any:
        while True:
            machine.budget.spend(cost)
            condition, *forwarded = before(*carried)
            if not machine.defined(condition, "the condition"):
                return forwarded
            carried = after(*forwarded)

    return as_results(op, run)


def _verify_execute_region(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, None, 1)
    expect_types(op.body.arguments, (), "the arguments of its region")
    for block in op.regions[0]:
        last = block.operations[-1] if block.operations else None
        if last and last.name == "scf.yield":
            expect_types(last.operands, types_of(op.results), "the values that its region yields")
        else:
            branches = last and machine.registry[last.name].role is Role.BRANCH
            expect(branches, "each of its blocks must end with scf.yield or a branch")


@operation("scf.execute_region", verify=_verify_execute_region)
def _execute_region(op: Operation, machine: Machine) -> Kernel:
    return as_results(op, machine.region(op.regions[0]))


def _verify_index_switch(op: Operation, machine: Machine) -> None:
    cases = integers(op, "cases")
    expect_counts(op, 1, None, 1 + len(cases))
    expect_types(op.operands, [INDEX], "its operand")
    expect(len(set(cases)) == len(cases), f"its cases {list(cases)} repeat a value")
    for name, region in zip(("the default region", *(f"case {case}" for case in cases)), op.regions):
        expect_region(region, (), "scf.yield", types_of(op.results), name)


@operation("scf.index_switch", verify=_verify_index_switch)
def _index_switch(op: Operation, machine: Machine) -> Kernel:
    default, *others = arms(op, machine)
    cases = dict(zip(op.get("cases"), others))
    return as_results(op, lambda index: cases.get(int(machine.defined(index, "the index")), default)())


def _verify_parallel(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    lower, upper, steps, initial = op.segments(4)
    expect(steps, "needs at least one dimension")
    inductions, results = [INDEX] * len(steps), types_of(op.results)
    for group, what in ((lower, "its lower bounds"), (upper, "its upper bounds"), (steps, "its steps")):
        expect_types(group, inductions, what)
    expect_types(initial, results, "its initial values")
    reduce = only_block(op.regions[0], inductions, "scf.reduce", "its body").operations[-1]
    expect_types(reduce.operands, results, "the operands of its scf.reduce")
    expect(len(reduce.regions) == len(results), f"its scf.reduce needs {len(results)} regions, one for each operand")
    for region, type_ in zip(reduce.regions, results):
        expect_region(region, [type_, type_], "scf.reduce.return", [type_], "a reduction")


@operation("scf.parallel", verify=_verify_parallel)
def _parallel(op: Operation, machine: Machine) -> Kernel:
    body, reductions = machine.region(op.regions[0]), arms(op.body.operations[-1], machine)
    rank, cost = len(op.body.arguments), steps_of(op.body)

    def run(*operands: Any) -> Sequence[Any]:
        bounds, totals = _bounds(machine, operands[: 3 * rank]), operands[3 * rank :]
        ranges = [_range(*bounds[axis::rank]) for axis in range(rank)]
        machine.budget.foresee(ranges, cost)
        for point in points(ranges):
            machine.budget.spend(cost)
            parts = body(*map(np.int64, point))
            if reductions:
                totals = tuple(reduce(total, part)[0] for reduce, total, part in zip(reductions, totals, parts))
        return totals

    return as_results(op, run)


def _verify_forall(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    *dynamic, shared = op.segments(4)
    rank, results = len(integers(op, "staticStep")), types_of(op.results)
    for name, operands in zip(_STATIC_BOUNDS, dynamic):
        static = integers(op, name)
        expect(len(static) == rank, f"'{name}' has {len(static)} entries, but the loop has {rank} dimensions")
        expect_types(operands, [INDEX] * static.count(DYNAMIC), f"the operands for '{name}'")
    expect(all(isinstance(type_, TensorType) for type_ in results), "its results must be tensors")
    expect_types(shared, results, "its shared outputs")

    arguments: list[Type] = [*[INDEX] * rank, *results]
    body = only_block(op.regions[0], arguments, "scf.forall.in_parallel", "its body")
    last = body.operations[-1]
    plain = not last.operands and [len(region) for region in last.regions] == [1] and not last.body.arguments
    expect(plain, "its scf.forall.in_parallel must have no operands, and one block without arguments")
    for insert in last.body.operations:
        if insert.name != "tensor.parallel_insert_slice":
            raise IllegalError("cannot stand in scf.forall.in_parallel").at(insert)
        if insert.operands[1] not in body.arguments[rank:]:
            raise IllegalError(f"inserts into {insert.operands[1].name}, which is not a shared output").at(insert)


def _insertion(insert: Operation, output: int, machine: Machine) -> Callable[[list[Any]], None]:
    """Prepare a tensor.parallel_insert_slice, as an update of one entry in the list of a loop's results."""
    source, destination, *others = insert.operands
    twin = Operation.build("tensor.insert_slice", insert.operands, [destination.type], insert.attributes)
    twin.location, twin.old_name = insert.location, insert.spelled
    kernel = machine.kernel(twin)

    def update(results: list[Any]) -> None:
        values = machine.values
        try:
            results[output] = kernel(values[source], results[output], *[values[value] for value in others])
        except UnpredictableError as error:
            error.at(insert)
            raise

    return update


@operation("scf.forall", verify=_verify_forall)
def _forall(op: Operation, machine: Machine) -> Kernel:
    static = [bound for name in _STATIC_BOUNDS for bound in op.get(name)]
    rank, dynamic = len(static) // 3, static.count(DYNAMIC)
    cost = steps_of(op.body) + steps_of(op.body.operations[-1].body)
    body, outputs = machine.region(op.regions[0]), op.body.arguments[rank:]
    insertions = [
        _insertion(insert, outputs.index(insert.operands[1]), machine)
        for insert in op.body.operations[-1].body.operations
    ]

    def run(*operands: Any) -> Sequence[Any]:
        given, shared = iter(_bounds(machine, operands[:dynamic])), operands[dynamic:]
        bounds = [next(given) if bound == DYNAMIC else bound for bound in static]
        results = [MemRef.holding(output) for output in shared]
        ranges = [_range(*bounds[axis::rank]) for axis in range(rank)]
        machine.budget.foresee(ranges, cost)
        for point in points(ranges):
            machine.budget.spend(cost)
            # No thread may count on seeing what another has inserted, so each gets the outputs as they began.
            body(*map(np.int64, point), *shared)
            for insertion in insertions:
                insertion(results)
        return [result.read() for result in results]

    return as_results(op, run)
