"""Finds the running totals of a nest, and combines the terms of many iterations into them.

A total is carried by a loop or kept in one element of a buffer. Nothing sees it but the one step that updates it, so
the terms of all iterations can be computed first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import mul
from typing import Any

import numpy as np

from tosaref.dialects.arith.flags import Overflow
from tosaref.dialects.nests.tree import Access, Body, CountedLoop, Step, UnfitError
from tosaref.ir import INDEX, Array, IntegerType, Kernel, Operation, Value
from tosaref.runtime import Shadowed, rearranged


@dataclass(frozen=True, eq=False)
class Fold:
    step: Step
    position: int
    """Which of its operands is the total."""
    at_once: np.ufunc | None
    """What the step does, if every order of the terms gives the same."""
    cell: tuple[Access, Access] | None = None
    """The load and the store of a total in a buffer."""

    def over(self, axes: Sequence[int], shape: Sequence[int], kernel: Kernel, operands: Sequence[Any]) -> Any:
        """The total after all the points of these axes of `shape`, the last of which is the outermost."""
        total = operands[self.position]
        terms = [
            each if position == self.position else rearranged(partial(_spread, axes=axes, shape=shape), each)
            for position, each in enumerate(operands)
        ]
        if self.at_once and Shadowed not in map(type, operands):
            term = terms[1 - self.position]
            total = self.at_once(total, self.at_once.reduce(term, tuple(axes), term.dtype, keepdims=True))
        else:
            tile = [slice(None)] * len(shape)
            for point in product(*(range(shape[axis]) for axis in reversed(axes))):
                for axis, at in zip(reversed(axes), point):
                    tile[axis] = slice(at, at + 1)
                total = kernel(*[total if n == self.position else _part(x, tuple(tile)) for n, x in enumerate(terms)])
        return rearranged(_trimmed, total)

    def scattering(self, place: Sequence[Any], shape: Sequence[int], operands: Sequence[Any]) -> Any:
        """In each lane, its total after the terms of all the lanes that have the same element."""
        if Shadowed in map(type, operands):
            raise UnfitError
        assert self.cell and self.at_once
        memref, old, term = place[0], operands[self.position], operands[1 - self.position]
        positions = np.asarray(sum(map(mul, self.cell[0].index(*place[1:]), memref.strides)))
        positions = positions - positions.min()
        totals = np.empty(positions.max() + 1, old.dtype)
        totals[positions] = old
        self.at_once.at(totals, *(np.broadcast_to(x, shape).ravel() for x in (positions, term)))
        return totals[positions]


def _spread(x: Array, axes: Sequence[int], shape: Sequence[int]) -> Array:
    own = (1,) * (len(shape) - np.ndim(x)) + np.shape(x)
    return np.broadcast_to(x, [shape[axis] if axis in axes else size for axis, size in enumerate(own)])


def _part(value: Any, tile: tuple[slice, ...]) -> Any:
    return Shadowed(value.data[tile], value.shadow[tile]) if type(value) is Shadowed else value[tile]


def _trimmed(x: Array) -> Array:
    """Without leading axes of size 1, which may belong to loops that have ended."""
    while np.shape(x)[:1] == (1,):
        x = x[0]
    return x


def _at_once(op: Operation) -> np.ufunc | None:
    type_ = op.results[0].type
    whole = type_ == INDEX or (isinstance(type_, IntegerType) and type_.width in (8, 16, 32, 64))
    if not op.spec or not whole or (op.spec.attributes is Overflow and Overflow.of(op).overflowFlags):
        return None
    return op.spec.combiner


def folds_of(root: CountedLoop) -> dict[Value, Fold]:
    """By the value that the total has after its step."""
    nest = Body([root])
    uses = Counter(nest.uses())
    return {fold.step.results[0]: fold for fold in (*_carried(nest, uses), *_in_cells(nest, uses))}


def _fold(body: Body, old: Value, new: Value, uses: Counter[Value], cell: tuple[Access, Access] | None) -> list[Fold]:
    return [
        Fold(node, node.operands.index(old), _at_once(node.op), cell)
        for node in (body.nodes if uses[old] == uses[new] == 1 else ())
        if type(node) is Step and node.results == [new] and old in node.operands
        if all(operand.type == new.type for operand in node.operands)
    ]


def _carried(nest: Body, uses: Counter[Value]) -> Iterator[Fold]:
    for loop in nest.walk():
        if isinstance(loop, CountedLoop):
            for old, new, result in zip(loop.carried, loop.body.yields, loop.results):
                # In a graph of blocks, one value is the total both in the loop and after it.
                yield from _fold(loop.body, old, new, Counter(loop.body.uses()) if result is old else uses, None)


def _in_cells(body: Body, uses: Counter[Value]) -> Iterator[Fold]:
    """Those that every iteration updates, so none under a condition."""
    loads: dict[object, Access] = {}
    for node in body.nodes:
        if isinstance(node, CountedLoop):
            yield from _in_cells(node.body, uses)
        elif isinstance(node, Access):
            element = (node.formula, *node.place)
            if not node.stores:
                loads[element] = node
            elif load := loads.get(element):
                yield from _fold(body, load.results[0], node.operands[0], uses, (load, node))
