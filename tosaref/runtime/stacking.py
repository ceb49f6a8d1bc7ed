"""Kernels that take many input sets at once. A stack holds a value of each set, along a first axis of its own.

A declaration's `stacked` rule makes such a kernel, or gives None. It may raise what the operation would on any set.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np

from tosaref.ir import Attribute, Kernel, Operation, ShapedType, Type, Value, element_of, static_shape
from tosaref.runtime.machine import Machine
from tosaref.runtime.purity import inputs_of
from tosaref.runtime.values import rearranged

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Stacks:
    """The values that are `varying` are stacks of `count`, and have static shapes. All sets share the others."""

    machine: Machine
    count: int
    varying: set[Value] = field(default_factory=set)

    def positions(self, op: Operation) -> list[int]:
        return [n for n, value in enumerate(op.operands) if value in self.varying]

    def shape(self, value: Value) -> Shape:
        return (self.count, *(static_shape(value.type) or ()))


def member(stack: Any, number: int) -> Any:
    """One set's value."""
    return stack[number] if type(stack) is np.ndarray else rearranged(itemgetter(number), stack)


def repeated(value: Any, shape: Shape) -> Any:
    return value if value.shape == shape else rearranged(lambda x: np.broadcast_to(x, shape), value)


def set_by_set(op: Operation, stacks: Stacks) -> Kernel:
    """The operation's own kernel, once for each set."""
    machine, kernel, positions = stacks.machine, stacks.machine.kernel(op), stacks.positions(op)
    captured = [value for value in dict.fromkeys(inputs_of(op)) if value in stacks.varying] if op.regions else []

    def run(*operands: Any) -> Any:
        own, whole, results = list(operands), {value: machine.values[value] for value in captured}, []
        for number in range(stacks.count):
            for position in positions:
                own[position] = member(operands[position], number)
            for value, stack in whole.items():
                machine.values[value] = member(stack, number)
            results.append(kernel(*own))
        machine.values.update(whole)
        return _joined(results) if len(op.results) == 1 else list(map(_joined, zip(*results)))

    return run


def _joined(values: Sequence[Any]) -> Any:
    return rearranged(lambda *arrays: np.array(arrays, arrays[0].dtype), *values)


def by_lanes(op: Operation, stacks: Stacks) -> Kernel | None:
    """For a lanewise operation: its kernel for scalars, with a lane for each element of each set."""
    shape = stacks.shape(op.results[0])
    shaped = [value for value in (*op.operands, *op.results) if isinstance(value.type, ShapedType)]
    if op.regions or any(static_shape(x.type) != shape[1:] or not set(op.results) <= set(shaped) for x in shaped):
        return None
    scalar = replace(op, operands=[Value(element_of(value.type), value.name) for value in op.operands])
    scalar.results = [Value(element_of(value.type), value.name, scalar) for value in op.results]
    kernel, column = stacks.machine.kernel(scalar), (-1, *[1] * (len(shape) - 1))
    scalars = [n for n in stacks.positions(op) if shaped and not isinstance(op.operands[n].type, ShapedType)]

    def run(*operands: Any) -> Any:
        result = kernel(*(_reshaped(x, column) if n in scalars else x for n, x in enumerate(operands)))
        return repeated(result, shape) if len(op.results) == 1 else [repeated(each, shape) for each in result]

    return run


def by_reshaping(op: Operation, stacks: Stacks) -> Kernel | None:
    """For an operation that only gives its first operand another shape. One set shows whether it may."""
    if stacks.positions(op) != [0]:
        return None
    kernel, shape = stacks.machine.kernel(op), stacks.shape(op.results[0])

    def run(source: Any, *rest: Any) -> Any:
        kernel(member(source, 0), *rest)
        return _reshaped(source, shape)

    return run


def by_elements(op: Operation, stacks: Stacks) -> Kernel | None:
    """For an elementwise operation on arrays of any rank."""
    return retyped(op, stacks, range(len(op.operands)))


def retyped(
    op: Operation,
    stacks: Stacks,
    positions: Collection[int],
    attributes: Mapping[str, Attribute] | None = None,
    view: Callable[[Shape], Shape] = tuple,
) -> Kernel | None:
    """The kernel of a copy whose results, and operands at `positions`, are stacks in the shapes that `view` gives."""
    data = [op.operands[n] for n in positions]
    if not set(stacks.positions(op)) <= set(positions) or any(static_shape(value.type) is None for value in data):
        return None

    def type_of(value: Value) -> Type:
        assert isinstance(value.type, ShapedType)
        return replace(value.type, shape=view(stacks.shape(value)))

    operands = [Value(type_of(value), value.name) if n in positions else value for n, value in enumerate(op.operands)]
    copy = replace(op, operands=operands, attributes={**op.attributes, **(attributes or {})})
    copy.results = [Value(type_of(value), value.name, copy) for value in op.results]
    kernel, outs = stacks.machine.kernel(copy), list(map(stacks.shape, op.results))
    shapes = {n: stacks.shape(op.operands[n]) for n in positions}

    def run(*given: Any) -> Any:
        result = kernel(
            *(_reshaped(repeated(x, shapes[n]), view(shapes[n])) if n in shapes else x for n, x in enumerate(given))
        )
        return _reshaped(result, outs[0]) if len(outs) == 1 else list(map(_reshaped, result, outs))

    return run


def _reshaped(value: Any, shape: Shape) -> Any:
    return value if value.shape == shape else rearranged(lambda x: x.reshape(shape), value)
