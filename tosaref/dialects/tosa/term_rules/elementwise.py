"""The elementwise operators, on terms. A result is wrapped to its type afterwards."""

from __future__ import annotations

from functools import partial

import numpy as np

from tosaref.dialects.tosa.numerics import width_of
from tosaref.dialects.tosa.shapes import NanMode
from tosaref.dialects.tosa.term_rules.conditions import (
    fitted,
    integers_only,
    is_signed,
    refuse_if,
    require,
    within,
    wrapped,
    zero_point,
)
from tosaref.dialects.tosa.term_rules.scaling import apply_scale_32, rounded_shift
from tosaref.ir import I1, FloatType, Type, dtype_of, integer_range
from tosaref.terms import Terms, floats


def add(x: Terms, y: Terms, *, out: Type) -> Terms:
    integers_only(out)
    return fitted(wrapped(x, out) + wrapped(y, out), out)


def sub(x: Terms, y: Terms, *, out: Type) -> Terms:
    integers_only(out)
    return fitted(wrapped(x, out) - wrapped(y, out), out)


def _amount(amount: Terms, out: Type, up_to_31: bool) -> Terms:
    most = max(width_of(out) - 1, 31 if up_to_31 else 0)
    require(within(amount, 0, most))
    return amount.clamp(0, most)


def arithmetic_right_shift(x: Terms, amount: Terms, *, round: bool, up_to_31: bool, out: Type) -> Terms:
    x, amount = x.wrap(width_of(out)), _amount(amount, out, up_to_31)
    last_bit = (amount > 0).select((x >> (amount - 1).maximum(0)) & 1, 0) if round else 0
    return (x >> amount) + last_bit


def logical_left_shift(x: Terms, amount: Terms, *, up_to_31: bool, out: Type) -> Terms:
    return x << _amount(amount, out, up_to_31)


def logical_right_shift(x: Terms, amount: Terms, *, up_to_31: bool, out: Type) -> Terms:
    return x.wrap(width_of(out), signed=False) >> _amount(amount, out, up_to_31)


def conjunction(x: Terms, y: Terms) -> Terms:
    return x & y


def disjunction(x: Terms, y: Terms) -> Terms:
    return x | y


def exclusion(x: Terms, y: Terms) -> Terms:
    return x ^ y


def complement(x: Terms, *, out: Type) -> Terms:
    return ~x if out == I1 else -1 - x


def intdiv(x: Terms, y: Terms, *, out: Type) -> Terms:
    require(y.ne(0))
    require(x.ne(integer_range(out)[0]) | y.ne(-1), wraps=True)
    return x.quotient(y)


def extreme(greatest: bool, x: Terms, y: Terms, *, nan_mode: NanMode, plain_compare: bool, out: Type) -> Terms:
    """`apply_max_s` or `apply_min_s`. Of two zeros either is permitted, and this takes -0 as the less, as IEEE does."""
    if not isinstance(out, FloatType):
        return x.maximum(y) if greatest else x.minimum(y)
    refuse_if(plain_compare, "the NaNs of versions before 0.30")
    low, high = (y, x) if greatest else (x, y)
    x_wins = floats.less(low, high, out) | (floats.equal(x, y, out) & floats.is_negative(low, out))
    return (x_wins | floats.is_nan(x if nan_mode == "PROPAGATE" else y, out)).select(x, y)


def maximum(x: Terms, y: Terms, *, nan_mode: NanMode, plain_compare: bool, out: Type) -> Terms:
    return extreme(True, x, y, nan_mode=nan_mode, plain_compare=plain_compare, out=out)


def minimum(x: Terms, y: Terms, *, nan_mode: NanMode, plain_compare: bool, out: Type) -> Terms:
    return extreme(False, x, y, nan_mode=nan_mode, plain_compare=plain_compare, out=out)


def clamp(x: Terms, *, min_val: float, max_val: float, nan_mode: NanMode, elements: tuple[Type, ...]) -> Terms:
    element = elements[0]
    if not isinstance(element, FloatType):
        low, high = (
            int(limit) % 2 ** width_of(element) if not is_signed(element) else int(limit)
            for limit in (min_val, max_val)
        )
        return x.clamp(low, high)
    pick = partial(extreme, nan_mode=nan_mode, plain_compare=False, out=element)
    least, most = (floats.constant(x.algebra, limit, element) for limit in (min_val, max_val))
    return pick(False, pick(True, x, least), most)


def mul(x: Terms, y: Terms, shift: Terms, *, as_scale: bool, elements: tuple[Type, ...], out: Type) -> Terms:
    integers_only(out)
    shift = shift.reshape(())
    known = shift.known()
    if dtype_of(elements[0]) != np.int32 or (known is not None and known == 0):
        require(shift.eq(0), wraps=True)
        return x * y
    if as_scale:
        refuse_if(known is None, "a shift that is an input")
        return apply_scale_32(x, y, shift, bound="RESULT")
    require(within(shift, 0, 63))
    require((shift < 63) | ((x > -(2**31)) | (y > -(2**31))))
    product = rounded_shift(x * y, shift.clamp(0, 63))
    require(product.fits(32) | shift.eq(0), wraps=True)
    return product


def table(x: Terms, entries: Terms, *, any_slope: bool, elements: tuple[Type, ...]) -> Terms:
    width, (size,), lookup = width_of(elements[0]), entries.shape, x.algebra.lookup
    refuse_if(size < 256 if width == 8 else size != 513, f"a table of {size} entries")
    x = x.wrap(width)
    if width == 8:
        return lookup(entries, x + 128)
    index = (x + 32768) >> 7
    base = lookup(entries, index)
    slope = lookup(entries, index + 1) - base
    if not any_slope:
        require(slope.fits(16), wraps=True)
    return (base << 7) + slope * (x & 127)


def absolute(x: Terms, *, out: Type) -> Terms:
    return floats.magnitude(x, out) if isinstance(out, FloatType) else fitted(abs(x), out)


def clz(x: Terms, *, out: Type) -> Terms:
    return width_of(out) - x.wrap(width_of(out), signed=False).bit_length()


def ceil(x: Terms, *, out: FloatType) -> Terms:
    return floats.rounded(x, out, "ceil")


def floor(x: Terms, *, out: FloatType) -> Terms:
    return floats.rounded(x, out, "floor")


def negate(x: Terms, input_zp: Terms, output_zp: Terms, *, out: Type) -> Terms:
    if isinstance(out, FloatType):
        zero = floats.constant(x.algebra, 0.0, out)
        x.algebra.require(floats.equal(input_zp, zero, out) & floats.equal(output_zp, zero, out))
        return floats.negated(x, out)
    value = zero_point(output_zp, out) - (x - zero_point(input_zp, out))
    return fitted(-wrapped(x, out), out) if width_of(out) >= 32 else value.clamp(*integer_range(out))


def equal(x: Terms, y: Terms, *, elements: tuple[Type, ...]) -> Terms:
    return floats.equal(x, y, elements[0]) if isinstance(elements[0], FloatType) else x.eq(y)


def greater(x: Terms, y: Terms, *, elements: tuple[Type, ...]) -> Terms:
    return floats.less(y, x, elements[0]) if isinstance(elements[0], FloatType) else x > y


def greater_equal(x: Terms, y: Terms, *, elements: tuple[Type, ...]) -> Terms:
    if isinstance(elements[0], FloatType):
        return floats.less(y, x, elements[0]) | floats.equal(x, y, elements[0])
    return x >= y


def select(condition: Terms, on_true: Terms, on_false: Terms) -> Terms:
    return condition.select(on_true, on_false)
