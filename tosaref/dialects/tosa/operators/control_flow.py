"""Control flow operators. Of the values that they pass on, they look only at the shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.tosa import DIALECT, measures, syntax
from tosaref.dialects.tosa.context import error_if, evaluating, lenient
from tosaref.dialects.tosa.legality import check_tensor
from tosaref.dialects.tosa.operator import Operator
from tosaref.dialects.tosa.registry import declared
from tosaref.dialects.tosa.shapes import spelled
from tosaref.dialects.tosa.signatures import CONTROLFLOW
from tosaref.dialects.tosa.term_rules.conditions import operand_terms, refuse_if
from tosaref.ir import (
    CONTROLS,
    I1,
    Operation,
    OpSpec,
    Region,
    TensorType,
    Value,
    shape_of,
    shapes_agree,
    static_shape,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, Role, Shadowed, expect_counts
from tosaref.terms.branches import either

STEPS_PER_OPERATION = 20
"""A TOSA operation on a small tensor takes about as long as this many scalar operations."""
ELEMENTS_PER_STEP = 512


def _listed(values: Sequence[Value]) -> str:
    return f"({', '.join(str(value.type) for value in values)})"


def _check_alike(values: Sequence[Value], what: str, others: Sequence[Value], other: str) -> None:
    alike = len(values) == len(others) and all(
        type(a.type) is type(b.type)
        and storage_of(a.type) == storage_of(b.type)
        and shapes_agree(shape_of(a.type), shape_of(b.type))
        for a, b in zip(values, others)
    )
    error_if(not alike, f"{what} must match {other}, but they are {_listed(values)} and {_listed(others)}")


def _check_graph(region: Region, name: str, inputs: Sequence[Value]) -> Sequence[Value]:
    """Hold a region to its inputs, and give the values that it yields."""
    error_if(len(region) != 1, f"{name} must have one block, but has {len(region)}")
    block = region[0]
    error_if(not block.operations or block.operations[-1].name != "tosa.yield", f"{name} must end with tosa.yield")
    _check_alike(block.arguments, f"the arguments of {name}", inputs, "the inputs")
    inside = [nested for op in block.operations for nested in op.walk()]
    blocks = [block, *(inner for op in inside for blocks in op.regions for inner in blocks)]
    own = {value for inner in blocks for value in inner.arguments} | {value for op in inside for value in op.results}
    if any(value not in own for op in inside for value in op.operands):
        lenient("a region that uses values from outside it")
    return block.operations[-1].operands


def _check_condition(value: Value) -> None:
    boolean = isinstance(value.type, TensorType) and value.type.element == I1
    single = all(size in (1, None) for size in shape_of(value.type) or ())
    error_if(not (boolean and single), f"the condition must be a tensor of one i1, not {value.type}")


def _check_tensors(op: Operation) -> None:
    for value in (*op.operands, *op.results):
        if not isinstance(value.type, TensorType):
            lenient("control flow over values that are not tensors")
        check_tensor(value.type)


def _holds(condition: Any, machine: Machine) -> bool:
    array = np.asarray(machine.defined(condition, "the condition"))
    error_if(array.size != 1, f"the condition must have one element, but has shape {spelled(array.shape)}")
    return bool(array.item())


def _shape_check(sources: Sequence[Value], targets: Sequence[Value]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """What holds values to the shapes of `targets` at run time, where the types of `sources` leave it open."""
    open_ = [(n, b.type) for n, (a, b) in enumerate(zip(sources, targets)) if shape_of(a.type) != shape_of(b.type)]

    def check(values: Sequence[Any]) -> Sequence[Any]:
        for n, type_ in open_:
            shape = tuple(values[n].shape)
            error_if(not shapes_agree(shape, shape_of(type_)), f"passes a value of shape {spelled(shape)} as {type_}")
        return values

    return check


def _graph(region: Region, machine: Machine, inputs: Sequence[Value], outputs: Sequence[Value]) -> Kernel:
    """Prepare a region that takes values typed as `inputs` and gives values typed as `outputs`."""
    block, run = region[0], machine.region(region)
    enter, leave = _shape_check(inputs, block.arguments), _shape_check(block.operations[-1].operands, outputs)
    return lambda *values: leave(run(*enter(values)))


def _verify_cond_if(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    error_if(not op.operands, "needs a condition")
    _check_condition(op.operands[0])
    with evaluating(machine, op, running=False):
        for region, name in zip(op.regions, ("the then graph", "the else graph")):
            _check_alike(_check_graph(region, name, op.operands[1:]), f"what {name} yields", op.results, "the results")
        _check_tensors(op)


def _cond_if_on_terms(op: Operation, machine: Machine) -> Kernel:
    plain = _cond_if(op, machine)
    graphs = [_graph(region, machine, op.operands[1:], op.results) for region in op.regions]

    def run(condition: Any, *inputs: Any) -> Any:
        if type(condition) is not Shadowed:
            return plain(condition, *inputs)
        with evaluating(machine, op):
            taken = operand_terms(machine.algebra, condition, I1)
            refuse_if(prod(taken.shape) != 1, "a condition of several elements")
        results = either(op, machine, taken.reshape(()), *(partial(graph, *inputs) for graph in graphs))
        return results[0] if len(op.results) == 1 else results

    return run


@declared(
    "tosa.cond_if",
    CONTROLFLOW,
    [partial(measures.lists, first_input=1)],
    effect=CONTROLS,
    verify=_verify_cond_if,
    syntax=syntax.COND_IF,
    on_terms=_cond_if_on_terms,
)
def _cond_if(op: Operation, machine: Machine) -> Kernel:
    """COND_IF."""
    then, otherwise = (_graph(region, machine, op.operands[1:], op.results) for region in op.regions)

    def run(condition: Any, *inputs: Any) -> Any:
        results = (then if _holds(condition, machine) else otherwise)(*inputs)
        return results[0] if len(op.results) == 1 else results

    return run


def _verify_while_loop(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None, 2)
    _check_alike(op.results, "the results", op.operands, "the inputs")
    with evaluating(machine, op, running=False):
        conditions = _check_graph(op.regions[0], "the condition graph", op.operands)
        error_if(len(conditions) != 1, f"the condition graph must yield one value, not {_listed(conditions)}")
        _check_condition(conditions[0])
        yielded = _check_graph(op.regions[1], "the body graph", op.operands)
        _check_alike(yielded, "what the body graph yields", op.operands, "the inputs")
        _check_tensors(op)


def _steps(op: Operation) -> int:
    """What one evaluation of an operation takes from the budget of loop steps."""
    if op.dialect != "tosa":
        return 1
    computed = [] if op.regions or not op.operands else op.results
    read = op.operands[:1] if isinstance(op.spec, Operator) and not op.spec.moves else []
    elements = max(sum(prod(static_shape(value.type) or ()) for value in values) for values in (computed, read))
    return STEPS_PER_OPERATION + elements // ELEMENTS_PER_STEP


@declared(
    "tosa.while_loop",
    CONTROLFLOW,
    [measures.lists],
    effect=CONTROLS,
    verify=_verify_while_loop,
    syntax=syntax.WHILE_LOOP,
)
def _while_loop(op: Operation, machine: Machine) -> Kernel:
    """WHILE_LOOP."""
    conditions = op.body.operations[-1].operands
    condition = _graph(op.regions[0], machine, op.operands, conditions)
    body = _graph(op.regions[1], machine, op.operands, op.operands)
    finish, cost = _shape_check(op.operands, op.results), sum(map(_steps, op.walk()))
    dynamic = [n for n, value in enumerate(op.operands) if static_shape(value.type) is None]

    def run(*carried: Any) -> Any:
        while _holds(condition(*carried)[0], machine):
            machine.budget.spend(cost + sum(prod(carried[n].shape) for n in dynamic) // ELEMENTS_PER_STEP)
            carried = body(*carried)
        finish(carried)
        return carried[0] if len(op.results) == 1 else carried

    return run


DIALECT.add(
    OpSpec(
        name="tosa.yield",
        effect=CONTROLS,
        verify=lambda op, machine: expect_counts(op, None, 0),
        syntax=syntax.YIELD,
        role=Role.YIELD,
    )
)
