"""Drafts whose TOSA operators are in their plainest mode. A mode that is left is one that the failure needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tosaref.ir import DialectAttribute, Operation, TensorType
from tosaref.workflows.reduce.drafts import Draft, is_constant, parameters_of, substitute

_PLAINEST = {
    "nan_mode": "PROPAGATE",
    "rounding_mode": "SINGLE_ROUND",
    "mode": "NEAREST_NEIGHBOR",
    **dict.fromkeys(("round", "double_round", "input_unsigned", "output_unsigned", "per_channel", "inverse"), False),
}


def special_modes(op: Operation) -> dict[str, object]:
    """The operator's modes that are not the plainest."""
    modes = {name: op.get(name, plainest) for name, plainest in _PLAINEST.items() if op.dialect == "tosa"}
    return {name: mode for name, mode in modes.items() if mode != _PLAINEST[name]}


def late_parameters(op: Operation) -> list[int]:
    """The positions of the operator's parameters that are known only at run time."""
    positions = parameters_of(op, shapes=False).values()
    return [n for n in positions if not ((owner := op.operands[n].owner) and is_constant(owner))]


def plainer_modes(draft: Draft) -> Iterator[Draft]:
    for position, op in enumerate(draft.function.walk()):
        for name in special_modes(op):
            other = draft.copy()
            attributes, plainest = list(other.function.walk())[position].attributes, _PLAINEST[name]
            old = attributes[name]
            attributes[name] = replace(old, body=str(plainest)) if isinstance(old, DialectAttribute) else plainest
            yield other


def constant_parameters(draft: Draft) -> Iterator[Draft]:
    late = {op.operands[n] for op in draft.function.walk() for n in late_parameters(op)}
    for position, value in enumerate(draft.body.arguments):
        array = draft.inputs[position]
        if value in late and isinstance(value.type, TensorType) and value.type.shape == array.shape:
            other = draft.copy()
            other.body.operations.insert(0, constant := other.constant(value.type, array))
            substitute(other.function, {other.body.arguments[position]: constant.results[0]})
            yield other.tidied()
