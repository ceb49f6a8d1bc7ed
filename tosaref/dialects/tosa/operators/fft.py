"""The Fourier transforms of the chapter on tensor operators."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tosaref.dialects.tosa import measures
from tosaref.dialects.tosa.accuracy import Accuracy, Sample, bounding_input, dot_product
from tosaref.dialects.tosa.attributes import LocalBound
from tosaref.dialects.tosa.blocks import BLOCK
from tosaref.dialects.tosa.context import error_if
from tosaref.dialects.tosa.formats import Interval
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, common, derived
from tosaref.ir import (
    Approximate,
    Array,
    Shape,
)

TYPES = {"f32": "EXT-FFT"}
Term = Callable[[Array, Array, Array], Array]
_NEARLY_ZERO = 1e-6
"""What the error of an angle in f32 can make of a sine or cosine that is 0."""


def _planes(*parts: Operand) -> Shape:
    sizes = zip(*(part.sizes(3) for part in parts))
    shape = tuple(common(f"the sizes of both parts along axis {axis}", *both) for axis, both in enumerate(sizes))
    for name, size in zip(("height", "width"), shape[1:]):
        error_if(size and size.bit_count() != 1, f"the {name} must be a power of two, but is {size}")
    return shape


def _fft_rules(real: Operand, imag: Operand) -> tuple[Shape, Shape]:
    shape = _planes(real, imag)
    return shape, shape


def _rfft_rules(real: Operand) -> tuple[Shape, Shape]:
    batch, height, width = _planes(real)
    shape = (batch, height, derived(lambda size: size // 2 + 1, width))
    return shape, shape


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


def _add_non_finite(sums: Array, x: Array, term: Term) -> None:
    """Add `term(value, turns along y, turns along x)` for each infinity and NaN in `x`.

    A fast transform groups the terms in another way than the specification, which changes where NaNs arise.
    """
    _, height, width = x.shape
    special = ~np.isfinite(x)
    for batch in np.flatnonzero(special.any((1, 2))):
        pending, plane = np.argwhere(special[batch]), sums[batch]
        while len(pending) and not np.isnan(plane).all():
            oy, ox = np.nonzero(~np.isnan(plane))
            now, pending = np.split(pending, [max(4 * BLOCK // len(oy), 1)])
            iy, ix = now[:, :1], now[:, 1:]
            plane[oy, ox] += term(x[batch, iy, ix], iy * oy % height / height, ix * ox % width / width).sum(0)


def _cosine(value: Array, y: Array, x: Array) -> Array:
    return value * np.cos(2 * np.pi * (y + x))


def _sine(value: Array, y: Array, x: Array) -> Array:
    return value * np.sin(2 * np.pi * (y + x))


def _sine_off_axis(value: Array, y: Array, x: Array) -> Array:
    """RFFT2D leaves out the terms whose angles along both axes are multiples of pi."""
    return np.where((y % 0.5 > 0) | (x % 0.5 > 0), _sine(value, y, x), 0)


def _magnitude(sample: Sample, *parts: Array) -> Array:
    """Each sine and cosine counts as 1, since an implementation's sine of pi is not 0."""
    return sum(part.sum((1, 2), keepdims=True) for part in bounding_input(sample, *parts))


_SUM = dot_product(lambda sample: sum(part[0].size for part in sample.operands), _magnitude)


def _special_terms(parts: Sequence[Array], inverse: bool = False) -> Iterator[tuple[int, Array, Term]]:
    """Which output, real or imaginary, gets which term of which input."""
    if len(parts) == 1:
        yield from ((0, parts[0], _cosine), (1, -parts[0], _sine_off_axis))
    else:
        (real, imag), sign = parts, -1 if inverse else 1
        yield from ((0, real, _cosine), (0, sign * imag, _sine), (1, -sign * real, _sine), (1, imag, _cosine))


def _completed(spectrum: Array, parts: Sequence[Array], inverse: bool = False) -> tuple[Array, Array]:
    """The transform of the inputs, given that of their finite elements."""
    sums = spectrum.real + 0.0, spectrum.imag + 0.0
    for output, part, term in _special_terms(parts, inverse):
        _add_non_finite(sums[output], part, term)
    return sums


def _permitted(sample: Sample) -> Interval | None:
    """An infinity times the sine of pi has the sign of a rounding error, so no NaN is demanded that hangs on it."""
    ends = _SUM.permitted(sample)
    infinite, nan = (np.any([test(part).any((1, 2)) for part in sample.operands], 0) for test in (np.isinf, np.isnan))
    if not ends or not infinite.any():
        return ends
    sure = np.zeros(sample.reference.shape)
    for output, part, term in _special_terms(sample.operands, sample.keywords.get("inverse", False)):
        if output == sample.position:
            _add_non_finite(sure, part, partial(_if_clearly_signed, term))
    free = (infinite & ~nan).reshape(-1, 1, 1) & ~np.isnan(sure)
    return np.where(free, -np.inf, ends[0]), np.where(free, np.inf, ends[1])


def _if_clearly_signed(term: Term, value: Array, y: Array, x: Array) -> Array:
    return np.where(np.abs(term(np.ones(()), y, x)) > _NEARLY_ZERO, term(value, y, x), 0)


ACCURACY = Accuracy(_permitted)


@operator(
    "tosa.fft2d",
    "T T -> T T",
    TYPES,
    _fft_rules,
    effect=Approximate(ACCURACY, Form.FOURIER),
    attributes=LocalBound,
    limits=[measures.transform],
)
def fft2d(real: Array, imag: Array, *, inverse: bool) -> tuple[Array, Array]:
    """FFT2D. The inverse only turns the other way: it does not divide by the number of elements."""
    signal = _finite(real) + 1j * _finite(imag)
    spectrum = np.fft.ifft2(signal, norm="forward") if inverse else np.fft.fft2(signal)
    return _completed(spectrum, (real, imag), inverse)


@operator(
    "tosa.rfft2d",
    "T -> T T",
    TYPES,
    _rfft_rules,
    effect=Approximate(ACCURACY, Form.FOURIER),
    attributes=LocalBound,
    limits=[measures.transform],
)
def rfft2d(real: Array) -> tuple[Array, Array]:
    """RFFT2D: the half of a real signal's spectrum from which the rest follows by symmetry."""
    return _completed(np.fft.rfft2(_finite(real)), (real,))
