"""Says what the wrong elements of a tensor have in common: where they lie, and how they are wrong.

A place is named only if every wrong element is in it, and elements drawn at random would hardly be, even given the
choice of all places of its kind. A further place must be as unlikely within the first, so one cause is named once.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from math import comb, lgamma, log

import numpy as np
from ml_dtypes import bfloat16

from tosaref.dialects.tosa.formats import Format
from tosaref.ir import Array, is_float, widened
from tosaref.ir.deviations import Deviation, gap

_CHANCE = 1e-4
_MOST_PLACES, _MOST_INPUTS, _MOST_INDICES, _WIDEST_BORDER = 3, 4, 4, 3
_WIDEST_CLASS = 0.75
"""A class of values that holds more of the elements than this says little."""
_FEWEST_VALUES, _FEWEST_FOR_LOOSE_RULES = 5, 8
"""A rule for how values are wrong must hold for this many different ones."""
_ROUNDINGS, _CLEAR = 4, 8
"""An offset or factor fits to within 4 roundings, and counts where it is 8 times as large as those."""
_AXIS_NAMES = {2: ("row", "column"), 4: ("batch in NHWC", "row in NHWC", "column in NHWC", "channel in NHWC")}
_SIDES = {2: ("top", "bottom", "left", "right"), 3: ("front", "back", "top", "bottom", "left", "right")}


@dataclass(frozen=True)
class Pattern:
    """`kind` is for programs, and `text` goes on from "the wrong elements are"."""

    kind: str
    text: str


@dataclass(frozen=True)
class _Place:
    """`mask` broadcasts to the tensor. It was picked from among `choices` places like it."""

    kind: str
    text: str
    mask: Array
    choices: int


def patterns(wrong: Array, expected: Array, actual: Array, inputs: Mapping[str, Array]) -> list[Pattern]:
    """What the elements marked in `wrong` share beyond chance. Inputs count if they broadcast to the same shape."""
    if np.count_nonzero(wrong) < 2:
        return []
    aligned = [(name, x) for name, x in inputs.items() if x.size > 1 and _broadcasts(x.shape, wrong.shape)]
    with np.errstate(all="ignore"):
        places = _places(wrong, expected, dict(aligned[:_MOST_INPUTS]))
        manner = _manner(expected[wrong], actual[wrong])
    return [*places, *([manner] if manner else [])]


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) == len(to) and all(size in (1, full) for size, full in zip(shape, to))


def _places(wrong: Array, expected: Array, inputs: Mapping[str, Array]) -> list[Pattern]:
    count = int(np.count_nonzero(wrong))
    if count == wrong.size:
        return []
    classes = [place for name, x in inputs.items() for place in (*_classes(name, x, wrong), *_limits(name, x, wrong))]
    classes += _classes("the expected value", expected, wrong)
    independent = _independent(wrong, [expected, *inputs.values()])
    candidates = [(place, count) for place in classes if np.mean(place.mask) <= _WIDEST_CLASS]
    candidates += [(place, count) for place in _borders(wrong)]
    candidates += [(place, independent) for place in (*_along_axes(wrong), *_in_memory(wrong))]
    found: list[Pattern] = []
    within = np.ones(wrong.shape, bool)
    while candidates and len(found) < _MOST_PLACES:
        total = int(np.count_nonzero(within))
        sizes = [int(np.count_nonzero(within & place.mask)) for place, _ in candidates]
        chances = [_log_chance(n, size, total) + log(place.choices) for (place, n), size in zip(candidates, sizes)]
        best = int(np.argmin(chances))
        if chances[best] > log(_CHANCE):
            break
        # Padding has one value, so a class of values fits it too; the border says more.
        rivals = (n for n, (place, _) in enumerate(candidates) if place.kind == "border" and sizes[n] <= sizes[best])
        best = next((n for n in rivals if chances[n] <= log(_CHANCE)), best)
        place, size = candidates.pop(best)[0], sizes[best]
        share = f"all {size:,}" if size == count else f"{count:,} of {size:,}"
        found.append(Pattern(place.kind, f"only {place.text} ({share} there)"))
        within &= place.mask
    return found


def _log_chance(drawn: int, size: int, total: int) -> float:
    """That so many elements, drawn from `total`, all lie among `size` given ones."""
    return lgamma(size + 1) - lgamma(size - drawn + 1) - lgamma(total + 1) + lgamma(total - drawn + 1)


def _independent(wrong: Array, arrays: list[Array]) -> int:
    """How many wrong elements speak for an index. Those with equal values count once, unless such a one is right.

    Otherwise an input with a whole row of the one value that goes wrong would look like a fault of that row.
    """
    keys = np.zeros(wrong.shape, np.uint64)
    for array in arrays:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + array.view(f"u{array.itemsize}")
    values, counts = np.unique(keys[wrong], return_counts=True)
    # The table that NumPy 2.0.0 may choose overflows on keys of 2**63 and more.
    return int(np.where(np.isin(values, keys[~wrong], kind="sort"), counts, 1).sum())


def _classes(name: str, array: Array, wrong: Array) -> Iterator[_Place]:
    x = widened(array)
    masks = {"true": x, "false": ~x} if x.dtype == bool else {"zero": x == 0, "negative": x < 0, "positive": x > 0}
    if is_float(array):
        tiny = (x != 0) & (np.abs(x) < Format.of(array.dtype).normal_min)
        masks |= {"NaN": np.isnan(x), "infinite": np.isinf(x), "NaN or infinite": ~np.isfinite(x), "subnormal": tiny}
    elif x.dtype != bool:
        ends = np.iinfo(x.dtype)
        masks |= {
            f"{ends.min}, the least {x.dtype}": x == ends.min,
            f"{ends.max}, the greatest {x.dtype}": x == ends.max,
        }
    for text, mask in masks.items():
        if not (wrong & ~mask).any():
            yield _Place("value", f"where {name} is {text}", mask, len(masks))


def _limits(name: str, array: Array, wrong: Array) -> Iterator[_Place]:
    """The one value, or the ranges of values, that an input has at the wrong elements."""
    x, seen = widened(array), np.broadcast_to(array, wrong.shape)[wrong]
    values = widened(seen)
    if x.dtype == bool or np.isnan(values).any():
        return
    low, high, choices = values.argmin(), values.argmax(), 4 * x.size
    if values[low] == values[high]:
        yield _Place("value", f"where {name} is {seen[low]!s}", x == values[low], choices)
        return
    yield _Place("value", f"where {name} is {seen[low]!s} or more", x >= values[low], choices)
    yield _Place("value", f"where {name} is {seen[high]!s} or less", x <= values[high], choices)
    sizes = np.abs(values.astype(np.float64))
    text = f"where {name} is {str(seen[sizes.argmin()]).lstrip('-')} or more in magnitude"
    yield _Place("value", text, np.abs(x.astype(np.float64)) >= sizes.min(), choices)


def _seen_along(wrong: Array, axes: tuple[int, ...]) -> Array:
    return wrong.any(tuple(axis for axis in range(wrong.ndim) if axis not in axes), keepdims=True)


def _borders(wrong: Array) -> Iterator[_Place]:
    """Two or more sides of the planes of neighbouring axes, or of the volume in NDHWC. One side is a run on an axis."""
    groups = [(axis, axis + 1) for axis in range(wrong.ndim - 1)] + [(1, 2, 3)] * (wrong.ndim == 5)
    indices = np.indices(wrong.shape, sparse=True)
    for axes in groups:
        seen, names = _seen_along(wrong, axes), _SIDES[len(axes)]
        for width in range(1, min(_WIDEST_BORDER, (min(wrong.shape[axis] for axis in axes) - 1) // 2) + 1):
            ends = [end for a in axes for end in (indices[a] < width, indices[a] >= wrong.shape[a] - width)]
            subsets = (sides for n in range(len(ends)) for sides in combinations(range(len(ends)), n + 1))
            unions = ((sides, reduce(np.logical_or, (ends[side] for side in sides))) for sides in subsets)
            sides, mask = next(((sides, mask) for sides, mask in unions if not (seen & ~mask).any()), ((), seen))
            if len(sides) > 1:
                which = "all sides" if len(sides) == len(ends) else _listed([names[side] for side in sides])
                text = f"on the border of axes {_listed(list(map(str, axes)))}, {width} wide: {which}"
                yield _Place("border", text, mask, len(groups) * _WIDEST_BORDER * 2 ** len(ends))


def _along_axes(wrong: Array) -> Iterator[_Place]:
    for axis, size in enumerate(wrong.shape):
        seen = _seen_along(wrong, (axis,))
        name = f"axis {axis}" + (f", the {_AXIS_NAMES[wrong.ndim][axis]}" if wrong.ndim in _AXIS_NAMES else "")
        for kind, text, mask, choices in _index_sets(np.flatnonzero(seen), size):
            yield _Place(kind, f"at {text} of {name}", mask.reshape(seen.shape), choices * wrong.ndim)


def _in_memory(wrong: Array) -> Iterator[_Place]:
    if wrong.squeeze().ndim > 1:
        for kind, text, mask, choices in _index_sets(np.flatnonzero(wrong), wrong.size):
            if kind in ("tail", "stride"):
                yield _Place(kind, f"at {text} in row-major order", mask.reshape(wrong.shape), choices * wrong.ndim)


def _index_sets(hit: Array, size: int) -> Iterator[tuple[str, str, Array, int]]:
    """The simple sets of indices that hold those in `hit`, each as the fields of a place."""
    index, first, last = np.arange(size), int(hit[0]), int(hit[-1])
    if first == last:
        yield "index", f"index {first}", index == first, size
        return
    if first and last == size - 1:
        yield "tail", f"the last {size - first:,} of the {size:,} indices", index >= first, 2 * size
    elif 2 * len(hit) > last - first:
        yield "range", f"indices {first} to {last}", (first <= index) & (index <= last), size**2 if first else 2 * size
    step = int(np.gcd.reduce(np.diff(hit)))
    if step > 1 and len(hit) > 2:
        text = f"the indices {step}n + {first % step}".removesuffix(" + 0")
        yield "stride", text, index % step == first % step, step**2
    if len(hit) <= _MOST_INDICES and len(hit) <= last - first:
        yield "index", f"indices {_listed(list(map(str, hit)))}", np.isin(index, hit), comb(size, len(hit))


def _listed(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}"


def _manner(expected: Array, actual: Array) -> Pattern | None:
    """How these elements, all of them wrong, come from the right ones."""
    want, got = widened(expected), widened(actual)
    if got.size >= _FEWEST_VALUES and np.isnan(got).all():
        return Pattern("nan", "all NaN")
    variety = np.unique(want).size
    if variety < _FEWEST_VALUES:
        return None
    floating = is_float(actual)
    if floating:
        extreme = np.abs(got) >= Format.of(actual.dtype).normal_max
    else:
        extreme = (got == np.iinfo(got.dtype).max) | ((got == np.iinfo(got.dtype).min) & (got < 0))
    if extreme.all():
        return Pattern("saturated", f"all saturated, at {' or '.join(map(str, np.unique(actual).tolist()))}")
    if (got == got[0]).all():
        return Pattern("constant", f"all {actual[0]!s}")
    if got.dtype.kind != "u" and (got == -want).all():
        return Pattern("sign", "all of the wrong sign")
    if found := (_float_rule(want, got, actual.dtype) if floating else _integer_rule(want, got, variety)):
        return found
    if variety >= _FEWEST_FOR_LOOSE_RULES and np.array_equal(np.sort(want), np.sort(got), equal_nan=floating):
        return Pattern("permuted", "the right values in the wrong places")
    return None


def _integer_rule(want: Array, got: Array, variety: int) -> Pattern | None:
    gaps, above = gap(want, got), got > want
    if (gaps == gaps[0]).all() and above.all() == above.any():
        return Pattern("offset", f"all too {'high' if above[0] else 'low'} by {'one' if gaps[0] == 1 else gaps[0]}")
    if (gaps == 1).all() and variety >= _FEWEST_FOR_LOOSE_RULES:
        return Pattern("off-by-one", "all off by one, up or down")
    return _factor(want.astype(np.float64), got.astype(np.float64), np.ones(want.shape))


def _float_rule(want: Array, got: Array, dtype: np.dtype[np.generic]) -> Pattern | None:
    format_ = Format.of(dtype)
    if not (np.isfinite(want) & np.isfinite(got)).all():
        return None
    for name, narrow in (("bf16", np.dtype(bfloat16)), ("f16", np.dtype(np.float16)), ("f32", np.dtype(np.float32))):
        if narrow.itemsize < dtype.itemsize and (widened(got.astype(narrow)) == got).all():
            near = np.abs(got - want) <= Format.of(narrow).spacing(np.abs(want))
            if near.all() and np.unique(got).size >= _FEWEST_VALUES:
                return Pattern("rounded", f"all rounded to {name}")
    noise = _ROUNDINGS * format_.spacing(np.maximum(np.abs(want), np.abs(got)))
    offset = (got - want)[noise.argmin()]
    fits = (np.abs(got - want - offset) <= noise + noise.min()).all()
    if fits and _is_clear(want, abs(offset) > _CLEAR * noise):
        return Pattern("offset", f"all too {'high' if offset > 0 else 'low'} by {abs(offset):.4g}")
    return _factor(want, got, noise)


def _factor(want: Array, got: Array, noise: Array) -> Pattern | None:
    largest = np.abs(want).argmax()
    factor = got[largest] / want[largest]
    fits = (np.abs(got - factor * want) <= noise * (1 + abs(factor))).all()
    # Among values of much the same size, or with a result that drowns in rounding, any small error fits some factor.
    telling = np.minimum(np.abs(got - want), np.abs(got)) > _CLEAR * noise
    if fits and _is_clear(want, telling) and np.ptp(want) > np.abs(want).max() / 2:
        digits = 3 + max(0, -int(np.log10(abs(factor - 1))))
        return Pattern("factor", f"all {factor:.{digits}g} times the expected value")
    return None


def _is_clear(want: Array, telling: Array) -> bool:
    return bool(np.unique(want[telling]).size >= _FEWEST_VALUES)


def patterns_of(deviation: Deviation) -> list[Pattern]:
    return patterns(deviation.wrong, np.asarray(deviation.expected), np.asarray(deviation.actual), deviation.inputs)
