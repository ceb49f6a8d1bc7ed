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
from tosaref.generate.programs import EvenChoices, RandomChoices
from tosaref.ir import Error, InconclusiveError, QuantizedType, Source, element_of
from tosaref.report import WRONG, Report
from tosaref.runtime import Limits, Settings, building
from tosaref.runtime.work import SECOND
from tosaref.workflows.failures import case_of
from tosaref.workflows.fuzz.causes import look_of, steps_of
from tosaref.workflows.fuzz.parcels import Parcel, packed, rooted, unpacked
from tosaref.workflows.fuzz.pipelines import nested
from tosaref.workflows.fuzz.targets import Batch, Supply, Target
from tosaref.workflows.reduce.symptoms import symptom_of

_BATCH, _BATCHES = 48, 3
_APART_EVERY = 6
"""Programs that share a context hide a pass's failure to load a dialect, so one batch in so many does not."""
SETTINGS = Settings(limits=Limits(tensor_bytes=2**26, loop_steps=1_000_000))
"""Generated programs are small, so that only a wrong compilation comes near these limits."""
_RUNS, _THOROUGH_RUNS = 5, 40
"""Another program finds more than another input set, but the last of a batch gets the later styles of input too."""
_LONGEST_RUN = 0.05 * SECOND
"""A program that takes longer is not worth the many that could be judged meanwhile."""
_SEARCH = Search(shrink=False, longest_run=_LONGEST_RUN, proving=False)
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
        look = " ".join(filter(None, (*look_of(judged, symptom, op), about)))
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
        for turn in range(number * _BATCHES, (number + 1) * _BATCHES):
            batch = supply.batch(EvenChoices(seed, turn), choices, _BATCH)
            # Programs that go wrong on NaN would hide what else is wrong with them.
            finite = target.finite or choices.integer(0, 4) == 0
            search = replace(_SEARCH, seed=choices.integer(0, 2**31), finite=finite)
            with unpacked(batch.files) as folder:
                passes = compiler.passes(rooted(batch.pipeline, folder))
                together = target.pipeline is None and turn % _APART_EVERY != 1
                outputs = compile_each(compiler, batch.texts, passes, nested(passes) if together else ())
                outputs = _reread(compiler, outputs) if turn % _BATCHES == 0 else outputs
                _judge_all(compiler, passes, batch, outputs, Trial(None, search, target.criteria), catch)
    return catch


def _reread(compiler: Compiler, outputs: Sequence[Output]) -> list[Output]:
    written = {n: output for n, output in enumerate(outputs) if isinstance(output, str)}
    refused = refusals(compiler, written)
    return [compiler.unreadable(written[n], refused[n]) if n in refused else each for n, each in enumerate(outputs)]


def _judge_all(
    compiler: Compiler, passes: Sequence[Pass], batch: Batch, outputs: Sequence[Output], how: Trial, catch: Catch
) -> None:
    for n, (text, output) in enumerate(zip(batch.texts, outputs)):
        if time.monotonic() > compiler.deadline:
            return
        brief = n < _BATCH - 1
        trial = how.searching(seed=how.search.seed + n, runs=_RUNS if brief else _THOROUGH_RUNS, brief=brief)
        judge = partial(_judge, compiler, passes, text, output, trial, catch, batch.aim)
        with building():
            catch.verdicts[catch.guarded(judge, partial(_odd, compiler, passes, text))] += 1


def _judge(
    compiler: Compiler, passes: Sequence[Pass], text: str, output: Output, trial: Trial, catch: Catch, aim: str
) -> str:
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

    # A diagnostic tells one bug from another by itself.
    names, about = (step.name for step in passes), aim if after else ""
    catch.enter(failed, after.function if after else None, trial.criteria, names, parcel, about)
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
