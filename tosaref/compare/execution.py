"""Judges a compilation that holds the LLVM dialect, by what a runner makes of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from tosaref.accuracy.witnesses import Recorder, Witness
from tosaref.compare.observed import where_defined
from tosaref.compare.outputs import Criteria, Judgement, Output
from tosaref.compare.refinement import Pair
from tosaref.compare.search import Outcome, Search, as_found, is_wrong, search
from tosaref.compare.shrinker import shrunk
from tosaref.compilers.convention import expect_same_elements, is_buffer
from tosaref.compilers.payloads import Payload
from tosaref.compilers.runner import Call, Callee, Runner, is_mixed
from tosaref.dialects.common.printout import UNDEFINED, printout
from tosaref.files import Function, Program
from tosaref.files.state import keeps_state
from tosaref.ir import (
    Array,
    Cause,
    Error,
    Finding,
    FunctionType,
    InconclusiveError,
    Operation,
    UnsupportedError,
    element_of,
    shape_of,
)
from tosaref.runtime import data_of
from tosaref.runtime.verification import OUT_OF_SCOPE
from tosaref.text.parts import spans_of_parts

_BATCH_SETS, _BATCH_BYTES = 1024, 2**26
_SHRINKING_TRIES = 10
"""Each is a start of the runner."""
_CLOCKS = ("@rtclock", "@_mlir_ciface_nanoTime")
_UNCOMPARED = re.compile(r"base@ = \S+|offset = \S+|strides = \[[^]]*\]|-(?=nan)")
_WORD = re.compile(r"[^\s,()\[\]]+|[^ ]")


def first_in_llvm(op: Operation) -> Operation | None:
    return next((each for each in op.walk() if each.dialect == "llvm"), None)


def needs_runner(name: str, part: int, after: Program) -> bool:
    """Whether the function of this name holds the LLVM dialect, or may have become an `llvm.func`."""
    if not after.holds_llvm:
        return False
    part = min(part, len(after.parts) - 1)
    named = [function for n, function in after.named.get(name, []) if n == part]
    return first_in_llvm(named[0].reach if named else after.parts[part]) is not None


class ExecutedPair(Pair):
    """Only the outputs of the compiled function can be seen, so the source stands in for its operations."""

    witnessed = False

    def __init__(self, before: Function, part: int, after: Program, runner: Runner | None, criteria: Criteria) -> None:
        part = min(part, len(after.parts) - 1)
        if not runner:
            raise UnsupportedError(OUT_OF_SCOPE["llvm"]).at(first_in_llvm(after.parts[part]) or before.op)
        super().__init__(before, before, criteria)
        if outside := self.surroundings.old:
            raise UnsupportedError(f"the runner has nothing to call for {', '.join(outside)}").at(before.op)
        if before.signature != before.op.get("function_type"):
            raise UnsupportedError("tosaref cannot pass a memref of vectors to or from the runner").at(before.op)
        named = [function for n, function in after.named.get(before.name, []) if n == part]
        signature = _kept(before.signature, named[0].signature) if named else before.signature
        self.runner, self.notes = runner, [f"the compiled code was executed by {runner.name}"]
        if not named and any(map(is_buffer, (*signature.inputs, *signature.results))):
            self.notes.append("assumed that buffers keep their element types and layouts, which pointers do not show")
        text = after.source.text
        parts = [text[start:end].removeprefix("// -----") for start, end in spans_of_parts(text)]
        module = parts[part] if len(parts) == len(after.parts) else [p for p in parts if p.strip()][part]
        if is_mixed(module):
            self.notes.append("what was not yet in the LLVM dialect was lowered by mlir-opt, which may be at fault too")
        self.callee = Callee.of(runner.lowered([module])[0], before.name, signature)
        if not named:
            expect_same_elements(signature, "".join(self.callee.members.values()))
        self._call: Call | None = None

    def payload(self, inputs: Sequence[Array]) -> Payload:
        """The source's own errors are raised."""
        self.expected = [np.asarray(data_of(value)) for value in self.source_outputs(inputs)]
        return Payload(self.callee.convention, inputs, [value.shape for value in self.expected])

    def calls(self, payloads: Sequence[Payload]) -> list[Call]:
        return self.runner.run([(self.callee, payloads)]) if payloads else []

    def judge(self, inputs: Sequence[Array]) -> Judgement:
        return self.judge_call(self.calls([self.payload(inputs)])[0])

    def judge_call(self, call: Call) -> Judgement:
        self._call, inputs, machine = call, call.payload.inputs, self.before.machine
        expected = self.source_outputs(inputs)
        self.has_shown |= bool(machine.observations)
        printing, stateful = self._of_text(printout(machine), call.printed), keeps_state(machine)
        judgement = self._of_outputs(inputs, expected)
        if not is_wrong(judgement.findings):
            judgement.findings[:0] = printing
        if stateful and not judgement.findings:
            doubt = InconclusiveError("the outputs agree, but the runner does not show what the function keeps")
            judgement.findings.append(Finding.of(doubt.at(self.before.op)))
        judgement.notes += self.notes
        return judgement

    def outputs(
        self, inputs: Sequence[Array], expected: Sequence[Any], recorder: Recorder | None
    ) -> tuple[list[Output], list[Witness | None]]:
        assert self._call
        before = self.before
        described = zip(before.output_names, before.output_types, expected, self._call.outputs(), self.producers)
        return [
            Output(name, type_, *where_defined(wanted, actual, name, before.machine), source)
            for name, type_, wanted, actual, (source, _) in described
        ], []

    def _of_text(self, expected: str, actual: str) -> list[Finding]:
        line = 1
        for old, new in zip_longest(*(_WORD.findall(_UNCOMPARED.sub("", text)) for text in (expected, actual))):
            if old != new and not (old and new and UNDEFINED in old):
                break
            line += old == "\n"
        else:
            return []
        old, new = (repr(text.split("\n")[line - 1][:200]) for text in (expected, actual))
        message = f"line {line} of what is printed is {new}, not {old}"
        doubts = {
            "rounding may explain that": not self.is_exact or self.criteria.tolerant,
            "a parallel loop may print in any order": not all(o.ordered for o in self.before.machine.observations),
            "the program reads a clock": any(clock in self.callee.members for clock in _CLOCKS),
        }
        if doubt := next((text for text, holds in doubts.items() if holds), None):
            return [Finding("inconclusive", f"{message}, but {doubt}")]
        return [Finding("mismatch", message, cause=Cause.VALUES)]


