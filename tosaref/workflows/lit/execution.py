"""The driver for a failed comparison: its inputs, held to what the source permits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosaref.compare.comparison import Comparison
from tosaref.compare.refinement import Pair
from tosaref.dialects.common.printout import UNDEFINED, printout
from tosaref.files import Function
from tosaref.ir import (
    Array,
    Error,
    FunctionType,
    InconclusiveError,
    IntegerType,
    ShapedType,
    TensorType,
    Type,
    UnsupportedError,
    dtype_of,
    element_of,
    is_float,
    static_shape,
)
from tosaref.runtime import Shadowed
from tosaref.runtime.values import data_of
from tosaref.workflows import bounds
from tosaref.workflows.bounds import Expected
from tosaref.workflows.lit.commands import OLDEST
from tosaref.workflows.lit.driver import Call, Driver, Wanted, expect_computable

_LOWERED = re.compile(
    r"(affine|arith|bufferization|builtin|cf|complex|func|index|linalg|llvm|math|memref|ml_program|scf|tensor|tosa|ub"
    r"|vector)\."
)
_SCALABLE = re.compile(r"vscale|\[\d+\]x")
_UNSTEADY = re.compile(rf"{re.escape(UNDEFINED)}|nan|base@|\n\s*\n|^\s*\n|CHECK|[^\n]\Z")
"""Printed text that varies from run to run, or that lines for FileCheck cannot hold."""


class Execution:
    """It and its methods raise an `Error` that says why, if the call cannot be made."""

    def __init__(self, comparison: Comparison, release: int) -> None:
        if release < OLDEST:
            raise UnsupportedError(f"the lowering to LLVM is written for release {OLDEST} and later")
        self._pair = pair = _runnable(comparison)
        self._inputs = pair.before.inputs(comparison.inputs or [])
        self._outputs = pair.source_outputs(self._inputs)
        printed, ordered = printout(pair.before.machine), all(o.ordered for o in pair.before.machine.observations)
        self._printed = printed if pair.is_exact and ordered and not _UNSTEADY.search(printed) else ""
        values = [np.asarray(data_of(value)) for value in self._outputs]
        self._wanted = [
            Wanted(f"output {n}", n, expected, np.asarray(output.shadow) != 0 if type(output) is Shadowed else None)
            for n, (output, expected) in enumerate(zip(self._outputs, self._permitted(values)))
        ]

    def _permitted(self, values: Sequence[Array]) -> list[Expected]:
        pair = self._pair
        if pair.criteria.tolerant:
            return bounds.by_tolerance(values, pair.criteria)
        try:
            permitted = bounds.by_the_rules(pair.enclosure, self._inputs, values)
        except InconclusiveError:
            permitted = bounds.unbounded(values, pair.before.output_types)
        return [bounds.exactly(each.value) if each.bounds is None else each for each in permitted]

    def of_source(self) -> Driver:
        """For the program before the passes."""
        return self._driver(self._pair.before, self._inputs, range(len(self._wanted)))

    def of_output(self) -> Driver:
        """For what the passes make of it, whose signature may be another."""
        after, correspondence = self._pair.after, self._pair.correspondence
        arguments = correspondence.arguments(self._inputs, self._outputs, after.machine)
        return self._driver(after, [np.asarray(data_of(x)) for x in arguments], correspondence.positions)

    def of_both(self) -> tuple[Call, list[Wanted]]:
        """One call that suits the program before and after the passes."""
        before, after = self._pair.before, self._pair.after
        if _signature(before) != _signature(after):
            raise UnsupportedError("the passes change the signature")
        return Call(before.name, _signature(before), self._inputs), self._wanted

    def _driver(self, function: Function, inputs: Sequence[Array], positions: Sequence[int]) -> Driver:
        for each in (self._pair.before, self._pair.after):
            _expect_lowerable(each)
        outputs = [
            replace(each, position=position, expected=_held_as(each.expected, function.output_types[position]))
            for each, position in zip(self._wanted, positions)
        ]
        return Driver(Call(function.name, _signature(function), inputs, function.placement, self._printed), outputs)

    def shows_fault(self) -> bool:
        """Whether the driver rejects what the faulty output gives."""
        with suppress(Error):
            outputs, _ = self._pair.outputs(self._inputs, self._outputs, None)
            if self._printed and self._pair.witnessed and printout(self._pair.after.machine) != self._printed:
                return True
            return not all(each.expected.permits(out.actual) for each, out in zip(self._wanted, outputs))
        return False


def _runnable(comparison: Comparison) -> Pair:
    pair, program = comparison.pair, comparison.before
    if comparison.report.verdict == "invalid-ir":
        raise UnsupportedError("it is not valid")
    if not pair or pair.correspondence.recodings:
        raise UnsupportedError("the passes change the signature")
    tensors = any(isinstance(t, TensorType) for t in (*pair.before.signature.inputs, *pair.before.signature.results))
    if not pair.witnessed and (tensors or f"func.func @{pair.before.name}(" not in (comparison.after or "")):
        raise UnsupportedError("it is in the LLVM dialect")
    if outside := [*pair.surroundings.old, *pair.surroundings.new]:
        raise UnsupportedError(f"there is nothing to call for {outside[0]}")
    if len(program.parts) > 1:
        raise UnsupportedError("it has several parts")
    if program.is_scalable(comparison.function or pair.before) or _SCALABLE.search(comparison.after or ""):
        raise UnsupportedError("it has scalable vectors")
    return pair


def _expect_lowerable(function: Function) -> None:
    if function.signature != function.op.get("function_type"):
        raise UnsupportedError("a test for lit cannot pass a memref of vectors")
    for op in function.reach.walk():
        if not _LOWERED.match(op.spelled):
            raise UnsupportedError(f"the test has no lowering of {op.spelled}")
        for value in op.results:
            expect_computable(element_of(value.type))


def _signature(function: Function) -> FunctionType:
    types = function.signature
    return FunctionType(tuple(map(_signless, types.inputs)), tuple(map(_signless, types.results)))


def _signless(type_: Type) -> Type:
    if isinstance(type_, ShapedType):
        return replace(type_, element=_signless(type_.element))
    return IntegerType(type_.width) if isinstance(type_, IntegerType) else type_


def _held_as(expected: Expected, type_: Type) -> Expected:
    value, dtype = expected.value, dtype_of(type_)
    if static_shape(type_) not in (None, value.shape):
        raise UnsupportedError("the passes change the shape of an output")
    if is_float(value) != is_float(np.zeros((), dtype)) or (expected.bounds and value.dtype.kind == "u"):
        raise UnsupportedError("the passes change the type of an output")
    with np.errstate(all="ignore"):
        return replace(expected, value=value.astype(dtype))
