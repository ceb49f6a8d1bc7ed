"""The value of a term, by NumPy. This is what each `Op` means."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosaref.ir import Array
from tosaref.terms.float_values import float_values
from tosaref.terms.graph import Graph, Op

_NARROW = 2**62


class Step(NamedTuple):
    """A term of a form. Its operands are the positions of earlier steps."""

    op: Op
    parameter: Any
    operands: tuple[int, ...]
    low: int
    high: int


def _sum(factors: tuple[int, ...], *operands: Array) -> Any:
    return sum((factor * operand for factor, operand in zip(factors[1:], operands)), factors[0])


def _quotient(_: None, a: Array, b: Array) -> Array:
    size = abs(a) // np.where(b == 0, 1, abs(b))
    return np.where(b == 0, 0, np.where((a < 0) == (b < 0), size, -size))


def _choice(_: None, index: Array, *entries: Array) -> Array:
    index, *rows = np.broadcast_arrays(index, *entries)
    return np.stack(rows)[index.astype(np.intp), np.arange(len(index))]


_MEANINGS: dict[Op, Callable[..., Any]] = {
    Op.CONSTANT: lambda value: np.array([value], object),
    Op.SUM: _sum,
    Op.PRODUCT: lambda _, a, b: a * b,
    Op.FLOOR: lambda divisor, a: a // divisor,
    Op.QUOTIENT: _quotient,
    Op.LEFT: lambda _, a, b: a << b,
    Op.RIGHT: lambda _, a, b: a >> b,
    Op.WRAP: lambda to, a: ((a - to[1]) & (1 << to[0]) - 1) + to[1],
    Op.AND: lambda _, a, b: a & b,
    Op.OR: lambda _, a, b: a | b,
    Op.XOR: lambda _, a, b: a ^ b,
    Op.NEGATIVE: lambda _, a: a < 0,
    Op.ZERO: lambda _, a: a == 0,
    Op.SELECT: lambda _, condition, a, b: np.where(condition != 0, a, b),
    Op.MINIMUM: lambda _, a, b: np.minimum(a, b),
    Op.MAXIMUM: lambda _, a, b: np.maximum(a, b),
    Op.TABLE: lambda row, index: row.numbers[index.astype(np.intp)],
    Op.CHOICE: _choice,
    Op.BIT_LENGTH: lambda _, a: np.array([number.bit_length() for number in a.tolist()]),
    Op.POPCOUNT: lambda _, a: np.array([number.bit_count() for number in a.tolist()]),
    Op.FLOAT: float_values,
}


def dtype_for(low: int, high: int) -> Any:
    return np.int64 if low > -_NARROW and high < _NARROW else object


def values_of(steps: Sequence[Step], variables: Sequence[Array]) -> list[Array]:
    """The value of each step, for arrays of the variables' values. Python's integers hold what is too wide."""
    values: list[Array] = []
    given = iter(variables)
    for op, parameter, positions, low, high in steps:
        operands, dtype = [values[position] for position in positions], dtype_for(low, high)
        numbers = parameter if op is Op.SUM else (parameter,) if op is Op.FLOOR else (0,)
        if object in (dtype, dtype_for(min(numbers), max(numbers)), *(operand.dtype for operand in operands)):
            operands = [operand.astype(object) for operand in operands]
        value = next(given) if op is Op.VARIABLE else _MEANINGS[op](parameter, *operands)
        values.append((value.astype(np.int64) if value.dtype == bool else value).astype(dtype, copy=False))
    return values


def values_at(graph: Graph, terms: Sequence[int], assignment: Mapping[int, int]) -> list[int]:
    """A variable takes the value in its range that is nearest to the one given, or else to zero."""
    values: dict[int, int] = {}
    for term, node in graph.cone(terms).items():
        if node is None:
            values[term] = min(max(assignment.get(term, 0), graph.low[term]), graph.high[term])
        elif node[0] is Op.SUM:
            values[term] = _sum(node[1], *map(values.__getitem__, node[2:]))
        else:
            operands = (np.array([values[operand]], object) for operand in node[2:])
            values[term] = int(_MEANINGS[node[0]](node[1], *operands)[0])
    return [values[term] for term in terms]
