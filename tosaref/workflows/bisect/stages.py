"""The search for the first wrong stage of a compilation, whether the stages come from a compiler or from a log."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from tosaref.compare.comparison import Comparison, compare
from tosaref.compare.trial import Trial
from tosaref.files import Program
from tosaref.ir import Array, Error, Finding, InconclusiveError, ParseError, Source, UsageError
from tosaref.report import WRONG, Report


@dataclass(frozen=True)
class Watch:
    """`deadline` is on the clock of `time.monotonic`. `show` is told what is about to be done."""

    deadline: float = inf
    show: Callable[[str], object] = lambda doing: None

    def left(self) -> float:
        """The seconds that remain. Raises `InconclusiveError` if none do."""
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise InconclusiveError("the time for bisecting ran out")
        return seconds

    def step(self, doing: str) -> None:
        self.left()
        self.show(doing)


UNWATCHED = Watch()
UNNAMED = "(a pass that was not dumped)"


@dataclass(frozen=True)
class Stage:
    """`text` is the whole module after the pass `name`. With a `failure`, the pass gave no good output."""

    name: str
    text: str = field(repr=False)
    failure: tuple[Finding, ...] = ()
    dumps: tuple[int, ...] = ()
    """The numbers of the dumps in a log that show it."""
    is_partial: bool = False
    """Whether some of the text is from earlier dumps."""


def parsed(before: Program, stage: Stage) -> Program:
    return before.compilation(Source(f"<after {stage.name}>", stage.text), before.release).whole()


@dataclass(frozen=True)
class Verdict:
    """What the search found. `suspects` index the stages: one if the culprit is pinned, none if no pass is to blame."""

    comparison: Comparison
    stages: Sequence[Stage] = ()
    verdicts: Sequence[str] = ()
    """One for each stage that was looked at."""
    suspects: tuple[int, ...] = ()
    before_text: str = field(default="", repr=False)
    """The last module that is known to be right, or else the input of a pass that failed."""
    reasons: Mapping[int, str] = field(default_factory=dict)
    """Why each stage that could not be judged could not."""
    read: Callable[[Program, Stage], Program] = parsed

    @property
    def report(self) -> Report:
        return self.comparison.report

    @property
    def index(self) -> int | None:
        return self.suspects[0] if len(self.suspects) == 1 else None

    @property
    def after_text(self) -> str:
        return self.stages[self.suspects[-1]].text if self.suspects else ""

    @property
    def inputs(self) -> list[Array] | None:
        return self.comparison.inputs


class Examiner:
    """Judges stages against the source, each text once. The first inputs that fail are kept for the other stages."""

    def __init__(
        self,
        before: Program,
        trial: Trial,
        read: Callable[[Program, Stage], Program] = parsed,
        watch: Watch = UNWATCHED,
    ) -> None:
        self.before, self.read, self.watch = before, read, watch
        # Inputs that are mostly zeros would blur which operator goes wrong first.
        self.trial = replace(trial, search=replace(trial.search, shrink=False))
        self._judged: dict[str, Comparison] = {}
        self._runs = 0
        self._lacking: Comparison | None = None
        """That of the last stage that had an operation without a declaration."""

    def judge(self, stage: Stage) -> Comparison:
        if stage.failure:
            return Comparison(Report.of(stage.failure), self.before, after=stage.text or None)
        if stage.text not in self._judged:
            self.watch.step(f"judging the output of {stage.name}")
            self._judged[stage.text] = self._still_lacking(stage) or self._compare(stage)
        return self._judged[stage.text]

    def _still_lacking(self, stage: Stage) -> Comparison | None:
        """Text that still has the unknown operation of the last stage is not worth parsing."""
        if not (self._lacking and stage.dumps):
            return None
        finding = self._lacking.report.findings[0]
        if not re.search(rf'(?:= |  )"?{re.escape(finding.op or "")}(?![\w.])', stage.text):
            return None
        return Comparison(Report.of([finding]), self.before, after=stage.text)

    def _compare(self, stage: Stage) -> Comparison:
        try:
            after = self.read(self.before, stage)
            _ = after.functions
        except Error as error:
            # A stage that tosaref cannot read is neither the user's mistake nor evidence against the pass.
            kind = "unsupported" if isinstance(error, ParseError | UsageError) else None
            return Comparison(Report.of([Finding.of(error, kind)]), self.before, after=stage.text)
        comparison = compare(self.before, after, self.trial)
        if comparison.report.status == WRONG and self.trial.inputs is None:
            self._keep_inputs(comparison)
        comparison.runs = comparison.runs or self._runs
        name = comparison.report.findings[0].op if comparison.report.verdict == "unsupported" else None
        # With several functions, one may be wrong while another cannot be judged.
        self._lacking = comparison if name and name not in after.registry and len(self.before.public) == 1 else None
        return comparison

    def _keep_inputs(self, failure: Comparison) -> None:
        before, function = self.before, failure.function
        if function is None or failure.inputs is None:
            return
        # Given inputs go to a function by its name, which the parts of a split file may share.
        if sum(other.name == function.name for _, other in before.functions) == 1:
            self.before = Program(before.source, before.settings, function.name, before.release, before.parts)
            self.trial, self._runs = replace(self.trial, inputs=failure.inputs), failure.runs


def first_wrong(examiner: Examiner, coming: Iterable[Stage], initial: str, final: Stage | None = None) -> Verdict:
    """Judge the stages in order, since a later pass can hide a fault. `initial` is the module before the first.

    The last stage is judged first, for inputs that fail. If it is given as `final`, the others are drawn as needed.
    """
    if final is None:
        coming = list(coming)
        final = coming[-1]
    last = examiner.judge(final)
    if last.report.verdict.startswith("source-"):
        return Verdict(last)
    stages: list[Stage] = []
    verdicts: list[str] = []
    reasons: dict[int, str] = {}
    unjudged: dict[int, Comparison] = {}
    right = previous = initial
    found = partial(Verdict, stages=stages, verdicts=verdicts, reasons=reasons)
    for index, stage in enumerate(coming):
        stages.append(stage)
        if stage.text == previous and not stage.failure:
            verdicts.append("unchanged")
            continue
        comparison = examiner.judge(stage)
        verdicts.append(comparison.report.verdict)
        if comparison.report.status == WRONG:
            if stage.failure:
                return found(comparison, suspects=(index,), before_text=previous)
            if right == initial and examiner.judge(Stage("no pass", initial)).report.status == WRONG:
                return _without_passes(examiner, stages, initial)
            if last.report.verdict == "ok":
                comparison.report.notes.append("the final output was judged right: a later pass hides this fault")
            return found(comparison, suspects=(*unjudged, index), before_text=right)
        if verdicts[-1] == "ok":
            # A dump that found no place in the module is not in this text, so it is not cleared.
            right, unjudged = stage.text, {n: c for n, c in unjudged.items() if stage.is_partial and not stages[n].text}
        else:
            unjudged[index], reasons[index] = comparison, comparison.report.findings[0].message
        if verdicts[-1] == "declined":
            return found(comparison)
        previous = stage.text or previous
    if last.report.status == WRONG:
        return _without_passes(examiner, stages, initial)
    if last.report.verdict == "ok" and reasons:
        last.report.notes.append(f"{len(reasons)} of the {len(stages)} stages could not be judged")
    return found(last if last.report.verdict == "ok" else next(iter(unjudged.values()), last))


def _without_passes(examiner: Examiner, stages: Sequence[Stage], initial: str) -> Verdict:
    comparison = examiner.judge(Stage("no pass", initial))
    comparison.report.notes.append("the module is already wrong before the first pass")
    return Verdict(comparison, stages)
