"""Elementwise binary operators."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.accuracy import (
    EITHER_ZERO,
    Accuracy,
    Sample,
    exponential_base,
    function_of,
    keeping_sign,
    revised_in_1_1,
    ulps,
)
from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.context import error_if, lenient, require
from tosaref.dialects.tosa.formats import Format, Interval
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import elementwise as history
from tosaref.dialects.tosa.numerics import (
    checked_add,
    checked_sub,
    chosen,
    fits,
    is_float,
    reinterpreted,
    rounded,
    width_of,
    within,
)
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.plans import integers, lookups
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.scaling import apply_scale_32
from tosaref.dialects.tosa.shapes import NanMode, Operand, broadcast, check_scalar
from tosaref.dialects.tosa.shortcuts import elementwise as fast
from tosaref.dialects.tosa.signatures import (
    BF16,
    EITHER,
    FLOATS,
    FP,
    INT,
    INT16,
    INT64,
    INTEGERS,
    NO_PROFILE,
    WIDE,
    added_in_1_1,
)
from tosaref.dialects.tosa.term_rules import elementwise as terms
from tosaref.ir import (
    DIVISOR,
    I16,
    I32,
    SHIFT,
    Approximate,
    Array,
    Exact,
    FloatType,
    Shape,
    Type,
    dtype_of,
    integer_range,
)

BITS = INTEGERS | WIDE | {"i1": NO_PROFILE}
_BF16_FRACTION = 7


def _half_ulp(is_exact: Callable[[Array, Array, Array], Array]) -> Accuracy:
    """Half an ulp, but no precision changes a result that the type holds. TOSA 1.1 gives bf16 a whole ulp.

    `is_exact(x, y, reference)` tells where the f64 reference, of narrower floats, has not been rounded itself.
    """

    def permitted(sample: Sample) -> Interval | None:
        ends, result = ulps(0.5).permitted(sample), sample.reference
        if not ends or sample.format.bits == 64:
            return ends
        (x, y), out = sample.operands[:2], sample.keywords["out"]
        held = (rounded(x, out) == x) & (rounded(y, out) == y) & (rounded(result, out) == result)
        exact = held & is_exact(x, y, result) & (np.abs(result) >= sample.format.normal_min)
        return np.where(exact, result, ends[0]), np.where(exact, result, ends[1])

    def revised(sample: Sample) -> Interval | None:
        in_bf16 = is_float(sample.reference) and sample.format.fraction == _BF16_FRACTION
        return ulps(1).permitted(sample) if in_bf16 else permitted(sample)

    return revised_in_1_1(Accuracy(permitted), Accuracy(revised))


def _is_sum(x: Array, y: Array, total: Array) -> Array:
    """Taking away the larger term is exact, so it shows what was lost of the other."""
    return np.asarray((total - x == y) & (total - y == x))


@operator(
    "tosa.add",
    "T T -> T",
    {"i32": EITHER} | WIDE | FLOATS,
    broadcast,
    effect=Approximate(keeping_sign(_half_ulp(_is_sum)), Form.MONOTONE),
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_BINARY + fast.CHECKED,
    planners=[integers.add],
    terms=terms.add,
)
def add(x: Array, y: Array, *, out: Type) -> Array:
    """ADD."""
    return x + y if is_float(x) else checked_add(x, y, out)


@operator(
    "tosa.sub",
    "T T -> T",
    {"i32": EITHER} | WIDE | FLOATS,
    broadcast,
    effect=Approximate(_half_ulp(lambda x, y, difference: _is_sum(x, -y, difference)), Form.MONOTONE),
    floats=Floats.NATIVE,
    shortcuts=fast.SIMPLE_BINARY + fast.CHECKED,
    planners=[integers.sub],
    terms=terms.sub,
)
def sub(x: Array, y: Array, *, out: Type) -> Array:
    """SUB."""
    return x - y if is_float(x) else checked_sub(x, y, out)


def _require_shift(amount: Array, out: Type, up_to_31: bool) -> None:
    """`up_to_31` is the rule of older versions, which was the same for every width."""
    most = max(width_of(out) - 1, 31 if up_to_31 else 0)
    require(within(amount, 0, most), f"the shift must be from 0 to {most}", shift=amount)


@operator(
    "tosa.arithmetic_right_shift",
    "T T -> T",
    INTEGERS | WIDE,
    broadcast,
    effect=Exact(Form.IRREGULAR),
    operands={1: SHIFT},
    history=history.ARITHMETIC_SHIFT,
    shortcuts=fast.CHECKED,
    planners=[integers.right_shift],
    terms=terms.arithmetic_right_shift,
)
def arithmetic_right_shift(x: Array, amount: Array, *, round: bool, up_to_31: Older = False, out: Type) -> Array:
    """ARITHMETIC_RIGHT_SHIFT. With `round`, the last bit shifted out is added."""
    _require_shift(amount, out, up_to_31)
    x, amount = reinterpreted(x, unsigned=False), reinterpreted(amount, unsigned=False)
    return (x >> amount) + ((x >> (amount - 1)) & (amount > 0)) if round else x >> amount


@operator(
    "tosa.logical_left_shift",
    "T T -> T",
    dict.fromkeys(INTEGERS, EITHER) | WIDE,
    broadcast,
    effect=Exact(Form.IRREGULAR),
    operands={1: SHIFT},
    history=history.LOGICAL_SHIFT,
    shortcuts=fast.CHECKED,
    planners=[integers.left_shift],
    terms=terms.logical_left_shift,
)
def logical_left_shift(x: Array, amount: Array, *, up_to_31: Older = False, out: Type) -> Array:
    """LOGICAL_LEFT_SHIFT."""
    _require_shift(amount, out, up_to_31)
    return x << amount


@operator(
    "tosa.logical_right_shift",
    "T T -> T",
    dict.fromkeys(INTEGERS, EITHER) | WIDE,
    broadcast,
    effect=Exact(Form.IRREGULAR),
    operands={1: SHIFT},
    history=history.LOGICAL_SHIFT,
    shortcuts=fast.CHECKED,
    terms=terms.logical_right_shift,
)
def logical_right_shift(x: Array, amount: Array, *, up_to_31: Older = False, out: Type) -> Array:
    """LOGICAL_RIGHT_SHIFT."""
    _require_shift(amount, out, up_to_31)
    return (reinterpreted(x, unsigned=True) & (2 ** width_of(out) - 1)) >> reinterpreted(amount, unsigned=True)


@operator("tosa.bitwise_and", "T T -> T", BITS, broadcast, effect=Exact(Form.IRREGULAR), terms=terms.conjunction)
def bitwise_and(x: Array, y: Array) -> Array:
    """BITWISE_AND."""
    return x & y


@operator("tosa.bitwise_or", "T T -> T", BITS, broadcast, effect=Exact(Form.IRREGULAR), terms=terms.disjunction)
def bitwise_or(x: Array, y: Array) -> Array:
    """BITWISE_OR."""
    return x | y


@operator("tosa.bitwise_xor", "T T -> T", BITS, broadcast, effect=Exact(Form.IRREGULAR), terms=terms.exclusion)
def bitwise_xor(x: Array, y: Array) -> Array:
    """BITWISE_XOR."""
    return x ^ y


@operator(
    "tosa.logical_and", "T T -> T", {"i1": EITHER}, broadcast, effect=Exact(Form.MONOTONE), terms=terms.conjunction
)
def logical_and(x: Array, y: Array) -> Array:
    """LOGICAL_AND."""
    return x & y


@operator(
    "tosa.logical_or", "T T -> T", {"i1": EITHER}, broadcast, effect=Exact(Form.MONOTONE), terms=terms.disjunction
)
def logical_or(x: Array, y: Array) -> Array:
    """LOGICAL_OR."""
    return x | y


@operator("tosa.logical_xor", "T T -> T", {"i1": EITHER}, broadcast, effect=Exact(Form.MONOTONE), terms=terms.exclusion)
def logical_xor(x: Array, y: Array) -> Array:
    """LOGICAL_XOR."""
    return x ^ y


@operator(
    "tosa.intdiv",
    "T T -> T",
    {"i32": EITHER} | WIDE,
    broadcast,
    effect=Exact(Form.IRREGULAR),
    operands={1: DIVISOR},
    history=history.INTDIV,
    shortcuts=[fast.intdiv_in_floats, *fast.CHECKED],
    terms=terms.intdiv,
)
def intdiv(x: Array, y: Array, *, out: Type) -> Array:
    """INTDIV: the quotient, rounded towards zero."""
    require(y != 0, "the divisor must not be 0", x=x, y=y)
    require((x != integer_range(out)[0]) | (y != -1), f"the quotient must fit {out}", x=x, y=y)
    quotient, rest = np.divmod(x, y)
    return quotient + ((rest != 0) & ((x < 0) != (y < 0)))


def _winner(x_wins: Array, x: Array, y: Array, nan_mode: NanMode, plain_compare: bool) -> Array:
    """`plain_compare` is the rule of versions that have no case for NaN: the comparison fails, which gives `y`."""
    if not plain_compare:
        x_wins = x_wins | np.isnan(x if nan_mode == "PROPAGATE" else y)
    return chosen(x_wins, x, y)


@operator(
    "tosa.maximum",
    "T T -> T",
    {"i32": INT} | WIDE | FLOATS,
    broadcast,
    effect=Approximate(EITHER_ZERO, Form.MONOTONE),
    floats=Floats.NATIVE,
    history=history.EXTREME,
    shortcuts=[fast.floats_in_blocks],
    terms=terms.maximum,
)
def maximum(x: Array, y: Array, *, nan_mode: NanMode = "PROPAGATE", plain_compare: Older = False) -> Array:
    """MAXIMUM."""
    return _winner(x >= y, x, y, nan_mode, plain_compare) if is_float(x) else np.maximum(x, y)


@operator(
    "tosa.minimum",
    "T T -> T",
    {"i32": INT} | WIDE | FLOATS,
    broadcast,
    effect=Approximate(EITHER_ZERO, Form.MONOTONE),
    floats=Floats.NATIVE,
    history=history.EXTREME,
    shortcuts=[fast.floats_in_blocks],
    terms=terms.minimum,
)
def minimum(x: Array, y: Array, *, nan_mode: NanMode = "PROPAGATE", plain_compare: Older = False) -> Array:
    """MINIMUM."""
    return _winner(x < y, x, y, nan_mode, plain_compare) if is_float(x) else np.minimum(x, y)


def _power_error(format_: Format, reference: Array, x: Array, y: Array) -> Array:
    """The error of `exp(y * log(x))`. A negative base, which the specification leaves out, gets that of `-x`."""
    exponent = y * np.log(np.abs(x))
    of_exponent = format_.error(exponent, 5.5, least=np.abs(0.55 * y))
    of_exp = format_.error(reference, exponential_base(format_) + 2 * np.abs(exponent + of_exponent))
    return np.where((x == 0) | (y == 0) | ~np.isfinite(y), 0, np.abs(reference) * np.expm1(of_exponent) + of_exp)


@operator(
    "tosa.pow",
    "T T -> T",
    FLOATS,
    broadcast,
    effect=Approximate(function_of(_power_error), Form.POWER),
    operands={0: uses.BASE},
    history=history.POW,
    shortcuts=[fast.in_blocks],
)
def power(x: Array, y: Array, *, any_operands: Older = False) -> Array:
    """POW. `any_operands` is for the versions that have no `REQUIRE` here."""
    if not any_operands:
        require(np.isfinite(x) & np.isfinite(y), "the base and the exponent must be finite", x=x, y=y)
        require(x >= 0, "the base must not be negative", x=x, y=y)
        require((x != 0) | (y > 0), "the exponent must be positive where the base is 0", x=x, y=y)
    # NumPy takes a square root for a lone exponent of 0.5, which differs from IEEE's pow at -0 and -inf.
    return np.power(np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x), y)


def _mul_rules(x: Operand, y: Operand, shift: Operand, *, out: Type) -> Shape | None:
    check_scalar(shift)
    for factor in (x, y):
        narrows = not isinstance(out, FloatType) and width_of(out) < width_of(factor.element)
        error_if(narrows, f"the result's {out} is narrower than the {factor.element} of {factor.name}")
    return broadcast(x, y)


@operator(
    "tosa.mul",
    "in ~in i8! -> out",
    {"i8 i32": INT, "i16 i32": INT, "i32 i32": EITHER, "f16 f16": FP, "bf16 bf16": BF16, "f32 f32": FP}
    | added_in_1_1({"i64 i64": INT64}),
    _mul_rules,
    effect=Approximate(_half_ulp(lambda *_: np.True_), Form.MULTIPLICATION),
    floats=Floats.NATIVE,
    operands={2: uses.PRODUCT_SHIFT},
    broadcasts=True,
    history=history.MUL,
    shortcuts=[fast.mul_with_shift, *fast.SIMPLE_BINARY, *fast.CHECKED],
    planners=[integers.mul],
    terms=terms.mul,
)
def mul(x: Array, y: Array, shift: Array, *, as_scale: Older = False, out: Type) -> Array:
    """MUL: the low bits of the product or, for i32 with a shift, the product shifted right with rounding.

    `as_scale` is for the versions that define the shift by `apply_scale_32`, with its rules.
    """
    amount = shift.item()
    require(0 <= amount <= 63, "the shift must be from 0 to 63", shift=amount)
    require(amount == 0 or x.dtype == np.int32, "the shift must be 0 unless the operands are i32", shift=amount)
    if is_float(x):
        return x * y
    if amount <= 0 or x.dtype != np.int32:
        return x.astype(dtype_of(out), copy=False) * y.astype(dtype_of(out), copy=False)
    if as_scale:
        x, y = np.broadcast_arrays(x, y)
        return apply_scale_32(x, y, shift.reshape(()), bound="RESULT")
    product = x.astype(np.int64) * y.astype(np.int64)
    if amount == 63:
        # The specification adds the half in an int64_t, which only the largest product can overflow.
        require(product < 2**62, "the rounded product must fit i64", x=x, y=y)
    product = ((product >> (amount - 1)) + 1) >> 1
    require(fits(product, I32), "the shifted product must fit i32", x=x, y=y, product=product)
    return product


def _table_rules(x: Operand, entries: Operand, *, out: Type) -> Shape | None:
    widths = tuple(map(width_of, (x.element, entries.element, out)))
    found = f"{x.element} in a table of {entries.element} to give {out}"
    error_if(widths not in ((8, 8, 8), (16, 16, 32)), f"looks up i8 in i8 for i8, or i16 in i16 for i32, not {found}")
    if (entries.sizes(1)[0] or 0) > 256 and widths[0] == 8:
        lenient("an i8 table of more than 256 entries")
    return x.shape


@operator(
    "tosa.table",
    "in table! -> out",
    {"i8 i8 i8": INT, "i16 i16 i32": INT16},
    _table_rules,
    effect=Exact(Form.IRREGULAR),
    operands={1: uses.TABLE},
    history=history.TABLE,
    shortcuts=fast.TABLE,
    planners=[lookups.tabulated],
    terms=terms.table,
)
def table(x: Array, entries: Array, *, any_slope: Older = False) -> Array:
    """TABLE: a direct lookup for i8, linear interpolation for i16. Early versions allow `any_slope`."""
    x = reinterpreted(x, unsigned=False)
    if x.dtype == np.int8:
        require(entries.size >= 256, "an i8 table must have 256 entries", entries=entries.size)
        return entries.take(x.astype(np.intp) + 128, mode="clip")

    require(entries.size == 513, "an i16 table must have 513 entries", entries=entries.size)
    index, fraction = (x >> 7).astype(np.intp) + 256, x & 127
    entries = entries.astype(np.int32)
    base = entries.take(index, mode="clip")
    slope = entries.take(index + 1, mode="clip") - base
    if not any_slope:
        require(fits(slope, I16), "the difference of neighbouring table entries must fit i16", x=x, difference=slope)
    return base * 128 + slope * fraction
