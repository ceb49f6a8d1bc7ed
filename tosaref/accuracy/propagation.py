"""Carries ranges through a TOSA operator: what it may give, for any operands that their ranges permit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tosaref.accuracy.ranges import NOWHERE, Range
from tosaref.dialects.tosa.accuracy import Sample
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.microscaling import BLOCK, numbers, scale_of
from tosaref.dialects.tosa.numerics import stored
from tosaref.dialects.tosa.operator import operator_of
from tosaref.ir import Array, FloatType, Operation, TensorType, Type, dtype_of, storage_of, widened
from tosaref.ir.types import MXINT8
from tosaref.runtime import Kernel

_OWN_SHARE = 4
"""Width up to this many times an operator's own latitude is that operator's doing."""


class Spread(NamedTuple):
    """A result before it is judged vague or not. `own` is the width that the operator's rule alone grants."""

    low: Array
    high: Array
    nan: Array = NOWHERE
    own: Array = 0.0
    inherited: Array | None = None
    """Where it depends on a vague element; by default everywhere, if there is any."""


class Step:
    """One result of one operation. A range wider than `vagueness`, as a share of its values, means little."""

    def __init__(
        self,
        op: Operation,
        kernel: Kernel,
        position: int,
        vagueness: float,
        spec: str | None,
        precision: Format | None = None,
    ) -> None:
        self.spec, self.precision = spec, precision
        self.op, self.kernel, self.position, self.vagueness = op, kernel, position, vagueness
        self.operator = operator_of(op)
        self.keywords = self.operator.keywords(op)
        self.function = self.operator.applied(self.operator.function, self.keywords)
        self.type = op.results[position].type
        self.floating = isinstance(storage_of(self.type), FloatType)
        self.form = _SPREADS[self.operator.form] if self.operator.form else _moved

    def evaluate(self, *operands: Array) -> Array:
        """The result, not rounded if it is a float."""
        floats = self.floating or any(x.dtype.kind == "f" for x in operands)
        result = (self.function if floats else self.kernel)(*map(np.asarray, operands))
        result = np.asarray(result[self.position] if len(self.op.results) > 1 else result)
        return (
            widened(result).astype(np.float64, copy=False) if self.floating else stored(result, storage_of(self.type))
        )

    def permitted(self, operands: Sequence[Array], reference: Array, certain: Array = np.True_) -> Spread:
        """What the operator's rule permits around a reference."""
        accuracy = self.operator.accuracy
        sample = Sample(
            self.op,
            self.evaluate,
            self.keywords,
            operands,
            reference,
            self.position,
            certain,
            self.precision,
            self.spec,
        )
        low, high = (accuracy and accuracy.permitted(sample)) or (reference, reference)
        if not self.floating:
            return Spread(low, high)
        free = (low == -np.inf) & (high == np.inf)
        if not Format.of(dtype_of(self.type)).has_infinity:
            free = np.isinf(low) | np.isinf(high)
        return Spread(low, high, np.isnan(reference) | free, np.where(low == high, 0, high - low))

    def _is_positive(self, values: Sequence[Any]) -> bool:
        floats = (x for x, value in zip(values, self.op.operands) if isinstance(storage_of(value.type), FloatType))
        signs = (x.positive if type(x) is Range else not np.signbit(x).any() for x in floats)
        if self.operator.moves or self.operator.form in (Form.SUM, Form.MULTIPLICATION, Form.PRODUCT):
            return all(signs)
        accuracy = self.operator.accuracy
        return bool(accuracy and accuracy.positive and accuracy.positive(signs))

    def __call__(self, values: Sequence[Any]) -> Any:
        """A `Range`, or an array if just that one is permitted."""
        ranges = [value for value in values if type(value) is Range]
        centres = [value.centre if type(value) is Range else widened(value) for value in values]
        if not ranges and not self.operator.accuracy:
            return stored(self.evaluate(*centres), storage_of(self.type))
        centre = self.evaluate(*centres)
        spread = self.form(self, values) if ranges else self.permitted(centres, centre)
        if not spread:
            return Range.anything(centre, self.type)
        rounds = bool(self.operator.accuracy and self.operator.accuracy.rounds)
        depth = max((value.depth for value in ranges), default=0) + (rounds and (self.floating or not ranges))
        low, high = (np.broadcast_to(end, centre.shape) for end in (spread.low, spread.high))
        positive = self.floating and self._is_positive(values)
        if positive and ranges:
            low = np.where(low <= 0, 0.0, low)
        result = Range(low, high, centre, spread.nan, NOWHERE, depth, positive=positive)
        vague = np.bool_(any(value.vague.any() for value in ranges)) if spread.inherited is None else spread.inherited
        if depth > 1 and rounds and self.floating:
            vague = vague | (high - low > _OWN_SHARE * spread.own)
        if ranges and rounds and self.floating and (vague & np.isinf(high - low)).any():
            # Where a sum may overflow, its own rule permits anything, however well its operands are known.
            alone = self.permitted(centres, centre)
            vague = vague & ~((alone.low == -np.inf) & (alone.high == np.inf))
        return replace(result, vague=vague & result.wider_than(self.vagueness) if vague.any() else NOWHERE).settled(
            self.type
        )


