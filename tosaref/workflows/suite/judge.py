"""The verdict on one function that a run has changed."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from tosaref.compare.comparison import Comparison, compare
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.flags import joined
from tosaref.files.functions import is_function
from tosaref.ir import Error, Finding, InconclusiveError, UnsupportedError, UsageError
from tosaref.report import WRONG, Report
from tosaref.runtime import Settings
from tosaref.workflows.failures import case_of
from tosaref.workflows.lit.case_test import case_test
from tosaref.workflows.suite.entries import Entry, Evidence
from tosaref.workflows.suite.payloads import Key, Payload, payload_of
from tosaref.workflows.suite.runs import Run
from tosaref.workflows.suite.tool import tool_for

_PARTICULARS = re.compile(r"""[@%][\w$.#-]+|(?<=\w)<.*>|\[.*?\]|(?<![\w.])-?\d[\d,.x]*(?<![,.])|; .*""")
_CAUSE_WIDTH = 100


@dataclass(frozen=True)
class Change:
    """`before` and `after` are the function's part in generic form. The text of `run` is that part as written."""

    entry: Entry
    key: Key
    before: str
    after: str
    run: Run


@dataclass(frozen=True)
class Judge:
    compiler: Compiler
    trial: Trial
    settings: Settings

    def source(self, text: str) -> Payload:
        return payload_of("before.mlir", text, self.settings, self.compiler.release)

    def output(self, text: str) -> Payload:
        return payload_of("after.mlir", text, self.settings, self.compiler.release)

    def entry(self, change: Change) -> Entry:
        try:
            return self._entry(change.entry, self.comparison(change), change.run)
        except Error as error:
            return without_verdict(change.entry, error)

    def comparison(self, change: Change) -> Comparison:
        comparison = self._comparison(change)
        function = self.source(change.before).functions[change.key]
        if comparison.report.status == WRONG and function.get("sym_visibility", "public") != "public":
            return self._comparison(self._in_public(change))
        return comparison

    def refused(self, entry: Entry, error: Error, before: str, run: Run) -> Entry:
        """The entry of a function for which the tool gave no good output."""
        after = error.output if isinstance(error, CompilerError) else None
        comparison = Comparison(Report.of([Finding.of(error)]), self.source(before).program, after=after)
        return self._entry(replace(entry, changed=comparison.report.status == WRONG), comparison, run)

    def _comparison(self, change: Change) -> Comparison:
        source, output, key = self.source(change.before), self.output(change.after), change.key
        if not is_function(source.functions[key]):
            raise UnsupportedError(f"tosaref lacks {source.functions[key].name}")
        if key not in output.functions:
            raise InconclusiveError("the output has no function of this name")
        if (key[0], key[1] + 1) in source.functions.keys() ^ output.functions.keys():
            raise InconclusiveError("the output has another number of functions of this name")
        return compare(source.alone(key, self._written(change.run)), output.alone(key), self.trial.after(self.compiler))

    def _written(self, run: Run) -> Payload | None:
        try:
            return payload_of(run.file, "\n" * (run.first_line - 1) + run.text, self.settings, self.compiler.release)
        except Error:
            return None

    def _in_public(self, change: Change) -> Change:
        """A pass may fit a private function to the calls that it has. A public one must be right for all."""
        before = self.source(change.before).text_with_public(change.key)
        with tool_for(self.compiler, change.run) as tool:
            (after,) = tool.outputs([before])
        if not isinstance(after, str):
            raise InconclusiveError("a private function may have been fitted to its callers")
        return replace(change, before=before, after=after)

    def _entry(self, entry: Entry, comparison: Comparison, run: Run) -> Entry:
        report = comparison.report
        if not report.findings:
            return replace(entry, message=comparison.proviso)
        first = report.findings[0]
        if report.status != WRONG:
            return _noted(entry, first)
        flags = (word for stage in run.stages for word in self.compiler.sorted_out(stage).settings)
        case = case_of(
            comparison, self._pipeline(run), self.trial, [*dict.fromkeys((*self.compiler.harmless_flags, *flags))]
        )
        text = str(replace(comparison.pinpointed(), notes=[]))
        evidence = Evidence(text, case, comparison.before.source.text, comparison.after, comparison.inputs or [])
        with suppress(Error):
            if case.pipeline is not None:
                compiler = self.compiler.with_received(case.opt_flags, "the test")
                evidence = replace(evidence, test=case_test(comparison, compiler, compiler.passes(case.pipeline)))
        return replace(entry, verdict=report.verdict, message=first.message, evidence=evidence)

    def _pipeline(self, run: Run) -> str | None:
        """The passes of all stages, if one call can run them."""
        passes = None
        try:
            for stage in run.stages:
                passes = joined(passes, self.compiler.sorted_out(stage).passes)
        except UsageError:
            return None
        spelled = self.compiler.spelled(passes or [])
        for copy, original in run.originals.items():
            spelled = spelled.replace(copy, original)
        return spelled


def without_verdict(entry: Entry, error: Error) -> Entry:
    return _noted(entry, Finding.of(error))


def _noted(entry: Entry, finding: Finding) -> Entry:
    """A limit that one function passes is no mistake of the user's."""
    verdict = "inconclusive" if finding.kind == "usage" else finding.kind
    message = (
        f"{finding.op}: {finding.message}" if finding.op and finding.op not in finding.message else finding.message
    )
    cause = _PARTICULARS.sub(lambda found: "" if found[0][0] == ";" else "_", message.partition("\n")[0])
    return replace(entry, verdict=verdict, message=message, cause=cause[:_CAUSE_WIDTH])
