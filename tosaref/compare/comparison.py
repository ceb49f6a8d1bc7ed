"""Judges a program against its compilation: every function, on given inputs or on a search for failing ones."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tosaref.compare.arrangements import Arrangements
from tosaref.compare.compilation import MOST_ERRORS, compiled, explained, prepared, read_compilation
from tosaref.compare.counterexamples import show
from tosaref.compare.execution import ExecutedPair, executed, needs_runner
from tosaref.compare.extent import listed
from tosaref.compare.first_difference import first_difference
from tosaref.compare.idle_passes import mind_idleness
from tosaref.compare.prefilled import with_contents
from tosaref.compare.proof.attempt import with_proof
from tosaref.compare.proof.wording import demanded, tell_proofs
from tosaref.compare.refinement import Pair, compiled_finding
from tosaref.compare.search import Outcome, Proof, Search, as_found, defined_inputs, is_wrong, search
from tosaref.compare.surveys import survey_pair
from tosaref.compare.trial import Trial
from tosaref.compare.vscales import across_vscales, fitted, fitting_vscales
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.pipelines import Pass
from tosaref.files import Function, Program
from tosaref.files.given import given_inputs
from tosaref.ir import (
    Array,
    Cause,
    Error,
    Finding,
    IllegalError,
    InconclusiveError,
    UnpredictableError,
    UnsupportedError,
    UsageError,
)
from tosaref.report import WRONG, Report
from tosaref.report.surveys import Survey

_ASSUMPTIONS = ("--finite", "--range", "--shape")


@dataclass(frozen=True)
class Compilation:
    """What these passes make of a program."""

    compiler: Compiler
    passes: Sequence[Pass]


@dataclass
class Comparison:
    """A report, with what a case folder needs: the failing function and inputs, and the compiler's output."""

    report: Report
    before: Program
    function: Function | None = None
    inputs: list[Array] | None = None
    after: str | None = None
    runs: int = 0
    """How many generated input sets it takes to reach every failure."""
    pair: Pair | None = None
    """The failing function and its counterpart, if both could be run."""
    unshrunk: list[Array] | None = None
    proviso: str = ""
    """Why an `ok` says less than usual."""

    def pinpointed(self) -> Report:
        """The report, with the first source operator whose value is wrong where its findings do not name that."""
        findings = self.report.findings
        if self.report.status != WRONG or not self.pair or not self.pair.witnessed or self.inputs is None:
            return self.report
        cause = first_difference(self.pair, self.inputs)
        # Shrunk inputs are mostly zeros, on which a wrong value equals some right one all too easily.
        rich = self.unshrunk
        found = first_difference(self.pair, rich) if rich and rich is not self.inputs else None
        if found and found.source and (not cause or found.source is not cause.source):
            cause = replace(found, unshrunk=True)
        if cause and found:
            cause = as_found(cause, [found])
        if cause and cause.source and all(cause.source is not finding.source for finding in findings):
            vscale = next((f.vscale for f in findings if f.function == self.pair.before.name), None)
            several = any(finding.among_several for finding in findings)
            cause = replace(cause, function=self.pair.before.name, among_several=several, vscale=vscale)
            findings[:] = [*(f for f in findings if replace(f, source=cause.source) != cause), cause]
        return self.report

    def survey(self, search: Search) -> Survey:
        """What a plot shows: the given inputs, the failing ones as they were found, or else some generated ones."""
        pair, inputs, findings = self.pair, self.unshrunk or self.inputs, self.report.findings
        if not pair or not pair.witnessed or (self.report.status == WRONG and not any(f.deviation for f in findings)):
            return Survey([])
        which = "the failing input as it was found, before any shrinking" if self.unshrunk else ""
        if inputs is None:
            inputs = defined_inputs(pair.before, search.seed, pair.source_outputs, search.stated)
            which = f"the input that `run --seed {search.seed}` generates" if inputs else ""
        if self.inputs is None or self.unshrunk:
            findings = pair.judge(inputs).findings
            findings = Comparison(Report.of(findings), self.before, inputs=inputs, pair=pair).pinpointed().findings
        return replace(survey_pair(pair, inputs, findings), subject=f"@{pair.before.name}{which and ', on '}{which}")


def compare(before: Program, after: Program | Path | Compilation, trial: Trial) -> Comparison:
    """Is `after` a correct compilation of `before`? Every command, workflow and library call asks here."""
    if isinstance(after, Compilation):
        return _with_compiler(before, after.compiler, after.passes, trial.after(after.compiler))
    return _with_program(before, after if isinstance(after, Program) else read_compilation(before, after), trial)