def _hull(spreads: Sequence[Spread]) -> Spread:
    lows, highs, nans, owns, _ = zip(*spreads)
    return Spread(reduce(np.fmin, lows), reduce(np.fmax, highs), reduce(np.logical_or, nans), reduce(np.fmin, owns))


def _corners(value: Any, turns: Sequence[float]) -> list[Array]:
    """The ends of an operand's range, those of `turns` that lie in it, and NaN if it may be that."""
    if type(value) is not Range:
        return [widened(value)]
    corners = [value.low, value.high]
    for turn in (turn for turn in turns if not (value.positive and np.signbit(turn))):
        if (inside := (value.low <= turn) & (turn <= value.high)).any():
            corners.append(np.where(inside, value.low.dtype.type(turn), value.low))
    if (either := value.nan & ~np.isnan(value.low)).any():
        corners.append(np.where(either, np.nan, value.low))
    return corners


def _vague_operands(values: Sequence[Any]) -> Array:
    return reduce(np.logical_or, (value.vague for value in values if type(value) is Range))


def _pointwise(step: Step, values: Sequence[Any], turns: Sequence[float] = ()) -> Spread:
    """Between `turns`, the function is monotone in each operand, so its extremes lie at the corners."""
    corners = product(*(_corners(value, turns) for value in values))
    certain = ~values[0].uncertain if type(values[0]) is Range else np.True_
    spread = _hull([step.permitted(corner, step.evaluate(*corner), certain) for corner in corners])
    return spread._replace(inherited=_vague_operands(values))


def _turning(step: Step, values: Sequence[Any]) -> Spread:
    return _pointwise(step, values, (0.0, -0.0))


def _multiplied(step: Step, values: Sequence[Any]) -> Spread:
    """Zero matters only to an infinite factor. A product of integers may wrap."""
    if not step.floating:
        return _irregular(step, values)
    finite = all(np.isfinite(end).all() for value in map(Range.of, values[:2]) for end in (value.low, value.high))
    return _pointwise(step, values, () if finite else (0.0,))


def _freed(step: Step, spread: Spread, where: Array) -> Spread:
    """`spread`, with any value permitted at these elements."""
    if not where.any():
        return spread
    free = Range.anything(np.zeros((), spread.low.dtype), step.type)
    low, high = np.where(where, free.low, spread.low), np.where(where, free.high, spread.high)
    inherited = where if spread.inherited is None else spread.inherited | where
    return Spread(low, high, spread.nan | (where & step.floating), spread.own, inherited)


def _irregular(step: Step, values: Sequence[Any]) -> Spread:
    """An elementwise function of integers with no useful shape. Two neighbouring values can still both be tried."""
    ranges = [value for value in values if type(value) is Range]
    far = reduce(np.logical_or, (value.high.astype(np.float64) - value.low > 1 for value in ranges))
    return _freed(step, _pointwise(step, values), far)


def _cast(step: Step, values: Sequence[Any]) -> Spread:
    narrows = not step.floating and not values[0].floating
    return _irregular(step, values) if narrows else _pointwise(step, values, (0.0,))


def _power(step: Step, values: Sequence[Any]) -> Spread:
    base, exponent = map(Range.of, values)
    return _freed(step, _pointwise(step, values, (0.0, 1.0)), (base.low < 0) & exponent.uncertain)


def _periodic(step: Step, values: Sequence[Any]) -> Spread:
    """Sine and cosine move no faster than their argument."""
    spread, reach = _pointwise(step, values), np.nan_to_num((values[0].high - values[0].low) / 2, posinf=2)
    low = np.fmin(spread.low, np.maximum(spread.low - reach, -1 - spread.own))
    high = np.fmax(spread.high, np.minimum(spread.high + reach, 1 + spread.own))
    return _freed(
        step, spread._replace(low=low, high=high), ~np.isfinite(values[0].high - values[0].low) & values[0].uncertain
    )


def _equality(step: Step, values: Sequence[Any]) -> Spread:
    a, b = map(Range.of, values)
    possible = (a.low <= b.high) & (b.low <= a.high)
    return Spread(possible & ~a.uncertain & ~b.uncertain, possible, inherited=_vague_operands(values))


