"""Values within bounds, and claims about bounds, as MLIR's TestOps.td defines them."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Any, Literal

import numpy as np

from tosaref.dialects.arith.constant import Constant, constant, verify_constant
from tosaref.dialects.test import DIALECT, syntax
from tosaref.ir import (
    CONTROLS,
    EXACT,
    INDEX,
    MOVES,
    OPAQUE,
    Attributes,
    InconclusiveError,
    IntegerType,
    MemRefType,
    Number,
    Operation,
    ShapedType,
    Type,
    UnpredictableError,
    UnsupportedError,
    dtype_of,
    element_of,
    static_shape,
    unequal,
)
from tosaref.ir.scaling import MOST_VSCALE
from tosaref.ir.spec import Scaling
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, Shadowed, expect, expect_counts
from tosaref.runtime.values import data_of
from tosaref.runtime.world import digest

_NEAR = 16
_ODD = np.uint64(0x9E3779B97F4A7C15)


class IntegerBounds(Attributes):
    umin: Number | bool | None = None
    umax: Number | bool | None = None
    smin: Number | bool | None = None
    smax: Number | bool | None = None

    def spans(self, width: int) -> list[range]:
        """The bit patterns that meet both the signed and the unsigned bounds."""
        whole, half = 2**width, 2 ** (width - 1)
        umin, umax, smin, smax = (
            widest if bound is None else int(bound.value if isinstance(bound, Number) else bound) % whole
            for bound, widest in ((self.umin, 0), (self.umax, whole - 1), (self.smin, half), (self.smax, half - 1))
        )
        crosses_zero = smin >= half > smax
        signed = [(0, smax), (smin, whole - 1)] if crosses_zero else [(smin, smax)]
        return [span for low, high in signed if (span := range(max(low, umin), min(high, umax) + 1))]


class IndexBounds(Attributes):
    min: int
    max: int


class ReifyBound(Attributes):
    without_effect = ("constant",)
    dim: int | None = None
    type: Literal["EQ", "LB", "UB"] = "EQ"
    scalable: bool = False
    vscale_min: int = 1
    vscale_max: int = MOST_VSCALE
    vscale: int | None = None
    """Set when the module is given fixed sizes."""


class Compare(Attributes):
    without_effect = ("cmp", "compose", "lhs_map", "rhs_map")


def _width(type_: Type) -> int:
    element = element_of(type_)
    if element == INDEX:
        return 64
    if not isinstance(element, IntegerType) or element.width > 64 or static_shape(type_) is None:
        raise UnsupportedError(f"tosaref has no bounds on {type_}")
    return element.width


def _elements(patterns: Sequence[int], type_: Type) -> Any:
    half = 2 ** (_width(type_) - 1)
    numbers = [(n + half) % (2 * half) - half for n in patterns] if dtype_of(type_).kind == "i" else patterns
    return np.array(numbers, dtype_of(type_)).reshape(static_shape(type_) or ())[()]


def _made_up(op: Operation, machine: Machine, spans: Sequence[range]) -> Kernel:
    """Equal operations give equal values, since a compiler may merge, move or repeat them."""
    type_ = op.results[0].type

    def run() -> Any:
        if not spans:
            raise UnpredictableError("no value meets its bounds")
        if machine.world is None:
            raise UnsupportedError(f"{op.spelled} has no one value, so only a comparison can run it")
        rng = Random(digest(machine.world.seed, spans, str(type_)))
        count = int(np.prod(static_shape(type_) or ()))
        return _elements([_drawn(rng, rng.choice(spans)) for _ in range(count)], type_)

    return run


def _drawn(rng: Random, span: range) -> int:
    """A wrong analysis shows at the ends."""
    near = span[:_NEAR], span[-_NEAR:]
    return rng.choice((span[0], span[-1], *map(rng.choice, near), rng.randrange(span.start, span.stop)))


def _verify_source(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    _width(op.results[0].type)


@DIALECT.operation(
    "test.with_bounds",
    effect=MOVES,
    verify=_verify_source,
    attributes=IntegerBounds,
    syntax=syntax.WITH_BOUNDS,
    made_up=True,
)
def with_bounds(op: Operation, machine: Machine) -> Kernel:
    return _made_up(op, machine, IntegerBounds.of(op).spans(_width(op.results[0].type)))


@DIALECT.operation(
    "test.value_with_bounds",
    effect=MOVES,
    verify=_verify_source,
    attributes=IndexBounds,
    syntax=syntax.VALUE_WITH_BOUNDS,
    made_up=True,
)
def value_with_bounds(op: Operation, machine: Machine) -> Kernel:
    bounds = IndexBounds.of(op)
    return _made_up(op, machine, [span] if (span := range(bounds.min, bounds.max + 1)) else [])


def _verify_reflect(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    expect(op.operands[0].type == op.results[0].type, "the result must have the type of the operand")
    _width(op.results[0].type)


@DIALECT.operation("test.reflect_bounds", effect=EXACT, verify=_verify_reflect, attributes=IntegerBounds)
def reflect_bounds(op: Operation, machine: Machine) -> Kernel:
    width = _width(op.results[0].type)
    spans = IntegerBounds.of(op).spans(width)

    def run(value: Any) -> Any:
        data = np.asarray(data_of(value))
        for number in (data[np.asarray(value.shadow) == 0] if type(value) is Shadowed else data.ravel()).tolist():
            if not any(number % 2**width in span for span in spans):
                raise UnpredictableError(f"{number} is outside the bounds that it states")
        return value

    return run


def _note_vscale(op: Operation, vscale: int) -> bool:
    if ranged := "vscale_min" in op.attributes or "vscale_max" in op.attributes:
        op.attributes["vscale"] = Number(vscale, INDEX)
    return ranged


def _verify_reify(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    dim, type_ = ReifyBound.of(op).dim, op.operands[0].type
    expect(op.results[0].type == INDEX, "the result must be an index")
    shape = type_.shape if isinstance(type_, ShapedType) else None
    if not (type_ == INDEX if dim is None else 0 <= dim < len(shape or ())):
        raise UnsupportedError("tosaref has bounds only on an index, or on a dimension of a ranked value")


@DIALECT.operation(
    "test.reify_bound",
    effect=EXACT,
    verify=_verify_reify,
    attributes=ReifyBound,
    history=[Scaling(_note_vscale)],
    slack=lambda op: {"LB": -1, "EQ": 0, "UB": 1}[ReifyBound.of(op).type],
)
def reify_bound(op: Operation, machine: Machine) -> Kernel:
    """The tightest bound. An upper one is exclusive, unless it is scalable."""
    bound = ReifyBound.of(op)
    beyond = bound.type == "UB" and not bound.scalable

    def run(value: Any) -> Any:
        if bound.vscale and not bound.vscale_min <= bound.vscale <= bound.vscale_max:
            raise UnpredictableError(f"vscale is outside the stated range, {bound.vscale_min} to {bound.vscale_max}")
        tightest = int(machine.defined(value, "the operand") if bound.dim is None else value.shape[bound.dim]) + beyond
        if tightest >= 2**63:
            raise UnpredictableError("no index is above its operand")
        return np.int64(tightest)

    return run


@DIALECT.operation(
    "test.compare",
    effect=CONTROLS,
    verify=lambda op, machine: expect(not op.results, "has no results"),
    attributes=Compare,
)
def compare(op: Operation, machine: Machine) -> Kernel:
    """It asks an analysis a question, which is answered in a diagnostic."""
    return lambda *operands: None


def _verify_mappable(op: Operation, machine: Machine) -> None:
    types = [value.type for value in (*op.operands, *op.results)]
    if len(op.results) != 1 or not op.operands or any(isinstance(type_, MemRefType) for type_ in types):
        raise UnsupportedError("tosaref needs it to have operands, one result and no memrefs")


@DIALECT.operation("test.elementwise_mappable", effect=OPAQUE, verify=_verify_mappable, lanewise=True, made_up=True)
def elementwise_mappable(op: Operation, machine: Machine) -> Kernel:
    """It may be any function of one lane's operands, so it is a hash of their bits, with all NaNs alike."""
    dtype, kept = dtype_of(op.results[0].type), max(1, min(bit_width(op.results[0].type), 32) // 2 - 1)

    def run(*operands: Any) -> Any:
        if machine.world is None:
            raise UnsupportedError(f"{op.spelled} has no one value, so only a comparison can run it")
        if Shadowed in map(type, operands):
            raise InconclusiveError("is given an undefined element, on which its result may depend")
        shapes = [np.shape(x) for x, value in zip(operands, op.operands) if isinstance(value.type, ShapedType)]
        if len(set(shapes)) > 1:
            raise UnpredictableError("its operands differ in shape").about(unequal(min(shapes), max(shapes)))
        mixed = np.asarray(digest(machine.world.seed) % 2**64, np.uint64)
        for array in map(np.asarray, operands):
            bits = np.where(array == array, array.view(f"u{array.itemsize}"), 1).astype(np.uint64)
            mixed = np.multiply(mixed ^ (mixed >> np.uint64(32)) ^ bits, _ODD)
        return np.asarray(mixed >> np.uint64(64 - kept)).astype(dtype)[()]

    return run


def _is_integer(op: Operation) -> bool:
    return isinstance(Constant.of(op).value, Number) and isinstance(op.results[0].type, IntegerType)


def _verify_any_constant(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    if not _is_integer(op):
        if getattr(Constant.of(op).value, "type", None) != op.results[0].type:
            raise UnsupportedError(f"tosaref cannot read its value as {op.results[0].type}")
        verify_constant(op, machine)


@DIALECT.operation("test.constant", effect=MOVES, verify=_verify_any_constant, attributes=Constant)
def any_constant(op: Operation, machine: Machine) -> Kernel:
    """Unlike `arith.constant`, it may give an integer of any signedness."""
    if not _is_integer(op):
        return constant(op, machine)
    type_ = op.results[0].type
    value = _elements([int(op.get("value")) % 2 ** _width(type_)], type_)
    return lambda: value
