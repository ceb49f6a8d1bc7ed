"""Conversions with a scale, for the microscaling formats. Each is the sequence that its documentation gives."""

from __future__ import annotations

from functools import partial

import numpy as np

from tosaref.dialects.arith.accuracy import ZEROS, Variation
from tosaref.dialects.arith.declaration import declare
from tosaref.dialects.arith.flags import FastMath, Rounded
from tosaref.dialects.arith.floating import from_f64
from tosaref.dialects.arith.poison import Condition
from tosaref.dialects.arith.rounding import rounded, widened
from tosaref.dialects.arith.signatures import FLOAT, signature
from tosaref.dialects.arith.syntax import SCALED
from tosaref.ir import FLOAT_DTYPES, Array, Exact, Operation, dtype_of
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, expect

_SIGNATURE = signature([FLOAT, FLOAT], [FLOAT], tied=False)
_EFFECT = Exact(Variation(turns=ZEROS))


def _verify(widens: bool, op: Operation, machine: Machine) -> None:
    _SIGNATURE(op, machine)
    source, target = op.operands[0].type, op.results[0].type
    narrow, wide = (source, target) if widens else (target, source)
    rule = f"the result must be {'wider' if widens else 'narrower'}"
    expect(bit_width(narrow) < bit_width(wide), f"cannot convert {source} to {target}: {rule}")


def _prepare(widens: bool, op: Operation, machine: Machine) -> Kernel:
    wide = dtype_of((op.results if widens else op.operands)[0].type)

    def scaled(x: Array, scale: Array) -> Array:
        power = widened(rounded(widened(rounded(scale, FLOAT_DTYPES["f8E8M0FNU"])), wide))
        return widened(rounded(x * power if widens else np.divide(x, power), wide))

    return from_f64(op, machine, scaled, Condition("a negative scale", lambda result, x, scale: widened(scale) < 0))


declare("arith.scaling_extf", partial(_prepare, True), _EFFECT, partial(_verify, True), FastMath, syntax=SCALED)
declare("arith.scaling_truncf", partial(_prepare, False), _EFFECT, partial(_verify, False), Rounded, syntax=SCALED)
