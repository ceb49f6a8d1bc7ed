"""Bisects a pipeline with a compiler at hand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from operator import eq

from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.compilation import explained, prepared, read_back, readable_source
from tosaref.compare.first_difference import first_difference
from tosaref.compare.idle_passes import mind_idleness
from tosaref.compare.outputs import Criteria
from tosaref.compare.refinement import Pair
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.files.given import given_inputs
from tosaref.ir import Error, Finding, InconclusiveError, Operation, ParseError, Source, UsageError
from tosaref.report import WRONG, Report
from tosaref.workflows.bisect.ledger import Entry
from tosaref.workflows.bisect.patterns import Rewrite, Site, logged_attempts, without_patterns, wrong_rewrite
from tosaref.workflows.bisect.schedules import INTERPRETER
from tosaref.workflows.bisect.stages import UNWATCHED, Examiner, Stage, Verdict, Watch, first_wrong, parsed
from tosaref.workflows.bisect.steps import WrongStep, wrong_step


@dataclass(frozen=True)
class Bisection:
    """`passes` has named pipelines expanded, and `origins` the name that the user wrote for each."""

    verdict: Verdict
    passes: Sequence[Pass] = ()
    origins: Sequence[str] = ()
    rewrite: Rewrite | None = None
    entries: Sequence[Entry] = ()
    """From a log, one for each dump."""
    unit: str | None = None
    """The dispatch that is wrong, which came from the source's `operators`."""
    operators: Sequence[Operation] = ()
    in_schedule: WrongStep | None = None

    @property
    def report(self) -> Report:
        return self.verdict.report

    @property
    def culprit(self) -> Pass | None:
        return None if self.verdict.index is None else self.passes[self.verdict.index]

    @property
    def record(self) -> dict[str, str | None]:
        """What a case folder keeps of it."""
        step = {"step": self.in_schedule.suspects[-1].label} if self.in_schedule else {}
        return {"culprit": self.culprit.name if self.culprit else None, **step, "pattern": self.pattern}

    @property
    def pattern(self) -> str | None:
        return self.rewrite.pattern if self.rewrite else None


def bisect(
    before: Program,
    compiler: Compiler,
    passes: Sequence[Pass],
    trial: Trial,
    patterns: bool = True,
    watch: Watch = UNWATCHED,
) -> Bisection:
    """The first pass whose output is wrong and, with `patterns`, the step and rewrite within it. Prints nothing.

    At the watch's deadline it gives the pass without a pattern, or raises `InconclusiveError` if it has no pass yet.
    """
    compiler = compiler.until(watch.deadline)
    before = before if before.stated_release else before.variant(release=compiler.release)
    chosen = [before.function] if trial.inputs is not None else [function for _, function in before.public]
    if len(before.parts) + len(before.faults) > 1 and trial.inputs is None:
        failed = compare(before, Compilation(compiler, passes), trial)
        # The failing part is bisected alone, since the compiler may refuse another.
        if before.faults and failed.report.status != WRONG:
            return Bisection(Verdict(failed))
        if failed.report.status == WRONG and failed.before.source.text != before.source.text:
            before = failed.before
            chosen = [function for _, function in before.public]
    if not passes or all(function.errors for function in chosen):
        return Bisection(Verdict(compare(before, Compilation(compiler, passes), trial)))
    if trial.inputs is not None:
        trial = replace(trial, inputs=given_inputs(chosen[0], trial.inputs))
    watch.step("compiling")
    try:
        before = prepared(before, compiler)
        source = readable_source(before, compiler)
        initial = compiler.compile(source, [])
    except CompilerError:
        return Bisection(Verdict(compare(before, Compilation(compiler, passes), trial)))
    whole = _stage(before, compiler, source, passes)
    if whole.failure and any(function.errors for function in chosen):
        # A compiler owes nothing to an illegal function, and `diff` knows when that excuses it.
        excused = compare(before, Compilation(compiler, passes), trial)
        if excused.report.verdict == "source-error":
            return Bisection(Verdict(excused))
    asked = passes
    passes, origins = _expansion(before, compiler, source, asked, whole)
    whole = replace(whole, name=passes[-1].name)

    def stages() -> Iterator[Stage]:
        for count, step in enumerate(passes[:-1], 1):
            watch.step(f"running pass {count} of {len(passes)}, {step.name}")
            yield _stage(before, compiler, source, passes[:count])
        yield whole

    examiner = Examiner(before, trial.after(compiler), partial(_read, compiler), watch)
    found = Bisection(first_wrong(examiner, stages(), initial, whole), passes, origins)
    if found.report.verdict == "ok":
        mind_idleness(found.report, before, _read(compiler, before, whole), compiler, asked)
    if patterns and found.culprit:
        try:
            found = replace(found, in_schedule=_step(examiner, compiler, source, found))
            return replace(found, rewrite=_rewrite(examiner, compiler, found))
        except (InconclusiveError, UsageError) as error:
            found.report.notes.append(f"the search for the pattern was given up: {error.message}")
    return found


def _stage(
    before: Program, compiler: Compiler, source: Source, passes: Sequence[Pass], flags: Sequence[str] = ()
) -> Stage:
    """Passes run together from the source, since one may leave state for the next that the IR does not hold."""
    try:
        return Stage(passes[-1].name, compiler.compile(source, passes, flags))
    except CompilerError as error:
        return Stage(passes[-1].name, error.output or "", tuple(explained(error, before, compiler)))


