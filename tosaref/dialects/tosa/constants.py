"""The values that a program fixes before it runs."""

from __future__ import annotations

from collections.abc import Callable

from tosaref.ir import Array, Attribute, Dense, Value, dtype_of, has_values, shape_of, static_shape


def literal_of(value: Value) -> Attribute | None:
    """The attribute that spells out a value, if a constant defines it."""
    owner = value.owner
    return owner.attributes.get(owner.spec.literal) if owner and owner.spec and owner.spec.literal else None


def constant_of(value: Value) -> Callable[[], Array] | None:
    """What gives the elements of a value, if a well-formed constant defines it."""
    dense = literal_of(value)
    if not isinstance(dense, Dense) or not has_values(dense.type) or static_shape(dense.type) is None:
        return None
    if shape_of(dense.type) != shape_of(value.type) or dtype_of(dense.type) != dtype_of(value.type):
        return None
    return lambda: dense.array
