"""The contents of a constant or an input."""

from __future__ import annotations

from math import prod

import numpy as np

from tosaref.generate import values
from tosaref.generate.inputs import Inputs
from tosaref.generate.programs.choices import Choices
from tosaref.generate.values import Source
from tosaref.ir import Array, shape_of

_STYLES = (
    None,
    values.small,
    values.edges,
    values.uniform,
    values.realistic,
    values.few_edges,
    values.magnitudes,
    values.near_constants,
)
"""None is one value throughout."""
_LAST_SEED = 2**16 - 1


def arrays(choices: Choices, arguments: Inputs) -> list[Array]:
    """One for each argument. Dynamic sizes must often agree, so all of them are the same."""
    size = choices.pick(sorted({1, 2, 3, *arguments.sizes.static_sizes})) if arguments.sizes.dynamic else 1
    drawn = []
    for source in arguments.sources:
        declared = shape_of(source.type)
        shape = (size,) if declared is None else tuple(size if n is None else n for n in declared)
        arguments.function.machine.reserve(shape, source.dtype)
        drawn.append(array(choices, source, shape))
    return drawn


def array(choices: Choices, source: Source, shape: tuple[int, ...]) -> Array:
    """A background with a few chosen elements on it, so that an array of any size takes few choices."""
    count = prod(shape)
    with np.errstate(all="ignore"):
        if style := choices.pick(_STYLES):
            flat = style(source, np.random.default_rng(choices.integer(0, _LAST_SEED)), count)
        else:
            flat = np.full(count, _element(choices, source))
        while count > 1 and choices.boolean():
            flat[choices.integer(0, count - 1)] = _element(choices, source)
        filled = source.fitted(flat).reshape(shape)
    if source.domain.distinct and shape and shape[-1] <= source.domain.high + 1:
        for row in np.ndindex(shape[:-1]):
            unused = list(range(int(source.domain.high) + 1))
            filled[row] = [unused.pop(choices.integer(0, len(unused) - 1)) for _ in range(shape[-1])]
    return filled


def _element(choices: Choices, source: Source) -> float:
    if choices.boolean():
        edges: list[float] = source.edges.tolist()
        return choices.pick(edges)
    return (
        choices.integer(-1024, 1024) / choices.pick((1, 2, 3)) if source.floating else choices.integer(*source.limits)
    )
