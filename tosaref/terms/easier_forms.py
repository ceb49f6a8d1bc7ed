"""Forms that spare a solver what it is worst at: products of unknowns, shifted by an unknown."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.terms.evaluation import Step
from tosaref.terms.forms import Form, form_of
from tosaref.terms.graph import FALSE, Op
from tosaref.terms.normal_forms import Builder

_MOST_CASES = 256
_BUILDERS: dict[Op, Callable[..., int]] = {
    Op.CONSTANT: lambda graph, step: graph.constant(step.low),
    Op.VARIABLE: lambda graph, step: graph.variable(step.low, step.high),
    Op.SUM: lambda graph, step, *xs: graph.linear(step.parameter[0], zip(xs, step.parameter[1:])),
    Op.PRODUCT: lambda graph, _, a, b: graph.multiply(a, b),
    Op.FLOOR: lambda graph, step, a: graph.floor(a, step.parameter),
    Op.WRAP: lambda graph, step, a: graph.wrap(a, *step.parameter),
    Op.NEGATIVE: lambda graph, _, a: graph.negative(a),
    Op.ZERO: lambda graph, _, a: graph.equal(a, FALSE),
    Op.SELECT: lambda graph, _, *xs: graph.select(*xs),
    **dict.fromkeys((Op.LEFT, Op.RIGHT), lambda graph, step, a, b: graph.shift(step.op, a, b)),
    **dict.fromkeys((Op.AND, Op.OR, Op.XOR), lambda graph, step, a, b: graph.bitwise(step.op, a, b)),
    **dict.fromkeys((Op.MINIMUM, Op.MAXIMUM), lambda graph, step, a, b: graph.extreme(step.op, a, b)),
}


def without_products(form: Form) -> Form:
    """Each product becomes a variable, so this has a solution if `form` has."""
    steps = (Step(Op.VARIABLE, None, (), s.low, s.high) if s.op is Op.PRODUCT else s for s in form.steps)
    return Form(tuple(steps), form.goals)


def shift_variable(form: Form) -> int | None:
    """The position of a variable of few values, on which the amount of a shift depends."""
    wanted = {step.operands[1] for step in form.steps if step.op in (Op.LEFT, Op.RIGHT)}
    for position in reversed(range(len(form.steps))):
        if position in wanted:
            step = form.steps[position]
            if step.op is Op.VARIABLE and step.high - step.low < _MOST_CASES:
                return position
            wanted.update(step.operands)
    return None


def with_value(form: Form, position: int, value: int) -> tuple[Form, list[int]] | None:
    """The normal form for one value of a variable, or None if it plainly has no solution.

    Also the positions in `form` of the variables that are left.
    """
    graph, terms = Builder(2**30), list[int]()
    for at, step in enumerate(form.steps):
        operands = [terms[operand] for operand in step.operands]
        if at == position:
            terms.append(graph.constant(value))
        elif step.op in _BUILDERS:
            terms.append(_BUILDERS[step.op](graph, step, *operands))
        else:
            terms.append(graph.make((step.op, step.parameter, *operands), step.low, step.high))
    goals = [terms[goal] for goal in form.goals]
    if FALSE in goals:
        return None
    smaller, variables = form_of(graph, goals, graph.cone(goals))
    return smaller, [terms.index(variable) for variable in variables]
