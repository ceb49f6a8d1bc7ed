"""The signs that an argument must have for a sum of its products with constant weights to be greatest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

import numpy as np

from tosaref.dialects.tosa.constants import constant_of
from tosaref.ir import Array, Operation

_MOST_WEIGHTS = 4
_MOST_ELEMENTS = 2**20
_HIGHEST_RANK = 5

Alignment = tuple[Array, tuple[int, ...]]
"""The weights of one sum, and the argument's axis for each of theirs."""


def weights_of(function: Operation) -> list[Array]:
    """The first constants of both signs that the function uses, which are the likeliest to meet an argument."""

    def mixed() -> Iterator[Array]:
        for value in dict.fromkeys(value for op in function.walk() for value in op.operands):
            fetch = constant_of(value)
            if fetch and 4 <= (array := fetch()).size <= _MOST_ELEMENTS and array.ndim <= _HIGHEST_RANK:
                with np.errstate(all="ignore"):
                    wide = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0).astype(np.float64)
                if wide.min() < 0 < wide.max():
                    yield wide

    return list(islice(mixed(), _MOST_WEIGHTS))


def alignments(weights: Sequence[Array], shape: tuple[int, ...]) -> list[Alignment]:
    """Ways to lay weights over an argument. Those with more sizes in common come first, then the heavier."""
    ranked = []
    for kernel in (kernel for array in weights for kernel in _kernels(array)):
        kernel = kernel.reshape(shape) if kernel.size == np.prod(shape) and kernel.ndim == 1 else kernel
        orders = permutations(range(len(shape)), kernel.ndim) if len(shape) <= _HIGHEST_RANK else ()
        fitting = [axes for axes in orders if all(size <= shape[axis] for size, axis in zip(kernel.shape, axes))]
        for axes in fitting:
            common = sum(size == shape[axis] for size, axis in zip(kernel.shape, axes))
            ranked.append(((common, list(axes) == sorted(axes), np.abs(kernel).sum()), (kernel, axes)))
    ranked.sort(key=lambda entry: entry[0], reverse=True)
    distinct = {(kernel.tobytes(), axes): (kernel, axes) for _, (kernel, axes) in ranked[:32]}
    return list(distinct.values())


def _kernels(weights: Array) -> Iterator[Array]:
    """All of them, and for each axis that may count the outputs, those of the heaviest output."""
    weights = weights.squeeze()
    yield weights
    for axis in range(weights.ndim if weights.ndim > 1 else 0):
        totals = np.abs(weights).sum(tuple(other for other in range(weights.ndim) if other != axis))
        yield weights.take(totals.argmax(), axis)


def positives(alignment: Alignment, shape: tuple[int, ...], dilation: int = 1) -> Array:
    """Where the weights are positive, when they are repeated over the whole argument."""
    kernel, axes = alignment
    grid = np.indices(shape, sparse=True)
    index = (grid[axis] // (1 if size == shape[axis] else dilation) % size for size, axis in zip(kernel.shape, axes))
    return np.broadcast_to(kernel[tuple(index)] > 0, shape)
