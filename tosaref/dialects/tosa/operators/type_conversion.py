"""Type conversion operators."""

from __future__ import annotations

from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.accuracy import Accuracy, Sample
from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.context import error_if, error_if_value, lenient, require, since_1_1
from tosaref.dialects.tosa.formats import Interval
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import elementwise as history
from tosaref.dialects.tosa.numerics import checked_add, is_float, reinterpreted, width_of
from tosaref.dialects.tosa.plans import layers
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.scaling import apply_scale_16, apply_scale_32, bound_of
from tosaref.dialects.tosa.shapes import Operand, check_scalar, check_zero_point, common
from tosaref.dialects.tosa.shortcuts import elementwise as fast
from tosaref.dialects.tosa.shortcuts.rescale import RESCALE
from tosaref.dialects.tosa.signatures import (
    BF16,
    FLOATS,
    FP,
    FP8,
    INT,
    INT16,
    INT64,
    INTEGERS,
    NO_PROFILE,
    added_in_1_1,
)
from tosaref.dialects.tosa.stacking import with_new_axis
from tosaref.dialects.tosa.term_rules import conversions as terms
from tosaref.ir import (
    F64,
    I1,
    I32,
    Approximate,
    Array,
    FloatType,
    IntegerType,
    Shape,
    Type,
    UnsupportedError,
    dtype_of,
    integer_range,
)

RoundingMode: TypeAlias = Literal["SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND"]

_CAST_PAIRS = {
    **dict.fromkeys(combinations(("i1", *INTEGERS), 2), INT),
    **{(a, b): profile for a in INTEGERS for b, profile in FLOATS.items()},
    **{(a, b): profile for a in ("f16", "f32") for b, profile in FP8.items()},
    **{("bf16", b): f"{BF16} and {profile}" for b, profile in FP8.items()},
    ("f16", "f32"): FP,
    ("bf16", "f32"): BF16,
    ("i1", "i1"): NO_PROFILE,
}
_NEWER_PAIRS = {("i1", "f32"): FP, ("i1", "i64"): INT64, ("i32", "i64"): INT64}


def _both_ways(pairs: dict[tuple[str, str], str]) -> dict[str, str]:
    return {row: profile for (a, b), profile in pairs.items() for row in (f"{a} {b}", f"{b} {a}")}


CAST_TYPES = _both_ways(_CAST_PAIRS) | added_in_1_1(_both_ways(_NEWER_PAIRS))

RESCALE_TYPES = {
    f"{source} {multiplier} {target}": profile
    for source, profile in (INTEGERS | {"i48": INT16}).items()
    for multiplier in (("i16", "i32") if profile == INT else ("i16",))
    for target in INTEGERS
}


def _cast_rules(x: Operand, *, input_unsigned: bool = False, signed_only: Older = False) -> Shape | None:
    """`input_unsigned` is of version 1.1."""
    if input_unsigned:
        if signed_only:
            raise UnsupportedError("input_unsigned is newer than this release, whose tools ignore it")
        integer = not isinstance(x.element, FloatType) and x.element != I1
        error_if(not integer, f"input_unsigned needs an integer input, not {x.element}")
        since_1_1("input_unsigned on a cast")
    return x.shape


def _saturated(x: Array, out: Type) -> Array:
    """Floats as the nearest integers that `out` holds, with ties to even."""
    missing = np.isnan(x)
    require(~missing, "a NaN cannot be cast to an integer", x=x)
    low, high = integer_range(out)
    nearest = np.rint(np.where(missing, 0, x))
    # An f64 holds `high + 1`, a power of two, but not always `high`.
    above = nearest >= float(high + 1)
    return np.where(above, dtype_of(out).type(high), np.where(above, 0, np.maximum(nearest, low)).astype(dtype_of(out)))


def _ready_to_round(x: Array) -> Array:
    """64-bit integers as f64s that round to a narrower float as they do: one bit records whether low bits were set."""
    sticky = np.where(x & 0x7FF, (x >> 11 | 1) << 11, x)
    return np.where(np.abs(x.astype(np.float64)) < 2.0**53, x, sticky).astype(np.float64)


def _cast_results(sample: Sample) -> Interval | None:
    """Between float types, rounding may be to nearest or toward zero."""
    (x,), reference, out = sample.operands, sample.reference, sample.keywords["out"]
    if isinstance(out, FloatType):
        half = sample.format.ulp(reference) / 2
        inward = 2 * half if is_float(x) else half
        return sample.format.around(
            reference, np.where(reference > 0, inward, half), np.where(reference > 0, half, inward)
        )
    if is_float(x) and out != I1 and "any_tie" in sample.op.older:
        tie = np.where(x - np.floor(x) == 0.5, 0.5, 0)
        return sample.evaluate(x - tie), sample.evaluate(x + tie)
    return None


@operator(
    "tosa.cast",
    "in -> out",
    CAST_TYPES,
    _cast_rules,
    effect=Approximate(Accuracy(_cast_results), Form.CAST),
    signs_zeros=True,
    operands={0: uses.CARRIED},
    history=history.CAST,
    shortcuts=fast.CAST,
    terms=terms.cast,
)
def cast(x: Array, *, input_unsigned: bool = False, elements: tuple[Type, ...], out: Type) -> Array:
    """CAST. Integers are extended or truncated. Where `any_tie` permits either neighbour, this gives the even one."""
    if out == I1:
        return x != 0
    if input_unsigned:
        x = reinterpreted(x, unsigned=True) & (2 ** width_of(elements[0]) - 1)
    if is_float(x):
        return x if isinstance(out, FloatType) else _saturated(x, out)
    if not isinstance(out, FloatType):
        return x
    return _ready_to_round(x) if x.itemsize == 8 and out != F64 else x.astype(np.float64)


