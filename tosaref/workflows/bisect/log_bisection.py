"""Bisects the stages of a log."""

from __future__ import annotations

from tosaref.compare.trial import Trial
from tosaref.files import Program
from tosaref.workflows.bisect.logs import Log
from tosaref.workflows.bisect.passes import Bisection
from tosaref.workflows.bisect.stages import UNWATCHED, Examiner, Watch, first_wrong


def bisect_log(before: Program, log: Log, trial: Trial, watch: Watch = UNWATCHED) -> Bisection:
    """The first stage of the log that is a wrong compilation of `before`."""
    verdict = first_wrong(Examiner(before, trial, watch=watch), log.stages, log.initial)
    verdict.report.notes.extend(log.notes)
    return Bisection(verdict)
