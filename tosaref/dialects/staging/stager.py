"""Goes through operations on tensors with staged values, for given shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from tosaref.dialects.common.shaped import resolved
from tosaref.dialects.linalg.indexing import divides
from tosaref.dialects.linalg.nest import NESTS, Index, Nest, index_operations
from tosaref.dialects.linalg.shortcuts.accumulation import Summands, needed_for, sole_sources, summands
from tosaref.dialects.linalg.shortcuts.planning import Plan, planned
from tosaref.dialects.staging import sums
from tosaref.dialects.staging.forms import Ramp, compact, fits, node_of, varies
from tosaref.dialects.staging.scalars import Scalars, stored, wrapped
from tosaref.dialects.staging.tape import TILE, Node, range_of
from tosaref.dialects.staging.views import broadcast, moved
from tosaref.dialects.tensor.construction import padding_of
from tosaref.ir import Array, Block, Error, IntegerType, Moves, Operation, ShapedType, Value, dtype_of, static_shape
from tosaref.runtime import DeclinedError, Machine, Shadowed
from tosaref.runtime.purity import inputs_of

KEPT_BYTES = 2**20
"""Of widened weights."""
KEPT_ELEMENTS = 2**14
"""Of any other constant that a body computes."""


class Stager:
    def __init__(self, machine: Machine, values: dict[Value, Any]) -> None:
        self.machine, self.values, self.scalars = machine, values, Scalars(machine)
        self.passed: list[Block] = []
        """The blocks that a run would go through, and of which coverage tells."""
        self._room = [KEPT_BYTES]

    def __getitem__(self, value: Value) -> Any:
        return self.values[value] if value in self.values else self.machine.constant(value)

    def output(self, value: Value) -> Any:
        """A node or a constant. That is read-only, so that whoever hands it to the user will copy it."""
        result = stored(self[value], value.type)
        if type(result) is Node and not isinstance(value.type, ShapedType):
            return Node(itemgetter(()), [result], (), result.dtype)
        return np.broadcast_to(result, result.shape) if type(result) is np.ndarray else result

    def stage(self, operations: Sequence[Operation]) -> None:
        for op in operations:
            if self.machine.constants.holds(op):
                continue
            checks, operands = len(self.scalars.checks), _filled([self[value] for value in op.operands])
            try:
                results = self._by_rule(op, operands)
            except (DeclinedError, Error):
                del self.scalars.checks[checks:]
                results = self._by_kernel(op)
            self.values.update(zip(op.results, _filled(results)))

    def _by_rule(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        if op.name in NESTS:
            return self._nest(NESTS[op.name](op), operands)
        if rule := _RULES.get(op.name):
            return rule(self, op, operands)
        if not any(isinstance(value.type, ShapedType) for value in op.results) and any(map(varies, operands)):
            return [self.scalars.staged(op, operands)]
        if _may_be_view(op) and varies(operands[0]) and not any(map(varies, operands[1:])):
            kernel = self.machine.kernel(op)
            return [moved(operands[0], lambda x: kernel(x, *operands[1:]))]
        raise DeclinedError

    def _by_kernel(self, op: Operation) -> Sequence[Any]:
        """Leave an operation to its own kernel: now if it can be, and otherwise in each run."""
        if len(op.regions) > 1 or not (op.operands or op.regions or (op.spec and op.spec.constant)):
            raise DeclinedError
        inputs, machine, kernel = list(dict.fromkeys(inputs_of(op))), self.machine, self.machine.kernel(op)

        def run(*arrays: Any) -> Any:
            outer, machine.values = machine.values, dict(zip(inputs, arrays))
            try:
                outcome = kernel(*(machine.values[value] for value in op.operands))
            finally:
                machine.values = outer
            return [outcome] if len(op.results) == 1 else outcome

        arguments = [stored(self[value], value.type) for value in inputs]
        if not any(map(varies, arguments)) and not op.regions:
            results = _filled(run(*arguments))
            if all(type(x) is Shadowed or compact(x).size <= KEPT_ELEMENTS for x in results):
                return results
        shapes = [static_shape(value.type) for value in op.results]
        if op.name in NESTS:
            shapes = [self[value].shape for value in op.operands[len(op.operands) - len(op.results) :]]
        elif None in shapes:
            shapes = [x.shape for x in run(*(np.zeros(x.shape, x.dtype) if varies(x) else x for x in arguments))]

        def checked(*arrays: Any) -> Any:
            results = run(*arrays)
            if Shadowed in map(type, results) or [x.shape for x in results] != shapes:
                raise DeclinedError
            return results

        self.scalars.checks.append(call := Node(checked, arguments, (), np.dtype(object)))
        return [
            Node(itemgetter(n), [call], shape or (), dtype_of(value.type))
            for n, (value, shape) in enumerate(zip(op.results, shapes))
        ]

    def _branch(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        if varies(operands[0]) or type(operands[0]) is Shadowed or not all(op.regions):
            raise DeclinedError
        block = op.regions[0 if operands[0] else 1][0]
        self.stage(block.operations[:-1])
        self.passed.append(block)
        return [self[value] for value in block.operations[-1].operands]

    def _size(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        if varies(operands[1]):
            raise DeclinedError
        return [self.machine.kernel(op)(np.broadcast_to(False, operands[0].shape), operands[1])]

    def _padded(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        source, *amounts = operands
        *body, last = op.body.operations
        filler: Any = self[last.operands[0]] if all(map(self.machine.constants.holds, body)) else None
        if filler is None or type(filler) is Shadowed or not varies(source) or any(map(varies, [filler, *amounts])):
            raise DeclinedError
        rest = iter(amounts)
        low, high = (resolved(side, rest, self.machine) for side in padding_of(op))
        shape = tuple(map(sum, zip(low, source.shape, high)))
        inside = (*(slice(start, start + size) for start, size in zip(low, source.shape)), ...)
        line = source.translation if type(source) is Ramp else None
        if line and not line.offset.shape and fits((int(filler) - int(line.offset),) * 2, line.base.range):
            # The zero point is still to be added, so the border goes without it too.
            border = np.array(int(filler) - int(line.offset), line.base.dtype)
            base = Node(partial(_framed, shape, inside), [line.base, border], shape, border.dtype, line.base.range)
            result: Any = replace(line, base=base)
        else:
            result = Node(
                partial(_framed, shape, inside), [stored(source, op.results[0].type), filler], shape, filler.dtype
            )
        self.passed += [op.body] * (shape != source.shape)
        return [result]

    def _nest(self, nest: Nest, operands: list[Any]) -> Sequence[Any]:
        plan = planned(nest, [operand.shape for operand in operands], self.machine)
        if 0 in plan.sizes or plan.placements is None or any(map(divides, nest.maps)):
            raise DeclinedError
        lanes = tuple(plan.sizes[loop] for loop in plan.lanes)
        if prod(lanes) > 2 * TILE and not plan.steps and _is_better_plain(nest, operands):
            raise DeclinedError
        results = [self._reduced(nest, plan, operands)] if plan.steps else self._mapped(nest, plan, operands)
        return [moved(broadcast(x, lanes) if varies(x) else x, place) for x, place in zip(results, plan.placements)]

    def _mapped(self, nest: Nest, plan: Plan, operands: list[Any]) -> Sequence[Any]:
        *body, last = nest.op.body.operations
        return self._at_every_point(nest, plan, operands, body, last.operands)

    def _at_every_point(
        self, nest: Nest, plan: Plan, operands: list[Any], body: Sequence[Operation], wanted: Sequence[Value]
    ) -> list[Any]:
        """Some values of a body, with an axis for each step and then for each lane."""
        block = nest.op.body
        used = {*wanted, *(value for op in body for value in op.operands)}
        for argument, value, operand, view in zip(block.arguments, nest.op.operands, operands, plan.views):
            if argument in used:
                self.values[argument] = _lanes(operand, view) if isinstance(value.type, ShapedType) else operand
        for op in body:
            if op.name == "linalg.index":
                self.values[op.results[0]] = _indices(plan, Index.of(op).dim)
                continue
            self._expect_little_kept(op)
            self._scalar(op)
            if plan.steps and prod(self[op.results[0]].shape) > sums.MOST_COPIED:
                raise DeclinedError
        results = [self[value] for value in wanted]
        if Shadowed in map(type, results):
            raise DeclinedError
        return results

    def _expect_little_kept(self, op: Operation) -> None:
        if not any(varies(self[value]) for value in op.operands):
            shapes = [self[value].shape for value in op.operands if not isinstance(value.type, ShapedType)]
            if prod(np.broadcast_shapes(*shapes)) > KEPT_ELEMENTS:
                raise DeclinedError

    def _scalar(self, op: Operation) -> None:
        if not op.results or any(isinstance(value.type, ShapedType) for value in op.results):
            raise DeclinedError
        self.values[op.results[0]] = self.scalars.staged(op, [self[value] for value in op.operands])

    def _reduced(self, nest: Nest, plan: Plan, operands: list[Any]) -> Any:
        block, found = nest.op.body, summands(nest)
        type_ = block.arguments[-1].type
        native = isinstance(type_, IntegerType) and type_.width in (8, 16, 32, 64) and dtype_of(type_).kind == "i"
        if not found or not native or any(nest.parallel[loop] for loop in plan.steps):
            raise DeclinedError
        steps = tuple(plan.sizes[loop] for loop in plan.steps)
        if positions := sole_sources(nest, found):
            factors, views = self._on_wholes(nest, found, positions, operands), [plan.views[n] for n in positions]
        else:
            factors = self._at_every_point(nest, plan, operands, found.others, found.factors)
            factors = [broadcast(x, x.shape or (1,) * len(plan.sizes)) for x in factors]
            views = [np.asarray] * len(factors)
        if len(factors) == 2:
            total = sums.contracted(factors, views, steps, self._room)
        elif varies(factors[0]):
            total = sums.folded(found.combine, factors[0], views[0], steps)
        else:
            raise DeclinedError
        if not fits(total.range, range_of(dtype_of(type_))):
            total = wrapped(node_of(total), dtype_of(type_))
        first = (*(0,) * len(steps), ...)
        return self.scalars.staged(found.last, [total, _lanes(operands[-1], lambda x: plan.views[-1](x)[first])])

    def _on_wholes(self, nest: Nest, found: Summands, positions: list[int], operands: list[Any]) -> list[Any]:
        """The factors, computed before a window repeats the elements of their operands."""
        self.values.update(zip(nest.op.body.arguments, operands))
        wanted = {value for factor in found.factors for value in needed_for(factor, found.others)}
        steps = [op for op in found.others if op.results[0] in wanted]
        for op in steps:
            self._scalar(op)
        factors = [self[value] for value in found.factors]
        for op in steps:  # Weights have been widened.
            del self.values[op.results[0]]
        if Shadowed in map(type, factors):
            raise DeclinedError
        return [broadcast(x, operands[n].shape) for x, n in zip(factors, positions)]


def _filled(values: Sequence[Any]) -> list[Any]:
    """The rules take the range of a tensor, which one without elements has not."""
    if any(0 in value.shape for value in values):
        raise DeclinedError
    return list(values)


def _may_be_view(op: Operation) -> bool:
    """Whether it moves the elements of one tensor into another."""
    shaped = [isinstance(value.type, ShapedType) for value in (*op.results, *op.operands)]
    if not isinstance(op.effect, Moves) or len(op.results) != 1 or shaped[:2] != [True, True] or any(shaped[2:]):
        return False
    return dtype_of(op.results[0].type) == dtype_of(op.operands[0].type)


def _indices(plan: Plan, loop: int) -> Array:
    if plan.sizes[loop] > KEPT_ELEMENTS:
        raise DeclinedError
    shape = [-1 if other == loop else 1 for other in plan.steps + plan.lanes]
    return compact(np.arange(plan.sizes[loop]).reshape(shape))


def _lanes(operand: Any, view: Any) -> Any:
    if type(operand) is Shadowed:
        raise DeclinedError
    return moved(operand, view) if varies(operand) else compact(view(operand))


def _is_better_plain(nest: Nest, operands: Sequence[Any]) -> bool:
    """Over many lanes nothing is gained on floats, and the plain kernel has larger tables for one narrow integer."""
    dtypes = [dtype_of(value.type) for value, x in zip(nest.op.operands[: nest.inputs], operands) if varies(x)]
    if len(nest.op.body.operations) == 1:
        return False
    keyed = len(dtypes) == 1 and dtypes[0].itemsize <= 2 and not any(index_operations(nest.op.body))
    return keyed or any(dtype.kind not in "bi" for dtype in dtypes)


def _framed(shape: tuple[int, ...], inside: Any, source: Array, border: Array) -> Array:
    whole = np.empty(shape, border.dtype)
    whole[...] = border
    whole[inside] = source
    return whole


_RULES = {"scf.if": Stager._branch, "tensor.dim": Stager._size, "tensor.pad": Stager._padded}
