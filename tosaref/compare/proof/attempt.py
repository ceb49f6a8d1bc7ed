"""The attempt at a proof that follows a search, and what it adds to the outcome."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from tosaref.compare.arrangements import Arrangements
from tosaref.compare.effort import Effort
from tosaref.compare.extent import listed
from tosaref.compare.outputs import Judgement
from tosaref.compare.proof.climb import Climb, Operands
from tosaref.compare.proof.cuts import Cut, computed, find_cuts
from tosaref.compare.proof.pieces import Pieces
from tosaref.compare.search import Outcome, Proof, Search, is_wrong, simplest
from tosaref.generate.inputs import Inputs
from tosaref.ir import Array, Error, Finding, InconclusiveError, storage_of
from tosaref.runtime.collector import building
from tosaref.runtime.work import METER, SECOND, rationed
from tosaref.terms import Algebra, NotModelledError

_SAMPLES = 5
_MOST_DRAWS = 64


@dataclass(frozen=True)
class Allowance:
    """`run` and `climb` are units of work, for one run of a function and for working back. `solver` is Z3's."""

    run: float
    terms: float
    solver: float
    climb: float

    def scaled(self, scale: float) -> Allowance:
        return Allowance(*(amount * scale for amount in vars(self).values()))


_SMALL = Allowance(run=8_000, terms=150_000, solver=4_500_000, climb=20 * SECOND)
_LARGE = Allowance(run=20 * SECOND, terms=8_000_000, solver=150_000_000, climb=40 * SECOND)
_WHOLE_SHARE = 0.05
_TOO_LARGE = "it is too large for a quick proof"


@dataclass(frozen=True)
class _Failure:
    pieces: Pieces
    number: int
    counterexample: dict[int, int] | None

    def unproved(self) -> Proof:
        cut = self.pieces.all[self.number].cut
        return Proof(
            obstacle="the solver ran out of work" + (f" on {cut.before.name} ({cut.op.spelled})" if cut else "")
        )


class _Refuted(Exception):
    def __init__(self, inputs: list[Array], judgement: Judgement) -> None:
        self.inputs, self.judgement = inputs, judgement


def with_proof(outcome: Outcome, arranged: Arrangements, search: Search, given: Sequence[Array] | None) -> Outcome:
    """The outcome of a comparison that found no fault, after a try at proving it. `given` inputs only set the sizes."""
    if is_wrong(outcome.findings) or not (search.prove or (search.proving and given is None and not outcome.findings)):
        return outcome
    pair = arranged.pair
    try:
        with building():
            outcome.proof = _Attempt(arranged, search, given).proof()
    except _Refuted as refuted:
        inputs, judgement = refuted.inputs, refuted.judgement
        if search.shrink:
            inputs, judgement = simplest(
                pair.before, pair.judge, inputs, judgement, Effort(pair.before, pair.after), search
            )
        outcome.unshrunk, outcome.inputs = refuted.inputs, inputs
        outcome.findings = outcome.noting(judgement)
        return outcome
    except (Error, NotModelledError) as error:
        outcome.proof = Proof(obstacle=str(getattr(error, "message", error)))
    except Exception as error:  # The search's verdict stands, whatever goes wrong in an attempt to better it.
        outcome.proof = Proof(obstacle=f"the prover failed with {error!r}")
    if outcome.proof.holds:
        outcome.findings = []
    elif outcome.proof.doubt:
        outcome.findings = [outcome.proof.doubt, *outcome.findings]
    return outcome


