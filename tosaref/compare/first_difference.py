"""Names the first operator of a source whose value its compilation gets wrong. It never decides a verdict.

The suspects are the operators on the way back from a wrong output, as far as values that the compiled function has too.
One may only lack a counterpart, so it is blamed only if the source, given a compiled value in its place, goes on as the
compiled function does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from tosaref.accuracy.alignment import Flow, apart, distance, equals_of, is_uniform, layouts, lineage_of
from tosaref.accuracy.witnesses import Witness
from tosaref.compare.refinement import Pair
from tosaref.ir import Array, Cause, Error, Finding, Operation, is_float
from tosaref.ir.deviations import Deviation
from tosaref.ir.parts import part_type
from tosaref.report.differences import count_text, element_table
from tosaref.report.verdicts import STATUS, WRONG

_SLACKS = (64, 4, 0)
"""Roundings by which floats may differ and be the same value. The first that shows the output as wrong is used."""
_DEEPEST = 4
_MOST_REPLAYS, _MOST_CANDIDATES, _TRIED_CANDIDATES, _MOST_NAMED = 24, 12, 3, 6


def first_difference(pair: Pair, inputs: Sequence[Array]) -> Finding | None:
    """The finding's `source` is the operator, and its `op` the counterpart. None if nothing is known to be wrong."""
    try:
        wrong = [finding for finding in pair.judge(inputs).findings if STATUS[finding.kind] == WRONG]
        return located(pair, inputs, wrong[0]) if wrong else None
    except Error:
        return None


def located(pair: Pair, inputs: Sequence[Array], finding: Finding) -> Finding:
    """The cause of what the pair's judge found on these inputs, or else the finding itself."""
    names, operations = pair.before.output_names, (*pair.before.reach.walk(), *pair.after.reach.walk())
    if any(part_type(value.type) for op in operations for value in (*op.operands, *op.results)):
        return finding  # Witnesses are matched as plain numbers.
    with np.errstate(all="ignore"):
        if finding.kind == "undefined-behavior":
            return _Locator(pair, inputs).undefined(finding)
        if finding.kind == "mismatch" and finding.output in names:
            return _Locator(pair, inputs).mismatch(names.index(finding.output)) or finding
    return finding


