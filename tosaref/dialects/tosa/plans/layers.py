"""A layer: sums, their RESCALE and its CLAMP in one step, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.tosa.blocks import BLOCK, along_row, blocks, row_length
from tosaref.dialects.tosa.plans import lookups
from tosaref.dialects.tosa.plans.plan import Held, Plan, Tensor
from tosaref.dialects.tosa.scaling import bound_of
from tosaref.dialects.tosa.shortcuts.elementwise import Plain
from tosaref.dialects.tosa.shortcuts.scales import Addends, Scale, scale_of
from tosaref.dialects.tosa.signatures import Slot
from tosaref.ir import Array, Kernel

_ROW = 1024
"""Elements to which a value for each channel is repeated."""


class Sums(NamedTuple):
    """How to compute the sums of a layer, less their bias."""

    register: int
    arrange: Callable[[Array], Array]
    """Gives a view of the register whose first axes are `rows`."""
    compute: Callable[[Array], Array]
    """Gives the sums for a block of that view."""
    rows: tuple[int, ...]
    width: int
    """The positions in a row. Each has a sum for every channel."""
    at_once: int
    """The rows of a block."""
    addends: Addends


@dataclass(frozen=True, eq=False)
class Layer:
    """A recipe."""

    sums: Sums
    scale: Scale | None = None

    def __call__(self, plan: Plan, tensor: Tensor, form: Held) -> None:
        sums, scale, shape = self.sums, self.scale, tensor.shape
        form = Held.RAISED if scale and tensor.dtype == np.int8 and form is not Held.STORED else Held.STORED
        dtype = np.dtype(np.uint8) if form is Held.RAISED else tensor.dtype
        indices, channels = list(blocks(sums.rows, sums.at_once)), sums.addends.bias.size
        positions = sums.width * (prod(sums.rows) if len(indices) == 1 else 1)
        length = channels * next(n for n in range(max(_ROW // channels, 1), 0, -1) if positions % n == 0)
        if scale:
            finish = scale.raised(128 * (form is Held.RAISED)).applied(sums.addends, length, dtype)
        else:
            finish = _biased(sums.addends.bias, length, dtype)
        arrange, compute, row = sums.arrange, sums.compute, sums.width * channels

        def in_blocks(x: Array) -> Array:
            view, whole = arrange(x), np.empty(shape, dtype)
            for index in indices:
                into = whole.reshape(*sums.rows, row)[index]
                into[...] = finish(compute(view[index])).reshape(into.shape)
            return whole

        step = in_blocks if len(indices) > 1 else lambda x: finish(compute(arrange(x))).reshape(shape)
        tensor.registers[form] = plan.step(step, sums.register)


def _biased(bias: Array, length: int, dtype: np.dtype[Any]) -> Kernel:
    added = along_row(bias, length)
    return lambda sums: (sums.astype(np.int64).reshape(-1, length) + added).astype(dtype, copy=False)


def scaled(result: Tensor, sums: Sums, scale: Scale | None) -> Tensor | None:
    if not scale or (ends := scale.reach(sums.addends)) is None:
        return None
    return result.narrowed(*ends, Layer(sums, scale))


def _open_layer(x: Tensor) -> Layer | None:
    return x.recipe if isinstance(x.recipe, Layer) and not x.shared and not x.registers else None


def _as_sums(plan: Plan, x: Tensor, channels: int) -> Sums:
    """The elements themselves."""
    form, register = plan.somehow(x, Held.STORED)
    if form is Held.RAISED or x.size == 1:
        register = plan.held(x, Held.STORED)
    length = row_length(x.shape or (1,))
    addends = Addends(*(np.full(channels, number) for number in (0, x.low, x.high)))
    rows, at_once = (x.size // length,), max(BLOCK // length, 1)
    return Sums(register, lambda x: x.reshape(-1, length), np.asarray, rows, length // channels, at_once, addends)


def rescale(
    plan: Plan,
    result: Tensor,
    x: Tensor,
    multiplier: Tensor,
    shift: Tensor,
    input_zp: Tensor,
    output_zp: Tensor,
    *,
    scale32: bool,
    rounding_mode: str,
    input_unsigned: bool,
    output_unsigned: bool,
    any_value: bool,
    quarter_range: bool,
    plain: Plain,
    slots: Sequence[Slot],
) -> Tensor | None:
    layer, operands = _open_layer(x), (x, multiplier, shift, input_zp, output_zp)
    sums, channels = layer.sums if layer and not layer.scale else None, multiplier.size
    if not sums and channels == 1 and (found := lookups.tabulated(plan, result, *operands, plain=plain, slots=slots)):
        return found
    if input_unsigned or output_unsigned or not (x.signed and result.signed and output_zp.signed):
        return None
    bound = bound_of(any_value, quarter_range)
    scale = scale_of(multiplier.constant, shift.constant, output_zp.low, scale32, rounding_mode, bound, result.element)
    if not sums or channels not in (1, sums.addends.bias.size):
        sums = _as_sums(plan, x, channels)
    return scaled(result, sums._replace(addends=sums.addends._replace(bias=sums.addends.bias - input_zp.low)), scale)


def clamp(plan: Plan, result: Tensor, x: Tensor, *, min_val: Any, max_val: Any) -> Tensor | None:
    if not x.signed or x.element != result.element:
        return None
    if min_val <= x.low and x.high <= max_val:
        return x
    if not (layer := _open_layer(x)) or not (scale := layer.scale):
        return None
    low, high = (min(max(end, min_val), max_val) for end in (scale.low, scale.high))
    # Limits that miss the old ones altogether coincide, so clipping to the new ones alone is right then too.
    return scaled(result, layer.sums, replace(scale, low=low, high=high))
