"""Runs a nest that has been rehearsed, with the operations' own kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.nests.folds import Fold
from tosaref.dialects.nests.lanes import Frame, course_of, width_of
from tosaref.dialects.nests.scratches import Scratch
from tosaref.dialects.nests.tree import Access, Body, Choice, CountedLoop, Node, Renaming, Step
from tosaref.ir import Array, Block, Kernel, Operation, ShapedType, Value
from tosaref.runtime import rearranged


class Execution:
    def __init__(
        self,
        folds: dict[Value, Fold],
        values: Frame,
        kernel: Callable[[Operation], Kernel],
        in_order: set[CountedLoop],
        scattered: set[Fold],
        private: dict[Access, Scratch],
    ) -> None:
        self._scattered, self._private = scattered, private
        self._scratches: dict[Scratch, Any] = {}
        """What each holds, in all the lanes of the loops around its first store."""
        self._folds, self._values, self._kernel, self._in_order = folds, values, kernel, in_order
        self._shape: tuple[int, ...] = ()
        self._innermost: int = 0
        """How many iterations the innermost open loop takes at once."""
        self._mask: Array | None = None
        """The lanes in which the conditions around the current node hold, unless that is all of them."""
        self.passes: Counter[Block] = Counter()

    def loop(self, loop: CountedLoop) -> Sequence[Any]:
        values, outer, innermost = self._values, self._shape, self._innermost
        course, carried = course_of(loop, list(map(self._active, values.of(loop.bounds)))), values.of(loop.initial)
        for count, counter in course.turns(width_of(loop, outer, self._in_order), len(outer)):
            values[loop.counter] = counter
            values.update(zip(loop.carried, carried))
            self._shape, self._innermost = (count, *outer) if count > 1 else outer, count
            carried = self._body(loop.body)
        self._shape, self._innermost = outer, innermost
        return carried if len(loop.results) == len(carried) else [*carried, course.end]

    def _body(self, body: Body) -> list[Any]:
        values, mask = self._values, self._mask
        count = prod(self._shape) if mask is None else prod(self._shape) // mask.size * int(np.count_nonzero(mask))
        self.passes.update(dict.fromkeys(body.blocks, count))
        for node, unused in body.last_uses.items():
            values.update(zip(node.results, self._results(node)))
            for value in unused:
                del values[value]
        return values.of(body.yields)

    def _results(self, node: Node) -> Sequence[Any]:
        if isinstance(node, CountedLoop):
            return self.loop(node)
        operands = self._values.of(node.operands)
        if isinstance(node, Renaming):
            return operands
        if isinstance(node, Choice):
            return self._choice(node, operands)
        kernel = self._kernel(node.op)
        if isinstance(node, Access) and node in self._private:
            return self._in_scratch(node, kernel, operands)
        fold = self._folds.get(node.results[0]) if node.results else None
        if fold and fold.cell and fold in self._scattered:
            return [fold.scattering(self._values.of(fold.cell[0].place), self._shape, operands)]
        if fold and (axes := self._axes(fold, operands)):
            return [fold.over(axes, self._shape, kernel, operands)]
        return self._applied(node, kernel, operands)

    def _applied(self, node: Step, kernel: Kernel, operands: Sequence[Any]) -> Sequence[Any]:
        if self._mask is not None:
            return self._masked(node, kernel, operands, self._mask)
        return _listed(node, kernel(*operands))

    def _in_scratch(self, node: Access, kernel: Kernel, operands: Sequence[Any]) -> Sequence[Any]:
        """The kernel still checks the access, and the buffer gets what the last lane stores."""
        scratch = self._private[node]
        if not node.stores:
            self._applied(node, kernel, operands)
            return [self._scratches[scratch]]
        shape = self._shape if node is scratch.accesses[0] else self._scratches[scratch].shape
        held = self._scratches[scratch] = rearranged(lambda x: np.broadcast_to(x, shape), operands[0])
        kernel(rearranged(lambda x: x.flat[-1], held), *operands[1:])
        return []

    def _axes(self, fold: Fold, operands: Sequence[Any]) -> list[int]:
        """The axes along which lanes share the total."""
        if not fold.cell:
            return [0] if self._innermost > 1 else []
        own = operands[fold.position].shape
        return [axis for axis, size in enumerate((1,) * (len(self._shape) - len(own)) + own) if size == 1]

    def _active(self, x: Array) -> Array:
        """A bound. Under a condition, the lanes that it holds in agree."""
        if self._mask is None or not x.ndim:
            return x
        mask, x = np.broadcast_arrays(self._mask, x)
        return x[mask][0]

    def _masked(self, node: Step, kernel: Kernel, operands: Sequence[Any], mask: Array) -> Sequence[Any]:
        """A step in the active lanes alone. The others get zeros."""
        varying = {
            position: operand.shape
            for position, (operand, value) in enumerate(zip(operands, node.operands))
            if not isinstance(value.type, ShapedType) and operand.shape
        }
        if not varying:
            return _listed(node, kernel(*operands))
        mask = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, *varying.values()))

        def packed(x: Array) -> Array:
            return np.broadcast_to(x, mask.shape)[mask]

        def unpacked(x: Array) -> Array:
            whole = np.zeros(mask.shape, np.asarray(x).dtype)
            whole[mask] = x
            return whole

        results = kernel(*(rearranged(packed, x) if n in varying else x for n, x in enumerate(operands)))
        return [rearranged(unpacked, result) for result in _listed(node, results)]

    def _choice(self, choice: Choice, operands: Sequence[Any]) -> Sequence[Any]:
        holds, outer = np.asarray(choice.holds(*operands)), self._mask
        masks = [each if outer is None else each & outer for each in (holds, ~holds)]
        for arm, other in zip(choice.arms, reversed(masks)):
            if not other.any():
                return self._body(arm)
        outcomes = []
        for arm, self._mask in zip(choice.arms, masks):
            outcomes.append(self._body(arm))
        self._mask = outer
        return [rearranged(partial(np.where, holds), *pair) for pair in zip(*outcomes)]


def _listed(node: Step, results: Any) -> Sequence[Any]:
    return results if len(node.results) > 1 else [results][: len(node.results)]
