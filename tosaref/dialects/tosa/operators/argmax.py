"""ARGMAX, of the chapter on tensor operators."""

from __future__ import annotations

import numpy as np

from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.context import require
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import tensor_operators as history
from tosaref.dialects.tosa.numerics import fits, is_float
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import NanMode, Operand, check_axis
from tosaref.dialects.tosa.signatures import FLOATS, FP8, INT, INT16
from tosaref.dialects.tosa.term_rules import reductions as terms
from tosaref.ir import (
    Array,
    Exact,
    Shape,
    Type,
)

TYPES = {f"{element} i32": profile for element, profile in ({"i8": INT, "i16": INT16} | FP8 | FLOATS).items()}


def _argmax_rules(x: Operand, *, axis: int) -> Shape | None:
    check_axis(x, axis)
    return None if x.shape is None else (*x.shape[:axis], *x.shape[axis + 1 :])


@operator(
    "tosa.argmax",
    "in -> out",
    TYPES,
    _argmax_rules,
    effect=Exact(Form.ARGMAX),
    floats=Floats.NATIVE,
    history=history.ARGMAX,
    terms=terms.argmax,
)
def argmax(x: Array, *, axis: int, nan_mode: NanMode = "PROPAGATE", nan_as_minimum: Older = False, out: Type) -> Array:
    """ARGMAX: the first of the largest. A NaN is above every number if it propagates, else below even -inf.

    With `nan_as_minimum`, an ignored NaN ties with -inf.
    """
    if is_float(x) and nan_mode == "IGNORE":
        numbers = np.where(np.isnan(x), -np.inf, x)
        x = numbers if nan_as_minimum else x == numbers.max(axis, keepdims=True)
    index = np.asarray(x.argmax(axis))
    require(fits(index, out), f"the index must fit {out}", index=index)
    return index
