"""Drafts with plainer constants or a shorter pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tosaref.ir import Array, Dense, TensorType
from tosaref.workflows.reduce.drafts import Draft, is_constant, value_key

_MOST_PIECES = 8


def plainer_constants(draft: Draft) -> Iterator[Draft]:
    """Bold edits of every constant come before fine ones of any."""
    constants = [
        (position, dense)
        for position, op in enumerate(draft.function.walk())
        if is_constant(op) and isinstance(op.results[0].type, TensorType)
        if isinstance(dense := op.attributes.get(value_key(op)), Dense) and dense.array.size
    ]
    for edits in (_splats, _zeroed):
        for position, dense in constants:
            for array in edits(dense.array):
                other = draft.copy()
                op = list(other.function.walk())[position]
                op.attributes[value_key(op)] = Dense.of(array, dense.type)
                yield other


def _is_splat(array: Array) -> bool:
    return bool(array.tobytes() == array.flat[0].tobytes() * array.size)


def _splats(array: Array) -> Iterator[Array]:
    for value in (0, 1, array.flat[0], array.flat[-1]):
        splat = np.full(array.shape, value, array.dtype)
        if splat.tobytes() == array.tobytes():
            return
        yield splat


def _zeroed(array: Array) -> Iterator[Array]:
    left = np.flatnonzero(array.astype(np.float64))
    pieces = 2
    while not _is_splat(array) and pieces <= min(_MOST_PIECES, 2 * len(left) - 1):
        for piece in np.array_split(left, min(pieces, len(left))):
            plainer = array.copy()
            plainer.flat[piece] = 0
            yield plainer
        pieces *= 2


def fewer_passes(draft: Draft) -> Iterator[Draft]:
    """One pass alone, which most faults need; then the pipeline less some passes; then a pass less its options."""
    passes = list(draft.passes)
    size = len(passes)
    for step in sorted(passes, key=lambda step: step.name != "tosa-to-linalg") if size > 1 else ():
        yield draft.given(passes=[step])
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(passes), size)):
            yield draft.given(passes=passes[:start] + passes[start + size :])
    for n, step in enumerate(passes):
        if step.options:
            yield draft.given(passes=[*passes[:n], replace(step, options=""), *passes[n + 1 :]])