def _read(compiler: Compiler, before: Program, stage: Stage) -> Program:
    after = read_back(before, compiler, stage.text)
    return parsed(before, replace(stage, text=after.source.text))


def _alike(one: Stage, other: Stage) -> bool:
    return one.text == other.text and [f.kind for f in one.failure] == [f.kind for f in other.failure]


def _expansion(
    before: Program, compiler: Compiler, source: Source, passes: Sequence[Pass], whole: Stage
) -> tuple[list[Pass], list[str]]:
    """Named pipelines become their passes, if those do the same: a tool need not print every option that it set."""
    names = [step.name for step in passes]
    with suppress(UsageError):
        if [step.name for step in compiler.expanded(passes)] != names:
            members = [(member, step.name) for step in passes for member in compiler.expanded([step])]
            expanded = [member for member, _ in members]
            if expanded and _alike(_stage(before, compiler, source, expanded), whole):
                return expanded, [origin for _, origin in members]
    return list(passes), names


def _step(examiner: Examiner, compiler: Compiler, source: Source, found: Bisection) -> WrongStep | None:
    passes = found.passes[: found.verdict.suspects[0] + 1]
    if passes[-1].name != INTERPRETER:
        return None
    run = partial(_stage, examiner.before, compiler, passes=passes[-1:])
    with suppress(CompilerError, ParseError):
        if step := wrong_step(examiner, compiler, source, passes, run, found.report.verdict):
            return step
    found.report.notes.append("no step is named: the schedule does not go wrong once it is taken apart")
    return None


def _rewrite_in_step(examiner: Examiner, compiler: Compiler, interpreter: Pass, step: WrongStep) -> Rewrite | None:
    """The patterns of earlier steps stay on, or one that only prepares the ground would be blamed."""
    earlier, attempts = (logged_attempts(compiler, [interpreter], cut.text) or [] for cut in (step.right, step.wrong))
    shared = sum(1 for _ in takewhile(bool, map(eq, earlier, attempts)))
    if shared == len(attempts):
        return None
    run = partial(_stage, examiner.before, compiler, step.wrong, [interpreter])
    rewrite = wrong_rewrite(examiner, run, attempts, examiner.judge(run()).report.verdict, lambda: None, shared)
    return rewrite if rewrite and rewrite.pattern else None


def _rewrite(examiner: Examiner, compiler: Compiler, found: Bisection) -> Rewrite | None:
    if found.in_schedule and found.culprit:
        return _rewrite_in_step(examiner, compiler, found.culprit, found.in_schedule)
    verdict = found.verdict
    index = first = verdict.suspects[0]
    while first and verdict.verdicts[first - 1] == "unchanged":
        first -= 1
    source = Source(f"<before {verdict.stages[index].name}>", verdict.before_text)
    # A pass that changed no IR may have loaded what the culprit needs, such as a transform library.
    for start in dict.fromkeys((index, first)):
        passes = found.passes[start : index + 1]
        run = partial(_stage, examiner.before, compiler, source, passes)
        if examiner.judge(run()).report.verdict == verdict.report.verdict:
            attempts = logged_attempts(compiler, passes, source.text)
            site = partial(_site, examiner, verdict)
            if attempts is None:
                if _folds_wrongly(examiner, compiler, source, passes[-1], verdict.report.verdict):
                    return without_patterns(site(), fold=True)
                found.report.notes.append(f"{compiler.name} logs no rewrite patterns; releases 19 and 22 do")
                return None
            return wrong_rewrite(examiner, run, attempts, verdict.report.verdict, site)
    return None


def _folds_wrongly(examiner: Examiner, compiler: Compiler, source: Source, step: Pass, fault: str) -> bool:
    """The canonicalizer only folds when the one pattern that it may use does not exist."""
    if step.name != "canonicalize" or "enable-patterns" in step.options:
        return False
    folding = replace(step, options=f"{{{f'enable-patterns=none {step.options[1:-1]}'.strip()}}}")
    return examiner.judge(_stage(examiner.before, compiler, source, [folding])).report.verdict == fault


def _site(examiner: Examiner, verdict: Verdict) -> Site | None:
    right = last_right(verdict)
    finding = located(right, verdict, examiner.trial.criteria)
    if not (finding and finding.source) or finding.suspects:
        return None
    name, place = finding.source.spelled, str(finding.source.location)
    # As written, since an operation of an old release may be several in the form that is evaluated.
    alike = [str(op.location) for part in right.parts for op in part.walk() if op.spelled == name]
    return Site(name, alike.index(place), len(alike)) if place in alike else None


def last_right(verdict: Verdict) -> Program:
    return verdict.read(verdict.comparison.before, Stage("the last right stage", verdict.before_text))


def located(before: Program, verdict: Verdict, criteria: Criteria) -> Finding | None:
    """The first operation of `before` whose value differs in the wrong stage, and its counterpart there."""
    function, text = verdict.comparison.function, verdict.comparison.after
    if not (function and text and verdict.suspects and verdict.inputs is not None):
        return None
    with suppress(Error):
        after = verdict.read(before, replace(verdict.stages[verdict.suspects[-1]], text=text))
        pair = [[f for _, f in program.functions if f.name == function.name] for program in (before, after)]
        if all(len(named) == 1 and not named[0].errors for named in pair):
            return first_difference(Pair(pair[0][0], pair[1][0], criteria), verdict.inputs)
    return None
