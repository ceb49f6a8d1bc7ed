"""The scf dialect. Parallel loops run in row-major order, which is one of the orders that they permit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.common.control import (
    arms,
    as_results,
    count_of,
    countable,
    expect_arms,
    expect_region,
    expect_types,
    only_block,
    sequential,
    types_of,
)
from tosaref.dialects.common.in_place import Loop
from tosaref.dialects.common.parallel import iterations
from tosaref.dialects.func.syntax import TERMINATOR
from tosaref.dialects.nests import tree
from tosaref.dialects.nests.branches import while_loop
from tosaref.dialects.nests.nest import with_lanes
from tosaref.dialects.scf import DIALECT, history, syntax
from tosaref.ir import (
    CONTROLS,
    DYNAMIC,
    I1,
    INDEX,
    Attributes,
    Block,
    Evidence,
    Former,
    IllegalError,
    IntegerType,
    Number,
    Operation,
    Reduces,
    TensorType,
    Type,
    UnpredictableError,
    Upgrade,
    Value,
    dtype_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, Role, data_of, expect, expect_counts
from tosaref.runtime.budget import steps_of
from tosaref.terms.branches import either
from tosaref.terms.operands import demanded

DIALECT.terminator("scf.yield", syntax=TERMINATOR)
DIALECT.terminator("scf.condition", syntax=syntax.CONDITION)
DIALECT.terminator("scf.reduce", syntax=syntax.REDUCE)
DIALECT.terminator("scf.reduce.return", syntax=syntax.REDUCE_RETURN)
DIALECT.terminator(
    "scf.forall.in_parallel", syntax=syntax.IN_PARALLEL, history=[Former("scf.foreach_thread.perform_concurrently", 16)]
)


class Counted(Attributes):
    """Of `scf.for` and `scf.parallel`."""

    unsignedCmp: bool = False
    without_effect = ("mapping", "loop_annotation")


class Inlinable(Attributes):
    without_effect = ("no_inline",)


class Cases(Attributes):
    cases: tuple[int, ...]


class Forall(Attributes):
    staticLowerBound: tuple[int, ...]
    staticUpperBound: tuple[int, ...]
    staticStep: tuple[int, ...]
    without_effect = ("mapping", "thread_dim_mapping")

    @property
    def bounds(self) -> dict[str, tuple[int, ...]]:
        return {
            "staticLowerBound": self.staticLowerBound,
            "staticUpperBound": self.staticUpperBound,
            "staticStep": self.staticStep,
        }


def _range(lower: int, upper: int, step: int, end: int = 2**63) -> range:
    if step <= 0:
        raise UnpredictableError(f"the loop from {lower} to {upper} has the step {step}, which is not positive")
    return countable(range(lower, upper, step), end)


def _signed(value: int, modulus: int) -> int:
    return (value + modulus // 2) % modulus - modulus // 2


def _counter(op: Operation) -> tuple[Callable[..., range], Callable[[int], Any]]:
    """From bounds and a step to the range, and from a point of that to its value, which may have another sign."""
    type_ = op.operands[0].type
    modulus, scalar = 2 ** (type_.width if isinstance(type_, IntegerType) else 64), dtype_of(type_).type
    if Counted.of(op).unsignedCmp:
        return (
            lambda lower, upper, step: _range(lower % modulus, upper % modulus, step % modulus, modulus),
            lambda point: scalar(_signed(point, modulus)),
        )
    if type_ == I1:
        return lambda lower, upper, step: _range(-lower, -upper, -step, 1), scalar
    return lambda lower, upper, step: _range(lower, upper, step, modulus // 2), scalar


def _trips(op: Operation, values: Sequence[Any], rank: int) -> int:
    bounds, (span, _) = [int(data_of(value)) for value in values[: 3 * rank]], _counter(op)
    return count_of([span(*bounds[axis::rank]) for axis in range(rank)])


def _trips_of_for(op: Operation, values: Sequence[Any]) -> int:
    return _trips(op, values, 1)


def _trips_of_parallel(op: Operation, values: Sequence[Any]) -> int:
    return _trips(op, values, len(op.body.arguments))


def _totals_of_parallel(op: Operation) -> list[tuple[Block, Sequence[Value]]]:
    return [(region[0], region[0].arguments[:1]) for region in op.body.operations[-1].regions]


def _bounds(machine: Machine, values: Sequence[Any]) -> list[int]:
    return [int(machine.defined(value, "a bound or step of the loop")) for value in values]


def _verify_for(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3 + len(op.results), None, 1)
    induction, carried = op.operands[0].type, types_of(op.results)
    signless = isinstance(induction, IntegerType) and not induction.sign
    expect(signless or induction == INDEX, f"its bounds must be index or signless integers, not {induction}")
    expect_types(op.operands[:3], [induction] * 3, "its bounds and step")
    expect_types(op.operands[3:], carried, "its initial values")
    expect_region(op.regions[0], [induction, *carried], "scf.yield", carried, "its body")


def _signed_span(op: Operation) -> Callable[..., range]:
    """For a nest, whose counters are the points of their ranges."""
    if Counted.of(op).unsignedCmp or dtype_of(op.operands[0].type).kind != "i":
        raise tree.UnfitError
    span, _ = _counter(op)
    return lambda *bounds: span(*map(int, bounds))


@DIALECT.operation(
    "scf.for",
    verify=_verify_for,
    effect=Loop(_trips_of_for),
    attributes=Counted,
    syntax=syntax.FOR,
    in_nest=lambda op, machine: tree.for_loop(op, machine, _signed_span(op)),
)
@with_lanes
def _for(op: Operation, machine: Machine) -> Kernel:
    loop, (span, held) = sequential(op, machine), _counter(op)
    return lambda *operands: loop(span(*_bounds(machine, operands[:3])), held, operands[3:])


def _verify_if(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, None, 2)
    expect_types(op.operands, [I1], "its condition")
    expect_arms(op, "scf.yield")


def _if_on_terms(op: Operation, machine: Machine) -> Kernel:
    both = arms(op, machine)
    return as_results(op, lambda condition: either(op, machine, demanded(machine, condition, I1), *both))


@DIALECT.operation(
    "scf.if", verify=_verify_if, effect=CONTROLS, on_terms=_if_on_terms, syntax=syntax.IF, in_nest=tree.choice
)
def _if(op: Operation, machine: Machine) -> Kernel:
    then, otherwise = arms(op, machine)
    return as_results(op, lambda condition: then() if machine.defined(condition, "the condition") else otherwise())


def _verify_while(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    initial, results = types_of(op.operands), types_of(op.results)
    expect_region(op.regions[0], initial, "scf.condition", [I1, *results], "the before region")
    expect_region(op.regions[1], results, "scf.yield", initial, "the after region")


class While(Attributes):
    """`scf-for-to-while` copies the attributes of the `for`, whose comparison it has written out."""

    without_effect = ("unsignedCmp", *Counted.without_effect)


@DIALECT.operation(
    "scf.while", attributes=While, verify=_verify_while, effect=CONTROLS, syntax=syntax.WHILE, in_nest=while_loop
)
@with_lanes
def _while(op: Operation, machine: Machine) -> Kernel:
    before, after = arms(op, machine)
    machine.coverage.loops.add(op.regions[1][0])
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
            expect(not last.regions, "its scf.yield can have no regions")
            expect_types(last.operands, types_of(op.results), "the values that its region yields")
        else:
            branches = last and machine.registry[last.name].role is Role.BRANCH
            expect(branches, "each of its blocks must end with scf.yield or a branch")


@DIALECT.operation(
    "scf.execute_region",
    verify=_verify_execute_region,
    effect=CONTROLS,
    syntax=syntax.EXECUTE_REGION,
    attributes=Inlinable,
)
def _execute_region(op: Operation, machine: Machine) -> Kernel:
    return as_results(op, machine.region(op.regions[0]))


def _verify_index_switch(op: Operation, machine: Machine) -> None:
    cases = Cases.of(op).cases
    expect_counts(op, 1, None, 1 + len(cases))
    expect_types(op.operands, [INDEX], "its operand")
    expect(len(set(cases)) == len(cases), f"its cases {list(cases)} repeat a value")
    for name, region in zip(("the default region", *(f"case {case}" for case in cases)), op.regions):
        expect_region(region, (), "scf.yield", types_of(op.results), name)


@DIALECT.operation(
    "scf.index_switch", verify=_verify_index_switch, effect=CONTROLS, syntax=syntax.INDEX_SWITCH, attributes=Cases
)
def _index_switch(op: Operation, machine: Machine) -> Kernel:
    default, *others = arms(op, machine)
    cases = dict(zip(Cases.of(op).cases, others))
    return as_results(op, lambda index: cases.get(int(machine.defined(index, "the index")), default)())


def _verify_parallel(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    lower, upper, steps, initial = op.segments(4)
    expect(steps, "needs at least one dimension")
    inductions, results = [INDEX] * len(steps), types_of(op.results)
    for group, what in ((lower, "its lower bounds"), (upper, "its upper bounds"), (steps, "its steps")):
        expect_types(group, inductions, what)
    for step in steps:
        value = step.owner.attributes.get("value") if step.owner and not step.owner.operands else None
        if isinstance(value, Number) and not Counted.of(op).unsignedCmp:
            expect(value.value > 0, f"a constant step must be positive, not {value.value}")
    expect_types(initial, results, "its initial values")
    reduce = only_block(op.regions[0], inductions, "scf.reduce", "its body").operations[-1]
    expect_types(reduce.operands, results, "the operands of its scf.reduce")
    expect(len(reduce.regions) == len(results), f"its scf.reduce needs {len(results)} regions, one for each operand")
    for region, type_ in zip(reduce.regions, results):
        expect_region(region, [type_, type_], "scf.reduce.return", [type_], "a reduction")


def _parallel_in_nest(op: Operation, machine: Machine) -> tree.Node:
    rank, span = len(op.body.arguments), _signed_span(op)
    return tree.parallel_loops(op, machine, lambda bounds: [span(*bounds[axis::rank]) for axis in range(rank)])


@DIALECT.operation(
    "scf.parallel",
    in_nest=_parallel_in_nest,
    verify=_verify_parallel,
    effect=Reduces(_trips_of_parallel, _totals_of_parallel),
    attributes=Counted,
    syntax=syntax.PARALLEL,
    history=[Evidence(history.ends_with_yield), Upgrade(history.merge_reductions)],
)
@with_lanes
def _parallel(op: Operation, machine: Machine) -> Kernel:
    body, reductions = machine.region(op.regions[0]), arms(op.body.operations[-1], machine)
    rank, (span, held) = len(op.body.arguments), _counter(op)
    parallel = iterations(op, machine, steps_of(op.body))

    def run(*operands: Any) -> Sequence[Any]:
        bounds, totals = _bounds(machine, operands[: 3 * rank]), operands[3 * rank :]
        with parallel([span(*bounds[axis::rank]) for axis in range(rank)]) as points:
            for point in points:
                parts = body(*map(held, point))
                if reductions:
                    totals = tuple(reduce(total, part)[0] for reduce, total, part in zip(reductions, totals, parts))
        return totals

    return as_results(op, run)


def _verify_forall(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 1)
    *dynamic, shared = op.segments(4)
    loop, results = Forall.of(op), types_of(op.results)
    rank = len(loop.staticStep)
    for (name, static), operands in zip(loop.bounds.items(), dynamic):
        expect(all(-(2**63) <= bound < 2**63 for bound in static), f"the entries of '{name}' must fit in i64")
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
    twin.spec = machine.registry[twin.name]
    kernel = machine.kernel(twin)

    def update(results: list[Any]) -> None:
        values = machine.values
        try:
            results[output] = kernel(values[source], results[output], *[values[value] for value in others])
        except UnpredictableError as error:
            error.at(insert)
            raise

    return update


def _spans_of_forall(op: Operation) -> Callable[[Sequence[Any]], list[range]]:
    """From the dynamic bounds to the range of each dimension."""
    static = [bound for bounds in Forall.of(op).bounds.values() for bound in bounds]
    rank = len(static) // 3

    def spans(dynamic: Sequence[Any]) -> list[range]:
        given = map(int, dynamic)
        bounds = [next(given) if bound == DYNAMIC else bound for bound in static]
        return [_range(*bounds[axis::rank]) for axis in range(rank)]

    return spans


@DIALECT.operation(
    "scf.forall",
    in_nest=lambda op, machine: tree.parallel_loops(op, machine, _spans_of_forall(op)),
    verify=_verify_forall,
    effect=CONTROLS,
    syntax=syntax.FORALL,
    attributes=Forall,
    history=[Former("scf.foreach_thread", 16, syntax.FOREACH_THREAD), Upgrade(history.thread_counts)],
)
@with_lanes
def _forall(op: Operation, machine: Machine) -> Kernel:
    spans, rank, dynamic = _spans_of_forall(op), len(Forall.of(op).staticStep), len(op.operands) - len(op.results)
    parallel = iterations(op, machine, steps_of(op.body) + steps_of(op.body.operations[-1].body))
    body, outputs = machine.region(op.regions[0]), op.body.arguments[rank:]
    insertions = [
        _insertion(insert, outputs.index(insert.operands[1]), machine)
        for insert in op.body.operations[-1].body.operations
    ]

    def run(*operands: Any) -> Sequence[Any]:
        bounds, shared = _bounds(machine, operands[:dynamic]), operands[dynamic:]
        results = [MemRef.holding(output) for output in shared]
        with parallel(spans(bounds), results) as points:
            for point in points:
                # No thread may count on seeing what another has inserted, so each gets the outputs as they began.
                body(*map(np.int64, point), *shared)
                for insertion in insertions:
                    insertion(results)
        return [result.read() for result in results]

    return as_results(op, run)
