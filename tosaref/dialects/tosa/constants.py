"""The values that a program fixes before it runs."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.ir import Array, Dense, Value, dtype_of, has_values, shape_of, static_shape

CONSTANTS = {"tosa.const": "values", "tosa.const_shape": "values", "arith.constant": "value"}
"""The operations that define one, and the attribute that holds it."""


def constant_of(value: Value) -> Callable[[], Array] | None:
    """What gives the elements of a value, if a well-formed constant defines it."""
    owner = value.owner
    dense = owner.attributes.get(CONSTANTS[owner.name]) if owner and owner.name in CONSTANTS else None
    if not isinstance(dense, Dense) or not has_values(dense.type) or static_shape(dense.type) is None:
        return None
    if shape_of(dense.type) != shape_of(value.type) or dtype_of(dense.type) != dtype_of(value.type):
        return None
    return lambda: dense.array