def _check_rescale_zero_point(zero_point: Operand, unsigned: bool) -> None:
    if not unsigned or width_of(zero_point.element) != 16:
        check_zero_point(zero_point)
        return
    check_scalar(zero_point)
    if (value := zero_point.value) is not None:
        number = value.item() % 2**16
        error_if_value(number not in (0, 32768), f"{zero_point.name} must be 0 or 32768 for u16, but is {number}")


def _check_signs(source: Type, target: Type, input_unsigned: bool, output_unsigned: bool) -> None:
    wide = max(width_of(source), width_of(target)) > 16
    if (input_unsigned and output_unsigned) or (wide and (input_unsigned or output_unsigned)):
        sides = [
            f"{'un' * flag}signed {type_}" for flag, type_ in ((input_unsigned, source), (output_unsigned, target))
        ]
        what = f"a rescale from {sides[0]} to {sides[1]}"
        typed = any(integer_range(type_)[0] == 0 for type_ in (source, target))
        error_if(not typed, f"{what} is not defined: only one side can be unsigned, and then both have 8 or 16 bits")
        lenient(what)


def _rescale_rules(
    x: Operand,
    multiplier: Operand,
    shift: Operand,
    input_zp: Operand,
    output_zp: Operand,
    *,
    scale32: bool,
    rounding_mode: RoundingMode,
    per_channel: bool,
    input_unsigned: bool,
    output_unsigned: bool,
    out: Type,
) -> Shape | None:
    error_if(scale32 and width_of(x.element) == 48, "scale32 must be false for an i48 input")
    error_if(not scale32 and rounding_mode == "DOUBLE_ROUND", "DOUBLE_ROUND needs scale32")
    wanted = 32 if scale32 else 16
    found = multiplier.element
    error_if(width_of(found) != wanted, f"scale32 = {str(scale32).lower()} needs an i{wanted} multiplier, not {found}")
    _check_signs(x.element, out, input_unsigned, output_unsigned)
    error_if(per_channel and x.shape == (), "per_channel needs an input of rank 1 or more")
    channels = (x.shape[-1] if x.shape else None) if per_channel else 1
    common("the numbers of channels, multipliers and shifts", channels, *multiplier.sizes(1), *shift.sizes(1))
    _check_rescale_zero_point(input_zp, input_unsigned)
    _check_rescale_zero_point(output_zp, output_unsigned)
    return x.shape


def _rescale_results(sample: Sample) -> Interval | None:
    """`INEXACT_ROUND` permits what a computation in f32 could give."""
    keywords, (x, multiplier, shift, input_zp, output_zp) = sample.keywords, sample.operands
    if keywords["rounding_mode"] != "INEXACT_ROUND":
        return None
    value, offset = (reinterpreted(part, keywords["input_unsigned"]).astype(np.float64) for part in (x, input_zp))
    zero = reinterpreted(output_zp, keywords["output_unsigned"]).item()
    scaled = np.ldexp((value - offset) * multiplier, -shift.astype(np.int32)).reshape(x.shape)
    error = 0.5 + (3 * np.abs(scaled) + np.abs(scaled + zero)) * 2.0**-24
    limits = integer_range(IntegerType(width_of(keywords["out"]), "u" if keywords["output_unsigned"] else ""))
    ends = np.ceil(scaled - error + zero), np.floor(scaled + error + zero)
    low, high = (np.clip(end, *limits).astype(np.int64).astype(sample.reference.dtype) for end in ends)
    # Unsigned results in a signless type wrap between two neighbours, which no narrower interval then holds.
    least, most = integer_range(keywords["out"])
    return np.where(low > high, least, low), np.where(low > high, most, high)


@operator(
    "tosa.rescale",
    "in multiplier! i8! in! out! -> out",
    RESCALE_TYPES,
    _rescale_rules,
    stacked=with_new_axis,
    effect=Approximate(Accuracy(_rescale_results), Form.RISING),
    operands=uses.zero_points(3) | uses.SCALING,
    history=history.RESCALE,
    shortcuts=RESCALE,
    planners=[layers.rescale],
    terms=terms.rescale,
)
def rescale(
    x: Array,
    multiplier: Array,
    shift: Array,
    input_zp: Array,
    output_zp: Array,
    *,
    scale32: bool,
    rounding_mode: RoundingMode,
    per_channel: bool,
    input_unsigned: bool,
    output_unsigned: bool,
    any_value: Older = False,
    quarter_range: Older = False,
    out: Type,
) -> Array:
    """RESCALE. `INEXACT_ROUND` permits several results, and `SINGLE_ROUND` gives one of them."""
    value, scale_bound = reinterpreted(x, input_unsigned), bound_of(any_value, quarter_range)
    if zero := reinterpreted(input_zp, input_unsigned).item():
        value = np.subtract(value, zero, dtype=np.int32 if x.itemsize < 4 else np.int64)
    if not per_channel:
        multiplier, shift = multiplier.reshape(()), shift.reshape(())
    zero_point = reinterpreted(output_zp, output_unsigned).astype(np.int32).reshape(())
    if scale32:
        result = apply_scale_32(value, multiplier, shift, rounding_mode == "DOUBLE_ROUND", scale_bound)
    else:
        result = apply_scale_16(value, multiplier, shift)
    if scale32 and scale_bound != "RESULT":
        # The scaled value is within 2**30 of 0, so adding the zero point cannot overflow.
        result += zero_point
    else:
        result = checked_add(result, zero_point, I32, "the result plus output_zp")
    target = IntegerType(width_of(out), "u" if output_unsigned else "")
    low, high = integer_range(target)
    return np.clip(result, np.int32(max(low, -(2**31))), np.int32(min(high, 2**31 - 1))).astype(
        dtype_of(target), copy=False
    )
