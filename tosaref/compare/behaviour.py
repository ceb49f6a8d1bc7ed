"""Judges what a compiled function shows besides its outputs: prints, calls to the outside, and state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tosaref.accuracy.ranges import Range
from tosaref.accuracy.zero_signs import opposite_zeros
from tosaref.compare.later_calls import Calls
from tosaref.compare.observed import ObservedEnclosure, Sequences, Shown
from tosaref.compare.outputs import Criteria, Judgement, by_enclosure, excess, named_inputs, without_rules
from tosaref.compare.signatures import Correspondence
from tosaref.files.state import keeps_state, public_globals
from tosaref.ir import Array, IllegalError, InconclusiveError, UnpredictableError
from tosaref.runtime import Machine


class Behaviour:
    """`exact` is whether the source fixes every bit."""

    def __init__(self, correspondence: Correspondence, criteria: Criteria, exact: bool) -> None:
        self.before, self.after = correspondence.before, correspondence.after
        self.criteria, self.exact = criteria, exact
        self._second_calls = (True, False) if correspondence.is_direct else (False,)
        self._old = Calls(self.before, self.before, range(len(correspondence.positions)))
        self._new = Calls(self.after, self.before, correspondence.positions)

    @cached_property
    def _enclosure(self) -> ObservedEnclosure:
        return ObservedEnclosure(self.before, self.criteria.precision)

    def of_last_runs(self, inputs: Sequence[Array], machine: Machine) -> Judgement:
        """`machine` has run the compiled function. Its faults are raised."""
        old, new = self.before.machine.observations, machine.observations
        return self._judge(Sequences(old, new, machine), inputs, self._old) if old or new else Judgement()

    def has_state(self, machine: Machine) -> bool:
        return keeps_state(self.before.machine) or keeps_state(machine)

    def of_state(self, inputs: Sequence[Array], arguments: Sequence[Any], machine: Machine) -> Judgement:
        """A private global may change its form, so a second call shows it, if the source is defined on one."""
        public = public_globals(self.before.machine, machine)
        for twice in self._second_calls:
            calls = replace(self._old, public=public, twice=twice)
            try:
                old = calls.observations(inputs, self.before.machine)
            except (IllegalError, UnpredictableError, InconclusiveError):
                continue
            new = replace(self._new, public=public, twice=twice).observations(arguments, self.after.machine)
            return self._judge(Sequences(old, new, self.after.machine), inputs, calls)
        return Judgement()

    def _judge(self, sequences: Sequences, inputs: Sequence[Array], calls: Calls) -> Judgement:
        if sequences.same:
            return Judgement()
        if not sequences.unordered:
            return self._paired(sequences, sequences.in_order(), inputs, calls)
        judgement = self._paired(sequences, sequences.without_order(), inputs, calls)
        if judgement.findings and len(sequences.old) == len(sequences.new):
            try:
                if not (plain := self._paired(sequences, sequences.in_order(), inputs, calls)).findings:
                    return plain
            except UnpredictableError:
                pass
            if sequences.ambiguous:
                raise InconclusiveError("a parallel loop shows undefined values, so its observations cannot be paired")
        return judgement

    def _paired(
        self, sequences: Sequences, pairs: Sequence[tuple[int, int]], inputs: Sequence[Array], calls: Calls
    ) -> Judgement:
        """The judgement of the first observation that is wrong."""
        shown, parting = sequences.differences(pairs)
        judgement = self._values(shown, inputs, calls)
        wrong = [finding for finding in judgement.findings if finding.kind == "mismatch"]
        if not wrong and not parting:
            return replace(judgement, findings=judgement.findings[:1])
        if reordering := sequences.reordering(pairs):
            return Judgement([reordering])
        if wrong:
            return Judgement(wrong[:1])
        if not self.exact:
            # Raises if rounding may have decided a branch.
            self._enclosure.calls, self._enclosure.chosen = calls, []
            self._enclosure.run(inputs)
        return Judgement([parting] if parting else [])

    def _values(self, shown: Sequence[Shown], inputs: Sequence[Array], calls: Calls) -> Judgement:
        named = named_inputs(self.before, inputs)
        if self.exact and not self.criteria.tolerant:
            for output in (each.output for each in shown):
                if output.actual.shape != output.expected.shape:
                    return without_rules([output], named, self.criteria) or Judgement()
                if (wrong := output.differs | opposite_zeros(output.expected, output.actual)).any():
                    return Judgement([excess(output, Range.of(output.expected), wrong, named, {})])
            return Judgement()
        outputs = [each.output for each in shown]
        if plain := without_rules(outputs, named, self.criteria):
            return plain
        self._enclosure.calls, self._enclosure.chosen = calls, shown
        return by_enclosure(self._enclosure, inputs, outputs)
