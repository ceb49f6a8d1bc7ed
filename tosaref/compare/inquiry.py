"""Judges differing outputs by the compiled function's intermediate values.

A chain that holds is proof of `ok`. One that breaks proves nothing by itself, so a mismatch needs an `Accusation` that
holds, or a wrong output.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice

import numpy as np

from tosaref.accuracy.chains import Chain, Link, Plan, descends
from tosaref.accuracy.witnesses import Witness
from tosaref.compare.accusations import Accusation, Run
from tosaref.compare.outputs import MOST_VAGUE, Judgement, Output, by_enclosure, excess, named_inputs, with_tightness
from tosaref.dialects.tosa.numerics import stored
from tosaref.ir import InconclusiveError, storage_of

_MOST_TRIALS = 6


class Inquiry(Run):
    def judgement(self) -> Judgement:
        try:
            with np.errstate(all="ignore"):
                judgement = self._by_witnesses()
        except InconclusiveError:
            judgement = self._by_eager_chain()
        return judgement or by_enclosure(self.enclosure, self.inputs, self.outputs)

    def _by_witnesses(self) -> Judgement | None:
        chain = self.chain(Plan())
        passed = self._passed(chain)
        for link, witness, near in islice(self._suspects(chain, gross=not passed), _MOST_TRIALS):
            if judgement := self._convicted(chain, link, witness, near):
                return judgement
        return passed or self._wrong_output(chain) or self._by_eager_chain()

    def _by_eager_chain(self) -> Judgement | None:
        try:
            with np.errstate(all="ignore"):
                return self._passed(self.chain(Plan(cautious=False)))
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
        the next operation. That is ruled out only if a single operation leads from it to `witness`, or none where the
        source only moves elements.
        """
        direct = gap <= 1 and self.recorder.work_between(sum({link.bits for link in basis}), witness) <= gap
        if direct:
            return Plan()
        doubted = reduce(int.__or__, (link.bits for link in basis), 0)
        return Plan(banned={link.number for link in basis}, distrusted=self.recorder.with_copies(doubted))

    def _convicted(self, chain: Chain, link: Link, witness: Witness, near: bool) -> Judgement | None:
        plan = replace(self._doubting(link.basis, link.gap, witness), at=link.number, adopted=witness)
        try:
            accused = self.chain(plan)
            permitted = accused.links[link.number].permitted if link.number in accused.links else None
            if (
                not permitted
                or not (accusation := Accusation(self, chain, accused, link, witness, permitted, near)).holds()
            ):
                return None
        except InconclusiveError:
            return None
        wrong = accusation.wrong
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

    def _wrong_output(self, chain: Chain) -> Judgement | None:
        """An output is the counterpart of the source's for certain, so it needs no consumer to show that."""
        for position, (output, final) in enumerate(zip(self.outputs, self.finals)):
            permitted = chain.outputs[position]
            if final and output.outside(permitted).any():
                if (plan := self._doubting(permitted.basis, permitted.gap, final)).banned:
                    permitted = self.chain(plan).outputs[position]
                if descends(final, permitted.basis) and permitted.basis and (wrong := output.outside(permitted)).any():
                    judgement, inputs = Judgement(), named_inputs(self.enclosure.function, self.inputs)
                    judgement.findings.append(excess(output, permitted, wrong, inputs, judgement.details))
                    return judgement
        return None
