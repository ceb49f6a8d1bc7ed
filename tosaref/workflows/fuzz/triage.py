"""A worker's second job: reduces and bisects one failure, which gives its cause."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tosaref.compare.comparison import Comparison, Compilation, compare
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.opt import OutOfTimeError
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.files.case_folder import Case
from tosaref.ir import Error, Source
from tosaref.report import WRONG
from tosaref.runtime import Settings
from tosaref.workflows.bisect import Bisection, Watch, bisect
from tosaref.workflows.fuzz.causes import Cause, cause_of
from tosaref.workflows.fuzz.parcels import Parcel, packed, rooted, unpacked
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.reduce.bug_report import write_case
from tosaref.workflows.reduce.reduction import Reduced, reduce
from tosaref.workflows.reduce.symptoms import sign_of
from tosaref.workflows.replay import confined, recorded

_REDUCING_SECONDS = 15.0
_CANONICALIZE = Pass("canonicalize", anchors=("func.func",))


@dataclass(frozen=True)
class Triaged:
    """With no `cause`, the failure did not show again, or else the time ran out and it is not `settled`."""

    cause: Cause | None = None
    parcel: Parcel | None = None
    settled: bool = True


def triage(
    target: Target, parcel: Parcel, seconds: float, received: bool = False, known: Sequence[Cause] = ()
) -> Triaged:
    """A `received` case may have come from anyone, so its passes are confined to a copy of its folder.

    No report is written for a failure that one of the `known` causes explains.
    """
    deadline = time.monotonic() + seconds
    try:
        with unpacked(parcel) as folder, ExitStack() as stack:
            compiler = target.compiler(deadline).remembering()
            if received:
                compiler = stack.enter_context(confined(compiler, Case.read(folder), folder))
            triaged = _triaged(compiler, folder, known)
    except Error as error:
        triaged = Triaged(settled=not isinstance(error, OutOfTimeError))
    # Half a reduction would give a cause that explains nothing, and so a second folder for the same bug.
    return triaged if time.monotonic() < deadline else Triaged(settled=False)


def _triaged(compiler: Compiler, folder: Path, known: Sequence[Cause]) -> Triaged:
    case = Case.read(folder)
    before, trial = recorded(folder, replace(case, release=compiler.release or case.release), Settings())
    passes = compiler.passes(case.pipeline and rooted(case.pipeline, folder))
    best = _reduced(before, compiler, passes, trial)
    if best is None:
        return Triaged()
    found = _bisected(best, compiler, trial)
    if simpler := _from_culprit(best, found, compiler, trial) or _as_fold(best, found, compiler, trial):
        best, found = simpler, _bisected(simpler, compiler, trial)
    step = (found.culprit or best.passes[-1]).name
    cause = cause_of(best.comparison, found.record.get("step") or step, found.pattern, sign_of(best.comparison.report))
    if any(other.explains(cause) for other in known):
        return Triaged(cause)
    record = {**found.record, "culprit": step, "compiler": compiler.version, "cause": cause.json()}
    record |= {key: value for key, value in case.other.items() if key == "origin"}
    with unpacked() as scratch:
        write_case(scratch / "case", best.comparison, compiler, best.passes, trial, record)
        return Triaged(cause, packed(scratch / "case"))


def _reduced(before: Program, compiler: Compiler, passes: Sequence[Pass], trial: Trial) -> Reduced | None:
    before = Program(Source("before.mlir", before.source.text), before.settings, before.entry, before.release)
    failed = compare(before, Compilation(compiler, passes), trial)
    if failed.report.status != WRONG:
        return None
    return reduce(failed, compiler, passes, trial, min(compiler.deadline, time.monotonic() + _REDUCING_SECONDS))


def _given(failed: Comparison, trial: Trial) -> Trial:
    return replace(trial, inputs=failed.inputs)


def _bisected(best: Reduced, compiler: Compiler, trial: Trial) -> Bisection:
    failed = best.comparison
    return bisect(failed.before, compiler, best.passes, _given(failed, trial), watch=Watch(compiler.deadline))


def _from_culprit(best: Reduced, found: Bisection, compiler: Compiler, trial: Trial) -> Reduced | None:
    """The failure from the culprit's own input, which is the same however the program came to be lowered."""
    verdict, before = found.verdict, best.comparison.before
    changed = [n for n in range(verdict.index or 0) if verdict.verdicts[n] != "unchanged"]
    if verdict.index is None or not changed:
        return None
    with suppress(Error):
        source = Program(Source("before.mlir", verdict.before_text), before.settings, before.entry, before.release)
        passes = found.passes[changed[-1] + 1 : verdict.index + 1]
        return _reduced(source, compiler, passes, _given(best.comparison, trial))
    return None


def _as_fold(best: Reduced, found: Bisection, compiler: Compiler, trial: Trial) -> Reduced | None:
    """Nearly every pass folds, and some canonicalize too, so such a fault is put down to the canonicalizer."""
    if found.culprit and found.culprit.name == _CANONICALIZE.name:
        return None
    before = best.comparison.before
    with suppress(CompilerError):
        if compiler.compile(before.source, [_CANONICALIZE]).strip() == before.source.text.strip():
            return None
    other = _reduced(before, compiler, [_CANONICALIZE], _given(best.comparison, trial))
    return other if other and other.comparison.report.verdict == best.comparison.report.verdict else None
