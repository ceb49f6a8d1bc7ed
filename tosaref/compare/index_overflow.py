"""MLIR rewrites affine arithmetic as if on unbounded integers, so a reordered sum may newly overflow."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from tosaref.files import Function
from tosaref.ir import INDEX, Array, Cause, Error, element_of

_HUGE = 2**31


def is_assumed_away(error: Error, before: Function, inputs: Sequence[Array]) -> bool:
    """Whether compiled code made a poison index, of affine arithmetic on inputs that no index is assumed to reach."""
    origin = error.origin
    if error.cause is not Cause.POISON or (origin and any(element_of(x.type) != INDEX for x in origin.results)):
        return False
    wide = (x for x in map(np.asarray, inputs) if x.dtype == np.int64 and x.size)
    if prod(max(1, int(x.max()), -int(x.min())) for x in wide) < _HUGE:
        return False
    return not origin or any(op.dialect == "affine" for op in (origin, *before.reach.walk()))
