"""Plans a block once: what is constant is folded, chains are fused, and a block that runs often is compiled."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

from tosaref.ir import Block, Error, Kernel, Operation, Role, Value
from tosaref.runtime.fusion import Chains, Fusion
from tosaref.runtime.hot_blocks import Compiled, compiled
from tosaref.runtime.purity import inputs_of
from tosaref.runtime.steps import Plan, Step, Values, fetcher, last_uses, performer
from tosaref.runtime.work import work_of_one

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

COLD_PASSES = 200
"""Compiling a block takes about as long as so many plain passes."""
PASSES_AFTER_HANDING_BACK = 30
"""A block that meets poison or lanes once will mostly meet them again."""
_FOR_EVER = -1


def prepared(block: Block, shared: Container[Value], machine: Machine) -> Kernel:
    """A function from the block's arguments to its terminator's operands, or to the jump that it makes."""
    plan = _planned(block, shared, machine)
    last, branch, constants, parameters = plan.last, plan.branch, plan.constants, block.arguments
    perform, finish = performer(plan.steps, plan.unused, block.operations), fetcher(last.operands if last else [])
    work = 1 + sum(step.work for step in plan.steps) + (work_of_one(last) if last else 0)
    passes, budget = machine.coverage.passes, machine.budget
    cold = COLD_PASSES if machine.observer is None else _FOR_EVER
    hot: Compiled | None = None

    def run(*arguments: Any) -> Any:
        nonlocal cold, hot
        passes[block] += 1
        budget.work += work
        if budget.work > budget.share:
            budget.afford(0)
        values, start = machine.values, 0
        try:
            if cold:
                cold -= 1
            elif hot := hot or compiled(plan, machine):
                if type(start := hot(values, arguments)) is not int:
                    return start
                cold = PASSES_AFTER_HANDING_BACK
            else:
                cold = _FOR_EVER
            values.update(zip(parameters, arguments))
            if constants:
                values.update(constants)
            perform(values, start)
            return branch(*finish(values)) if branch else finish(values)
        except Error as error:
            if last:
                error.at(last)
            raise

    return run


def _planned(block: Block, shared: Container[Value], machine: Machine) -> Plan:
    operations = list(block.operations)
    role = machine.registry[operations[-1].name].role if operations else Role.PLAIN
    last = operations.pop() if role is not Role.PLAIN else None
    branch = machine.kernel(last) if last and role is Role.BRANCH else None
    steps, constants = _unfolded(operations, machine)
    if machine.observer is None:
        steps = _fused(steps, Chains([step.op for step in steps], last, shared), machine)
    kept = set(inputs_of(last)) if last else ()
    return Plan(block, steps, last_uses(steps, lambda v: v in kept or v in shared), constants, last, branch, shared)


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
    fast, fetch, single = fusion.kernel, fetcher(fusion.results), len(fusion.results) == 1
    plain, whole = performer(parts, last_uses(parts, fusion.results.__contains__)), sum(part.work for part in parts)
    work = whole if fusion.work is None else fusion.work

    def kernel(*operands: Any) -> Any:
        if (outcome := fast(*operands)) is not None:
            return outcome
        machine.budget.charge(max(0, whole - work))
        plain(machine.values, 0)
        return fetch(machine.values)[0] if single else fetch(machine.values)

    return Step(parts[-1].op, kernel, fusion.operands, fusion.results, work, parts)