class _Attempt:
    def __init__(self, arranged: Arrangements, search: Search, given: Sequence[Array] | None) -> None:
        self.pair = pair = arranged.pair
        _expect_in_scope(arranged)
        self.allowance = _LARGE if search.prove else _SMALL.scaled(search.scale)
        self.search = search if given is None else _sized(search, given)
        shapes = self.search.stated.shapes_for(pair.before)
        self.is_open = any(shape is None or None in shape for shape in shapes)
        self.sample = next(self._defined(), None)
        if self.sample is None and given is not None and not pair.judge(given).findings:
            self.sample = list(given) if search.stated.hold(pair.before, given) else None

    def proof(self) -> Proof:
        # An input that meets the assumptions shows that they are not contradictory.
        if (sample := self.sample) is None:
            return Proof(obstacle="no input was found that meets its assumptions")
        self.search = _sized(self.search, sample)
        cuts: list[Cut] = []
        if len(computed(self.pair.before)) > 1:
            cuts = find_cuts(self.pair, [sample, *islice(self._defined(), _SAMPLES)])
        failure = self._failure(sample, cuts, self.allowance)
        # Cuts forget how tensors depend on each other, and a compiler may have made use of that.
        if failure and not (cuts and self._holds_whole(sample)):
            return failure.unproved() if failure.counterexample is None else self._worked_back(failure, sample)
        arguments = self.pair.before.op.body.arguments
        sizes = listed(f"{v.name}: {'x'.join(map(str, x.shape))}" for v, x in zip(arguments, sample) if x.shape)
        if self.is_open:
            return Proof(obstacle=f"the proof covers only {sizes}, and sizes are dynamic; fix them with --shape")
        return Proof(holds=True, sizes=sizes)

    def _drawn(self) -> Iterator[list[Array]]:
        search, pair = self.search, self.pair
        yield from Inputs(pair.before, search.seed, search.finite, None, pair.after, search.stated)

    def _defined(self) -> Iterator[list[Array]]:
        """Inputs within the assumptions, on which the two agree."""
        search, before = self.search, self.pair.before
        stream = Inputs(before, search.seed, search.finite, stated=search.stated)
        for inputs in islice(stream, _MOST_DRAWS):
            start = METER.done
            if self._agree(inputs) and search.stated.hold(before, inputs):
                yield inputs
            elif METER.done - start > self.allowance.run:
                raise NotModelledError(_TOO_LARGE)
            else:
                stream.refused()

    def _agree(self, inputs: list[Array]) -> bool:
        """What the evaluators say. A fault ends the attempt."""
        try:
            with rationed(dict.fromkeys((self.pair.before.op, self.pair.after.op), self.allowance.run)):
                judgement = self.pair.judge(inputs)
        except Error:
            return False
        if is_wrong(judgement.findings) and self.search.stated.hold(self.pair.before, inputs):
            raise _Refuted(inputs, judgement)
        return not judgement.findings

    def _holds_whole(self, sample: list[Array]) -> bool:
        try:
            return not self._failure(sample, [], self.allowance.scaled(_WHOLE_SHARE))
        except (Error, NotModelledError):
            return False

    def _failure(self, sample: list[Array], cuts: Sequence[Cut], allowance: Allowance) -> _Failure | None:
        """The first piece that differs, or else the first that is open."""
        with rationed(dict.fromkeys((self.pair.before.op, self.pair.after.op), 2 * allowance.run)):
            pieces = Pieces(self.pair, sample, cuts, self.search, Algebra(limit=int(allowance.terms)))
        work, failure = int(allowance.solver), None
        for n, piece in enumerate(pieces.all):
            self.search.show_steps("proving pieces", n, len(pieces.all))
            decision = pieces.decided(piece, max(work, 0))
            work -= decision.spent
            if decision.holds is False:
                for others in (None, sample):
                    self._agree(pieces.inputs_at(decision.counterexample, others))
                return _Failure(pieces, n, decision.counterexample)
            if decision.holds is None:
                failure = failure or _Failure(pieces, n, None)
        return failure

    def _worked_back(self, failure: _Failure, sample: list[Array]) -> Proof:
        """Raises `_Refuted` if some input shows that the piece differs."""
        pieces, assignment, before = failure.pieces, failure.counterexample or {}, self.pair.before
        if len(pieces.all) == 1:
            return Proof(obstacle="the evaluators do not confirm a difference that the prover found")
        rest = pieces.all[failure.number :]
        operands = _operands(pieces, assignment)
        cuts = [piece.cut for piece in rest if piece.cut]
        # A difference is often hidden by a clamp or a maximum, unless its operands are near an end of their range.
        bounds = {value: pieces.variables[value].bounds() for value in {value for value, _ in operands}}
        ends = [{(value, at): int(bounds[value][end].flat[at]) for value, at in operands} for end in (1, 0)]
        climb = Climb(self.pair, cuts, [operands, *ends], self.search.stated.ranges_for(before))
        self.search.show_steps("working back to an input", 0, 1)
        for inputs in climb.suspects(
            chain([pieces.inputs_at(assignment, sample)], self._drawn()), self.allowance.climb
        ):
            self._agree(inputs)
        values = listed(
            f"{value.name}{list(map(int, np.unravel_index(at, pieces.variables[value].shape)))} = {number}"
            for (value, at), number in operands.items()
        )
        cut = rest[0].cut
        what = f"{cut.before.name} and its counterpart {cut.after.name}" if cut else "the outputs"
        reach = "an input makes it differ, but none was found that changes an output"
        reach = reach if climb.reached else "no input was found that leads to that"
        error = InconclusiveError(f"{what} differ{values and ' where '}{values}; {reach}").at(
            cut.op if cut else before.op
        )
        return Proof(obstacle="a piece differs", doubt=Finding.of(error))


def _operands(pieces: Pieces, assignment: dict[int, int]) -> Operands:
    return {
        (value, int(at)): assignment[int(terms.ids.flat[at])]
        for value, terms in pieces.variables.items()
        for at in np.flatnonzero(np.isin(terms.ids, list(assignment)))
    }


def _sized(search: Search, inputs: Sequence[Array]) -> Search:
    shapes = tuple((str(n), array.shape) for n, array in enumerate(inputs) if array.shape)
    return replace(search, stated=replace(search.stated, shapes=shapes))


def _expect_in_scope(arranged: Arrangements) -> None:
    pair = arranged.pair
    before, after, correspondence, surroundings = pair.before, pair.after, pair.correspondence, pair.surroundings
    old = [*before.signature.inputs, *before.output_types]
    new = [
        *after.signature.inputs[: len(before.signature.inputs)],
        *(after.output_types[n] for n in correspondence.positions),
    ]
    obstacles = {
        "it depends on code or data outside the file": surroundings.old or surroundings.new or surroundings.answers,
        "its memref arguments may have other layouts, or overlap": arranged.varies,
        "its signature has changed": correspondence.recodes or list(map(storage_of, old)) != list(map(storage_of, new)),
    }
    if obstacle := next((text for text, applies in obstacles.items() if applies), None):
        raise NotModelledError(obstacle)
