"""Judges whether a compiled function refines its source on given inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tosaref.accuracy.enclosure import Enclosure, MaybeUndefinedError
from tosaref.accuracy.lowered_bounds import is_exact
from tosaref.accuracy.ranges import Range
from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.accuracy.zero_signs import opposite_zeros
from tosaref.compare.behaviour import Behaviour
from tosaref.compare.dead_values import DEAD_RESULTS
from tosaref.compare.disputes import doubt_of_disputes
from tosaref.compare.index_overflow import is_assumed_away
from tosaref.compare.inquiry import Inquiry
from tosaref.compare.nan_bits import doubt_of_nan
from tosaref.compare.observed import where_defined
from tosaref.compare.outputs import (
    Criteria,
    Judgement,
    Output,
    by_enclosure,
    by_signs,
    excess,
    named_inputs,
    producer,
    restated,
    tightened,
    without_rules,
)
from tosaref.compare.signatures import Correspondence
from tosaref.compare.surroundings import Surroundings
from tosaref.files import Function
from tosaref.ir import (
    Array,
    Cause,
    Error,
    Finding,
    FloatType,
    IllegalError,
    InconclusiveError,
    UnpredictableError,
    storage_of,
)
from tosaref.report import STATUS, WRONG
from tosaref.runtime import Machine, MemRef, Shadowed
from tosaref.runtime.budget import BudgetError
from tosaref.runtime.races import UNWATCHED
from tosaref.runtime.values import data_of

_STEPS_FOR_WORLDS = 30_000
"""A long run is judged in fewer worlds."""


def compiled_finding(error: Error) -> Finding:
    """An error that is the compiler's doing."""
    kinds = {IllegalError: "invalid-ir", UnpredictableError: "undefined-behavior"}
    return Finding.of(error, kinds.get(type(error)))


def _exactly(outputs: Sequence[Output], wrongs: Sequence[Array], inputs: dict[str, Array]) -> Judgement:
    judgement = Judgement()
    for output, wrong in zip(outputs, wrongs):
        if wrong.any():
            judgement.findings.append(excess(output, Range.of(output.expected), wrong, inputs, judgement.details))
    return judgement


def _merge(judgement: Judgement, earlier: Judgement) -> None:
    judgement.findings[:0] = earlier.findings
    judgement.notes += earlier.notes
    judgement.tight = min((each.tight for each in (judgement, earlier) if each.tight is not None), default=None)


