"""How a transfer of a whole tensor takes many input sets at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.ir import AffineMap, Operation, static_shape
from tosaref.runtime import Kernel
from tosaref.runtime.stacking import Stacks, repeated, set_by_set


def whole_read(op: Operation, stacks: Stacks) -> Kernel | None:
    return _whole(op, stacks, slice(1, -1))


def whole_write(op: Operation, stacks: Stacks) -> Kernel | None:
    return _whole(op, stacks, slice(2, None))


def _whole(op: Operation, stacks: Stacks, indices: slice) -> Kernel | None:
    """With no mask, no permutation and indices of 0, the result has just the elements of the first operand."""
    shape = stacks.shape(op.results[0])
    rank = len(shape) - 1
    if len(op.operands) != rank + 2 or static_shape(op.operands[0].type) != shape[1:]:
        return None
    if op.get("permutation_map", None) != AffineMap.of(rank, range(rank)):
        return None
    if not stacks.varying.isdisjoint(op.operands[indices]):
        return None
    plain = set_by_set(op, stacks)

    def run(*operands: Any) -> Any:
        at_origin = all(isinstance(index, np.generic | np.ndarray) and index == 0 for index in operands[indices])
        return repeated(operands[0], shape) if at_origin else plain(*operands)

    return run
