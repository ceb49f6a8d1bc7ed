"""`arith.constant`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.declaration import declare, std
from tosaref.dialects.arith.rounding import rounded
from tosaref.dialects.arith.signatures import INTEGER
from tosaref.dialects.arith.syntax import CONSTANT
from tosaref.ir import (
    BF16,
    I1,
    MOVES,
    Array,
    Attributes,
    Dense,
    DialectAttribute,
    FloatType,
    IllegalError,
    Number,
    Operation,
    Type,
    UnsupportedError,
    dtype_of,
    plain,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts


class Constant(Attributes):
    value: Any


def scalar(value: int | float, type_: Type) -> Array:
    """The element that a literal stands for. An integer may be written as signed or as unsigned."""
    if isinstance(type_, FloatType):
        expect(isinstance(value, float) or abs(value) < 2**64, f"the value is no {type_}")
        with np.errstate(all="ignore"):
            if type_ == BF16 and value != value:
                # ml_dtypes would drop the NaN's payload, which a bitcast can show.
                return np.uint16(np.float32(value).view(np.uint32) >> 16).view(dtype_of(BF16))
            return rounded(np.float64(value), dtype_of(type_))
    expect(INTEGER.holds(type_), f"a scalar constant must be a float, an index or a signless integer, not {type_}")
    bits = Bits.of(type_)
    expect(isinstance(value, int) and -(2 ** (bits.width - 1)) <= value < 2**bits.width, f"{value} is no {type_}")
    return bits.wrap(int(value))


def verify_constant(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    value, result = Constant.of(op).value, op.results[0].type
    if isinstance(value, DialectAttribute):
        raise UnsupportedError(f"tosaref cannot read the elements of #{value.name}")
    if not isinstance(value, bool | Number | Dense):
        raise IllegalError("needs a number or dense elements as its 'value'")
    written = I1 if isinstance(value, bool) else value.type
    expect(written == result, f"the value has type {written}, but the result has type {result}")
    if isinstance(value, Number):
        scalar(value.value, result)


def constant(op: Operation, machine: Machine) -> Kernel:
    written = Constant.of(op).value
    value = plain(written) if isinstance(written, Dense) else scalar(plain(written), op.results[0].type)
    return lambda: value


declare("arith.constant", constant, MOVES, verify_constant, Constant, std("constant"), syntax=CONSTANT, literal="value")
