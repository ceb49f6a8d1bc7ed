"""Finds the chains of operators in a block, and plans each for the shapes that keep coming."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.tosa.context import evaluating
from tosaref.dialects.tosa.execution import prepare, working_dtypes
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.legality import result_shapes
from tosaref.dialects.tosa.numerics import stored
from tosaref.dialects.tosa.operator import Operator, operator_of
from tosaref.dialects.tosa.plans.lookups import extended
from tosaref.dialects.tosa.plans.plan import Held, Plan, Tensor
from tosaref.dialects.tosa.shapes import Operand
from tosaref.dialects.tosa.shortcut import DeclinedError
from tosaref.ir import Array, Error, Operation, ShapeType, Value, dtype_of, storage_of
from tosaref.runtime import Chains, Fusion, Machine, building
from tosaref.runtime.coverage import is_comparison
from tosaref.runtime.work import METER, is_measured, measured, work_of_one

PATIENCE, PATIENCE_WITH_WEIGHTS = 24, 2
"""Runs on the same shapes before a plan is made: about as many as it takes for one to pay."""
_MANY_WEIGHTS = 1024
_SAVED = 25
"""The work that a plan of a quantised network saves on each operator."""
_CREDIT = 4
"""A chain's plans are dropped when they have declined so many more runs than they have finished."""
_MOST_SHAPES, _MOST_PLANS = 64, 6
_ELEMENTWISE = {Form.MONOTONE, Form.TURNING, Form.IRREGULAR, Form.MULTIPLICATION, Form.CAST, Form.EQUALITY}

Shapes = tuple[tuple[int, ...], ...]


class _Planned(NamedTuple):
    run: Callable[[Sequence[Any]], list[Any]]
    work: int
    """What the operations would charge as they run."""


def fusions(chains: Chains, machine: Machine) -> Iterator[Fusion]:
    for fit, group in groupby(chains.operations, lambda op: _can_plan(op, machine)):
        if fit and len(operations := list(group)) > 1:
            chain = _Chain(operations, chains, machine)
            if chain.results:
                yield Fusion(operations, chain.operands, chain.results, chain.kernel, chain.work, warms_up=True)


def _can_plan(op: Operation, machine: Machine) -> bool:
    """Whether the shapes of its operands settle its rules and the shape of its result."""
    if not isinstance(op.spec, Operator) or len(op.results) != 1 or not op.operands:
        return False
    slots = op.spec.signature.slots(len(op.operands))
    fixed = (value for slot, value in zip(slots, op.operands) if slot.constant or isinstance(value.type, ShapeType))
    return not isinstance(op.results[0].type, ShapeType) and all(_is_constant(value, machine) for value in fixed)


def _is_constant(value: Value, machine: Machine) -> bool:
    return type(x := machine.constant(value)) is np.ndarray and x.dtype == dtype_of(value.type)


