"""Bisects a pipeline with a compiler at hand."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tosaref.bisect.locating import first_difference
from tosaref.bisect.patterns import Rewrite, logged_attempts, wrong_rewrite
from tosaref.bisect.stages import Examiner, Stage, Verdict, first_wrong, parsed, progress
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.pipelines import Pass
from tosaref.ir import Error, InconclusiveError, Source, UsageError
from tosaref.judge import Finding, Report
from tosaref.oracle.compiling import explained, prepared, read_back, readable_source
from tosaref.oracle.diffing import Trial, compile_and_compare
from tosaref.program import Program


@dataclass(frozen=True)
class Bisection:
    """`passes` has named pipelines expanded, and `origins` the name that the user wrote for each."""

    verdict: Verdict
    passes: Sequence[Pass] = ()
    origins: Sequence[str] = ()
    rewrite: Rewrite | None = None

    @property
    def report(self) -> Report:
        return self.verdict.report

    @property
    def culprit(self) -> Pass | None:
        return None if self.verdict.index is None else self.passes[self.verdict.index]

    @property
    def pattern(self) -> str | None:
        return self.rewrite.pattern if self.rewrite else None


def bisect(
    before: Program, compiler: Compiler, passes: Sequence[Pass], trial: Trial, patterns: bool = True
) -> Bisection:
    """The first pass whose output is wrong and, with `patterns`, the rewrite within it."""
    before = before if before.stated_release else before.variant(release=compiler.release)
    chosen = [before.function] if trial.inputs is not None else [function for _, function in before.public]
    if not passes or all(function.errors for function in chosen):
        return Bisection(Verdict(compile_and_compare(before, compiler, passes, trial)))
    try:
        before = prepared(before, compiler)
        source = readable_source(before, compiler)
        initial = compiler.compile(source, [])
    except CompilerError:
        return Bisection(Verdict(compile_and_compare(before, compiler, passes, trial)))
    whole = _stage(before, compiler, source, passes)
    if whole.failure and any(function.errors for function in chosen):
        # A compiler owes nothing to an illegal function, and `diff` knows when that excuses it.
        excused = compile_and_compare(before, compiler, passes, trial)
        if excused.report.verdict == "source-error":
            return Bisection(Verdict(excused))
    passes, origins = _expansion(before, compiler, source, passes, whole)
    stages: list[Stage] = []
    for count in progress(range(1, len(passes) + 1), "compiling"):
        last = count == len(passes)
        stages.append(replace(whole, name=passes[-1].name) if last else _stage(before, compiler, source, passes[:count]))
        if stages[-1].failure:
            break
    examiner = Examiner(before, trial, partial(_read, compiler))
    found = Bisection(first_wrong(examiner, stages, initial), passes, origins)
    if patterns and found.culprit:
        try:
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


def _rewrite(examiner: Examiner, compiler: Compiler, found: Bisection) -> Rewrite | None:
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
            attempts = logged_attempts(compiler, compiler.spelled(passes), source.text)
            if attempts is None:
                found.report.notes.append(f"{compiler.name} logs no rewrite patterns; releases 19 and 22 do")
                return None
            return wrong_rewrite(examiner, run, attempts, partial(_faulty_op, examiner.before, verdict))
    return None


def _faulty_op(before: Program, verdict: Verdict) -> str | None:
    finding = located(parsed(before, Stage("the last right stage", verdict.before_text)), verdict)
    sources = (f.source for f in (finding, *verdict.report.findings) if f and f.source)
    return next((source.spelled for source in sources), None)


def located(before: Program, verdict: Verdict) -> Finding | None:
    """The first operation of `before` whose value differs in the wrong stage, and its counterpart there."""
    function, text = verdict.comparison.function, verdict.comparison.after
    if not (function and text and verdict.suspects and verdict.inputs is not None):
        return None
    with suppress(Error):
        after = parsed(before, replace(verdict.stages[verdict.suspects[-1]], text=text))
        pair = [[f for _, f in program.functions if f.name == function.name] for program in (before, after)]
        if all(len(named) == 1 for named in pair):
            return first_difference(pair[0][0], pair[1][0], verdict.inputs)
    return None
