"""Runs a function on ranges, which gives every output that a sequence of permitted operators could give."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from tosaref.accuracy.lowered_bounds import BoundingMachine
from tosaref.accuracy.precisions import PRECISIONS, held_in
from tosaref.accuracy.propagation import Step
from tosaref.accuracy.radii import as_marks, as_range
from tosaref.accuracy.ranges import Range, flushed
from tosaref.dialects.tosa.context import evaluating
from tosaref.dialects.tosa.formats import Format
from tosaref.dialects.tosa.operator import Operator, operator_of
from tosaref.files import Function
from tosaref.ir import (
    Array,
    FloatType,
    IllegalError,
    InconclusiveError,
    Opaque,
    Operation,
    Type,
    UnpredictableError,
    dtype_of,
    storage_of,
)
from tosaref.ir.parts import in_parts, part_type
from tosaref.runtime import Kernel, Shadowed
from tosaref.runtime.values import without_poison

Review: TypeAlias = Callable[[Operation, Sequence[Any], list[Any]], list[Any]]
"""Sees a TOSA operation with its operands and results, and gives the results to go on with."""

_VAGUE_SHARE, _VAGUE_EPSILONS, _MOST_VAGUE_SHARE = 0.01, 64, 0.5


class MaybeUndefinedError(InconclusiveError):
    """Some permitted intermediate value would break a rule of the source."""


class Enclosure:
    def __init__(self, function: Function, precision: str | None = None) -> None:
        """`precision` names a type in which each operator may take, compute and give its floats."""
        self.function, self.precision = function, PRECISIONS[precision] if precision else None
        self.machine = BoundingMachine(function, self._observer)
        values = [*function.op.body.arguments, *(v for op in function.reach.walk() for v in op.results)]
        self.floats = sorted({t for value in values if isinstance(t := storage_of(value.type), FloatType)}, key=str)
        coarsest = max(
            (Format.of(dtype_of(type_)).limited_to(self.precision).epsilon for type_ in self.floats), default=0
        )
        self.vagueness = min(max(_VAGUE_SHARE, _VAGUE_EPSILONS * coarsest), _MOST_VAGUE_SHARE)
        self._has_tosa = any(op.dialect == "tosa" for op in function.reach.walk())
        self._flushing: Collection[Type] = ()
        self._review: Review | None = None

    @cached_property
    def is_needless(self) -> bool:
        """Whether the function computes with integers alone and rounds none freely, so that every range is a point."""
        ops = list(self.function.reach.walk())
        values = [*self.function.op.body.arguments, *(value for op in ops for value in op.results)]
        inexact = any(op.get("rounding_mode", None) == "INEXACT_ROUND" for op in ops)
        return not (self.floats or inexact or any(part_type(value.type) for value in values))

    def run(
        self, inputs: Sequence[Array], flushing: Collection[Type] = (), review: Review | None = None
    ) -> list[Range]:
        """The permitted outputs, for an implementation that flushes the subnormals of the types in `flushing`."""
        self._flushing, self._review = flushing, review
        try:
            outputs = self.typed_outputs(inputs)
        except (UnpredictableError, IllegalError) as error:
            message = f"permitted rounding may leave the source undefined here: {error.message}"
            raise MaybeUndefinedError(message, error.location, error.op) from None
        finally:
            self._review = None
        ranges = [Range.of(self._as_range(*_in_parts(without_poison(value), type_))) for value, type_ in outputs]
        return ranges if self._has_tosa else [replace(each, flushable=False) for each in ranges]

    def typed_outputs(self, inputs: Sequence[Array]) -> list[tuple[Any, Type]]:
        """The values to be enclosed."""
        return list(zip(self.function.evaluate(inputs, self.machine), self.function.output_types))

    def flushings(self) -> Iterator[Collection[Type]]:
        """Each choice of types whose subnormals an implementation may flush. It flushes all of a type's, or none."""
        if not self._has_tosa:
            return
        types = [type_ for type_ in self.floats if Format.of(dtype_of(type_)).may_flush]
        for count in range(len(types), 0, -1):
            yield from combinations(types, count)

    def _observer(self, op: Operation, kernel: Kernel) -> Kernel:
        if op.dialect == "func":
            return kernel
        if self.precision and op.dialect != "tosa" and any(storage_of(v.type) in self.floats for v in op.operands):
            raise InconclusiveError(f"--precision applies to TOSA's operators, and not to {op.spelled}").at(op)
        if op.dialect != "tosa" or isinstance(op.effect, Opaque) or (op.spec and op.spec.lanewise):
            return _converting(op, self.machine.bounded(op, kernel), Range, self._as_marks)
        return _converting(
            op, self._enclosing(op, kernel) if isinstance(op.spec, Operator) else kernel, Shadowed, self._as_range
        )

    def _as_marks(self, value: Range, type_: Type) -> Any:
        return as_marks(flushed(value, Format.of(dtype_of(type_))) if value.floating else value, type_)

    def _as_range(self, value: Any, type_: Type) -> Any:
        return as_range(value, type_, self.vagueness)

    def _enclosing(self, op: Operation, kernel: Kernel) -> Kernel:
        operator = operator_of(op)
        spec = self.function.settings.spec
        steps = [
            Step(op, kernel, position, self.vagueness, spec, self.precision) for position in range(len(op.results))
        ]
        types = [storage_of(value.type) for value in op.operands]

        def run(*values: Any) -> Any:
            operands = [held_in(value, type_, self.precision) for value, type_ in zip(values, types)]
            # Whatever the implementation does with its inputs, an operator may have flushed a subnormal result.
            for position, type_ in enumerate(types if not operator.moves else ()):
                if type_ in self._flushing or (type(values[position]) is Range and type_ in self.floats):
                    operands[position] = flushed(operands[position], Format.of(dtype_of(type_)))
            # The shape of a scalar is an empty operand, but no empty tensor.
            filled = operator.moves or all(np.prod(x.shape) for x in values)
            if (Range in map(type, operands) or operator.accuracy) and filled:
                with evaluating(self.machine, op):
                    results = [held_in(step(operands), step.type, self.precision) for step in steps]
            else:
                results = [kernel(*operands)] if len(steps) == 1 else list(kernel(*operands))
            if self._review:
                results = self._review(op, values, results)
            return results[0] if len(steps) == 1 else results

        return run


def _in_parts(value: Any, type_: Type) -> tuple[Any, Type]:
    if not (part := part_type(type_)):
        return value, type_
    if type(value) is not Shadowed:
        return in_parts(np.asarray(value)), part
    data = in_parts(np.asarray(value.data))
    return Shadowed(data, np.broadcast_to(np.asarray(value.shadow)[..., None], data.shape)), part


def _converting(op: Operation, kernel: Kernel, foreign: type, convert: Callable[[Any, Type], Any]) -> Kernel:
    """TOSA operators take ranges and lowered ones take radii, so each converts what the other kind gave."""

    def run(*values: Any) -> Any:
        if foreign not in map(type, values):
            return kernel(*values)
        return kernel(*(convert(x, value.type) if type(x) is foreign else x for x, value in zip(values, op.operands)))

    return run
