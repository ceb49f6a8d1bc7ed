"""Plans a block as a list of steps, and runs them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from tosaref.ir import Block, Error, Kernel, Operation, Role, Value
from tosaref.runtime.fusion import Chains, Fusion
from tosaref.runtime.purity import inputs_of
from tosaref.runtime.work import work_of_one

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

Values = dict[Value, Any]


class Step(NamedTuple):
    """One call of a kernel: an operation's own or, for the last of its `parts`, a fused one."""

    op: Operation
    kernel: Kernel
    operands: Sequence[Value]
    results: Sequence[Value]
    work: int
    parts: Sequence[Step] = ()

    @property
    def inputs(self) -> Sequence[Value]:
        """All that must be at hand when it runs."""
        if not self.parts:
            return inputs_of(self.op)
        own = {value for part in self.parts for value in part.results}
        return [*self.operands, *(value for part in self.parts for value in part.inputs if value not in own)]


def prepared(block: Block, shared: Container[Value], machine: Machine) -> Kernel:
    """A function from the block's arguments to its terminator's operands, or to the jump that it makes."""
    operations = list(block.operations)
    role = machine.registry[operations[-1].name].role if operations else Role.PLAIN
    last = operations.pop() if role is not Role.PLAIN else None
    branch = machine.kernel(last) if last and role is Role.BRANCH else None
    steps, constants = _unfolded(operations, machine)
    if machine.observer is None:
        steps = _fused(steps, Chains([step.op for step in steps], last, shared), machine)
    kept = set(inputs_of(last)) if last else ()
    perform = _performer(steps, lambda value: value in kept or value in shared, block.operations)
    finish, work = _fetcher(last.operands if last else []), 1 + sum(step.work for step in steps)
    work += work_of_one(last) if last else 0
    parameters, passes, charge = block.arguments, machine.coverage.passes, machine.budget.charge

    def run(*arguments: Any) -> Any:
        passes[block] += 1
        charge(work)
        values = machine.values
        values.update(zip(parameters, arguments))
        if constants:
            values.update(constants)
        perform(values)
        try:
            return branch(*finish(values)) if branch else finish(values)
        except Error as error:
            raise error.at(last or block.operations[-1]) from None

    return run


def _unfolded(operations: Sequence[Operation], machine: Machine) -> tuple[list[Step], Values]:
    """The steps that each run must take, and the results of the other operations."""
    constants: Values = {}
    steps, folded = [], machine.constants
    for op in operations:
        if not folded.holds(op):
            kernel = machine.counted(op)
            if machine.observer is not None or not folded.fold(op, kernel, machine):
                steps.append(Step(op, kernel, op.operands, op.results, work_of_one(op)))
                continue
        constants.update((value, folded.known[value]) for value in op.results)
    return steps, constants


def _fused(steps: list[Step], chains: Chains, machine: Machine) -> list[Step]:
    places: list[Step | None] = list(steps)
    for fusion in chains.fusions(machine):
        positions = sorted(chains.position[op] for op in fusion.operations)
        for position in positions:
            places[position] = None
        places[positions[-1]] = _fused_step(fusion, [steps[position] for position in positions], machine)
    return [step for step in places if step]


def _fused_step(fusion: Fusion, parts: Sequence[Step], machine: Machine) -> Step:
    fast, fetch, single = fusion.kernel, _fetcher(fusion.results), len(fusion.results) == 1
    plain, whole = _performer(parts, fusion.results.__contains__), sum(part.work for part in parts)
    work = whole if fusion.work is None else fusion.work

    def kernel(*operands: Any) -> Any:
        if (outcome := fast(*operands)) is not None:
            return outcome
        machine.budget.charge(max(0, whole - work))
        plain(machine.values)
        return fetch(machine.values)[0] if single else fetch(machine.values)

    return Step(parts[-1].op, kernel, fusion.operands, fusion.results, work, parts)


def _performer(
    steps: Sequence[Step], is_kept: Callable[[Value], bool], order: Sequence[Operation] = ()
) -> Callable[[Values], None]:
    """A function that takes the steps. Each result is dropped after its last use, unless it `is_kept`."""
    rows = [
        (step, step.kernel, _fetcher(step.operands), step.results[0] if len(step.results) == 1 else None, unused)
        for step, unused in zip(steps, _last_uses(steps, is_kept))
    ]

    def perform(values: Values) -> None:
        try:
            for step, kernel, fetch, result, unused in rows:
                if result is not None:
                    values[result] = kernel(*fetch(values))
                elif step.results:
                    values.update(zip(step.results, kernel(*fetch(values))))
                else:
                    kernel(*fetch(values))
                if unused:
                    for value in unused:
                        del values[value]
        except Error as error:
            error.at(step.op)
            if order and any(each.parts for each in steps):
                _catch_up(steps, step, error, order, values)
            raise

    return perform


def _catch_up(steps: Sequence[Step], failed: Step, error: Error, order: Sequence[Operation], values: Values) -> None:
    """Run the operations that stand before a fault but wait for a fusion, since a fault of theirs comes first."""
    position = {op: n for n, op in enumerate(order)}
    culprit = next((part for part in failed.parts if error.location == part.op.location), failed)
    later = (step for step in steps if position[step.op] > position[failed.op])
    waiting = [part for step in later for part in step.parts if position[part.op] < position[culprit.op]]
    _performer(sorted(waiting, key=lambda part: position[part.op]), lambda value: True)(values)


def _fetcher(operands: Sequence[Value]) -> Callable[[Mapping[Value, Any]], tuple[Any, ...]]:
    if len(operands) > 1:
        return itemgetter(*operands)
    if not operands:
        return lambda values: ()
    only = operands[0]
    return lambda values: (values[only],)


def _last_uses(steps: Sequence[Step], is_kept: Callable[[Value], bool]) -> Iterable[list[Value]]:
    """For each step, the results that no later one needs."""
    last: dict[Value, int] = {}
    for n, step in enumerate(steps):
        for value in step.inputs:
            if value in last:
                last[value] = n
        for value in step.results:
            last[value] = n
    # Scalars are released too, since in a body that runs over lanes they are whole arrays.
    dead: list[list[Value]] = [[] for _ in steps]
    for value, n in last.items():
        if not is_kept(value):
            dead[n].append(value)
    return dead
