"""What a program says about its inputs: the range that keeps each one legal, and the constants that they will meet."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.common.shaped import unnested
from tosaref.dialects.tosa.uses import CARRIED
from tosaref.ir import (
    DATA,
    Array,
    Dense,
    Domain,
    FloatType,
    Number,
    Operation,
    Value,
    integer_range,
    shape_of,
    static_shape,
    storage_of,
)
from tosaref.ir.parts import in_parts, part_type

_LARGEST_CONSTANT = 16
_MOST_CONSTANTS = 256


def domains(function: Operation) -> list[Domain]:
    """For each argument, the values that its type holds and that its uses as a shift, index and the like allow."""
    found: dict[Value, Domain] = {}
    for op in reversed(list(function.walk())):
        uses = op.spec.operands if op.spec else {}
        carried = found.get(op.results[0]) if uses.get(0) is CARRIED else None
        for position, value in enumerate(op.operands):
            legal = uses.get(position, DATA).legal
            if domain := legal(op, value) if legal else carried:
                found[value] = found.get(value, Domain()) & domain
    return [_of_type(value) & found.get(value, Domain()) for value in function.body.arguments]


def _of_type(value: Value) -> Domain:
    held = unnested(value.type)
    type_ = part_type(held) or storage_of(held)
    return Domain() if isinstance(type_, FloatType) else Domain(*integer_range(type_))


def constants(function: Operation) -> Array:
    """The finite numbers in the function's attributes and small constants, as f64."""
    found: dict[float, None] = {}
    for op in function.walk():
        for attribute in op.attributes.values():
            if isinstance(attribute, Number):
                found[float(attribute.value if abs(attribute.value) < 2**1024 - 2**970 else 0)] = None
            elif isinstance(attribute, Dense) and np.prod(static_shape(attribute.type) or ()) <= _LARGEST_CONSTANT:
                found.update(dict.fromkeys(in_parts(attribute.array).astype(np.float64).ravel().tolist()))
    return np.array([value for value in found if np.isfinite(value)][:_MOST_CONSTANTS] or [0.0])


def static_sizes(function: Operation) -> list[int]:
    """The sizes that the function's types mention, which a dynamic size may have to equal."""
    values = [*function.body.arguments, *(value for op in function.walk() for value in op.results)]
    return sorted({size for value in values for size in shape_of(value.type) or () if size}) or [1]