def _with_program(before: Program, after: Program, trial: Trial) -> Comparison:
    if after.holds_llvm and not after.is_compiled:
        after = before.compilation(after.source, after.stated_release)
    release = min(before.release, after.release)
    before, after = (
        program.variant(release=release) if program.release != release else program for program in (before, after)
    )
    chosen = _chosen(before, trial)
    pairs: dict[Function, Pair] = {}
    outcomes = [(function, _outcome(function, part, before, after, trial, pairs)) for part, function in chosen]
    findings = [
        replace(finding, function=function.name, among_several=len(chosen) > 1)
        for function, outcome in outcomes
        for finding in outcome.findings or demanded(function, outcome, trial.search)
    ]
    if not before.entry:
        findings += map(Finding.of, (*before.faults, *after.faults))
    report = Report.of(findings, [*before.notes, *after.notes])
    _count(report, [outcome for _, outcome in outcomes], trial)
    _name_uncompared(report, before, [function for _, function in chosen])
    if report.verdict == "ok" and not any(pair.has_shown for pair in pairs.values()):
        report.summary = "the source shows nothing, and its compilation has no undefined behaviour where it has none"
    tell_proofs(report, outcomes, trial.search)
    function, outcome = next((pair for pair in outcomes if is_wrong(pair[1].findings)), outcomes[0])
    runs = 0
    if (trial.inputs is None or outcome.unshrunk) and outcome.inputs:
        show(report, function, outcome.inputs)
        runs = max(outcome.tried for _, outcome in outcomes if is_wrong(outcome.findings))
    text, pair = after.source.text, pairs.get(function)
    return Comparison(report, before, function, outcome.inputs, text, runs, pair, outcome.unshrunk, outcome.proviso)


def _with_compiler(
    before: Program, compiler: Compiler, passes: Sequence[Pass], trial: Trial, as_written: bool = False
) -> Comparison:
    before = before if before.stated_release else before.variant(release=compiler.release)
    chosen = [function for _, function in _chosen(before, trial)]
    if before.faults:
        return _part_by_part(before, compiler, passes, trial)
    if all(function.errors for function in chosen):
        return Comparison(Report.of([Finding.of(e) for f in chosen for e in f.errors[:MOST_ERRORS]]), before)
    given = None if trial.inputs is None else given_inputs(fitted(before, chosen[0], trial.inputs), trial.inputs)
    written = before
    try:
        before = before if as_written else prepared(before, compiler)
        after = compiled(before, compiler, passes)
    except CompilerError as error:
        if error.verdict == "declined" and before is not written and all(f.output_types for f in chosen):
            # The passes may count on dead operations being erased, and there is still something to compare.
            return _with_compiler(written, compiler, passes, trial, as_written=True)
        if len(before.parts) > 1:
            return _part_by_part(before, compiler, passes, trial)
        # A compiler owes nothing to an illegal program, and the function that it failed on is not known.
        illegal = [e for function in chosen for e in function.errors[:1] if isinstance(e, IllegalError)]
        findings = [Finding.of(e) for e in illegal] or explained(error, before, compiler)
        return Comparison(Report.of(findings), before, chosen[0], given, error.output)
    comparison = _with_program(before, after, replace(trial, inputs=given))
    mind_idleness(comparison.report, before, after, compiler, passes)
    return comparison


def _part_by_part(before: Program, compiler: Compiler, passes: Sequence[Pass], trial: Trial) -> Comparison:
    """The gravest part's comparison, with the findings of all."""
    names = {function.name for _, function in _chosen(before, trial)}
    parts = []
    for part in before.each_part():
        with suppress(UnsupportedError, UsageError):
            parts += [part] * bool(names & part.named.keys())
    judged = [_with_compiler(part, compiler, passes, trial) for part in parts]
    findings = [finding for each in judged for finding in each.report.findings]
    findings += map(Finding.of, () if before.entry else before.faults)
    merged = Report.of(findings, (note for each in judged for note in each.report.notes))
    gravest = next((each for each in judged if each.report.verdict == merged.verdict), judged[0])
    if right := sum(each.report.verdict == "ok" for each in judged):
        merged.notes.append(f"the parts were compiled one by one, and {right} of them gave the right outputs")
    gravest.report.details["proved"] = merged.verdict == "ok" and all(e.report.details.get("proved") for e in judged)
    gravest.report = replace(gravest.report, verdict=merged.verdict, findings=merged.findings, notes=merged.notes)
    return gravest


def _chosen(before: Program, trial: Trial) -> list[tuple[int, Function]]:
    if trial.inputs is not None:
        return [(part, function) for part, function in before.functions if function is before.function]
    if before.entry:
        named = [(part, f) for part, f in before.functions if f.name == before.entry.removeprefix("@")]
        return named or [(0, before.function)]
    return before.public


def _counterpart(function: Function, part: int, before: Program, after: Program) -> Function:
    named, twins = after.named.get(function.name, []), before.named[function.name]
    if len(named) == len(twins):
        return named[twins.index((part, function))][1]
    if same_part := [other for n, other in named if n == part and len(before.parts) == len(after.parts)]:
        return same_part[0]
    if len(before.public) == len(after.public) == 1 and before.public[0][1] is function:
        return after.public[0][1]
    raise InconclusiveError(f"{after.source.name} has no @{function.name} to compare with").at(function.op)


