"""The first job of a worker that has a corpus: judges some functions as they are, and then their mutants."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tosaref.compare.comparison import Comparison
from tosaref.compare.dead_values import with_dead_values
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.flags import words_of
from tosaref.compilers.opt import OutOfTimeError
from tosaref.files.case_folder import Case
from tosaref.generate.mutants import mutant_of, runnable
from tosaref.generate.mutants.numbers import other_options
from tosaref.generate.programs import RandomChoices
from tosaref.ir import Error, Finding, InconclusiveError, Operation, ToolError
from tosaref.report import STATUS, WRONG, Report
from tosaref.runtime import Limits, Settings, building, deep_stack
from tosaref.text import text_of
from tosaref.workflows.failures import case_of
from tosaref.workflows.fuzz.corpus import Original, Sample
from tosaref.workflows.fuzz.hunt import Catch, parcel_of
from tosaref.workflows.fuzz.targets import Target
from tosaref.workflows.suite.entries import Entry
from tosaref.workflows.suite.judge import Change, Judge
from tosaref.workflows.suite.runs import Run
from tosaref.workflows.suite.tool import Failure, Tool, tool_for

_SETTINGS = Settings(limits=Limits(tensor_bytes=2**20, loop_steps=40_000), vscale=2)
"""Another mutant finds more than a long run, or than a second vscale."""
_RUNS = 6
_BATCHES, _EACH, _FEWEST = 2, 12, 32
"""A batch has so many mutants of each function, and no fewer than this in all."""
_MOST_CRASHES = 2
"""In a job, so many are repeated for their stack."""
_UNCHANGED, _INVALID, _SPARED = "unchanged", "invalid", "spared"
_EVENTS = {
    _UNCHANGED: "programs that the passes left as they were",
    _INVALID: "programs that are not valid",
}


@dataclass(frozen=True)
class _Refusal:
    verdict: str


@dataclass(frozen=True)
class _Candidate:
    original: Original
    text: str
    steps: tuple[str, ...] = ()

    @property
    def record(self) -> dict[str, object]:
        return {"origin": {"test": self.original.place, "mutations": list(self.steps)}}


def hunt_mutants(target: Target, sample: Sample, seed: int, number: int, seconds: float) -> Catch:
    """Job `number` of a campaign, which depends on nothing else. It gives what it has when the time is up."""
    catch, choices = Catch(), RandomChoices(seed * 2**32 + number)
    search = Search(choices.integer(0, 2**31), _RUNS, shrink=False, proving=False)
    trial = Trial(None, search, replace(target.criteria, any_signature=True))
    with suppress(OutOfTimeError), deep_stack():
        compiler = target.compiler(time.monotonic() + seconds)
        bench = _Bench(compiler, sample, trial.searching(finite=target.finite), catch)
        parents = bench.parents()
        for turn in range(_BATCHES * bool(parents)):
            pipeline = other_options(sample.pipeline, choices) if turn else sample.pipeline
            trial = trial.searching(finite=target.finite or choices.boolean(), seed=choices.integer(0, 2**31))
            with suppress(ToolError):
                _Bench(compiler, replace(sample, pipeline=pipeline), trial, catch).verdicts(_mutants(parents, choices))
    return catch


def _mutants(parents: Sequence[tuple[_Candidate, Operation]], choices: RandomChoices) -> list[_Candidate]:
    mutants: dict[str, _Candidate] = {}
    for n in range(max(_FEWEST, _EACH * len(parents))):
        parent, module = parents[n % len(parents)]
        if (mutant := mutant_of(module, parent.original.name, choices)) and mutant.text != parent.text:
            mutants[mutant.text] = _Candidate(parent.original, mutant.text, parent.steps + mutant.steps)
    return list(mutants.values())


class _Bench:
    """Compiles and judges programs under one pipeline, and enters them in the catch."""

    def __init__(self, compiler: Compiler, sample: Sample, trial: Trial, catch: Catch) -> None:
        self.compiler, self.sample, self.catch = compiler, sample, catch
        self.judge = Judge(compiler, trial, _SETTINGS)
        self.passes = compiler.sorted_out(_words(sample.pipeline)).passes or []
        self.run = Run("before.mlir", 1, "", stages=((*sample.flags, *_words(sample.pipeline)),), files=sample.files)

    def parents(self) -> list[tuple[_Candidate, Operation]]:
        """What is worth mutating. A function that fails as it is would fail in every mutant."""
        judged = []
        with suppress(ToolError):
            richer, plain = self._originals()
            judged = list(zip(richer, self.verdicts(richer)))
            # The passes may count on dead operations being erased.
            again = [plain[each.original] for each, verdict in judged if verdict == "declined" and not each.steps]
            again = [each for each in again if each not in richer]
            judged += zip(again, self.verdicts(again))
        # The last form of a function is the cheapest to run, or shows the most.
        fruitful = {each.original: each for each, verdict in judged if verdict in ("ok", _UNCHANGED)}
        self.catch.barren.update(original.key for original in self.sample.originals if original not in fruitful)
        return [(each, self.judge.source(each.text).module) for each in fruitful.values()]

    def _originals(self) -> tuple[list[_Candidate], dict[Original, _Candidate]]:
        """Each function alone: with its dead values as results, and then in a form that can be run; and as it is."""
        parts = list(dict.fromkeys(original.part for original in self.sample.originals))
        with tool_for(self.compiler, self.run) as tool:
            sources = dict(zip(parts, tool.sources(parts)))
        richer, plain = list[_Candidate](), {}
        for original in self.sample.originals:
            with suppress(Error):
                source, key = sources[original.part], (original.name, original.twins_before)
                if isinstance(source, str) and key in (payload := self.judge.source(source)).functions:
                    plain[original] = _Candidate(original, payload.text_without_others(key))
                    richer += self._forms(plain[original])
        return richer, plain

    def _forms(self, plain: _Candidate) -> Iterator[_Candidate]:
        richer = with_dead_values(self.judge.source(plain.text).program.source, _SETTINGS)
        yield (first := replace(plain, text=richer.text) if richer else plain)
        module, steps = runnable(self.judge.source(first.text).module, plain.original.name)
        if steps:
            yield _Candidate(plain.original, text_of(module), steps)

    def verdicts(self, candidates: Sequence[_Candidate]) -> list[str]:
        with tool_for(self.compiler, self.run) as tool:
            verdicts, failing = [], set()
            for candidate, output in zip(candidates, self._outputs(tool, [each.text for each in candidates])):
                if time.monotonic() > self.compiler.deadline:
                    raise OutOfTimeError("the time ran out")
                if candidate.original in failing:
                    verdicts.append(_SPARED)
                    continue
                judge = partial(self._verdict, candidate, output, tool)
                verdicts.append(verdict := self.catch.guarded(judge, partial(self._odd, candidate, tool)))
                (self.catch.events if verdict in _EVENTS else self.catch.verdicts)[_EVENTS.get(verdict, verdict)] += 1
                if not candidate.steps and (verdict == "hang" or STATUS.get(verdict) == WRONG):
                    failing.add(candidate.original)
        return verdicts

    def _outputs(self, tool: Tool, texts: Sequence[str]) -> list[str | Failure | _Refusal]:
        """Only what fails is compiled again. A refusal, unlike invalid output, does not go away with the verifier."""
        outputs: list[str | Failure | _Refusal] = list(tool.outputs(texts))
        failed = {n: output for n, output in enumerate(outputs) if isinstance(output, Failure)}
        for n, source in zip(list(failed), tool.sources([texts[n] for n in failed])):
            if isinstance(source, Failure):
                outputs[n] = _Refusal(_INVALID)
            if isinstance(source, Failure) or failed[n].hang or failed[n].crashed:
                del failed[n]
        flags = [flag for flag in self.run.stages[0] if "verify-each" not in flag]
        unverified = replace(tool, run=replace(self.run, stages=((*flags, "--verify-each=false"),)))
        for n, output in zip(failed, unverified.outputs([texts[n] for n in failed])):
            if isinstance(output, Failure):
                outputs[n] = _Refusal("declined")
        return outputs

    def _verdict(self, candidate: _Candidate, output: str | Failure | _Refusal, tool: Tool) -> str:
        if isinstance(output, _Refusal):
            return output.verdict
        key = (candidate.original.name, 0)
        with building():
            source = self.judge.source(candidate.text)
            before = source.alone(key)
            if isinstance(output, str) and source.is_unchanged(key, self.judge.output(output)):
                if not candidate.steps:
                    before.function.verified()
                return _UNCHANGED
            if isinstance(output, str):
                entry = Entry(self.run.file, key[0], 1, 1, self.run.passes)
                failed = self.judge.comparison(Change(entry, key, candidate.text, output, self.run))
            elif before.function.errors:
                raise before.function.errors[0]
            elif output.crashed and self.catch.verdicts["compiler-crash"] >= _MOST_CRASHES and candidate.steps:
                return "compiler-crash"
            elif isinstance(error := tool.explained(output), CompilerError):
                failed = Comparison(Report.of([Finding.of(error)]), before, before.function, None, error.output)
            elif output.hang:
                self.catch.oddities.setdefault("hang", self._odd(candidate, tool, "hang", error.message))
                return "hang"
            else:
                raise InconclusiveError(error.message)
            self._enter(candidate, failed, tool)
        return failed.report.verdict

    def _enter(self, candidate: _Candidate, failed: Comparison, tool: Tool) -> None:
        def parcel() -> dict[str, bytes]:
            criteria = self.judge.trial.criteria
            case = case_of(failed, self.sample.pipeline, Trial(criteria=criteria), self.sample.flags)
            return parcel_of(replace(case, other=candidate.record), failed.before.source.text, failed, tool.folder)

        # Most of what sets the failures of tests apart is in their passes, and each unmutated one is reported.
        names = [step.name for step in self.passes]
        about = " ".join(names[:1] if candidate.steps else [candidate.original.key])
        after = failed.pair.after if failed.pair else None
        self.catch.enter(failed, after, self.judge.trial.criteria, names, parcel, about)

    def _odd(self, candidate: _Candidate, tool: Tool, name: str, why: str) -> dict[str, bytes]:
        case = Case(name, self.compiler.release, self.sample.pipeline, why, candidate.original.name)
        case = replace(case, other=candidate.record, opt_flags=self.sample.flags)
        return parcel_of(case, candidate.text, None, tool.folder)


def _words(pipeline: str) -> list[str]:
    return words_of(pipeline) if pipeline.lstrip("'").startswith("-") else [f"--pass-pipeline={pipeline}"]
