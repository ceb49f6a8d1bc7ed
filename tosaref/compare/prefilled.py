"""A second search, for a source that accumulates into uninitialised data, as many lit tests do.

Such a source permits any output, so a difference proves nothing. Agreement does show that the computation was kept.
"""

from __future__ import annotations

from dataclasses import replace

from tosaref.compare.arrangements import Arrangements
from tosaref.compare.refinement import Pair
from tosaref.compare.search import Outcome, is_wrong, search
from tosaref.compare.trial import Trial
from tosaref.files import Function
from tosaref.ir import Finding, InconclusiveError

_ASSUMED = "the source reads uninitialised data, so every new tensor and buffer was filled with 1"


def with_contents(first: Outcome, before: Function, after: Function, trial: Trial) -> Outcome:
    """The `first` outcome, unless undefined elements left it without a verdict and made-up contents do better."""
    if not (trial.criteria.any_contents and first.poisoned and first.findings) or is_wrong(first.findings):
        return first
    pair = Pair(_prefilled(before), _prefilled(after), trial.criteria)
    arranged = Arrangements(pair, trial.search.alias)
    outcome = search(pair.before, arranged.judge, replace(trial.search, shrink=False), pair)
    if is_wrong(outcome.findings):
        doubt = InconclusiveError(f"{_ASSUMED}; a difference is then no fault: {outcome.findings[0].message}")
        return replace(first, findings=[Finding.of(doubt.at(before.op))])
    outcome.notes.update(dict.fromkeys([_ASSUMED, *arranged.assumptions]))
    outcome.exhaustive = False
    return outcome


def _prefilled(function: Function) -> Function:
    settings = replace(function.settings, prefilled=True)
    return Function(function.module, function.op, settings, function.machine.symbols)
