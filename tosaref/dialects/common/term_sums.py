"""Sums of terms, and of their products, with one node for each element of the result."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from tosaref.terms import Terms


def summed(factors: Sequence[Terms], steps: tuple[int, ...]) -> Terms:
    """The sum over the steps of one factor or two. Each has an axis for each step, then one for each lane."""
    lanes = [factor.shape[len(steps) :] for factor in factors]
    if len(factors) == 1:
        return _grouped(factors[0], steps, [range(len(lanes[0]))]).sum(0).reshape(lanes[0])
    varies = [(a > 1, b > 1) for a, b in zip(*lanes)]
    rows, columns = ([n for n, pair in enumerate(varies) if pair == only] for only in ((True, False), (False, True)))
    batch = [axis for axis in range(len(varies)) if axis not in rows + columns]
    left = _grouped(factors[0], steps, [batch, rows + columns]).moved(lambda ids: ids.transpose(1, 2, 0))
    right = _grouped(factors[1], steps, [batch, rows + columns]).moved(lambda ids: ids.transpose(1, 0, 2))
    order, shape = batch + rows + columns, np.broadcast_shapes(*lanes)
    return (left @ right).moved(
        lambda ids: ids.reshape([shape[n] for n in order]).transpose(np.argsort(order).tolist())
    )


def _grouped(factor: Terms, steps: tuple[int, ...], groups: Sequence[Sequence[int]]) -> Terms:
    """The factor with one axis for all steps, and one for each group of lanes."""
    lanes = factor.shape[len(steps) :]
    axes = [*range(len(steps)), *(len(steps) + axis for group in groups for axis in group)]
    shape = [prod(steps), *(prod(lanes[axis] for axis in group) for group in groups)]
    return factor.moved(lambda ids: np.broadcast_to(ids, steps + lanes).transpose(axes).reshape(shape))
