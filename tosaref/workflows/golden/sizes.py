"""The one size that all sets of a golden folder have, since a device is compiled for one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tosaref.files import Function
from tosaref.generate.preconditions import Preconditions, Sizes
from tosaref.ir import InconclusiveError
from tosaref.workflows.golden.input_sets import Chooser


def with_fixed_sizes(function: Function, stated: Preconditions, seed: int) -> Preconditions:
    """No size is left free. A dynamic first size is a batch, and is 1 if the function is defined for that."""
    shapes = stated.shapes_for(function)
    if all(shape is not None and None not in shape for shape in shapes):
        return stated
    batched = [(1, *shape[1:]) if shape and shape[0] is None else shape for shape in shapes]
    if batched != shapes:
        with suppress(InconclusiveError):
            return _fitted(function, _with(stated, batched), seed)
    return _fitted(function, stated, seed)


def _fitted(function: Function, stated: Preconditions, seed: int) -> Preconditions:
    _, inputs, _ = Chooser(function, seed, True, lambda inputs, outputs: [], stated).chosen("realistic")
    return _with(stated, [array.shape for array in inputs])


def _with(stated: Preconditions, shapes: Sequence[Sizes | None]) -> Preconditions:
    return replace(stated, shapes=tuple((str(n), shape) for n, shape in enumerate(shapes) if shape is not None))
