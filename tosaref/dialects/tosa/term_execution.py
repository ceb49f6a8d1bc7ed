"""Makes the kernel on terms of a verified operation from its operator's rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaref.dialects.tosa.attributes import keywords_of
from tosaref.dialects.tosa.context import evaluating
from tosaref.dialects.tosa.legality import result_shapes
from tosaref.dialects.tosa.operator import OF_TYPES, Operator
from tosaref.dialects.tosa.shapes import Operand
from tosaref.dialects.tosa.signatures import same_width
from tosaref.dialects.tosa.term_rules.conditions import operand_terms, refuse_if, wrapped
from tosaref.ir import Operation, ShapeType, Type, dtype_of, storage_of
from tosaref.runtime import Kernel, Machine, Shadowed, data_of
from tosaref.terms import Algebra, Terms


def prepare_on_terms(operator: Operator, op: Operation, machine: Machine) -> Kernel:
    keywords = operator.keywords(op) | {name: of(op) for name, of in OF_TYPES.items()}
    rules, out = operator.applied(operator.rules, keywords), storage_of(op.results[0].type)
    rule = operator.applied(operator.terms, keywords) if operator.terms else _moving(operator, keywords)
    taken = {keyword.name for keyword in keywords_of(operator.terms or operator.function)}
    ignored = {keyword.name for keyword in keywords_of(operator.function)}.intersection(op.older) - taken
    names = operator.operand_names(len(op.operands))

    def kernel(*values: Any) -> Any:
        with evaluating(machine, op):
            refuse_if(ignored, "an older meaning")
            arrays = [np.asarray(data_of(value)) for value in values]
            # An element that is a term has 0 as its data, which the checks on zero points accept.
            known = [
                Operand(name, x.shape, element, x.view) for name, x, element in zip(names, arrays, keywords["elements"])
            ]
            shape: Any = result_shapes(op, rules, known)[0]
            machine.reserve(shape, dtype_of(out))
            if isinstance(op.results[0].type, ShapeType):
                return np.asarray(operator.applied(operator.function, keywords)(*arrays), dtype_of(out))
            operands = _lifted(operator, op, machine.algebra, values)
            empty = not all(shape) or any(isinstance(x, Terms) and not all(x.shape) for x in operands)
            refuse_if(empty, "a tensor with no elements")
            result = rule(*operands).moved(lambda ids: np.broadcast_to(ids, shape))
            return machine.algebra.value(result, out)

    return kernel


def _lifted(operator: Operator, op: Operation, algebra: Algebra, values: Sequence[Any]) -> list[Any]:
    """Terms for tensors and arrays for shapes. The first operand of a column decides its sign."""
    firsts: dict[str, Type] = {}
    operands: list[Any] = []
    for slot, operand, value in zip(operator.signature.slots(len(values)), op.operands, values):
        if isinstance(operand.type, ShapeType):
            refuse_if(type(value) is Shadowed, "a shape that depends on an input")
            operands.append(np.asarray(value))
            continue
        element = storage_of(operand.type)
        x, first = operand_terms(algebra, value, element), firsts.setdefault(slot.column, element)
        operands.append(wrapped(x, first) if first != element and same_width(first, element) else x)
    return operands


def _moving(operator: Operator, keywords: dict[str, Any]) -> Callable[..., Terms]:
    """An operator that only moves elements moves their terms too."""
    function = operator.applied(operator.function, keywords)

    def rule(*operands: Any) -> Terms:
        def move(*arrays: Any) -> Any:
            rest = iter(arrays)
            return function(*(next(rest) if isinstance(x, Terms) else x for x in operands))

        tensors = [x for x in operands if isinstance(x, Terms)]
        return tensors[0].algebra.rearranged(move, *tensors)

    return rule
