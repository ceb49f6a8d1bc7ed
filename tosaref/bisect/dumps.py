"""Bisects the stages that a log shows, with no compiler at hand."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.bisect.passes import Bisection
from tosaref.bisect.stages import UNWATCHED, Examiner, Stage, Watch, first_wrong
from tosaref.ir import UsageError
from tosaref.oracle.diffing import Trial
from tosaref.program import Program


def bisect_dumps(before: Program, stages: Sequence[Stage], trial: Trial, watch: Watch = UNWATCHED) -> Bisection:
    """The first stage that is not a correct compilation of `before`."""
    if len(before.parts) > 1:
        raise UsageError(f"a log does not say which part of {before.source.name} a dump is of; dump one part alone")
    return Bisection(first_wrong(Examiner(before, trial, watch=watch), stages, before.source.text))
