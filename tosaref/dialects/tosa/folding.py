"""The results of shape operators, which the specification resolves at compile time ("Tensor Definitions")."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from functools import partial

import numpy as np

from tosaref.dialects.tosa.constants import constant_of
from tosaref.dialects.tosa.operator import Operator
from tosaref.dialects.tosa.shapes import Operand
from tosaref.ir import Array, Error, ShapeType, Value, shape_of, static_shape, storage_of

_MOST_VALUES = 64
"""That one shape may depend on. A longer computation is left to the run, so that verification takes linear time."""


def fixed_value(value: Value) -> Callable[[], Array] | None:
    """As `constant_of`, and for a shape that is computed from constants and static sizes.

    What is wrong with the computation is for its own operations to report, so no machine's settings apply.
    """
    if (fetch := constant_of(value)) or not isinstance(value.type, ShapeType):
        return fetch
    try:
        entries = Context().run(_folded, value, {})
    except Error:
        return None
    return None if entries is None else lambda: entries


def _folded(value: Value, known: dict[Value, Array | None]) -> Array | None:
    if value not in known and len(known) < _MOST_VALUES:
        known[value] = None
        known[value] = fetch() if (fetch := constant_of(value)) else _computed(value, known)
    return known.get(value)


def _computed(value: Value, known: dict[Value, Array | None]) -> Array | None:
    op = value.owner
    if not op or not isinstance(operator := op.spec, Operator) or not isinstance(value.type, ShapeType):
        return None
    slots, count = operator.signature.operands, len(op.operands)
    fitting = count >= len(slots) if operator.signature.variadic else count == len(slots)
    if not count or not fitting or not len(op.results) == len(operator.signature.results) == 1:
        return None
    names = operator.operand_names(count)
    operator.signature.check([*names, "the result"], [each.type for each in (*op.operands, value)], {})
    # DIM, which alone moves, reads nothing but its operand's sizes.
    found = [_blank(each) if operator.moves else _folded(each, known) for each in op.operands]
    if len(arrays := [x for x in found if x is not None]) < count:
        return None
    keywords = operator.keywords(op)
    operands = [
        Operand(name, x.shape, storage_of(each.type), partial(np.asarray, x))
        for name, x, each in zip(names, arrays, op.operands)
    ]
    if operator.applied(operator.rules, keywords)(*operands) != shape_of(value.type):
        return None
    return np.asarray(operator.applied(operator.function, keywords)(*arrays)).astype(np.int64)


def _blank(value: Value) -> Array | None:
    shape = static_shape(value.type)
    try:
        return None if shape is None else np.broadcast_to(False, shape)
    except ValueError:  # NumPy cannot describe a tensor so large.
        return None
