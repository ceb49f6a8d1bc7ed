"""A worker's first job: generates programs, compiles them in batches and judges them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tosaref.compare.comparison import Comparison, compare
from tosaref.compare.compilation import explained, read_quickly
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.batches import Output, compile_each, refusals
from tosaref.compilers.opt import OutOfTimeError
from tosaref.compilers.pipelines import Pass
from tosaref.files import Function, Program
from tosaref.files.case_folder import Case
from tosaref.generate.programs import RandomChoices
from tosaref.ir import Error, InconclusiveError, QuantizedType, Source, element_of
from tosaref.report import WRONG, Report
from tosaref.runtime import Limits, Settings, building
from tosaref.runtime.work import SECOND
from tosaref.workflows.failures import case_of
from tosaref.workflows.fuzz.causes import steps_of, traits
from tosaref.workflows.fuzz.parcels import Parcel, packed, rooted, unpacked
from tosaref.workflows.fuzz.targets import Supply, Target
from tosaref.workflows.reduce.symptoms import symptom_of

BATCH, BATCHES = 48, 3
SETTINGS = Settings(limits=Limits(tensor_bytes=2**26, loop_steps=1_000_000))
"""Generated programs are small, so that only a wrong compilation comes near these limits."""
_RUNS, _THOROUGH_RUNS, _THOROUGH_EVERY = 5, 40, 24
"""Another program finds more than another input set, but a few get the later styles of input too."""
_LONGEST_RUN = 0.05 * SECOND
"""A program that takes longer is not worth the many that could be judged meanwhile."""
_MOST_ALIKE = 2


@dataclass(frozen=True)
class Suspect:
    """A failure as it was found. Those of one `look` seem alike; `setting` is what else may set them apart."""

    verdict: str
    look: str
    setting: str
    parcel: Parcel


@dataclass
class Catch:
    """`compared` counts operations as "name type". `looks` counts all failures, of which `suspects` are a sample."""

    verdicts: Counter[str] = field(default_factory=Counter)
    compared: Counter[str] = field(default_factory=Counter)
    looks: Counter[str] = field(default_factory=Counter)
    suspects: list[Suspect] = field(default_factory=list)
    oddities: dict[str, Parcel] = field(default_factory=dict)
    """A program on which the compiler hangs, and one for each way in which tosaref itself fails."""
    events: Counter[str] = field(default_factory=Counter)
    barren: Counter[str] = field(default_factory=Counter)
    """The functions of a corpus that fail unmutated, or cannot be judged."""

    def guarded(self, judge: Callable[[], str], odd: Callable[[str, str], Parcel]) -> str:
        """The verdict of `judge`, whatever it raises. `odd` packs its program, given a name and a reason."""
        try:
            return judge()
        except OutOfTimeError:
            raise
        except Error as error:
            return "unsupported" if error.verdict == "usage" else error.verdict
        except Exception as error:
            if (name := f"tosaref-{type(error).__name__}") not in self.oddities:
                self.oddities[name] = odd(name, repr(error))
            return "inconclusive"

    def enter(
        self,
        judged: Comparison,
        after: Function | None,
        criteria: Criteria,
        passes: Iterable[str],
        parcel: Callable[[], Parcel],
        about: str = "",
    ) -> None:
        """Failures that are `about` different things never look alike."""
        if judged.report.status <= WRONG:
            self.compared.update(_coverage(judged.before))
        if judged.report.status != WRONG:
            return
        verdict, (symptom, op) = judged.report.verdict, symptom_of(judged, after, criteria)
        name = symptom.operator or (op.spelled if op else "")
        look = " ".join(filter(None, (verdict, symptom.sign, name, *(traits([op], judged) if op else ()), about)))
        self.looks[look] += 1
        if self.looks[look] <= _MOST_ALIKE:
            setting = " ".join(sorted({*passes, *(op.name for op in steps_of(judged.before.function.op))}))
            self.suspects.append(Suspect(verdict, look, setting, parcel()))


def hunt(target: Target, seed: int, number: int, seconds: float) -> Catch:
    """Job `number` of a campaign, which depends on nothing else. It gives what it has when the time is up."""
    catch, choices = Catch(), RandomChoices(seed * 2**32 + number)
    with suppress(OutOfTimeError):
        compiler = target.compiler(time.monotonic() + seconds)
        supply = Supply(target, compiler)
        for turn in range(BATCHES):
            batch = supply.batch(choices, BATCH)
            # Programs that go wrong on NaN would hide what else is wrong with them.
            search = Search(
                choices.integer(0, 2**31),
                finite=target.finite or choices.integer(0, 2) == 0,
                shrink=False,
                longest_run=_LONGEST_RUN,
                proving=False,
            )
            with unpacked(batch.files) as folder:
                passes = compiler.passes(rooted(batch.pipeline, folder))
                judge_batch(
                    compiler, passes, batch.texts, Trial(None, search, target.criteria), catch, reread=turn == 0
                )
    return catch


def judge_batch(
    compiler: Compiler, passes: Sequence[Pass], texts: Sequence[str], how: Trial, catch: Catch, reread: bool
) -> None:
    """With `reread`, the compiler must also read its own outputs, which takes one more call."""
    outputs = compile_each(compiler, texts, passes)
    if reread:
        written = {n: output for n, output in enumerate(outputs) if isinstance(output, str)}
        for n, error in refusals(compiler, written).items():
            outputs[n] = compiler.unreadable(written[n], error)
    for n, (text, output) in enumerate(zip(texts, outputs)):
        if time.monotonic() > compiler.deadline:
            return
        runs = _THOROUGH_RUNS if n % _THOROUGH_EVERY == 1 else _RUNS
        trial = replace(how, search=replace(how.search, seed=how.search.seed + n, runs=runs))
        judge = partial(_judge, compiler, passes, text, output, trial, catch)
        with building():
            catch.verdicts[catch.guarded(judge, partial(_odd, compiler, passes, text))] += 1


def _judge(compiler: Compiler, passes: Sequence[Pass], text: str, output: Output, trial: Trial, catch: Catch) -> str:
    if isinstance(output, InconclusiveError):
        catch.oddities.setdefault("hang", _odd(compiler, passes, text, "hang", output.message))
        return "hang"
    if isinstance(output, CompilerError) and output.verdict == "declined":
        return "declined"
    before = Program(Source("before.mlir", text), SETTINGS, None, compiler.release)
    function, after = before.function.verified(), None
    try:
        if isinstance(output, CompilerError):
            raise output
        after = read_quickly(before, compiler, output)
        failed = compare(before, after, trial)
    except CompilerError as error:
        failed = Comparison(Report.of(explained(error, before, compiler)), before, function, None, error.output)

    def parcel() -> Parcel:
        return parcel_of(case_of(failed, compiler.spelled(passes), Trial(criteria=trial.criteria)), text, failed)

    catch.enter(failed, after.function if after else None, trial.criteria, (step.name for step in passes), parcel)
    return failed.report.verdict


def _coverage(program: Program) -> set[str]:
    covered = set()
    for op in program.function.op.walk():
        if data := op.results[:1] if op.name == "tosa.select" else (*op.operands, *op.results)[:1]:
            element = element_of(data[0].type)
            covered.add(f"{op.name} {'quantized' if isinstance(element, QuantizedType) else element}")
    return covered


def _odd(compiler: Compiler, passes: Sequence[Pass], text: str, name: str, why: str) -> Parcel:
    return parcel_of(Case(name, compiler.release, compiler.spelled(passes), why), text)


def parcel_of(case: Case, text: str, failed: Comparison | None = None, home: Path = Path()) -> Parcel:
    """The files that the pipeline names are under `home`."""
    with unpacked() as folder:
        case.fill(folder, text, failed.after if failed else None, (failed and failed.inputs) or [], home)
        return packed(folder)
