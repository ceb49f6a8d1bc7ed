"""The image and type conversion operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tosaref.generate.programs.builder import Builder, Family, splat_of
from tosaref.generate.programs.elements import FLOATS, FP8, INTEGERS, QUANTIZED, QUANTIZED_I8, U8, VERSION_1, exists
from tosaref.generate.programs.graphs import Tensor
from tosaref.ir import (
    BF16,
    F16,
    F32,
    I1,
    I8,
    I16,
    I32,
    I48,
    I64,
    DialectAttribute,
    Domain,
    QuantizedType,
    Type,
    integer_range,
    storage_of,
)

_CASTS: dict[Type, tuple[Type, ...]] = {
    **{source: tuple(target for target in (*INTEGERS, I1, *FLOATS) if target != source) for source in INTEGERS},
    I1: INTEGERS,
    F32: (*INTEGERS, F16, BF16, *FP8),
    **dict.fromkeys((F16, BF16), (*INTEGERS, F32, *FP8)),
    **dict.fromkeys(FP8, FLOATS),
}
_LOOSE_CASTS: dict[Type, tuple[Type, ...]] = {
    I1: (F32, I64),
    I32: (I64,),
    I64: (I32, I1, I8, F32),
    F32: (I1, I64),
    U8: (I32, F32),
}
_FIRST_TO_LOWER_LATE_SCALES = 22
_INTERPOLATED: dict[Type, Type] = {I8: I32, I16: I48}


def _targets(b: Builder, source: Type) -> list[Type]:
    loose = () if b.strict else (source, *_LOOSE_CASTS.get(source, ()))
    return [target for target in (*_CASTS.get(source, ()), *loose) if exists(target, b.release, "tosa.cast")]


def can_cast(b: Builder, source: Type, target: Type) -> bool:
    return target in _targets(b, source)


def _cast(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    b.emit(name, (x,), b.choices.pick(_targets(b, x.element)), x.shape)


def _rescale_zero_point(b: Builder, element: Type, unsigned: bool) -> Tensor:
    if unsigned and element == I16:
        return splat_of(b.choices.pick((0, -(2**15))), I16, (1,))
    return b.zero_point(I8 if element == U8 else element)


def _rescale(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    targets: Sequence[Type] = (*INTEGERS, I8)
    if isinstance(x.element, QuantizedType) or (b.quantized and x.element in (I32, I48)):
        targets = (*QUANTIZED, I32)
    elif x.element == U8:
        targets = (I8, I16)
    elif x.element in (I8, I16) and not b.strict and exists(U8, b.release, name) and b.one_in(8):
        targets = (U8,)
    rescale_to(b, x, b.choices.pick(targets))


def rescale_to(b: Builder, x: Tensor, target: Type) -> None:
    current = b.release >= VERSION_1
    scale32 = x.element != I48 and not b.choices.boolean()
    per_channel = bool(x.shape) and b.choices.boolean()
    mode = b.choices.pick(["SINGLE_ROUND", *["DOUBLE_ROUND"] * scale32, *["INEXACT_ROUND"] * (current and b.daring)])
    unsigned = b.choices.pick((None, "input", "output")) if current and {x.element, target} <= {I8, I16} else None
    unsigned = "input" if x.element == U8 else "output" if target == U8 else unsigned
    channels = x.shape[-1:] if per_channel else (1,)
    factor = I32 if scale32 else I16
    largest = integer_range(factor)[1]
    # Front ends normalise the multiplier. A shift near its width then gives results that do not all saturate.
    multiplier = b.constant(factor, channels, Domain(b.choices.pick((largest // 2 + 1, 0)), largest))
    usual = largest.bit_length()
    low, high = b.choices.pick(((usual - 1, usual + 3), (usual, usual + 16), (2, 62)))
    shift = Tensor(channels, I8, np.array([b.choices.integer(low, high) for _ in range(channels[0])], np.int8))
    if b.one_in(6):
        multiplier, shift = splat_of(2 ** (usual - 1), factor, channels), splat_of(usual - 1, I8, channels)
    input_zp = _rescale_zero_point(b, x.element, unsigned == "input")
    output_zp = _rescale_zero_point(b, target, unsigned == "output")
    parameters = [b.parameter(multiplier), b.parameter(shift), input_zp, output_zp]
    if b.release >= _FIRST_TO_LOWER_LATE_SCALES and not (b.baked or b.quantized) and b.one_in(3):
        # Run-time scales take another way through the lowering, as in dynamic quantization.
        late = [True, True, *(zp.element == I8 and b.choices.boolean() for zp in (input_zp, output_zp))]
        parameters = [Tensor(p.shape, p.element) if is_late else p for p, is_late in zip(parameters, late)]
    b.emit(
        "tosa.rescale",
        (x, *parameters),
        target,
        x.shape,
        scale32=scale32,
        rounding_mode=DialectAttribute("tosa.rounding_mode", mode),
        per_channel=per_channel,
        input_unsigned=unsigned == "input",
        output_unsigned=unsigned == "output",
    )


def _resized_axis(b: Builder, size: int) -> tuple[int, int, int, int, int]:
    """The scale's numerator and denominator, the offset, the border, and the size that they give."""
    numerator = b.choices.pick((1, 2, 3, 4, 8))
    extent = (size - 1) * numerator
    # An offset may skip, and a border may crop, several pixels.
    reach = 3 * numerator if b.one_in(4) else numerator - 1
    offset = 0 if b.one_in(3) else b.choices.integer(-numerator, min(reach, extent + numerator - 1))
    border = b.choices.integer(max(-reach - 1, offset - extent), numerator - 1)
    span = extent - offset + border
    denominator = b.choices.pick([step for step in range(1, 9) if span % step == 0])
    return numerator, denominator, offset, border, span // denominator + 1


def _resize(b: Builder, name: str, elements: Sequence[Type]) -> None:
    image = b.subject(elements, (4,), (1,) if b.one_in(8) else None)
    batch, height, width, channels = image.shape
    y, x = _resized_axis(b, height), _resized_axis(b, width)
    if b.one_in(6):
        scale = b.choices.pick((1, 2, 4))
        y, x = (scale, scale, 0, 0, height), b.choices.pick(((scale, scale, 0, 0, width), x))
    bilinear = b.choices.boolean()
    b.emit(
        name,
        (image, (*y[:2], *x[:2]), (y[2], x[2]), (y[3], x[3])),
        _INTERPOLATED.get(storage_of(image.element), image.element) if bilinear else image.element,
        (batch, y[4], x[4], channels),
        mode=DialectAttribute("tosa.resize_mode", "BILINEAR" if bilinear else "NEAREST_NEIGHBOR"),
    )


FAMILIES = {
    "tosa.cast": Family(_cast, tuple(_CASTS), loose=(U8, I64)),
    "tosa.rescale": Family(_rescale, (*INTEGERS, I48), loose=(U8, *QUANTIZED)),
    # The resize of earlier releases is another operator: it takes fixed-point strides, not a ratio.
    "tosa.resize": Family(_resize, (I8, I16, *FLOATS), since=16, loose=QUANTIZED_I8),
}