class Pair:
    """A verified function and its verified compilation."""

    witnessed = True
    """Whether the compiled function's intermediate values can be seen."""

    def __init__(self, before: Function, after: Function, criteria: Criteria) -> None:
        self.before, self.after, self.criteria = before, after, criteria
        self.correspondence = Correspondence(before, after, criteria)
        self.surroundings = Surroundings(before, after)
        self._must_show = not criteria.any_outputs and len(before.output_types) > before.op.get(DEAD_RESULTS, 0)
        self.has_shown = self._must_show
        """Whether the source has outputs, or has shown anything on the inputs so far."""
        positions = self.correspondence.positions
        self.producers = [(producer(before, n), producer(after, position)) for n, position in enumerate(positions)]
        self.expected: Sequence[Array] = ()
        """The source's outputs on the latest inputs."""
        self._recorder: Recorder | None = None
        """Made when outputs first differ, since recording costs time and memory."""

    @cached_property
    def enclosure(self) -> Enclosure:
        return Enclosure(self.before, self.criteria.precision)

    @cached_property
    def has_latitude(self) -> bool:
        """Whether a TOSA operator of the source may have more than one right result."""
        if self.criteria.precision and self.enclosure.floats:
            return True
        return any(
            op.get("rounding_mode", None) == "INEXACT_ROUND"
            or any(isinstance(storage_of(value.type), FloatType) for value in (*op.operands, *op.results))
            for op in self.before.reach.walk()
            if op.dialect == "tosa"
        )

    @cached_property
    def is_exact(self) -> bool:
        """Whether the source fixes every bit of its outputs, so that even the sign of a zero counts."""
        return not self.has_latitude and is_exact(self.before.reach)

    @cached_property
    def _behaviour(self) -> Behaviour:
        return Behaviour(self.correspondence, self.criteria, self.is_exact)

    def judge(self, inputs: Sequence[Array]) -> Judgement:
        """What is wrong, or cannot be told, on these inputs. The source's own errors are raised."""
        judgements: list[Judgement] = []
        refusals: list[Error] = []
        for tried, world in enumerate(self.surroundings.worlds(inputs)):
            if judgements and tried * self.before.machine.budget.spent > _STEPS_FOR_WORLDS:
                break
            self.before.world = self.after.world = world
            self.before.machine.disputes.met.clear()
            self.after.machine.disputes.met.clear()
            try:
                judgement = self._in_world(inputs)
            except (IllegalError, UnpredictableError, InconclusiveError) as error:
                refusals.append(error)
                if isinstance(error, BudgetError):
                    break
                continue
            judgement.notes += self.surroundings.notes
            if any(STATUS[finding.kind] == WRONG for finding in judgement.findings):
                doubt = self._doubt(inputs, judgement.findings)
                return Judgement([Finding.of(doubt)]) if doubt else judgement
            judgements.append(judgement)
        if not judgements:
            raise refusals[0]
        return min(judgements, key=lambda judgement: len(judgement.findings))

    def _doubt(self, inputs: Sequence[Array], findings: Sequence[Finding]) -> Error | None:
        """Why what looks like a fault may be none."""
        return (
            self.surroundings.doubt(inputs, self.is_exact)
            or self.correspondence.doubt()
            or doubt_of_disputes(self.before, self.after, inputs, findings, lambda: self._in_world(inputs).findings)
            or doubt_of_nan(self.before, inputs)
        )

    def source_outputs(self, inputs: Sequence[Array]) -> list[Any]:
        """The source's outputs, with any undefined elements. It is an error if it shows nothing else."""
        before, world = self.before, self.before.world
        steady = len(world.steady) if world else 0
        values = before.evaluate(inputs)
        if world and len(world.steady) > steady:
            return self.source_outputs(inputs)
        telling = before.machine.observations or any(
            type(value) is not MemRef and (not value.shadow.all() if type(value) is Shadowed else value.size)
            for value in values
        )
        self.has_shown |= bool(telling)
        excused = telling or not self._must_show
        return [x if excused and type(x) is Shadowed else before.defined(values, n) for n, x in enumerate(values)]

    def _in_world(self, inputs: Sequence[Array]) -> Judgement:
        expected = self.source_outputs(inputs)
        self.expected = list(map(np.asarray, map(data_of, expected)))
        steady = self.before.world.steady if self.before.world else set()
        known = len(steady)
        judgement = self._of_outputs(inputs, expected)
        if len(steady) > known:
            # The compiled function makes some calls in parallel, so the source must be given steady answers too.
            return self._in_world(inputs)
        if any(finding.error for finding in judgement.findings):
            return judgement
        if Shadowed in map(type, expected):
            judgement.notes.append("the source leaves some elements of its outputs undefined, so any value will do")
        machine = self._recorder.machine if self._recorder else self.after.machine
        try:
            _merge(judgement, self._behaviour.of_last_runs(inputs, machine))
            if not judgement.findings and self._behaviour.has_state(machine):
                self.has_shown = True
                arguments = self.correspondence.arguments(inputs, expected, self.after.machine)
                _merge(judgement, self._behaviour.of_state(inputs, arguments, machine))
        except Error as error:
            judgement.findings.append(self._failure(error, inputs))
        return judgement

    def _of_outputs(self, inputs: Sequence[Array], expected: Sequence[Any]) -> Judgement:
        try:
            outputs, finals = self.outputs(inputs, expected, self._recorder)
        except Error as error:
            return Judgement([self._failure(error, inputs)])
        if all(output.is_identical for output in outputs):
            return Judgement()
        if not (self.has_latitude or self.criteria.tolerant) and all(
            o.actual.shape == o.expected.shape for o in outputs
        ):
            wrongs = self._wrong_bits(inputs, outputs)
            if self.is_exact or any(wrong.any() for wrong in wrongs):
                return _exactly(outputs, wrongs, named_inputs(self.before, inputs))
        signed = self.has_latitude and not (self.criteria.tolerant or self.criteria.precision)
        if signed and (signs := by_signs(self.before, inputs, outputs)):
            return signs
        if plain := without_rules(outputs, named_inputs(self.before, inputs), self.criteria):
            return plain
        if not (self.has_latitude and self.witnessed):
            return by_enclosure(self.enclosure, inputs, outputs)
        if not self._recorder:
            self._recorder = Recorder(self.after)
            outputs, finals = self.outputs(inputs, expected, self._recorder)
        try:
            return Inquiry(self.enclosure, self._recorder, inputs, outputs, finals).judgement()
        finally:
            self._recorder.clear()

    def _wrong_bits(self, inputs: Sequence[Array], outputs: Sequence[Output]) -> list[Array]:
        """Every difference from an exact source. From another, the zeros that differ in a sign which it fixes."""
        zeros = [opposite_zeros(output.expected, output.actual) for output in outputs]
        if self.is_exact:
            return [output.differs | other for output, other in zip(outputs, zeros)]
        try:
            ranges = self.enclosure.run(inputs) if any(other.any() for other in zeros) else []
        except InconclusiveError:
            return []
        return [other & ~permitted.uncertain for other, permitted in zip(zeros, ranges)]

    def outputs(
        self, inputs: Sequence[Array], expected: Sequence[Array], recorder: Recorder | None
    ) -> tuple[list[Output], list[Witness | None]]:
        """The compiled function's outputs, and their witnesses if it is being recorded."""
        before, after, correspondence = self.before, self.after, self.correspondence
        machine: Machine = recorder.machine if recorder else after.machine
        if recorder:
            recorder.clear()
        values = after.evaluate(correspondence.arguments(inputs, expected, machine), machine, read=False)
        values = correspondence.aligned(values, expected, machine)
        outputs = []
        for n, position in enumerate(correspondence.positions):
            wanted = expected[n]
            if type(wanted) is Shadowed:
                wanted, actual = self._where_defined(wanted, values[position], position, machine)
            else:
                actual = after.defined(values, position, machine)
            actual = correspondence.as_source_output(actual, n)
            actual = tightened(actual, wanted, self.producers[n][0])
            outputs.append(Output(before.output_names[n], before.output_types[n], wanted, actual, *self.producers[n]))
        outputs = restated(outputs)
        return outputs, [recorder.of(values[position]) if recorder else None for position in correspondence.positions]

    def _where_defined(self, expected: Shadowed, actual: Any, position: int, machine: Machine) -> tuple[Array, Array]:
        try:
            actual = actual.read() if type(actual) is MemRef else actual
            return where_defined(expected, actual, self.after.output_names[position], machine)
        except Error as error:
            raise error.at(self.after.op.regions[0][-1].operations[-1]) from None

    def _failure(self, error: Error, inputs: Sequence[Array]) -> Finding:
        """Undefined behaviour is no fault if permitted rounding could have left the source undefined too."""
        finding = compiled_finding(error)
        if is_assumed_away(error, self.before, inputs):
            detail = f"{finding.detail}, but affine arithmetic assumes that no index overflows"
            return replace(finding, kind="inconclusive", detail=detail)
        if error.cause is Cause.RACE and (op := self.before.machine.state.get(UNWATCHED)):
            raise UnpredictableError("its parallel iterations share an element", cause=Cause.RACE).at(op)
        if isinstance(error, UnpredictableError) and not self.is_exact:
            try:
                self.enclosure.run(inputs)
            except MaybeUndefinedError as doubt:
                return replace(finding, kind="inconclusive", detail=f"{finding.detail}, but {doubt.message}")
            except InconclusiveError:
                pass
        return finding
