"""The shape operators of TOSA 1.1. `const_shape` is with the data nodes."""

from __future__ import annotations

from collections.abc import Callable
from operator import add, floordiv, mod, mul, sub
from typing import Any

import numpy as np

from tosaref.dialects.tosa import DIALECT, measures
from tosaref.dialects.tosa.context import error_if, refuse_poison, require
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.measures import Measurer
from tosaref.dialects.tosa.numerics import fits
from tosaref.dialects.tosa.registry import Function, operator
from tosaref.dialects.tosa.shapes import Operand, check_axis, check_scalar, common, spelled
from tosaref.dialects.tosa.signatures import EITHER, INT64, MOVABLE, MX, SHAPE
from tosaref.ir import (
    EXACT,
    I64,
    MOVES,
    Array,
    Exact,
    InconclusiveError,
    Operation,
    Shape,
    ShapeType,
    TensorType,
    dtype_of,
    shape_of,
)
from tosaref.runtime import Kernel, Machine, expect_counts

_MEASURABLE = MOVABLE | {"i64": INT64} | MX
_DIM_TYPES = {row: SHAPE if needs == EITHER else f"{needs} and {SHAPE}" for row, needs in _MEASURABLE.items()}

_BINARY: dict[str, Callable[[int, int], int]] = {"add": add, "sub": sub, "mul": mul, "max": max, "min": min}
_DIVISIONS: dict[str, Callable[[int, int], int]] = {
    "div_floor": floordiv,
    "div_ceil": lambda x, y: -(-x // y),
    "mod": mod,
}
_LOGARITHMS: dict[str, Callable[[int], int]] = {
    "log2_floor": lambda x: x.bit_length() - 1,
    "log2_ceil": lambda x: (x - 1).bit_length(),
}


def _on_shapes(
    name: str, signature: str, rules: Callable[..., Any], *limits: Measurer
) -> Callable[[Function], Function]:
    limits += (measures.shape_lengths,)
    return operator(name, signature, {"": SHAPE}, rules, effect=Exact(Form.UNKNOWN), limits=limits, since="1.1")


def _lengths(*shapes: Operand) -> list[int]:
    return [shape.sizes(1)[0] or 0 for shape in shapes]


def _same_length(*shapes: Operand) -> Shape:
    return (common("the lengths of the shapes", *_lengths(*shapes)),)


def _exactly(function: Callable[..., int], *shapes: Array) -> Array:
    """Apply a function to each entry, in integers of unlimited width."""
    exact = np.array(list(map(function, *(shape.tolist() for shape in shapes))), object)
    require(not exact.size or fits(exact, I64), "an entry of a shape must fit i64", entry=exact)
    return (exact % 2**64).astype(np.uint64)


def _require_range(x: Array, low: int, high: int | None, what: str) -> None:
    holds = (x >= low) & (high is None or x <= high)
    require(holds, f"{what} must be " + (f"at least {low}" if high is None else f"from {low} to {high}"), entry=x)
    if not holds.all():
        raise InconclusiveError(f"{what} is out of range, which leaves no natural result")


def _binary(function: Callable[[int, int], int], divides: bool) -> Callable[[Array, Array], Array]:
    def entrywise(x: Array, y: Array) -> Array:
        if divides:
            require(x >= 0, "the dividend must not be negative", entry=x)
            _require_range(y, 1, None, "the divisor")
        return _exactly(function, x, y)

    return entrywise


def _logarithm(function: Callable[[int], int]) -> Callable[[Array], Array]:
    def entrywise(x: Array) -> Array:
        _require_range(x, 1, None, "the argument of a logarithm")
        return _exactly(function, x)

    return entrywise


for _name, _pairwise in (_BINARY | _DIVISIONS).items():
    _on_shapes(f"tosa.{_name}_shape", "shape shape -> shape", _same_length)(_binary(_pairwise, _name in _DIVISIONS))
for _name, _single in _LOGARITHMS.items():
    _on_shapes(f"tosa.{_name}_shape", "shape -> shape", _same_length)(_logarithm(_single))


@_on_shapes("tosa.exp2_shape", "shape -> shape", _same_length)
def exp2_shape(x: Array) -> Array:
    """EXP2_SHAPE."""
    _require_range(x, 0, 62, "the exponent")
    return 1 << x


def _dim_rules(x: Operand, *, axis: int) -> Shape:
    check_axis(x, axis)
    return (1,)


@operator("tosa.dim", "T -> shape", _DIM_TYPES, _dim_rules, effect=MOVES, since="1.1")
def dim(x: Array, *, axis: int) -> Array:
    """DIM."""
    return np.array([x.shape[axis]], np.int64)


def _concat_rules(*shapes: Operand) -> Shape:
    error_if(0 in _lengths(*shapes), "each shape must have at least one entry")
    return (sum(_lengths(*shapes)),)


@_on_shapes("tosa.concat_shape", "shape* -> shape", _concat_rules, measures.lists)
def concat_shape(*shapes: Array) -> Array:
    """CONCAT_SHAPE."""
    return np.concatenate(shapes)


def _slice_rules(x: Operand, start: Operand, size: Operand) -> Shape:
    [length] = _lengths(x)
    check_scalar(start)
    check_scalar(size)
    first, count = (None if (value := operand.value) is None else value.item() for operand in (start, size))
    error_if(first is not None and first < 0, f"start must not be negative, but is {first}")
    error_if(count is not None and count < 1, f"size must be at least 1, but is {count}")
    end = (first or 0) + (count or 1)
    error_if(end > length, f"the slice needs {end} entries, but the shape has {length}")
    return (count,)


@_on_shapes("tosa.slice_shape", "shape i32! i32! -> shape", _slice_rules)
def slice_shape(x: Array, start: Array, size: Array) -> Array:
    """SLICE_SHAPE."""
    return x[start.item() :][: size.item()]


def _assert_rules(x: Operand, y: Operand, *, allow_broadcast: bool = False) -> tuple[()]:
    _same_length(x, y)
    left, right = x.entries(), y.entries()
    free = {None, 1} if allow_broadcast else {None}
    differ = any(len({a, b} - free) > 1 for a, b in zip(left, right))
    error_if(differ, f"the shapes {spelled(left)} and {spelled(right)} differ")
    return ()


@_on_shapes("tosa.assert_equal_shape", "shape shape ->", _assert_rules)
def assert_equal_shape(x: Array, y: Array) -> tuple[()]:
    """ASSERT_EQUAL_SHAPE, which consists of its rule."""
    return ()


def _verify_as_shape(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    given, result = op.operands[0].type, op.results[0].type
    error_if(not isinstance(given, TensorType) or dtype_of(given).kind != "i", f"needs integer amounts, not {given}")
    error_if(not isinstance(result, ShapeType), f"must give a shape, not {result}")


@DIALECT.operation("tosaref.as_shape", effect=EXACT, verify=_verify_as_shape)
def _as_shape(op: Operation, machine: Machine) -> Kernel:
    """Not TOSA's own: history puts it where a tensor of run-time values did the job of a shape."""
    [length] = shape_of(op.results[0].type) or ()

    def run(x: Any) -> Array:
        refuse_poison([x])
        entries = np.asarray(x, np.int64).ravel()
        error_if(entries.size != length, f"needs {length} amounts, but has {entries.size}")
        return entries

    return run
