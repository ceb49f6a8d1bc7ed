"""What the dialects of control flow share: rules on the values that pass between regions, and the loops themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from typing import Any

from tosaref.dialects.common.in_place import Loop, updated_in_place
from tosaref.ir import Block, IllegalError, Operation, Region, Type, UnpredictableError, Value
from tosaref.runtime import Kernel, Machine, MemRef, expect
from tosaref.runtime.budget import Budget, steps_of


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def integers(op: Operation, name: str) -> tuple[int, ...]:
    """An attribute that must be a list of integers."""
    values: tuple[int, ...] = op.get(name)
    expect(isinstance(values, tuple) and all(type(v) is int for v in values), f"'{name}' must be a list of integers")
    expect(all(-(2**63) <= value < 2**63 for value in values), f"the entries of '{name}' must fit in i64")
    return values


def expect_types(values: Sequence[Value], wanted: Sequence[Type], what: str) -> None:
    found = types_of(values)
    if found != list(wanted):
        raise IllegalError(f"{what} must be ({', '.join(map(str, wanted))}), not ({', '.join(map(str, found))})")


def only_block(region: Region, arguments: Sequence[Type], terminator: str, what: str) -> Block:
    """The block of a region that must have just one, with these arguments and this terminator."""
    if len(region) != 1:
        raise IllegalError(f"{what} must have one block, but has {len(region)}")
    block = region[0]
    expect_types(block.arguments, arguments, f"the arguments of {what}")
    if not block.operations or block.operations[-1].name != terminator:
        raise IllegalError(f"{what} must end with {terminator}")
    return block


def expect_region(
    region: Region, arguments: Sequence[Type], terminator: str, results: Sequence[Type], what: str
) -> None:
    """State that a region is one block that takes `arguments` and yields `results`."""
    last = only_block(region, arguments, terminator, what).operations[-1]
    if last.results or last.regions:
        raise IllegalError(f"the {terminator} of {what} can have neither results nor regions")
    expect_types(last.operands, results, f"the values that {what} yields")


def expect_arms(op: Operation, terminator: str) -> None:
    """The rules of an `if`: only one without results may leave out its else region."""
    then, otherwise = op.regions
    expect_region(then, (), terminator, types_of(op.results), "the then region")
    if otherwise or op.results:
        expect_region(otherwise, (), terminator, types_of(op.results), "the else region")


def arms(op: Operation, machine: Machine) -> list[Kernel]:
    """Each region of `op`, prepared; an empty one does nothing."""
    return [machine.region(region) if region else tuple for region in op.regions]


def as_results(op: Operation, kernel: Kernel) -> Kernel:
    """Adapt a function that gives a sequence of results to a kernel, which gives a single result bare."""
    return (lambda *operands: kernel(*operands)[0]) if len(op.results) == 1 else kernel


def _least_steps(body: Block, budget: Budget) -> int:
    """What one pass through a prepared body costs, with the loops in it that have fixed bounds."""
    if body not in budget.least_steps:
        loops = ((op, op.effect.fixed_trips(op)) for op in body.operations if isinstance(op.effect, Loop))
        inner = sum(trips * _least_steps(op.body, budget) for op, trips in loops if trips)
        budget.least_steps[body] = steps_of(body) + inner + sum(budget.own_steps.get(op, 0) for op in body.operations)
    return budget.least_steps[body]


def sequential(op: Operation, machine: Machine) -> Kernel:
    """Prepare a `for` loop: a function from its range, the type of its variable and its initial values to results."""
    turns = machine.loop(op.body, steps_of(op.body))
    single, in_place = len(op.results) == 1, updated_in_place(op)
    least = _least_steps(op.body, machine.budget)
    short = machine.budget.limit // least

    def loop(span: range, held: Callable[[int], Any], carried: Sequence[Any]) -> Any:
        if span.stop - span.start > short:
            machine.budget.foresee([span], least)
        # A tensor that arrives in a buffer belongs to a loop further out.
        own = in_place and [position for position in in_place if type(carried[position]) is not MemRef]
        if own:
            carried = [MemRef.holding(value) if n in own else value for n, value in enumerate(carried)]
        carried = turns(span, held, carried)
        if own:
            carried = [value.read() if n in own else value for n, value in enumerate(carried)]
        return carried[0] if single else carried

    return loop


def count_of(ranges: Sequence[range]) -> int:
    """The points of an iteration space, which may be more than `len` can give."""
    return prod(max(0, -((span.start - span.stop) // span.step)) for span in ranges)


def countable(span: range, end: int = 2**63) -> range:
    """A loop's range. The loop is undefined if its last increment takes the counter to `end` or beyond."""
    if span.stop + span.step > end and span and span[-1] + span.step >= end:
        raise UnpredictableError(f"the counter of the loop from {span.start} to {span.stop} by {span.step} overflows")
    return span


def points(ranges: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """The points of an iteration space in row-major order. Unlike `itertools.product`, it stores no range."""
    if not ranges:
        yield ()
    elif all(ranges):
        for outer in points(ranges[:-1]):
            for last in ranges[-1]:
                yield (*outer, last)