def _kept(old: FunctionType, new: FunctionType) -> FunctionType:
    """`new`, if it differs from `old` by bufferization at most. Added out-parameters are left to the convention."""
    was, now = ([(element_of(t), shape_of(t)) for t in (*each.inputs, *each.results)] for each in (old, new))
    if was != now:
        raise InconclusiveError(f"the runner needs the signature {old} to be kept, but it has become {new}")
    return new if len(old.inputs) == len(new.inputs) else old


def executed(pair: ExecutedPair, inputs: list[Array] | None, options: Search) -> Outcome:
    """The outcome on these inputs, or on generated ones."""
    if options.alias:
        raise InconclusiveError("the runner is not given overlapping arguments, which --alias asks for")
    if inputs is not None:
        outcome = Outcome(inputs=inputs, tried=1)
        outcome.findings = outcome.noting(pair.judge(inputs))
        return outcome
    batches = _Batches(pair)
    outcome = search(pair.before, batches.add, replace(options, shrink=False), pair)
    batches.flush()
    if batches.error:
        raise batches.error
    if outcome.extent:
        outcome.extent.after = None
    outcome.inputs = outcome.unshrunk = None
    outcome.notes.update(batches.outcome.notes)
    outcome.tight = batches.outcome.tight
    outcome.undecided += batches.outcome.undecided
    outcome.exhaustive &= not outcome.undecided
    if batches.last is not None or (batches.outcome.findings and not outcome.convincing):
        outcome.findings = batches.outcome.findings
    if is_wrong(outcome.findings):
        outcome.inputs = outcome.unshrunk = batches.last
        if options.shrink:
            _shrink(pair, outcome, options)
    return outcome


class _Batches:
    """Gathers the input sets on which the source is defined, since a start of the runner costs more than a call."""

    def __init__(self, pair: ExecutedPair) -> None:
        self.pair, self.outcome = pair, Outcome()
        self.last: list[Array] | None = None
        """The set that ended the search, by a fault or by not returning."""
        self.error: Error | None = None
        self._payloads: list[Payload] = []
        self._bytes = 0

    def add(self, inputs: list[Array]) -> Judgement:
        self._payloads.append(self.pair.payload(inputs))
        self._bytes += sum(array.nbytes for array in (*inputs, *self.pair.expected))
        if len(self._payloads) >= _BATCH_SETS or self._bytes >= _BATCH_BYTES:
            self.flush()
        # Only a fault ends a search; `executed` puts the real findings in its place.
        return Judgement([Finding("mismatch", "")] * (self.last is not None or self.error is not None))

    def flush(self) -> None:
        payloads, self._payloads, self._bytes = self._payloads, [], 0
        try:
            for call in self.pair.calls(payloads):
                findings = self.outcome.noting(self.pair.judge_call(call))
                if is_wrong(findings) or call.status:
                    self.outcome.findings, self.last = findings, list(call.payload.inputs)
                    return
                self.outcome.undecided += bool(findings)
                self.outcome.findings = self.outcome.findings or findings
        except Error as error:
            self.error = error


def _shrink(pair: ExecutedPair, outcome: Outcome, options: Search) -> None:
    found = outcome.findings

    def fails(candidate: list[Array]) -> bool:
        try:
            findings = pair.judge(candidate).findings
        except Error:
            return False
        if same := [finding.kind for finding in findings] == [finding.kind for finding in found]:
            outcome.findings = [as_found(finding, found) for finding in findings]
        return same

    outcome.inputs = shrunk(pair.before, outcome.inputs or [], fails, _SHRINKING_TRIES, options.stated)
