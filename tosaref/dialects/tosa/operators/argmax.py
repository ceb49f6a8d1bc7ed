"""ARGMAX and ARGMIN, of the chapter on tensor operators."""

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
from tosaref.dialects.tosa.signatures import FLOATS, FP8, INT, INT16, INT64, added_in_1_1
from tosaref.dialects.tosa.term_rules import reductions as terms
from tosaref.ir import (
    Array,
    Exact,
    Shape,
    Type,
)

_TO_I32 = {f"{element} i32": profile for element, profile in ({"i8": INT, "i16": INT16} | FP8 | FLOATS).items()}
_TO_I64 = {f"{element} i64": INT64 for element in ("i8", "i16", "i32", "i64")} | {
    f"{element} i64": f"{profile} and {INT64}" for element, profile in (FP8 | FLOATS).items()
}
ARGMIN = "EXT-ARGMIN"
"""Arm's tools and LLVM 24 have ARGMIN, with the types of ARGMAX. The draft does not list it yet."""


def _argmax_rules(x: Operand, *, axis: int) -> Shape | None:
    check_axis(x, axis)
    return None if x.shape is None else (*x.shape[:axis], *x.shape[axis + 1 :])


@operator(
    "tosa.argmax",
    "in -> out",
    _TO_I32 | added_in_1_1(_TO_I64),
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


@operator(
    "tosa.argmin",
    "in -> out",
    {row: f"{profile} and {ARGMIN}" for row, profile in (_TO_I32 | _TO_I64).items()},
    _argmax_rules,
    effect=Exact(Form.ARGMIN),
    floats=Floats.NATIVE,
    terms=terms.argmin,
    since="1.1",
)
def argmin(x: Array, *, axis: int, nan_mode: NanMode = "PROPAGATE", out: Type) -> Array:
    """ARGMIN: the first of the least. A NaN is below every number if it propagates, else above even +inf."""
    return argmax(-x if is_float(x) else ~x, axis=axis, nan_mode=nan_mode, out=out)
