"""What a program says about its inputs: the range that keeps each one legal, and the constants that they will meet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tosaref.ir import (
    Array,
    Dense,
    FloatType,
    IntegerType,
    Number,
    Operation,
    Value,
    integer_range,
    shape_of,
    static_shape,
    storage_of,
)

_LARGEST_CONSTANT = 16
_MOST_CONSTANTS = 256
_CARRIERS = frozenset(
    f"tosa.{name}" for name in ("identity", "reshape", "transpose", "tile", "slice", "reverse", "concat", "cast")
)


@dataclass(frozen=True)
class Domain:
    """The values that an argument may take. `distinct` holds along the last axis.

    With `mirrored`, a negative float is brought in by its magnitude. `centre` is the zero point that it will meet.
    """

    low: float = -np.inf
    high: float = np.inf
    nonzero: bool = False
    distinct: bool = False
    mirrored: bool = False
    centre: int | None = None

    def __and__(self, other: Domain) -> Domain:
        low, high = max(self.low, other.low), min(self.high, other.high)
        flags = (self.nonzero or other.nonzero, self.distinct or other.distinct, self.mirrored or other.mirrored)
        return Domain(low, high, *flags, other.centre if self.centre is None else self.centre) if low <= high else self


def _width(value: Value) -> int:
    storage = storage_of(value.type)
    return storage.width if isinstance(storage, IntegerType) else 0


def _shift(op: Operation, value: Value) -> Domain:
    return Domain(0, (_width(value) or 64) - 1)


def _zero_point(op: Operation, value: Value) -> Domain:
    return Domain() if _width(value) == 8 else Domain(0, 0)


def _index(op: Operation, value: Value) -> Domain:
    shape = shape_of(op.operands[0].type) or ()
    return Domain(0, (shape[1] or 4) - 1 if len(shape) > 1 else 0)


def _quantized(op: Operation, value: Value) -> Domain:
    """The data operand of an operator with zero points."""
    position = _ZERO_POINTS[op.name.removeprefix("tosa.")][0]
    owner = op.operands[position].owner if position < len(op.operands) else None
    point = owner.attributes.get("values") if owner else None
    if isinstance(point, Dense) and 8 <= _width(value) <= 16 and point.array.size == 1:
        return Domain(centre=int(point.array.item()))
    return Domain()


_Rule = Callable[[Operation, Value], Domain]
_SHIFTS = ("tosa.logical_left_shift", "tosa.logical_right_shift", "tosa.arithmetic_right_shift")
_DIVISIONS = ("tosa.intdiv", "arith.divsi", "arith.divui", "arith.remsi", "arith.remui", "arith.floordivsi")
_ZERO_POINTS = {
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "rescale"), (3, 4)),
    "matmul": (2, 3),
    "avg_pool2d": (1, 2),
    "negate": (1, 2),
}
_RULES: dict[tuple[str, int], _Rule] = {
    **{(name, 1): _shift for name in (*_SHIFTS, "arith.shli", "arith.shrsi", "arith.shrui")},
    **{(name, 1): lambda op, value: Domain(nonzero=True) for name in _DIVISIONS},
    **{(f"tosa.{name}", n): _zero_point for name, positions in _ZERO_POINTS.items() for n in positions},
    **{(name, 1): lambda op, value: Domain(low=0) for name in ("tosa.rescale", "tosa.apply_scale")},
    **{(name, 2): lambda op, value: Domain(2, 62) for name in ("tosa.rescale", "tosa.apply_scale")},
    **{(f"tosa.{name}", 0): _quantized for name in _ZERO_POINTS},
    ("tosa.pow", 0): lambda op, value: Domain() if op.get("any_operands", False) else Domain(0, mirrored=True),
    ("tosa.mul", 2): lambda op, value: Domain(0, 63 if _width(op.operands[0]) == 32 else 0),
    ("tosa.table", 1): lambda op, value: Domain(-(2**14), 2**14 - 1) if _width(value) == 16 else Domain(),
    ("tosa.gather", 1): _index,
    ("tosa.scatter", 1): lambda op, value: replace(_index(op, value), distinct=True),
}


def domains(function: Operation) -> list[Domain]:
    """For each argument, the values that its type holds and that its uses as a shift, index and the like allow."""
    found: dict[Value, Domain] = {}
    for op in reversed(list(function.walk())):
        for position, value in enumerate(op.operands):
            rule = _RULES.get((op.name, position))
            carried = found.get(op.results[0]) if op.name in _CARRIERS else None
            if domain := rule(op, value) if rule else carried:
                found[value] = found.get(value, Domain()) & domain
    return [_of_type(value) & found.get(value, Domain()) for value in function.body.arguments]


def _of_type(value: Value) -> Domain:
    return Domain() if isinstance(storage_of(value.type), FloatType) else Domain(*integer_range(value.type))


def constants(function: Operation) -> Array:
    """The finite numbers in the function's attributes and small constants, as f64."""
    found: dict[float, None] = {}
    for op in function.walk():
        for attribute in op.attributes.values():
            if isinstance(attribute, Number):
                found[float(attribute.value)] = None
            elif isinstance(attribute, Dense) and np.prod(static_shape(attribute.type) or ()) <= _LARGEST_CONSTANT:
                found.update(dict.fromkeys(attribute.array.astype(np.float64).ravel().tolist()))
    return np.array([value for value in found if np.isfinite(value)][:_MOST_CONSTANTS] or [0.0])


def static_sizes(function: Operation) -> list[int]:
    """The sizes that the function's types mention, which a dynamic size may have to equal."""
    values = [*function.body.arguments, *(value for op in function.walk() for value in op.results)]
    return sorted({size for value in values for size in shape_of(value.type) or () if size}) or [1]