def _moved(step: Step, values: Sequence[Any]) -> Spread | None:
    """Elements only change places, so their bounds and masks follow them."""
    signature = step.operator.signature
    data = [slot.column == signature.results[0].column for slot in signature.slots(len(values))[: len(values)]]
    if any(type(value) is Range and not moves for value, moves in zip(values, data)):
        return None
    ranges = [Range.of(value) if moves else value for value, moves in zip(values, data)]

    def moving(part: Callable[[Range], Array]) -> Array:
        parts = (
            np.broadcast_to(part(x), x.shape).astype(x.low.dtype, copy=False) if m else x for x, m in zip(ranges, data)
        )
        return step.evaluate(*parts)

    def mask(part: Callable[[Range], Array]) -> Array:
        return moving(part) != 0 if any(part(x).any() for x, moves in zip(ranges, data) if moves) else NOWHERE

    return Spread(
        moving(lambda x: x.low), moving(lambda x: x.high), mask(lambda x: x.nan), 0.0, mask(lambda x: x.vague)
    )


def _monotone(step: Step, values: Sequence[Any]) -> Spread | None:
    """No result falls when an element of the first operand rises."""
    first, *rest = values
    if any(type(value) is Range for value in rest):
        return None
    if step.keywords.get("input_unsigned") or step.keywords.get("output_unsigned"):
        return _irregular(step, values)
    rest = list(map(widened, rest))
    ends = [(end, *rest) for end in (first.low, first.high)]
    spread = _hull([step.permitted(operands, step.evaluate(*operands)) for operands in ends])
    if not step.floating:
        return spread
    shaky = np.broadcast_to(first.nan & ~np.isnan(first.low), first.shape).astype(np.float64)
    if not shaky.any():
        return spread
    return _freed(step, spread, (step.evaluate(shaky, *rest) != 0) | (step.evaluate(-shaky, *rest) != 0))


def _middle(value: Any) -> tuple[Array, Array]:
    """The middle of a range and its radius, which is infinite unless the range is finite or a single value."""
    bounds = Range.of(value)
    low, high = bounds.low.astype(np.float64), bounds.high.astype(np.float64)
    if type(value) is not Range:
        return low, np.zeros(low.shape)
    uncertain, endless = bounds.uncertain, ~np.isfinite(high - low) | bounds.nan
    radius = np.where(uncertain, np.where(endless, np.inf, (high - low) / 2), 0)
    return np.where(uncertain, np.where(endless, 0, low + radius), low), radius


def _with_shapes(step: Step, values: Sequence[Any], arrays: Sequence[Array]) -> list[Array]:
    """`arrays` in place of the operands, except those that are shapes, which set the operator up."""
    slots = step.operator.signature.slots(len(values))
    return [value if slot.column == "shape" else array for slot, value, array in zip(slots, values, arrays)]


def _stretched(step: Step, values: Sequence[Any], reference: Array, radius: Array) -> Spread:
    """The rule for operands of the greatest permitted magnitudes, at both ends of `reference ± radius`."""
    sizes = _with_shapes(step, values, [np.abs(middle) + reach for middle, reach in map(_middle, values)])
    # A NaN here may come from an infinity times a zero that is only the middle of its range.
    unsure = ~np.isfinite(reference + radius)
    spread = _hull([step.permitted(sizes, np.where(unsure, 0, reference + sign * radius)) for sign in (-1, 1)])
    return _freed(step, spread, unsure)


def _summed(step: Step, values: Sequence[Any]) -> Spread | None:
    if not step.floating:
        return _monotone(step, values)
    middles, radii = (_with_shapes(step, values, part) for part in zip(*map(_middle, values)))
    return _stretched(step, values, step.evaluate(*middles), step.evaluate(*radii))


def _transformed(step: Step, values: Sequence[Any]) -> Spread:
    """A Fourier transform weighs each element of a plane by at most 1."""
    middles, radii = zip(*map(_middle, values))
    return _stretched(step, values, step.evaluate(*middles), sum(radius.sum((1, 2), keepdims=True) for radius in radii))


def _bilinear(step: Step, values: Sequence[Any]) -> Spread | None:
    """The operands are two factors, perhaps a bias, and the factors' zero points."""
    (x, x_reach), (w, w_reach), *others = map(_middle, values)
    *bias, (x_zero, _), (w_zero, _) = others
    if any(type(value) is Range for value in values[-2:]):
        return None
    x, w, zeros = x - x_zero.reshape(()), w - w_zero.reshape(()), (np.zeros(1),) * 2

    def apply(a: Array, b: Array, *added: Array) -> Array:
        return step.function(a, b, *added, *zeros)

    reference = apply(x, w, *(middle for middle, _ in bias))
    radius = apply(x_reach, np.abs(w) + w_reach, *(reach for _, reach in bias))
    if w_reach.any():
        radius = radius + apply(np.abs(x), w_reach, *(np.zeros_like(reach) for _, reach in bias))
    if step.floating:
        return _stretched(step, values, reference, radius)
    free = Range.anything(stored(np.zeros((), np.int64), storage_of(step.type)), step.type)
    low, high = np.ceil(reference - radius), np.floor(reference + radius)
    return Spread(*(np.clip(end, free.low, free.high).astype(free.low.dtype) for end in (low, high)))


