"""Plans a block once: what is constant is folded, chains are fused, and a block that runs often is compiled."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from math import inf
from typing import TYPE_CHECKING, Any

from tosaref.ir import Block, Kernel, Operation, Role, Value, dtype_of
from tosaref.ir.formulas import is_plain
from tosaref.runtime.fusion import Chains, Fusion
from tosaref.runtime.hot_blocks import Compiled, CompiledLoop, compiled, compiled_loop
from tosaref.runtime.kernels import attributed
from tosaref.runtime.purity import inputs_of
from tosaref.runtime.steps import Plan, Step, Values, fetcher, last_uses, performer
from tosaref.runtime.warm_up import WarmUp
from tosaref.runtime.work import SAVED_BY_A_FORMULA, work_of_one

if TYPE_CHECKING:
    from tosaref.runtime.machine import Machine

COLD_PASSES = 200
"""Compiling a block takes about as long as so many plain passes."""
PASSES_AFTER_HANDING_BACK = 30
"""A block that meets poison or lanes once will mostly meet them again."""

Repeated = Callable[[range, Callable[[int], Any], Sequence[Any]], Sequence[Any]]
"""From a loop's range, the function from a point to the counter's value, and what is carried in to what comes out."""


def prepared(block: Block, shared: Container[Value], machine: Machine) -> Kernel:
    """A function from the block's arguments to its terminator's operands, or to the jump that it makes."""
    plan = _planned(block, shared, machine)
    return _passing(plan, _finishing(plan), machine)


def repeated(block: Block, steps: int, machine: Machine) -> Repeated:
    """The turns of a `for` loop through this body, each of which spends `steps`."""
    plan = _planned(block, (), machine)
    if machine.observer is None:
        plan = plan._replace(work=plan.work - SAVED_BY_A_FORMULA * sum(map(_is_inlined, plan.steps)))
    finish = _finishing(plan)
    body, spend = _passing(plan, finish, machine), machine.budget.spend
    counter, cold = dtype_of(block.arguments[0].type).type, _coldness(machine)
    hot: CompiledLoop | None = None

    def run(span: range, held: Callable[[int], Any], carried: Sequence[Any]) -> Sequence[Any]:
        nonlocal cold, hot
        points = iter(span)
        if cold > 0:
            cold -= max(0, (span.stop - span.start) // span.step)
        if cold <= 0 and held is counter:
            if not (hot := hot or compiled_loop(plan, steps, machine)):
                cold = inf
            elif (outcome := hot(machine.values, points, carried)) is None:
                cold = PASSES_AFTER_HANDING_BACK
            else:
                start, point, carried = outcome
                if start is None:
                    return carried
                cold = PASSES_AFTER_HANDING_BACK
                carried = finish(machine.values, (held(point), *carried), start)
        for induction in map(held, points):
            spend(steps)
            carried = body(induction, *carried)
        return carried

    return run


def _is_inlined(step: Step) -> bool:
    """Whether it most likely has a formula, which is quicker to tell than to make one."""
    return bool(step.op.spec and step.op.spec.formula) and all(is_plain(value.type) for value in step.results)


def _coldness(machine: Machine) -> float:
    return COLD_PASSES if machine.observer is None else inf


def _passing(plan: Plan, finish: Kernel, machine: Machine) -> Kernel:
    block, work, passes, budget = plan.block, plan.work, machine.coverage.passes, machine.budget
    cold = _coldness(machine)
    hot: Compiled | None = None

    def run(*arguments: Any) -> Any:
        nonlocal cold, hot
        passes[block] += 1
        budget.work += work
        if budget.work > budget.share:
            budget.afford(0)
        start = 0
        if cold:
            cold -= 1
        elif hot := hot or compiled(plan, machine):
            if type(start := hot(machine.values, arguments)) is not int:
                return start
            cold = PASSES_AFTER_HANDING_BACK
        else:
            cold = inf
        return finish(machine.values, arguments, start)

    return run


def _finishing(plan: Plan) -> Kernel:
    """A function that takes a pass plainly, from the step of some number on."""
    last, branch, constants, parameters = plan.last, plan.branch, plan.constants, plan.block.arguments
    perform = performer(plan.steps, plan.unused)
    fetch = fetcher(last.operands if last else [])

    def finish(values: Values, arguments: Sequence[Any], start: int) -> Any:
        values.update(zip(parameters, arguments))
        if constants:
            values.update(constants)
        perform(values, start)
        return branch(*fetch(values)) if branch else fetch(values)

    return finish


def _planned(block: Block, shared: Container[Value], machine: Machine) -> Plan:
    operations = list(block.operations)
    role = machine.registry[operations[-1].name].role if operations else Role.PLAIN
    last = operations.pop() if role is not Role.PLAIN else None
    branch = attributed(last, machine.kernel(last)) if last and role is Role.BRANCH else None
    steps, constants = _unfolded(operations, machine)
    if machine.observer is None:
        steps = _fused(steps, Chains([step.op for step in steps], last, shared), machine)
    kept = set(inputs_of(last)) if last else ()
    unused = last_uses(steps, lambda value: value in kept or value in shared)
    work = 1 + sum(step.work for step in steps) + (work_of_one(last) if last else 0)
    return Plan(block, steps, unused, constants, last, branch, shared, work)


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
    places = {step.op: step for step in steps}
    for fusion in chains.fusions(machine):
        *others, last = fusion.chain.operations
        places[last] = _fused_step(fusion, [*map(places.pop, others), places[last]], machine)
    return list(places.values())


def _fused_step(fusion: Fusion, parts: Sequence[Step], machine: Machine) -> Step:
    _, operands, results = fusion.chain
    perform, fetch = performer(parts, last_uses(parts, set(results).__contains__)), fetcher(results)

    def plain() -> Sequence[Any]:
        perform(machine.values, 0)
        return fetch(machine.values)

    work = sum(part.work for part in parts) - fusion.saving
    return Step(parts[-1].op, WarmUp(fusion, plain, machine).kernel, operands, results, work, parts)