class _Chain:
    """It keeps a plan for each of the first few shapes to have come often enough."""

    def __init__(self, operations: Sequence[Operation], chains: Chains, machine: Machine) -> None:
        self.operations, self.machine, members = operations, machine, set(operations)
        self.uses = Counter(value for op in operations for value in op.operands)
        self.operands = [
            value for value in self.uses if value.owner not in members and not _is_constant(value, machine)
        ]
        self.results = [op.results[0] for op in operations if chains.escapes(op.results[0], members)]
        self.dtypes = [dtype_of(value.type) for value in self.operands]
        self.compares = any(map(is_comparison, operations))
        products = (op for op in operations if operator_of(op).form is Form.BILINEAR)
        weights = (machine.constant(op.operands[1]) for op in products if operator_of(op).planners)
        quantised = sum(x.size for x in weights if type(x) is np.ndarray and x.dtype.kind == "i") >= _MANY_WEIGHTS
        self.patience = PATIENCE_WITH_WEIGHTS if quantised else PATIENCE
        self.work = sum(map(work_of_one, operations)) - _SAVED * len(operations) if quantised else None
        self.credit = _CREDIT
        self.runs: Counter[Shapes] = Counter()
        self.plans: dict[Shapes, _Planned] = {}

    def kernel(self, *values: Any) -> Any:
        if self.compares and self.machine.coverage.meetings is not None:
            return None
        if not all(type(x) is np.ndarray and x.dtype == dtype for x, dtype in zip(values, self.dtypes)):
            return None
        shapes, done = tuple([x.shape for x in values]), METER.done
        try:
            if not (planned := self.plans.get(shapes) or self._due(shapes)):
                return None
            results = planned.run(values)
        except (DeclinedError, Error):
            METER.done, self.credit = done, self.credit - 1
            if self.credit <= 0:
                self.plans.clear()
            return None
        self.credit += 1
        self.machine.budget.charge(planned.work)
        return results[0] if len(results) == 1 else results

    def _due(self, shapes: Shapes) -> _Planned | None:
        if shapes in self.runs or len(self.runs) < _MOST_SHAPES:
            self.runs[shapes] += 1
        if self.runs[shapes] != self.patience + 1 or len(self.plans) == _MOST_PLANS or self.credit <= 0:
            return None
        notes, self.machine.notes = self.machine.notes, {}
        try:
            with building():
                planned = self._plan(shapes)
            # A new note is of an operation that no run has reached.
            return self.plans.setdefault(shapes, planned) if self.machine.notes.keys() <= notes.keys() else None
        finally:
            self.machine.notes = notes

    def _plan(self, shapes: Shapes) -> _Planned:
        plan, tensors, charges, left = Plan(), {}, list[int](), self.uses + Counter(self.results)
        for value, shape in zip(self.operands, shapes):
            tensors[value] = Tensor.of_type(shape, storage_of(value.type))
            tensors[value].registers[Held.STORED] = plan.register()
        inputs = [tensor.registers[Held.STORED] for tensor in tensors.values()]
        for op in self.operations:
            for value in op.operands:
                if value not in tensors:
                    tensors[value] = Tensor.of_constant(self.machine.constant(value), storage_of(value.type))
            operands, (value,) = [tensors[value] for value in op.operands], op.results
            tensors[value] = result = _planned(plan, op, operands, self.machine)
            result.shared |= left[value] > 1
            if not self.uses[value]:
                plan.held(result, Held.STORED)  # Even if nothing needs it, its `REQUIRE`s count.
            if is_measured(op):
                measured(op, lambda *_: result, charges.append)(*operands)  # noqa: B023
            left.subtract(op.operands)
            for used in {each for each in op.operands if not left[each]}:
                del tensors[used]  # Its table may be large.
        outputs = [plan.held(tensors[value], Held.STORED) for value in self.results]
        return _Planned(plan.program(inputs, outputs), sum(charges))


def _planned(plan: Plan, op: Operation, tensors: Sequence[Tensor], machine: Machine) -> Tensor:
    """The result by the first planner that applies, or else by the operator's own kernel."""
    operator, out = operator_of(op), storage_of(op.results[0].type)
    keywords = operator.keywords(op)
    operands = [
        Operand(name, x.shape, x.element, None if x.constant is None else x.constant.view)
        for name, x in zip(operator.operand_names(len(tensors)), tensors)
    ]
    with evaluating(machine, op, running=False):
        shapes: Sequence[Any] = result_shapes(op, operator.applied(operator.rules, keywords), operands)
    result = Tensor.of_type(shapes[0], out)
    if any(operand.missed for operand in operands) or not (result.size and all(x.size for x in tensors)):
        raise DeclinedError
    machine.reserve(result.shape, result.dtype)
    function, dtypes = operator.applied(operator.function, keywords), working_dtypes(operator, operands, [out])

    def plain(*arrays: Array) -> Array:
        return stored(function(*map(np.asarray, arrays, dtypes)), out)

    keywords |= {"plain": plain, "slots": operator.signature.slots(len(tensors))}
    exact = all(dtype == x.dtype for dtype, x in zip(dtypes, tensors))
    planners = [*([extended] if operator.form in _ELEMENTWISE else []), *(operator.planners if exact else ())]
    with evaluating(machine, op, trial=True):
        for planner in planners:
            if found := plan.attempt(planner, keywords, result, *tensors):
                return found
    kernel = prepare(operator, op, machine, trial=True)
    result.registers[Held.STORED] = plan.step(kernel, *(plan.held(x, Held.STORED) for x in tensors))
    return result
