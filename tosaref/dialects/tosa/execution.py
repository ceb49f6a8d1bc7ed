"""Makes the kernel of a verified operation from its operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.tosa.context import CURRENT, Context, evaluating, refuse_poison, require
from tosaref.dialects.tosa.legality import result_shapes, static_operands
from tosaref.dialects.tosa.numerics import storing
from tosaref.dialects.tosa.operator import Floats, Operator
from tosaref.dialects.tosa.shapes import Operand
from tosaref.dialects.tosa.shortcut import Shortcut
from tosaref.dialects.tosa.signatures import same_width
from tosaref.ir import (
    F32,
    Array,
    FloatType,
    InconclusiveError,
    Operation,
    ShapeType,
    Type,
    UnpredictableError,
    dtype_of,
    storage_of,
)
from tosaref.runtime import DeclinedError, Kernel, Machine


def prepare(operator: Operator, op: Operation, machine: Machine, trial: bool = False) -> Kernel:
    keywords = operator.keywords(op)
    function, rules = operator.applied(operator.function, keywords), operator.applied(operator.rules, keywords)
    outs = [storage_of(result.type) for result in op.results]
    stores = list(map(storing, outs))
    context = Context(machine, op, running=True, trial=trial)
    operands = static_operands(operator, op)
    dtypes = working_dtypes(operator, operands, outs)
    with evaluating(machine, op, running=False):
        shapes: list[Any] = [*result_shapes(op, rules, operands), *(operand.shape for operand in operands)]
    shapes_decide = not any(operand.missed for operand in operands)
    settled = shapes_decide and all(s is not None and all(s) for s in shapes)
    if settled:  # The rules may know sizes that the result's type leaves open.
        for shape, out in zip(shapes, outs):
            machine.reserve(shape, dtype_of(out))
    legal_shapes: list[tuple[int, ...]] | None = None

    def checked(arrays: Sequence[Array]) -> Callable[..., Any]:
        """Apply the rules now that everything is known, and give the function that computes the results."""
        known = [Operand(old.name, x.shape, old.element, x.view) for old, x in zip(operands, arrays)]
        sizes: Sequence[Any] = result_shapes(op, rules, known)
        for shape, out in zip(sizes, outs):
            machine.reserve(shape, dtype_of(out))
        tensors = zip((*op.results, *op.operands), (*sizes, *(x.shape for x in arrays)))
        if all(all(shape) or isinstance(value.type, ShapeType) for value, shape in tensors):
            return function
        require(False, "every size of a tensor must be at least 1")
        if operator.moves:
            return function
        if any(map(all, sizes)):
            raise InconclusiveError("an operand with no elements leaves no natural result")
        return lambda *_: np.empty(sizes[0]) if len(sizes) == 1 else list(map(np.empty, sizes))

    def plain(*values: Any) -> Any:
        return stores[0](function(*map(np.asarray, values, dtypes)))

    def kernel(*values: Any) -> Any:
        nonlocal legal_shapes
        refuse_poison(values)
        token = CURRENT.set(context)
        try:
            compute = function
            if not settled and (given := list(map(np.shape, values))) != legal_shapes:
                compute = checked(list(map(np.asarray, values, dtypes)))
                legal_shapes = given if compute is function and shapes_decide else None
            if shortcuts and compute is function and (result := shortcuts(values)) is not None:
                return result
            result = compute(*map(np.asarray, values, dtypes))
        finally:
            CURRENT.reset(token)
        return stores[0](result) if len(outs) == 1 else [store(x) for store, x in zip(stores, result)]

    shortcuts = _shortcuts(operator.shortcuts, context, keywords, plain, max(map(prod, shapes)) if settled else None)
    return kernel


def _shortcuts(
    shortcuts: Sequence[Shortcut], context: Context, keywords: Mapping[str, Any], plain: Kernel, size: int | None
) -> Callable[[Sequence[Any]], Array | None] | None:
    """A function that tries the operator's shortcuts, if any is worth it for the `size` of its largest tensor."""
    op = context.op
    worthwhile = [entry for entry in shortcuts if size is None or size >= entry.least]
    if not worthwhile:
        return None
    out, dtypes = storage_of(op.results[0].type), [dtype_of(operand.type) for operand in op.operands]
    keywords = {**keywords, "plain": plain, "result": dtype_of(out)}
    store, trial = storing(out), context._replace(trial=True)
    tries = [(entry.least, entry.applied(keywords)) for entry in worthwhile]

    def attempt(values: Sequence[Any]) -> Array | None:
        arrays = list(map(np.asarray, values))
        if [x.dtype for x in arrays] != dtypes:
            return None
        largest, token = size or max(x.size for x in arrays), CURRENT.set(trial)
        try:
            for least, function in tries:
                try:
                    if largest >= least and (result := function(*arrays)) is not None:
                        return store(result)
                except (UnpredictableError, DeclinedError):
                    continue
        finally:
            CURRENT.reset(token)
        return None

    return attempt


def working_dtypes(operator: Operator, operands: Sequence[Operand], outs: Sequence[Type]) -> list[np.dtype[Any]]:
    """The dtype in which the function gets each operand. The first operand of a column decides its sign."""
    elements = [operand.element for operand in operands]
    floats = [element for element in (*elements, *outs) if isinstance(element, FloatType)]
    widen = not operator.moves and (operator.floats is Floats.WIDENED or floats.count(F32) < len(floats))
    firsts: dict[str, Any] = {}
    dtypes = []
    for slot, element in zip(operator.signature.slots(len(operands)), elements):
        first = firsts.setdefault(slot.column, element)
        if widen and isinstance(element, FloatType):
            dtypes.append(np.dtype(np.float64))
        else:
            dtypes.append(dtype_of(first if first is element or same_width(first, element) else element))
    return dtypes
