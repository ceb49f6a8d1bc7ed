"""Stages an operation on scalars over lanes: as a constant, a ramp, a table, one NumPy call, or else its own kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from operator import methodcaller
from typing import Any

import numpy as np

from tosaref.dialects.arith.accuracy import Variation
from tosaref.dialects.arith.flags import Exactness, IntegerComparison, Overflow, Sign
from tosaref.dialects.arith.select import MANY_LANES
from tosaref.dialects.linalg.indexing import spread
from tosaref.dialects.staging import ramps
from tosaref.dialects.staging.forms import (
    ONE,
    Ramp,
    Table,
    applied,
    as_table,
    bounds,
    compact,
    computed,
    fits,
    held,
    node_of,
    span_of,
    varies,
)
from tosaref.dialects.staging.tape import Node, lanewise, range_of
from tosaref.dialects.staging.views import whole_rows
from tosaref.ir import I1, INDEX, Array, Error, Exact, IntegerType, Kernel, Operation, ShapedType, Type, dtype_of
from tosaref.runtime import DeclinedError, Machine, Shadowed

_ON_RAMPS: dict[np.ufunc, Callable[[Any, Any], Ramp | None]] = {
    np.add: ramps.added,
    np.subtract: ramps.subtracted,
    np.multiply: ramps.multiplied,
    np.maximum: partial(ramps.clamped, max),
    np.minimum: partial(ramps.clamped, min),
    np.left_shift: ramps.shifted_left,
    np.right_shift: ramps.shifted_right,
}
_PREDICATES: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "slt": np.less,
    "sle": np.less_equal,
    "sgt": np.greater,
    "sge": np.greater_equal,
}
_SHIFTS = (np.left_shift, np.right_shift)


class Scalars:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.checks: list[Node] = []
        """The nodes that can find a fault, and so must run even if their result is not used."""

    def staged(self, op: Operation, operands: Sequence[Any]) -> Any:
        if Shadowed in map(type, operands) or len(op.results) != 1 or op.regions or not (op.spec and op.spec.lanewise):
            raise DeclinedError
        if not any(map(varies, operands)):
            if type(value := self.machine.kernel(op)(*operands)) is Shadowed:
                raise DeclinedError
            return compact(value)
        function = _function(op, operands)
        return (
            (function and _closed(op, function, operands))
            or self._tabulated(op, operands)
            or (function and self._direct(op, function, operands))
            or (op.name == "tensor.extract" and whole_rows(operands[0], operands[1:]))
            or self._by_kernel(op, operands)
        )

    def _tabulated(self, op: Operation, operands: Sequence[Any]) -> Table | None:
        """Run the kernel on every value of the one node that the operands depend on, if it is defined for all."""
        arguments, bases = [], set()
        for value, operand in zip(op.operands, operands):
            whole = isinstance(value.type, ShapedType)
            if varies(operand) and not whole and (table := as_table(operand)):
                bases.add(table.base)
                operand = table.entries.astype(dtype_of(value.type), copy=False)
            elif varies(operand) or (operand.shape and not whole):
                return None
            arguments.append(operand)
        if len(bases) > 1:
            return None
        try:
            entries = self.machine.kernel(op)(*arguments)
        except Error:
            return None
        low, high = (base := bases.pop()).range
        return None if type(entries) is Shadowed else Table(base, spread(entries, (high - low + 1,)))

    def _direct(self, op: Operation, function: Any, operands: Sequence[Any]) -> Node | None:
        dtype, room = dtype_of(op.results[0].type), _room(op.results[0].type)
        native = room == range_of(dtype) and dtype.kind == "i"
        if function is np.positive:
            if dtype.kind == "b":
                return computed(np.bitwise_and, operands[0], ONE, room)
            return wrapped(node_of(operands[0]), dtype) if native else None
        if function in _PREDICATES.values():
            return applied(function, list(operands), dtype_of(op.operands[0].type), bool)
        if function is np.where:
            spans = [bounds(arm) for arm in operands[1:]]
            span = min(spans)[0], max(high for _, high in spans)
            if prod(np.broadcast_shapes(*(x.shape for x in operands))) >= MANY_LANES:
                return self._by_kernel(op, operands, span)
            return lanewise(np.where, [stored(x, value.type) for x, value in zip(operands, op.operands)], dtype, span)
        a, b = operands
        if function in _SHIFTS and not fits(bounds(b), _shifts(op)):
            if not varies(b):
                return None
            b = self._within(held(b, dtype), _shifts(op)[1])
        if fits(span := span_of(function, a, b), room):
            return computed(function, a, b, span)
        return applied(function, [a, b], dtype, dtype) if native else None

    def _within(self, node: Node, most: int) -> Node:
        """The same values, in runs in which they lie from 0 to `most`."""
        unsigned = np.dtype(f"u{node.dtype.itemsize}")

        def checked(x: Array) -> Array:
            if not 0 <= (x.item() if x.size == 1 else x.view(unsigned).max()) <= most:
                raise DeclinedError
            return x

        self.checks.append(lanewise(checked, [node], node.dtype, (0, most)))
        return self.checks[-1]

    def _by_kernel(self, op: Operation, operands: Sequence[Any], span: tuple[int, int] | None = None) -> Node:
        leads = [None if isinstance(value.type, ShapedType) else 0 for value in op.operands]
        arguments = [stored(operand, value.type) for operand, value in zip(operands, op.operands)]
        shape = np.broadcast_shapes(*(x.shape for x, lead in zip(arguments, leads) if lead == 0))
        kernel = _defined(self.machine.kernel(op), [n for n, lead in enumerate(leads) if lead == 0])
        self.checks.append(Node(kernel, arguments, shape, dtype_of(op.results[0].type), span, leads))
        return self.checks[-1]


def stored(value: Any, type_: Type) -> Any:
    """A node or a constant, as the ordinary kernels hold a value of this type."""
    return held(value, dtype_of(type_)) if varies(value) else value


def wrapped(node: Node, dtype: np.dtype[Any]) -> Node:
    """The low bits of integers."""
    if fits(node.range, range_of(dtype)):
        return node
    return lanewise(methodcaller("astype", dtype), [node.cast(np.int64) if node.dtype.kind == "f" else node], dtype)


def _defined(kernel: Kernel, lanes: Sequence[int]) -> Kernel:
    def run(*operands: Any) -> Any:
        if type(result := kernel(*operands)) is Shadowed:
            raise DeclinedError
        # A select may give one of its arms, which can have fewer lanes.
        return spread(result, np.broadcast(*(operands[n] for n in lanes)).shape) if len(lanes) > 2 else result

    return run


def _room(type_: Type) -> tuple[int, int]:
    width = type_.width if isinstance(type_, IntegerType) else 64
    return (0, 1) if width == 1 else (-(2 ** (width - 1)), 2 ** (width - 1) - 1)


def _shifts(op: Operation) -> tuple[int, int]:
    return 0, _room(op.results[0].type)[1].bit_length()


def _is_number(type_: Type) -> bool:
    return type_ == INDEX or (isinstance(type_, IntegerType) and type_.width <= 64 and dtype_of(type_).kind == "i")


def _function(op: Operation, operands: Sequence[Any]) -> Any:
    """NumPy's function for it, if it is plain arithmetic on signed numbers, with no promise that could make poison."""
    spec, source, result = op.spec, op.operands[0].type, op.results[0].type
    if not spec or not (result == I1 or _is_number(result)):
        return None
    if isinstance(op.effect, Exact) and isinstance(op.effect.form, Variation) and op.effect.form.selects:
        return np.where
    if spec.attributes is IntegerComparison:
        return _PREDICATES.get(IntegerComparison.of(op).predicate) if _is_number(source) else None
    if spec.ufunc not in (*_ON_RAMPS, np.positive):
        return None
    if op.older or Overflow.of(op).overflowFlags or Exactness.of(op).isExact or Sign.of(op).nonNeg:
        return None
    if source == I1:
        return spec.ufunc if spec.unsigned and spec.ufunc is np.positive else None
    # A shift by a negative amount is poison either way, which `_direct` checks in each run.
    read = operands[:1] if spec.ufunc in _SHIFTS else operands
    return None if not _is_number(source) or (spec.unsigned and any(bounds(x)[0] < 0 for x in read)) else spec.ufunc


def _closed(op: Operation, function: Any, operands: Sequence[Any]) -> Any:
    """The result, if it takes no new node."""
    ramp: Ramp | None
    room = _room(op.results[0].type)
    if function is np.positive:
        return operands[0] if fits(_room(op.operands[0].type), room) or fits(bounds(operands[0]), room) else None
    if function in _PREDICATES.values():
        return ramps.compared(function, *operands)
    if function is np.where:
        condition, a, b = operands
        if not varies(condition) and not condition.shape and varies(arm := a if condition else b):
            return arm
        ramp = ramps.selected(condition, a, b)
    elif function in _SHIFTS and not fits(bounds(operands[1]), _shifts(op)):
        return None
    else:
        ramp = _ON_RAMPS[function](*operands)
    return ramp if ramp and ((ramp.is_line and ramp.magnitude <= room[1]) or fits(ramp.range, room)) else None
