"""The image and type conversion operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tosaref.generate.domains import Domain
from tosaref.generate.programs.builder import Builder, Family, splat_of
from tosaref.generate.programs.elements import FLOATS, FP8, INTEGERS, VERSION_1, exists
from tosaref.generate.programs.graphs import Tensor
from tosaref.ir import BF16, F16, F32, I1, I8, I16, I32, I48, DialectAttribute, Type, integer_range

_CASTS: dict[Type, tuple[Type, ...]] = {
    **{source: tuple(target for target in (*INTEGERS, I1, *FLOATS) if target != source) for source in INTEGERS},
    I1: INTEGERS,
    F32: (*INTEGERS, F16, BF16, *FP8),
    **dict.fromkeys((F16, BF16), (*INTEGERS, F32, *FP8)),
    **dict.fromkeys(FP8, FLOATS),
}
_INTERPOLATED: dict[Type, Type] = {I8: I32, I16: I48}


def _cast(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements)
    b.emit(
        name, (x,), b.choices.pick([target for target in _CASTS[x.element] if exists(target, b.release, name)]), x.shape
    )


def _rescale_zero_point(b: Builder, element: Type, unsigned: bool) -> Tensor:
    if unsigned and element == I16:
        return splat_of(b.choices.pick((0, -(2**15))), I16, (1,))
    return b.zero_point(element)


def _rescale(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x, target = b.subject(elements), b.choices.pick(INTEGERS)
    current = b.release >= VERSION_1
    scale32 = x.element != I48 and not b.choices.boolean()
    per_channel = bool(x.shape) and b.choices.boolean()
    mode = b.choices.pick(["SINGLE_ROUND", *["DOUBLE_ROUND"] * scale32, *["INEXACT_ROUND"] * current])
    unsigned = b.choices.pick((None, None, "input", "output")) if current and {x.element, target} <= {I8, I16} else None
    channels = x.shape[-1:] if per_channel else (1,)
    factor = I32 if scale32 else I16
    largest = integer_range(factor)[1]
    # Front ends normalise the multiplier. A shift near its width then gives results that do not all saturate.
    multiplier = b.constant(factor, channels, Domain(b.choices.pick((largest // 2 + 1, 0)), largest))
    usual = largest.bit_length()
    low, high = b.choices.pick(((usual - 1, usual + 3), (usual, usual + 16), (2, 62)))
    shift = Tensor(channels, I8, np.array([b.choices.integer(low, high) for _ in range(channels[0])], np.int8))
    input_zp = _rescale_zero_point(b, x.element, unsigned == "input")
    output_zp = _rescale_zero_point(b, target, unsigned == "output")
    b.emit(
        name,
        (x, b.parameter(multiplier), b.parameter(shift), input_zp, output_zp),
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
    ends = sorted(range(-numerator, numerator), key=abs)
    spans = [(offset, border, (size - 1) * numerator - offset + border) for offset in ends for border in ends]
    offset, border, span = b.choices.pick([row for row in spans if row[2] >= 0])
    denominator = b.choices.pick([step for step in range(1, 9) if span % step == 0])
    return numerator, denominator, offset, border, span // denominator + 1


def _resize(b: Builder, name: str, elements: Sequence[Type]) -> None:
    image = b.subject(elements, (4,))
    batch, height, width, channels = image.shape
    y, x = _resized_axis(b, height), _resized_axis(b, width)
    bilinear = b.choices.boolean()
    b.emit(
        name,
        (image, (*y[:2], *x[:2]), (y[2], x[2]), (y[3], x[3])),
        _INTERPOLATED.get(image.element, image.element) if bilinear else image.element,
        (batch, y[4], x[4], channels),
        mode=DialectAttribute("tosa.resize_mode", "BILINEAR" if bilinear else "NEAREST_NEIGHBOR"),
    )


FAMILIES = {
    "tosa.cast": Family(_cast, tuple(_CASTS)),
    "tosa.rescale": Family(_rescale, (*INTEGERS, I48)),
    # The resize of earlier releases is another operator: it takes fixed-point strides, not a ratio.
    "tosa.resize": Family(_resize, (I8, I16, *FLOATS), since=16),
}
