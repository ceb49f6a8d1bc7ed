"""Finds the chains of operators in a block, and plans one for given shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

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
from tosaref.ir import Array, Operation, ShapeType, Value, dtype_of, storage_of
from tosaref.runtime import Chain, Chains, DeclinedError, Fusion, Machine, Planned

PATIENCE, PATIENCE_WITH_WEIGHTS = 24, 2
"""Runs on the same shapes before a plan is made: about as many as it takes for one to pay."""
_MANY_WEIGHTS = 1024
_SAVED = 25
"""The work that a plan of a quantised network saves on each operator."""
_ELEMENTWISE = {Form.MONOTONE, Form.TURNING, Form.IRREGULAR, Form.MULTIPLICATION, Form.CAST, Form.EQUALITY}


def fusions(chains: Chains, machine: Machine) -> Iterator[Fusion]:
    return (_fusion(each, machine) for each in chains.of(_can_plan, machine) if each.operations[1:] and each.results)


def _fusion(chain: Chain, machine: Machine) -> Fusion:
    products = (op for op in chain.operations if operator_of(op).form is Form.BILINEAR)
    weights = (machine.constant(op.operands[1]) for op in products if operator_of(op).planners)
    quantised = sum(x.size for x in weights if type(x) is np.ndarray and x.dtype.kind == "i") >= _MANY_WEIGHTS
    dtypes = [dtype_of(value.type) for value in chain.operands]

    def shapes(values: Sequence[Any]) -> Hashable | None:
        plain = all(type(x) is np.ndarray and x.dtype == dtype for x, dtype in zip(values, dtypes))
        return tuple([x.shape for x in values]) if plain else None

    patience, saving = (PATIENCE_WITH_WEIGHTS, _SAVED * len(chain.operations)) if quantised else (PATIENCE, 0)
    return Fusion(chain, shapes, partial(_plan, chain, machine), lambda work: patience, saving)


def _can_plan(op: Operation, machine: Machine) -> bool:
    """Whether the shapes of its operands settle its rules and the shape of its result."""
    if not isinstance(op.spec, Operator) or len(op.results) != 1 or not op.operands:
        return False
    slots = op.spec.signature.slots(len(op.operands))
    fixed = (
        value
        for slot, value in zip(slots, op.operands)
        if slot.constant or isinstance(value.type, ShapeType) or machine.constant(value) is not None
    )
    return not isinstance(op.results[0].type, ShapeType) and all(_is_constant(value, machine) for value in fixed)


def _is_constant(value: Value, machine: Machine) -> bool:
    return type(x := machine.constant(value)) is np.ndarray and x.dtype == dtype_of(value.type)


def _plan(chain: Chain, machine: Machine, values: Sequence[Any]) -> Planned:
    uses = Counter(value for op in chain.operations for value in op.operands)
    plan, tensors, left = Plan(), {}, uses + Counter(chain.results)
    for value, x in zip(chain.operands, values):
        tensors[value] = Tensor.of_type(x.shape, storage_of(value.type))
        tensors[value].registers[Held.STORED] = plan.register()
    inputs = [tensor.registers[Held.STORED] for tensor in tensors.values()]
    for op in chain.operations:
        for value in op.operands:
            if value not in tensors:
                tensors[value] = Tensor.of_constant(machine.constant(value), storage_of(value.type))
        operands, (value,) = [tensors[value] for value in op.operands], op.results
        tensors[value] = result = _planned(plan, op, operands, machine)
        result.shared |= left[value] > 1
        if not uses[value]:
            plan.held(result, Held.STORED)  # Even if nothing needs it, its `REQUIRE`s count.
        left.subtract(op.operands)
        for used in {each for each in op.operands if not left[each]}:
            del tensors[used]  # Its table may be large.
    return plan.program(inputs, [plan.held(tensors[value], Held.STORED) for value in chain.results])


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
