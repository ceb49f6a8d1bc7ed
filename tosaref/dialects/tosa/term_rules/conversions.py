"""CAST and RESCALE, on terms."""

from __future__ import annotations

from tosaref.dialects.tosa.numerics import width_of
from tosaref.dialects.tosa.scaling import bound_of
from tosaref.dialects.tosa.term_rules.conditions import fitted, is_signed, refuse_if, require, zero_point
from tosaref.dialects.tosa.term_rules.scaling import apply_scale_16, apply_scale_32
from tosaref.ir import I1, I32, FloatType, IntegerType, Type, integer_range
from tosaref.terms import Terms, floats


def cast(x: Terms, *, input_unsigned: bool, elements: tuple[Type, ...], out: Type) -> Terms:
    source = elements[0]
    if not isinstance(source, FloatType):
        x = x.wrap(width_of(source), signed=False) if input_unsigned else x
        if isinstance(out, FloatType):
            return floats.from_integer(x, out)
        return x.ne(0) if out == I1 else x
    if isinstance(out, FloatType):
        return floats.converted(x, source, out)
    if out == I1:
        return ~floats.equal(x, floats.constant(x.algebra, 0.0, source), source)
    require(~floats.is_nan(x, source), wraps=True)
    return floats.to_integer(floats.rounded(x, source, "even"), source).clamp(*integer_range(out))


def _zero_point(value: Terms, element: Type, unsigned: bool) -> Terms:
    value = value.wrap(width_of(element), not unsigned).reshape(())
    if not unsigned or width_of(element) != 16:
        return zero_point(value, element)
    value.algebra.require(value.eq(0) | value.eq(32768))
    return value


def rescale(
    x: Terms,
    multiplier: Terms,
    shift: Terms,
    input_zp: Terms,
    output_zp: Terms,
    *,
    scale32: bool,
    rounding_mode: str,
    per_channel: bool,
    input_unsigned: bool,
    output_unsigned: bool,
    any_value: bool,
    quarter_range: bool,
    elements: tuple[Type, ...],
    out: Type,
) -> Terms:
    """`INEXACT_ROUND` permits several results, and `SINGLE_ROUND` gives one of them."""
    for type_, unsigned in ((elements[0], input_unsigned), (out, output_unsigned)):
        refuse_if(width_of(type_) not in ((8, 16, 32) if unsigned else (8, 16, 32, 48, 64)), f"elements of {type_}")
    refuse_if(not is_signed(elements[1]), "an unsigned multiplier")
    value = x.wrap(width_of(elements[0]), not input_unsigned) - _zero_point(input_zp, elements[0], input_unsigned)
    if not per_channel:
        multiplier, shift = multiplier.reshape(()), shift.reshape(())
    if scale32:
        bound = bound_of(any_value, quarter_range)
        result = apply_scale_32(value, multiplier, shift, rounding_mode == "DOUBLE_ROUND", bound)
    else:
        result = apply_scale_16(value, multiplier, shift)
    result = fitted(result + _zero_point(output_zp, out, output_unsigned), I32)
    return result.clamp(*integer_range(IntegerType(width_of(out), "u" if output_unsigned else "")))
