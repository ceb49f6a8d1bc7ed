"""Image operators."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from ml_dtypes import bfloat16

from tosaref.dialects.tosa import measures
from tosaref.dialects.tosa.accuracy import Accuracy, Sample, for_floats
from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.context import error_if, is_1_1, lenient, require, reserve
from tosaref.dialects.tosa.dot_products import may_overflow
from tosaref.dialects.tosa.formats import Interval
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import tensor_operators as history
from tosaref.dialects.tosa.numerics import fits, holding, is_float, peak, width_of
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, Size, at_least
from tosaref.dialects.tosa.signatures import BF16, FP, FP8, INT, INT16, added_in_1_1
from tosaref.dialects.tosa.term_rules import indexing as terms
from tosaref.ir import (
    Approximate,
    Array,
    Dense,
    FloatType,
    Shape,
    Type,
    UnsupportedError,
    dtype_of,
)

Mode: TypeAlias = Literal["NEAREST_NEIGHBOR", "BILINEAR"]

TYPES = {
    "i8 i32": INT,
    "i8 i8": INT,
    "i16 i48": INT16,
    "i16 i16": INT16,
    "f16 f16": FP,
    "bf16 bf16": BF16,
    "f32 f32": FP,
    **added_in_1_1({f"{element} {element}": profile for element, profile in FP8.items()}),
}
SIZE_LIMIT = 16384
MAX_NUMERATOR = 2048
REACH = 16
"""The bound, in input pixels, on a step, an offset and a border."""


class Samples(NamedTuple):
    """Where the output's pixels lie along one axis: `fraction / unit` of the way from pixel `before` to the next."""

    before: Array
    fraction: Array
    unit: int


def _scaled_size(name: str, size: Size, entries: Shape, leftover: bool) -> Size:
    numerator, denominator, offset, border = entries
    if numerator is None:
        return None
    scale, reach = f"the scale of {name}, {numerator}/{denominator},", REACH * numerator
    error_if(numerator > MAX_NUMERATOR, f"{scale} must have a numerator of at most {MAX_NUMERATOR}")
    error_if((denominator or 0) >= reach, f"{scale} must be more than 1/{REACH}")
    for what, value, low, high in (("offset", offset, -numerator, reach), ("border", border, -reach, numerator)):
        error_if(not low <= (value or 0) < high, f"the {what} of {name} must be in [{low}, {high}), but is {value}")
    if size is None or denominator is None or offset is None or border is None:
        return None
    span = (size - 1) * numerator - offset + border
    error_if(span < 0, f"the offset {offset} and the border {border} of {name} leave no pixel")
    if span % denominator:
        error_if(not leftover, f"the denominator of {scale} does not divide the sampled span {span}")
        lenient("a resize whose last step falls short of its border")
    return span // denominator + 1


def _resize_rules(
    x: Operand,
    scale: Operand,
    offset: Operand,
    border: Operand,
    *,
    mode: Mode,
    out: Type,
    leftover: Older = False,
    output_size: tuple[int, ...] = (),
    float_grid: Dense | None = None,
) -> Shape:
    batch, *sizes, channels = x.sizes(4)
    if mode == "BILINEAR" and not isinstance(x.element, FloatType):
        error_if(width_of(out) <= width_of(x.element), f"BILINEAR needs a result wider than {x.element}, not {out}")
    else:
        other_float = is_1_1() and isinstance(out, FloatType) and out != x.element
        error_if(other_float or width_of(out) != width_of(x.element), f"{mode} of {x.element} cannot give {out}")
    ratios, offsets, borders = scale.entries(4), offset.entries(2), border.entries(2)
    at_least(1, scale=ratios, output_size=output_size)
    error_if(len(output_size) not in (0, 2), f"output_size must have 2 entries, but is {list(output_size)}")
    if float_grid:
        grid = float_grid.array
        sound = grid.shape == (2, 2) and np.isfinite(grid).all() and grid[:, 0].min() > 0
        error_if(not sound, f"each axis needs a finite stride above 0 and a finite offset, not {grid.tolist()}")
    resized = output_size or [
        _scaled_size(name, sizes[axis], (*ratios[2 * axis : 2 * axis + 2], offsets[axis], borders[axis]), leftover)
        for axis, name in enumerate("yx")
    ]
    largest = max(size or 0 for size in (*sizes, *resized))
    error_if(largest >= SIZE_LIMIT, f"every height and width must be less than {SIZE_LIMIT}, but one is {largest}")
    return (batch, *resized, channels)


def _samples(count: int, numerator: int, denominator: int, offset: int) -> Samples:
    return Samples(*np.divmod(np.arange(count) * denominator + offset, numerator), numerator)


def _float_samples(count: int, stride: Array, offset: Array) -> Samples:
    position = (np.arange(count, dtype=np.float32) * stride + offset).astype(np.float64)
    before = np.floor(position)
    return Samples(np.clip(before, -2, SIZE_LIMIT).astype(np.int64), position - before, 1)


