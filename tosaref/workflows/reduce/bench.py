"""Finds out how drafts fail, in as few calls of the compiler as can be."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tosaref.compare.comparison import Comparison, compare
from tosaref.compare.compilation import explained, read_back, read_quickly
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.batches import MARKER, modules_in
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.ir import Error, Location
from tosaref.report import WRONG, Report
from tosaref.workflows.reduce.drafts import Draft
from tosaref.workflows.reduce.symptoms import Symptom, symptom_of

_GRACE = 1.0
"""Seconds by which a call of the compiler may overrun the deadline."""
_REMEMBERED = 32


@dataclass(frozen=True)
class Failure:
    draft: Draft
    comparison: Comparison
    symptom: Symptom
    suspect: Location | None
    output: Program | None
    """None if the compiler failed."""


class Bench:
    def __init__(self, compiler: Compiler, trial: Trial, deadline: float) -> None:
        self.compiler, self.trial, self.deadline = compiler.until(deadline + _GRACE), trial, deadline
        self.rereads = False
        """Whether the compiler must read its own output back, which doubles the calls."""
        self._batches: bool | None = None
        self._outputs: dict[tuple[str, tuple[Pass, ...]], str | Program | CompilerError] = {}

    def precompile(self, drafts: Sequence[Draft], known: Draft) -> None:
        """Compile drafts in one call, each as a module of its own. If any fails, they are left to go one by one."""
        texts = list({d.text: None for d in drafts if (d.text, tuple(d.passes)) not in self._outputs})
        if len(texts) < 2 or self._batches is False or any(d.passes != known.passes for d in drafts):
            return
        # A wrapper may treat a batch otherwise than a single module, so the first has a control at its end.
        control = [known.text] if self._batches is None else []
        flags = [*self.compiler.arguments(known.passes), "--split-input-file"]
        with suppress(Error):
            done = self.compiler.call(flags, MARKER.join(texts + control))
            outputs = modules_in(done.out)
            if done.status != 0:
                return
            if len(outputs) != len(texts + control):
                self._batches = False
            elif control:
                alone = self._output(known)
                self._batches = isinstance(alone, Program) and alone.source.text.strip() == outputs[-1].strip()
            if self._batches:
                self._outputs |= {(text, tuple(known.passes)): out for text, out in zip(texts, outputs)}

    def failure(self, draft: Draft) -> Failure | None:
        """How a draft fails, if it does."""
        try:
            before, output = draft.program, self._output(draft)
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
        return Failure(draft, comparison, symptom, place, output if isinstance(output, Program) else None)

    def reread(self) -> None:
        self.rereads = True
        self._outputs.clear()

    def _output(self, draft: Draft) -> Program | CompilerError:
        key = draft.text, tuple(draft.passes)
        output = self._outputs.pop(key, None)
        try:
            output = self.compiler.compile(draft.program.source, draft.passes) if output is None else output
            read = read_back if self.rereads else read_quickly
            output = read(draft.program, self.compiler, output) if isinstance(output, str) else output
        except CompilerError as error:
            output = error
        self._outputs[key] = output
        while len(self._outputs) > _REMEMBERED:
            del self._outputs[next(iter(self._outputs))]
        return output
