"""Finds out how drafts fail, in as few calls of the compiler as can be."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tosaref.compare.comparison import Comparison, compare
from tosaref.compare.compilation import explained, read_back, read_quickly
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.batches import Sketch, sketches
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.ir import Error, Location
from tosaref.report import WRONG, Report
from tosaref.workflows.reduce.drafts import Draft
from tosaref.workflows.reduce.symptoms import Symptom, symptom_of

_GRACE = 1.0
"""Seconds by which a call of the compiler may overrun the deadline."""
_REMEMBERED = 64
_LONGEST_SKETCHED = 10_000
"""For a longer text, starting the compiler is not what costs."""


@dataclass(frozen=True)
class Failure:
    draft: Draft
    comparison: Comparison
    symptom: Symptom
    suspect: Location | None
    output: Program | None
    """None if the compiler failed."""
    is_sketch: bool
    """Whether it was seen only in a batch."""


class Bench:
    def __init__(self, compiler: Compiler, trial: Trial, deadline: float) -> None:
        self.compiler, self.trial, self.deadline = compiler.until(deadline + _GRACE), trial, deadline
        self.rereads = False
        """Whether the compiler must read its own output back, which doubles the calls."""
        self.sketching: bool | None = None
        """Whether a batch shows the failure, if that is known yet."""
        self._outputs: dict[tuple[str, tuple[Pass, ...], bool], str | Program | CompilerError] = {}

    def can_sketch(self, draft: Draft) -> bool:
        return self.sketching is not False and len(draft.text) < _LONGEST_SKETCHED

    def sketch(self, drafts: Sequence[Draft], known: Failure) -> None:
        """Unless the first draft is compiled, compile it in one call with the others that have its passes."""
        first = drafts[0]
        if not self.can_sketch(first) or any(_key(first, rough) in self._outputs for rough in (False, True)):
            return
        batch = [draft for draft in drafts if draft.passes == first.passes and _key(draft, True) not in self._outputs]
        # A wrapper may treat a batch otherwise than a single module, so the first has a control at its end.
        control = self.sketching is None
        if control and first.passes != known.draft.passes:
            return
        batch += [known.draft] * control
        with suppress(Error):
            outputs = self._sketches([draft.text for draft in batch], first.passes)
            # An output that a later crash took along matters only to those who look for something else.
            lost = CompilerError("declined", "", "") if known.symptom.kind == "compiler-crash" else None
            for draft, output in zip(batch, outputs):
                if found := output or lost:
                    self._remember(_key(draft, True), found)
            if control and len(outputs) in (0, len(batch)):
                again = self._failure(known.draft, True) if outputs else None
                self.sketching = bool(again and again.symptom == known.symptom)

    def _sketches(self, texts: Sequence[str], passes: Sequence[Pass]) -> list[Sketch]:
        outputs = sketches(self.compiler, texts, passes, [] if self.rereads else [GENERIC])
        written = {n: output for n, output in enumerate(outputs) if self.rereads and isinstance(output, str)}
        for n, again in zip(written, sketches(self.compiler, list(written.values()), [])):
            if isinstance(again, CompilerError):
                outputs[n] = self.compiler.unreadable(written[n], again)
        return outputs

    def failure(self, draft: Draft) -> Failure | None:
        """How a draft fails when it is compiled alone, if it does."""
        return self._failure(draft, False)

    def likely_failure(self, draft: Draft) -> Failure | None:
        """The same, or what its sketch showed."""
        return self._failure(draft, bool(self.sketching is not False and _key(draft, True) in self._outputs))

    def _failure(self, draft: Draft, is_sketch: bool) -> Failure | None:
        try:
            before, output = draft.program, self._output(draft, is_sketch)
            if isinstance(output, CompilerError):
                report = Report.of(explained(output, before, self.compiler))
                comparison = Comparison(report, before, before.function, draft.inputs, output.output)
                after = None
            else:
                comparison = compare(before, output, replace(self.trial.after(self.compiler), inputs=draft.inputs))
                after = None if output.holds_llvm else output.function
        except Error:
            return None
        if comparison.report.status != WRONG:
            return None
        symptom, suspect = symptom_of(comparison, after, self.trial.criteria)
        place = suspect.location if suspect else None
        return Failure(draft, comparison, symptom, place, output if isinstance(output, Program) else None, is_sketch)

    def _output(self, draft: Draft, is_sketch: bool) -> Program | CompilerError:
        output = self._outputs.get(_key(draft, is_sketch))
        try:
            output = self.compiler.compile(draft.program.source, draft.passes) if output is None else output
            read = read_back if self.rereads and not is_sketch else read_quickly
            output = read(draft.program, self.compiler, output) if isinstance(output, str) else output
        except CompilerError as error:
            output = error
        self._remember(_key(draft, is_sketch), output)
        return output

    def _remember(self, key: tuple[str, tuple[Pass, ...], bool], output: str | Program | CompilerError) -> None:
        self._outputs.pop(key, None)
        self._outputs[key] = output
        while len(self._outputs) > _REMEMBERED:
            del self._outputs[next(iter(self._outputs))]


def _key(draft: Draft, is_sketch: bool) -> tuple[str, tuple[Pass, ...], bool]:
    return draft.text, tuple(draft.passes), is_sketch