def _axes(
    shape: tuple[int, ...],
    scale: Array,
    offset: Array,
    border: Array,
    output_size: tuple[int, ...],
    float_grid: Dense | None = None,
) -> dict[int, Samples]:
    """Whichever axis shrinks most comes first, so that no working array is larger than both input and output."""
    scale, offset, border = (operand.astype(np.int64) for operand in (scale, offset, border))
    axes = {}
    for axis, (numerator, denominator), start, end in zip((1, 2), scale.reshape(2, 2).tolist(), offset, border):
        size = shape[axis]
        count = output_size[axis - 1] if output_size else ((size - 1) * numerator - start + end) // denominator + 1
        axes[axis] = (
            _float_samples(count, *float_grid.array[axis - 1])
            if float_grid
            else _samples(count, numerator, denominator, start)
        )
    return dict(sorted(axes.items(), key=lambda item: (len(item[1].before) / shape[item[0]], -item[0])))


def _nearest(x: Array, axis: int, samples: Samples) -> Array:
    return x.take(samples.before + (2 * samples.fraction >= samples.unit), axis, mode="clip")


def _interpolated(x: Array, axis: int, samples: Samples) -> Array:
    fraction, unit = (samples.fraction / samples.unit, 1) if is_float(x) else (samples.fraction, samples.unit)
    weight = fraction.astype(x.dtype).reshape(-1, *(1,) * (x.ndim - 1 - axis))
    reserve((*x.shape[:axis], len(weight), *x.shape[axis + 1 :]), x.dtype)
    first, second = (x.take(samples.before + step, axis, mode="clip") for step in (0, 1))
    first *= unit - weight
    second *= weight
    first += second
    return first


def _resize_error(sample: Sample) -> Array:
    if sample.spec == "1.1" and sample.keywords["mode"] == "NEAREST_NEIGHBOR" and not sample.precision:
        return np.zeros(())
    largest = np.fmax.reduce(np.abs(sample.operands[0]), None)
    return np.maximum(sample.format.error(largest, 20), 0.006 * largest)


def _rounded(samples: Samples) -> Samples:
    """As the pseudocode has them for bf16, in which it divides."""
    fraction, unit = (np.asarray(each).astype(bfloat16) for each in (samples.fraction, samples.unit))
    return Samples(samples.before, (fraction / unit).astype(np.float64), 1)


def _resize_permitted(sample: Sample) -> Interval | None:
    """In bf16 a distance below one half can round to it, so the pseudocode picks another pixel than its reference.

    No ratio of integers up to `MAX_NUMERATOR` does so in f16.
    """
    interval, keywords = for_floats(_resize_error).permitted(sample), sample.keywords
    nearest = keywords["mode"] == "NEAREST_NEIGHBOR" and not keywords.get("float_grid")
    if not (interval and nearest and dtype_of(keywords["out"]) == bfloat16):
        return interval
    other, scale, offset, border = sample.operands
    for axis, samples in _axes(other.shape, scale, offset, border, keywords.get("output_size", ())).items():
        other = _nearest(other, axis, _rounded(samples))
    free = np.isnan(other) != np.isnan(sample.reference)
    return np.where(free, -np.inf, np.fmin(interval[0], other)), np.where(free, np.inf, np.fmax(interval[1], other))


@operator(
    "tosa.resize",
    "in shape! shape! shape! -> out",
    TYPES,
    _resize_rules,
    effect=Approximate(Accuracy(_resize_permitted), Form.RISING),
    floats=Floats.NATIVE,
    history=history.RESIZE,
    limits=[measures.scale],
    terms=terms.resize,
)
def resize(
    x: Array,
    scale: Array,
    offset: Array,
    border: Array,
    *,
    mode: Mode,
    out: Type,
    output_size: tuple[int, ...] = (),
    float_grid: Dense | None = None,
) -> Array:
    """RESIZE, one axis after the other. BILINEAR leaves integers multiplied by both numerators.

    `output_size` takes the place of `border`. `float_grid`, an f32 stride and offset for each axis, takes that of
    `scale` and `offset`.
    """
    axes = _axes(x.shape, scale, offset, border, output_size, float_grid)
    for axis, samples in axes.items():
        near = (samples.before >= -1) & (samples.before < x.shape[axis])
        require(near, f"every sample along axis {axis} must be within a pixel of the input", pixel=samples.before)

    if mode == "NEAREST_NEIGHBOR":
        for axis in axes:
            x = _nearest(x, axis, axes[axis])
        return x
    bound = 0 if is_float(x) else peak(x) * axes[1].unit * axes[2].unit
    if bound >= 2**63:
        raise UnsupportedError("tosaref cannot check an interpolation that may need more than 64 bits")
    x = x.astype(np.float64 if is_float(x) else np.int16 if bound < 2**15 else holding(bound), copy=False)
    for axis in axes:
        x = _interpolated(x, axis, axes[axis])
    if bound and may_overflow(bound, out):
        require(fits(x, out), f"the interpolated value must fit {out}", value=x)
    return x