class _Locator:
    def __init__(self, pair: Pair, inputs: Sequence[Array]) -> None:
        self.inputs, self.slack = inputs, _SLACKS[0]
        self.source, self.compiled = Flow(pair.before), Flow(pair.after)
        self.results = self.source.run(inputs)
        self._matches: dict[Witness, list[Witness]] = {}
        arguments = pair.correspondence.arguments(inputs, pair.source_outputs(inputs), self.compiled.machine)
        try:
            finals = self.compiled.run(arguments)
            self.finals = [finals[position] for position in pair.correspondence.positions]
        except Error:
            self.finals = []

    def matches(self, witness: Witness) -> list[Witness]:
        """The compiled witnesses that show this value to be right."""
        if witness not in self._matches:
            found = equals_of(witness, self.compiled, self.slack)
            if found and self._is_computed(witness) and is_uniform(np.asarray(witness.values)):
                # A tensor of one value equals an unrelated constant or fill all too easily.
                varying = sum(argument.bit for argument in self.compiled.arguments)
                if witness.lineage & sum(argument.bit for argument in self.source.arguments):
                    found = [other for other in found if other.lineage & varying]
            self._matches[witness] = found
        return self._matches[witness]

    def _counterpart(self, witness: Witness, depth: int = _DEEPEST) -> Witness | None:
        """Its first match. One that comes no later than an operand's counterpart is a coincidence."""
        found = self.matches(witness)
        if found and depth and not _is_view(witness.op):
            earlier = [self._counterpart(parent, depth - 1) for parent in self.source.parents.get(witness, ())]
            past = lineage_of([other for other in earlier if other])
            found = [other for other in found if not other.bit & past]
        return min(found, key=lambda other: other.bit, default=None)

    def _is_computed(self, witness: Witness) -> bool:
        return witness.values is not None and bool(self.source.parents.get(witness))

    def _unmatched_behind(self, last: Witness) -> tuple[list[Witness], list[Witness]]:
        """What leads to `last` with no right value on the way, and the right values where that starts."""
        seen, basis, pending = {last}, list[Witness](), [last]
        while pending:
            for parent in self.source.parents.get(pending.pop(), ()):
                if parent not in seen:
                    seen.add(parent)
                    (basis if self._counterpart(parent) else pending).append(parent)
        return sorted(seen.difference(basis), key=lambda witness: witness.bit), basis

    def mismatch(self, position: int) -> Finding | None:
        result, final = self.results[position], self.finals[position] if self.finals else None
        if not result or not final or result.values is None or final.values is None or result in self.source.arguments:
            return None
        if result.values.shape != final.values.shape:
            return None
        actual = next(layouts(final.values, result.values))
        self.slack = next((slack for slack in _SLACKS if apart(result.values, actual, slack).any()), 0)
        suspects = [w for w in self._unmatched_behind(result)[0] if w.values is not None and w.values.size]
        trials = ((w, *each) for w in suspects if w is not result for each in self._candidates(w, final))
        for suspect, witness, values in islice(trials, _MOST_REPLAYS):
            replay = Flow(self.source.function, {suspect.bit: values})
            try:
                output = replay.run(self.inputs)[position]
            except Error:
                continue
            if output and output.values is not None and output.values.shape == actual.shape:
                later = [w for w in replay.witnesses if w.lineage & suspect.bit and w.bit != suspect.bit]
                explained = not apart(output.values, actual, self.slack).any()
                if explained or self._goes_on_with(witness, later):
                    return self._finding(suspect, witness, values, self._absorbed(witness, later))
        return self._finding(result, self._maker(final), actual, [])

    def _candidates(self, suspect: Witness, final: Witness) -> list[tuple[Witness, Array]]:
        """What may stand for a suspect, likeliest first. An operand may, if the operator was dropped."""
        expected = np.asarray(suspect.values)
        needed = [sum(match.bit for match in self.matches(w)) for w in self._unmatched_behind(suspect)[1]]
        alike = [
            witness
            for witness in self.compiled.sized(expected.size, is_float(expected))
            if witness.bit & final.lineage and np.asarray(witness.values).itemsize == expected.itemsize
        ]
        if not self._is_computed(suspect):
            alike = [w for w in alike if w.op.name == suspect.op.name or np.asarray(w.values).shape == expected.shape]
            alike = [w for w in alike if not self.compiled.parents.get(w) and w not in self.compiled.arguments]
            alike = [w for w in alike if not equals_of(w, self.source, 0)]
        alike.sort(key=lambda w: (not _has_origin(w.op, suspect.op), -sum(bool(w.lineage & bits) for bits in needed)))
        found: dict[bytes, tuple[Witness, Array]] = {}
        for witness in alike[:_MOST_CANDIDATES]:
            values = min(layouts(np.asarray(witness.values), expected), key=lambda each: distance(expected, each))
            if apart(expected, values, self.slack).any():
                found.setdefault(values.tobytes(), (witness, values.astype(expected.dtype)))
        nearest = sorted(found.values(), key=lambda each: distance(expected, each[1]))[:_TRIED_CANDIDATES]
        # A wrong value need not be near the right one, so also try the first that the source does not have.
        strange = islice((each for each in found.values() if not equals_of(each[0], self.source, self.slack)), 1)
        return [*nearest, *(each for each in strange if all(each is not other for other in nearest))]

    def _goes_on_with(self, witness: Witness, later: Sequence[Witness]) -> bool:
        """Whether a replay gave a new value that the compiled function computes from this witness."""
        copies = equals_of(witness, self.compiled, self.slack)
        for value in later[:_MOST_CANDIDATES]:
            if value.values is not None and value.values.size and not is_uniform(value.values):
                found = equals_of(value, self.compiled, self.slack)
                follows = any(other.lineage & witness.bit and other not in copies for other in found)
                if follows and not equals_of(value, self.source, self.slack) and self._is_news(value, witness):
                    return True
        return False

    @staticmethod
    def _is_news(value: Witness, witness: Witness) -> bool:
        """Moving elements about fits any tensor, so it shows nothing."""
        new, old = (np.unique(np.asarray(w.values).astype(np.float64)) for w in (value, witness))
        return not np.array_equal(new, old)

    def _absorbed(self, witness: Witness, later: Sequence[Witness]) -> list[Witness]:
        """The next operators, if they leave the witness as it is and so may be part of what computed it."""
        copies = equals_of(witness, self.compiled, 0)
        if any(w is not witness and w.lineage & witness.bit and not _is_view(w.op) for w in copies):
            return []
        return [w for w in later[:_MOST_NAMED] if witness in equals_of(w, self.compiled, 0)]

    def _maker(self, witness: Witness) -> Witness:
        """The witness that this one is only a view of."""
        while _is_view(witness.op) and (parents := self.compiled.parents.get(witness)):
            if parents[0] not in equals_of(witness, self.compiled, 0) or equals_of(parents[0], self.source, 0):
                break
            witness = parents[0]
        return witness

    def _finding(self, suspect: Witness, witness: Witness, actual: Array, absorbed: list[Witness]) -> Finding:
        expected = np.asarray(suspect.values)
        wrong = apart(expected, actual, self.slack)
        wrong = wrong if wrong.any() else np.signbit(expected) != np.signbit(actual)
        name = next((value.name for value in suspect.op.results), "the buffer")
        message = f"the first wrong value is {name}, which differs in {count_text(wrong)}"
        if witness in self.compiled.arguments:
            message += f"; the argument {self.compiled.arguments[witness]} stands in its place"
        elif not witness.op.operands and suspect.op.operands:
            message += "; a constant stands in its place"
        group = [w for w in self._unmatched_behind(suspect)[0] if w is not suspect and self._is_computed(w)]
        group = [w for w in group if not self.matches(w)]
        others = tuple({w.op: None for w in (*group, *absorbed) if not _is_view(w.op)})
        operands = enumerate(self.source.parents.get(suspect, ()))
        shown = {f"operand {n}": w.values for n, w in operands if w.values is not None and suspect.op.dialect == "tosa"}
        evidence = element_table(wrong, shown, {"expected": expected, "actual": actual})
        deviation = Deviation(f"{name}, the first wrong value", expected, actual, np.asarray(wrong), inputs=shown)
        place = witness.op.spelled, witness.op.location
        return Finding(
            "mismatch", message, *place, suspect.op, evidence, deviation, cause=Cause.VALUES, suspects=others
        )

    def undefined(self, finding: Finding) -> Finding:
        """The finding, with the source operator that the failing operation was computing."""
        failed = self.compiled.failed or next(self._poisoners(), None)
        if not failed:
            return finding
        right = 0
        for witness in self.source.witnesses:
            right |= witness.lineage if self.matches(witness) else 0
        missing = [w for w in self.source.witnesses if self._is_computed(w) and not w.bit & right]

        def fit(witness: Witness) -> tuple[bool, int]:
            fed = (any(m.bit & failed.lineage for m in self.matches(w)) for w in self.source.parents[witness])
            return _has_origin(failed.op, witness.op), any(fed)

        if not missing:
            return finding
        place = finding if self.compiled.failed else replace(finding, op=failed.op.spelled, location=failed.op.location)
        return replace(place, source=max(missing, key=fit).op)

    def _poisoners(self) -> Iterator[Witness]:
        """The computed witnesses from which undefined elements reach an output, earliest first."""
        pending = [final for final in self.finals if final and final.values is None]
        seen = set(pending)
        while pending:
            fresh = {w for w in self.compiled.parents.get(pending.pop(), ()) if w.values is None} - seen
            seen |= fresh
            pending += fresh
        computed = (w for w in seen if any(np.asarray(p.values).ndim for p in self.compiled.parents.get(w, ())))
        return iter(sorted(computed, key=lambda witness: witness.bit))


def _is_view(op: Operation) -> bool:
    return op.name.endswith(("reshape", "_shape", "tensor.cast", "identity", "conversion_cast"))


def _has_origin(op: Operation, source: Operation) -> bool:
    """Whether the `loc(...)` of an operation is that of the source operator, or points at it."""
    if not op.origin or op.origin == "unknown":
        return False
    if source.origin:
        return source.origin in op.origin
    return bool(source.location and f'":{source.location.line}:' in op.origin)