def _outcome(
    function: Function, part: int, before: Program, after: Program, trial: Trial, pairs: dict[Function, Pair]
) -> Outcome:
    if function.errors:
        return Outcome([Finding.of(error) for error in function.errors[:MOST_ERRORS]])
    try:
        if needs_runner(function.name, part, after):
            inputs = None if trial.inputs is None else given_inputs(function, trial.inputs)
            pairs[function] = pair = ExecutedPair(function, part, after, trial.runner, trial.criteria)
            return executed(pair, inputs, trial.search)
        counterpart = _counterpart(function, part, before, after)
    except UsageError:
        raise
    except Error as error:
        return Outcome([Finding.of(error)])
    if not (before.is_scalable(function) or after.is_scalable(counterpart)):
        return _judged(function, counterpart, trial, pairs)
    vscales = fitting_vscales(before, function, trial.inputs, counterpart)
    if errors := [error for vscale in vscales[:2] for error in before.at_vscale(function, vscale).errors]:
        return Outcome([Finding.of(error) for error in errors[:MOST_ERRORS]])
    share = trial.searching(seconds=trial.search.seconds and trial.search.seconds / len(vscales))

    def outcome_at(vscale: int) -> Outcome:
        source = before.at_vscale(function, vscale)
        outcome = _judged(source, after.at_vscale(counterpart, vscale), share, pairs)
        if source in pairs:
            pairs[function] = pairs[source]
        return outcome

    outcome = across_vscales(vscales, outcome_at)
    if outcome.proof and outcome.proof.holds and not before.settings.vscale:
        outcome.proof = Proof(obstacle="a proof covers one vscale; choose it with --vscale")
    return outcome


def _judged(function: Function, counterpart: Function, trial: Trial, pairs: dict[Function, Pair]) -> Outcome:
    inputs = None
    try:
        inputs = None if trial.inputs is None else given_inputs(function, trial.inputs)
        if counterpart.errors:
            return Outcome([compiled_finding(error) for error in counterpart.errors[:MOST_ERRORS]], inputs)
        pairs[function] = Pair(function, counterpart, trial.criteria)
        arranged = Arrangements(pairs[function], trial.search.alias)
        if inputs is None:
            try:
                outcome = search(function, arranged.judge, trial.search, pairs[function])
            except UnpredictableError as error:
                # A function without arguments has only the one run.
                outcome = Outcome([Finding.of(error)], poisoned=error.cause is Cause.POISON)
            outcome = with_contents(outcome, function, counterpart, trial)
        else:
            outcome = Outcome(inputs=inputs, tried=1)
            outcome.findings = outcome.noting(arranged.judge(inputs))
        if not outcome.proviso:
            outcome = with_proof(outcome, arranged, trial.search, inputs)
        pairs[function] = arranged.pair
        outcome.notes.update(dict.fromkeys(arranged.assumptions))
        return outcome
    except UsageError:
        raise
    except Error as error:
        return Outcome([Finding.of(error)], inputs)


def _name_uncompared(report: Report, before: Program, chosen: Sequence[Function]) -> None:
    """Name the functions that have a body, and that were neither chosen nor are called by one that was."""
    others = [function for _, function in before.functions if function not in chosen and function.op.regions[0]]
    reached = {op for function in chosen if others for op in function.reach.body.operations}
    if names := [function.name for function in others if function.op not in reached]:
        report.details["not_compared"] = names
        report.notes.append(f"not compared: {listed(f'@{name}' for name in names)}")


def _count(report: Report, outcomes: Sequence[Outcome], trial: Trial) -> None:
    """Say how much was compared."""
    tried, skipped, undecided = (sum(getattr(o, name) for o in outcomes) for name in ("tried", "skipped", "undecided"))
    report.details["inputs"] = {"tried": tried, "skipped": skipped, "undecided": undecided}
    report.notes.extend({note: None for outcome in outcomes for note in outcome.notes})
    if shares := [outcome.tight for outcome in outcomes if outcome.tight is not None]:
        report.tightness(min(shares))
    if trial.inputs is not None:
        report.summary = "the outputs agree on the given inputs"
        return
    compared = tried - skipped - undecided
    functions = f" of {len(outcomes)} functions" if len(outcomes) > 1 else ""
    every = "all " if all(outcome.exhaustive for outcome in outcomes) and compared > 1 else ""
    kind = "possible" if every else "generated"
    report.summary = f"the outputs{functions} agree on {every}{compared:,} {kind} input set{'s' * (compared != 1)}"
    oversized = sum(outcome.oversized for outcome in outcomes)
    reasons = {"on which the source is not defined": skipped - oversized, "too large or long to run": oversized}
    report.notes += [f"skipped {n:,} of {tried:,} generated input sets, {why}" for why, n in reasons.items() if n]
    extents = [outcome.extent for outcome in outcomes if outcome.extent and not outcome.findings]
    report.notes += [note for extent in extents for note in extent.notes()]
    report.details["coverage"] = [extent.json() for extent in extents]
    assumed = report.details["assumed"] = [flag for flag in trial.flags if flag.partition("=")[0] in _ASSUMPTIONS]
    if stated := [flag for flag in assumed if flag != "--finite"]:
        report.notes.append(f"assumed {' '.join(stated)}")
    if trial.search.finite:
        report.notes.append("generated inputs held no NaN or infinity")
    if undecided and compared:
        report.notes.append(f"could not judge {undecided:,} of {tried:,} generated input sets")