def _product(step: Step, values: Sequence[Any]) -> Spread | None:
    if not step.floating:
        return None
    middle, reach = _middle(values[0])
    radius = step.evaluate(np.abs(middle) + reach) - step.evaluate(np.abs(middle))
    return _stretched(step, values, step.evaluate(middle), radius)


def _to_blocks(step: Step, values: Sequence[Any]) -> Spread:
    """Where the scale of a block is in doubt, its elements may be anything."""
    (x,), element = values, step.keywords["out"]
    sizes = np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high)
    least, most = (scale_of(size, element) for size in sizes)
    lost = np.isnan(least + most) | np.broadcast_to(x.nan, x.shape).reshape(*most.shape, BLOCK).any(-1)
    if step.position:
        return _freed(step, Spread(least, most), lost)
    spread, doubtful = _pointwise(step, values), (lost | (least != most)).repeat(BLOCK, -1)
    if element == MXINT8:  # Its bytes are in order only on each side of zero.
        doubtful = doubtful | (numbers(spread.low) > numbers(spread.high))
    return _freed(step, spread, doubtful)


def _block_middle(value: Any, element: Type) -> tuple[Array, Array]:
    middle, radius = _middle(value)
    if element != MXINT8:
        return middle, radius
    bounds = Range.of(value)
    low, high = numbers(bounds.low), numbers(bounds.high)
    # A range of bytes that spans both signs holds every value.
    return np.where(low > high, 0, (low + high) / 2), np.where(low > high, 2, (high - low) / 2)


def _from_blocks(step: Step, values: Sequence[Any]) -> Spread | None:
    count = sum(isinstance(operand.type, TensorType) for operand in step.op.operands)
    if Range in map(type, rest := values[count:]):
        return None
    middles, radii = zip(*map(_block_middle, values[:count], (storage_of(x.type) for x in step.op.operands)))
    sizes = [*(np.abs(middle) + radius for middle, radius in zip(middles, radii)), *rest]
    reference = step.evaluate(*middles, *rest)
    radius = step.evaluate(*sizes) - step.evaluate(*map(np.abs, middles), *rest)
    unsure = ~np.isfinite(reference + radius)
    spread = _hull([step.permitted(sizes, np.where(unsure, 0, reference + sign * radius)) for sign in (-1, 1)])
    return _freed(step, spread, unsure)


def _argmax(step: Step, values: Sequence[Any], least: bool = False) -> Spread:
    """From the first to the last position that may hold the first maximum, or with `least` the first minimum."""
    x, axis = values[0], step.keywords["axis"]
    missing = -np.inf if step.keywords.get("nan_mode") == "IGNORE" else np.inf
    ends = (-x.high.astype(np.float64), -x.low.astype(np.float64)) if least else (x.low, x.high)
    low, high = (np.where(np.isnan(end), missing, end) for end in ends)
    low, high = np.where(x.nan, np.minimum(low, missing), low), np.where(x.nan, np.maximum(high, missing), high)
    may_win = high >= low.max(axis, keepdims=True)
    sure = ~(may_win & x.uncertain).any(axis)
    centre = step.evaluate(x.centre)
    first, last = may_win.argmax(axis), x.shape[axis] - 1 - np.flip(may_win, axis).argmax(axis)
    first, last = (np.where(sure, centre, end).astype(centre.dtype) for end in (first, last))
    return Spread(first, last, inherited=(may_win & x.vague).any(axis))


_SPREADS: dict[Form, Callable[[Step, Sequence[Any]], Spread | None]] = {
    Form.MONOTONE: _pointwise,
    Form.TURNING: _turning,
    Form.IRREGULAR: _irregular,
    Form.PERIODIC: _periodic,
    Form.RISING: _monotone,
    Form.SUM: _summed,
    Form.BILINEAR: _bilinear,
    Form.FOURIER: _transformed,
    Form.MULTIPLICATION: _multiplied,
    Form.PRODUCT: _product,
    Form.POWER: _power,
    Form.CAST: _cast,
    Form.TO_BLOCKS: _to_blocks,
    Form.FROM_BLOCKS: _from_blocks,
    Form.EQUALITY: _equality,
    Form.ARGMAX: _argmax,
    Form.ARGMIN: lambda step, values: _argmax(step, values, least=True),
    Form.UNKNOWN: lambda step, values: None,
}
"""Each gives None where any result is possible."""
