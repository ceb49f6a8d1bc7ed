"""Judges differing outputs by the compiled function's intermediate values.

A chain that holds is proof of `ok`. One that breaks proves nothing by itself, since a witness may have been taken for
the counterpart of an operator by chance. So a mismatch needs evidence that a witness outside an operator's rule is
really what the compiled function went on with.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count, islice
from typing import Any

import numpy as np

from tosaref.accuracy.chains import Chain, Link, Plan, descends
from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.ranges import Range, widened
from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.compare.outputs import MOST_VAGUE, Judgement, Output, by_enclosure, excess, named_inputs, with_tightness
from tosaref.dialects.tosa.numerics import stored
from tosaref.dialects.tosa.operator import Operator
from tosaref.ir import Array, Error, InconclusiveError, Operation, dtype_of, storage_of
from tosaref.report.differences import unequal
from tosaref.runtime import Kernel

_MOST_TRIALS = 6
_CLOSER, _FEWEST_CLOSER, _MAJORITY = 4, 6, 8
"""One explanation beats another if it is 4 times closer in 6 or more elements, and 8 times as often as the reverse."""
_STREAK = 3


class Inquiry:
    """`finals` has the witness of each output, where there is one."""

    def __init__(
        self,
        enclosure: Enclosure,
        recorder: Recorder,
        inputs: Sequence[Array],
        outputs: Sequence[Output],
        finals: Sequence[Witness | None],
    ) -> None:
        self.enclosure, self.recorder, self.inputs = enclosure, recorder, inputs
        self.outputs, self.finals = outputs, finals

    def judgement(self) -> Judgement:
        try:
            with np.errstate(all="ignore"):
                judgement = self._by_witnesses()
        except InconclusiveError:
            judgement = self._by_eager_chain()
        return judgement or by_enclosure(self.enclosure, self.inputs, self.outputs)

    def _chain(self, plan: Plan) -> Chain:
        return Chain(self.enclosure, self.recorder, self.inputs, plan)

    def _by_witnesses(self) -> Judgement | None:
        chain = self._chain(Plan())
        passed = self._passed(chain)
        for link, witness, near in islice(self._suspects(chain, gross=not passed), _MOST_TRIALS):
            if judgement := self._convicted(chain, link, witness, near):
                return judgement
        return passed or self._wrong_output(chain) or self._by_eager_chain()

    def _by_eager_chain(self) -> Judgement | None:
        try:
            with np.errstate(all="ignore"):
                return self._passed(self._chain(Plan(cautious=False)))
        except InconclusiveError:
            return None

    def _passed(self, chain: Chain) -> Judgement | None:
        """The judgement of a chain that reaches the outputs and is nowhere too vague to mean it."""
        vague = chain.vaguest.vague if chain.vaguest else 0
        if vague > MOST_VAGUE or any(o.outside(permitted).any() for o, permitted in zip(self.outputs, chain.outputs)):
            return None
        judgement = with_tightness(self.outputs, chain.outputs, self.enclosure.vagueness, [])
        if judgement.findings:
            return None
        judgement.tight = min(1 - vague, judgement.tight or 0)
        return judgement

    def _suspects(self, chain: Chain, gross: bool) -> Iterator[tuple[Link, Witness, bool]]:
        """Witnesses that no operator accounts for and that an output depends on, in the order of the source."""
        matched = {w for link in chain.links.values() if link.vague <= MOST_VAGUE for w in link.matches}
        for link in chain.links.values():
            for witness, near in link.suspects:
                feeds = any(final and final.lineage & witness.bit for final in self.finals)
                if feeds and witness not in matched and (near or gross):
                    yield link, witness, near

    def _doubting(self, basis: frozenset[Link], gap: int, witness: Witness) -> Plan:
        """A plan without the witnesses that may not be the operands that `witness` was really computed from.

        A witness can be a near-final stage, such as a convolution before a tiny bias, whose last step was fused into
        the next operation. That is ruled out only if a single operation leads from it to `witness`.
        """
        direct = gap <= 1 and self.recorder.work_between(sum({link.bits for link in basis}), witness) <= 1
        if direct:
            return Plan()
        doubted = reduce(int.__or__, (link.bits for link in basis), 0)
        return Plan(banned={link.number for link in basis}, distrusted=self.recorder.with_copies(doubted))

    def _convicted(self, chain: Chain, link: Link, witness: Witness, near: bool) -> Judgement | None:
        plan = replace(self._doubting(link.basis, link.gap, witness), at=link.number, adopted=witness)
        try:
            accused = self._chain(plan)
            permitted = accused.links[link.number].permitted if link.number in accused.links else None
            if not permitted or not descends(witness, accused.links[link.number].basis):
                return None
            values = witness.shaped(permitted.shape)
            wrong = ~permitted.accepts(values, link.type)
            if not wrong.any() or _is_rearranged(values, permitted):
                return None
            used = self._explains_consumers(accused, self._chain(replace(plan, repaired=True)), witness)
        except InconclusiveError:
            return None
        if not (used or (near and _leads_streak(chain, link, witness))) or not (near or self._is_far_off()):
            return None
        if not self._shows_in_outputs(link, values, np.where(wrong, permitted.centre, values), near):
            return None
        name = next(value.name for value in link.op.results if value.type == link.type)
        expected, actual = stored(permitted.centre, storage_of(link.type)), np.asarray(witness.values)
        output = Output(
            f"the counterpart of {name}", link.type, expected, actual.reshape(wrong.shape), link.op, witness.op
        )
        judgement = Judgement()
        finding = excess(output, permitted, wrong, {}, judgement.details)
        # The arguments may be far from this operator, so they are shown only if they make a pattern.
        inputs = named_inputs(self.enclosure.function, self.inputs)
        deviation = finding.deviation and replace(finding.deviation, inputs=inputs)
        judgement.findings.append(replace(finding, deviation=deviation))
        return judgement

    def _explains_consumers(self, accused: Chain, repaired: Chain, witness: Witness) -> bool:
        """Whether what follows in the compiled function fits the witness as it is, and not with its faults mended."""
        trials = [
            (link.matches[0].shaped(link.permitted.shape), link.type, link.permitted, other.permitted)
            for number, link in accused.links.items()
            if link.permitted and link.matches and link.gap and number != accused.plan.at
            if self._is_computed_from(witness, link) and (other := repaired.links.get(number)) and other.permitted
        ]
        for output, final, first, second in zip(self.outputs, self.finals, accused.outputs, repaired.outputs):
            if final and final.lineage & witness.bit and any(link.number == accused.plan.at for link in first.basis):
                trials.append((widened(output.actual), output.type, first, second))
        for values, type_, first, second in trials:
            fits = first.accepts(values, type_)
            if fits.all() and not second.accepts(values, type_).all():
                return True
            if fits.all() and first.floating:
                errors = np.abs(values - first.centre), np.abs(values - second.centre)
                better, worse = (np.count_nonzero(_CLOSER * a < b) for a, b in (errors, errors[::-1]))
                if better >= max(_FEWEST_CLOSER, _MAJORITY * worse):
                    return True
        return False

    def _is_computed_from(self, witness: Witness, link: Link) -> bool:
        """Whether the link's match is more than a copy of the witness, which suits a `floor` of whole numbers too."""
        match = link.matches[0]
        if match is witness or not match.lineage & witness.bit:
            return False
        before, after = (np.asarray(each.values).dtype for each in (witness, match))
        return before != after == dtype_of(link.type) or self.recorder.work_between(witness.bit, match) > 0

    def _is_far_off(self) -> bool:
        """Whether some output differs by more than a rearranged but correct computation is likely to."""
        for output in self.outputs:
            expected = Range.of(output.expected)
            reach = self.enclosure.vagueness / 16 * expected.scale if expected.floating else 0
            if (output.differs & ~(np.abs(widened(output.actual) - expected.centre.astype(np.float64)) <= reach)).any():
                return True
        return False

    def _shows_in_outputs(self, link: Link, faulty: Array, mended: Array, near: bool) -> bool:
        """Whether the source's outputs depend on which of these it has at this link, and the compiled ones agree.

        A small fault can drown in later rounding, so it is enough that the outputs do not side with `mended`.
        """

        def outputs_with(values: Array) -> list[Array]:
            numbers = count()

            def observer(op: Operation, kernel: Kernel) -> Kernel:
                def run(*operands: Any) -> Any:
                    results = [kernel(*operands)] if len(op.results) == 1 else kernel(*operands)
                    results = [
                        values.astype(dtype_of(link.type)) if next(numbers) == link.number else r for r in results
                    ]
                    return results[0] if len(results) == 1 else results

                return run if isinstance(op.spec, Operator) else kernel

            machine = self.enclosure.function.watched(observer)
            machine.notes = {}
            return self.enclosure.function.run(self.inputs, machine)

        try:
            runs = list(zip(self.outputs, outputs_with(faulty), outputs_with(mended)))
        except Error:
            return near
        errors = [(_distance(output.actual, a), _distance(output.actual, b)) for output, a, b in runs]
        for_faulty = sum(np.count_nonzero(_CLOSER * a < b) for a, b in errors)
        for_mended = sum(np.count_nonzero(_CLOSER * b < a) for a, b in errors)
        if not near:
            return bool(for_faulty > for_mended)
        return any(unequal(a, b).any() for _, a, b in runs) and for_mended <= _CLOSER * for_faulty

    def _wrong_output(self, chain: Chain) -> Judgement | None:
        """An output is the counterpart of the source's for certain, so it needs no consumer to show that."""
        for position, (output, final) in enumerate(zip(self.outputs, self.finals)):
            permitted = chain.outputs[position]
            if final and output.outside(permitted).any():
                if (plan := self._doubting(permitted.basis, permitted.gap, final)).banned:
                    permitted = self._chain(plan).outputs[position]
                if descends(final, permitted.basis) and permitted.basis and (wrong := output.outside(permitted)).any():
                    judgement, inputs = Judgement(), named_inputs(self.enclosure.function, self.inputs)
                    judgement.findings.append(excess(output, permitted, wrong, inputs, judgement.details))
                    return judgement
        return None


def _distance(first: Array, second: Array) -> Array:
    """Infinite from a NaN to anything else."""
    difference = np.abs(widened(first).astype(np.float64) - widened(second))
    return np.where(unequal(first, second), np.where(np.isnan(difference), np.inf, difference), 0)


def _is_rearranged(values: Array, permitted: Range) -> bool:
    """Whether these could be the permitted values in another order, as after a transpose has been moved."""
    ordered, low, high = (np.sort(array, axis=None) for array in (values, permitted.low, permitted.high))
    return bool((((ordered >= low) & (ordered <= high)) | (np.isnan(ordered) & permitted.nan.any())).all())


def _leads_streak(chain: Chain, link: Link, witness: Witness) -> bool:
    """Whether the next operators too are each nearly matched, so that no consumer could be: all lack precision."""
    length = 1
    for later in (each for each in chain.links.values() if each.number > link.number):
        if any(match.lineage & witness.bit for match in later.matches):
            return False
        following = (
            w for w, near in later.suspects if near and w.work and w is not witness and w.lineage & witness.bit
        )
        if (successor := next(following, None)) and (length := length + 1) == _STREAK:
            return True
        witness = successor or witness
    return False
