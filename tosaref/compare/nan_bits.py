"""IEEE 754 leaves open the sign and payload of a NaN that arithmetic gives, and a few operations can show them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tosaref.files import Function
from tosaref.ir import Array, Error, InconclusiveError, Operation, is_float, widened
from tosaref.ir.effects import Controls, Moves
from tosaref.runtime import Kernel
from tosaref.runtime.values import data_of


def doubt_of_nan(before: Function, inputs: Sequence[Array]) -> Error | None:
    """Whether the source looks at the bits of a NaN after it has computed one. A NaN that is only moved keeps them."""
    if not any(op.spec and op.spec.shows_bits for op in before.reach.walk()):
        return None
    has_computed = False
    lookers: list[Operation] = []

    def observer(op: Operation, kernel: Kernel) -> Kernel:
        def look(*operands: Any) -> Any:
            if has_computed and _has_nan(operands):
                lookers.append(op)
            return kernel(*operands)

        def compute(*operands: Any) -> Any:
            nonlocal has_computed
            results = kernel(*operands)
            has_computed = has_computed or _has_nan([results] if len(op.results) == 1 else results)
            return results

        if op.spec and op.spec.shows_bits:
            return look
        return compute if op.results and not isinstance(op.effect, Moves | Controls) else kernel

    with suppress(Error):
        before.evaluate(inputs, before.watched(observer))
    message = "the programs differ, but the sign and payload of a computed NaN are open"
    return InconclusiveError(message).at(lookers[0]) if lookers else None


def _has_nan(values: Iterable[Any]) -> bool:
    arrays = (np.asarray(x) for x in map(data_of, values) if isinstance(x, np.ndarray | np.generic))
    return any(is_float(array) and np.isnan(widened(array)).any() for array in arrays)
