"""Further searches, for a source that gives only poison or what it made of uninitialised data, as many lit tests do.

Such a source permits any output, so a difference proves nothing. Agreement on made-up contents does show that the
computation was kept. Failing that, the compilation must still be free of undefined behaviour.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from tosaref.compare.arrangements import Arrangements
from tosaref.compare.refinement import Pair
from tosaref.compare.search import Outcome, is_wrong, search
from tosaref.compare.trial import Trial
from tosaref.files import Function
from tosaref.ir import UnpredictableError

_FILLED = "the source reads uninitialised data, so every new tensor and buffer was filled with 1"
_UNDEFINED = "the source's outputs were undefined on every input, so only undefined behaviour was looked for"
_DIFFERS = "; with every new tensor and buffer filled with 1, the two differ"


def with_contents(first: Outcome, before: Function, after: Function, trial: Trial) -> Outcome:
    """The `first` outcome, unless undefined elements left it without a verdict and another search does better."""
    if not (trial.criteria.any_contents and first.poisoned and first.findings) or is_wrong(first.findings):
        return first
    filled = Pair(_prefilled(before), _prefilled(after), trial.criteria)
    proviso = _UNDEFINED
    with suppress(UnpredictableError):
        if not (outcome := _searched(filled, trial.searching(shrink=False), _FILLED)).findings:
            return outcome
        proviso += _DIFFERS * is_wrong(outcome.findings)
    if first.compared or first.undecided:
        return first
    return _searched(Pair(before, after, replace(trial.criteria, any_outputs=True)), trial, proviso)


def _searched(pair: Pair, trial: Trial, proviso: str) -> Outcome:
    arranged = Arrangements(pair, trial.search.alias)
    outcome = search(pair.before, arranged.judge, trial.search, pair)
    outcome.notes.update(dict.fromkeys(arranged.assumptions))
    return replace(outcome, exhaustive=False, proviso=proviso)


def _prefilled(function: Function) -> Function:
    settings = replace(function.settings, prefilled=True)
    return Function(function.module, function.op, settings, function.machine.symbols)
