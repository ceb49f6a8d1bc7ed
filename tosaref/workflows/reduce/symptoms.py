"""What makes two failures the same one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tosaref.compare.comparison import Comparison
from tosaref.compare.first_difference import located
from tosaref.compare.outputs import Criteria
from tosaref.compare.refinement import Pair
from tosaref.compilers import CompilerError
from tosaref.files import Function
from tosaref.ir import Error, Finding, Operation
from tosaref.report import Report

_LAST_WORDS = re.compile(r"(?:LLVM ERROR:|UNREACHABLE executed|Assertion ).*")
# Libraries load at whole pages, so the last three digits of an address are the same in every run.
_FRAME = re.compile(r"^(?:\s*#?\d+ .*?|\{\{\{bt:\d+:)0x[0-9a-f]+([0-9a-f]{3})\b", re.MULTILINE)
_FRAMES = 6
"""Four are the signal handler's. Deeper ones depend on the route to the fault, and on the thread."""
_PARTICULARS = re.compile(r"<\S*>|\[[^\]]*\]|\([^)]*\)|%[\w#]+|\S+:\d+:\d+|-?\b\d[\w.+-]*")


@dataclass(frozen=True)
class Symptom:
    """`sign` is a diagnostic or a crash's signature, less what shrinking changes. `operator` is to blame, if known."""

    kind: str
    sign: str
    operator: str | None = None
    nested: frozenset[str] = frozenset()
    """The operations inside it. A loop is blamed for their faults, so it may give way to them."""

    def matches(self, other: Symptom, function: Function) -> bool:
        """Whether `other`, a symptom of `function`, can be this one."""
        if (self.kind, self.sign) != (other.kind, other.sign):
            return False
        blamed = [other.operator] if other.operator else (op.spelled for op in function.op.walk())
        return not self.operator or not {self.operator, *self.nested}.isdisjoint(blamed)


def symptom_of(comparison: Comparison, after: Function | None, criteria: Criteria) -> tuple[Symptom, Operation | None]:
    """The symptom of a wrong verdict, and the source operation to suspect. `after` is None if the compiler failed."""
    kind, finding = comparison.report.verdict, comparison.report.findings[0]
    if after is None:
        return Symptom(kind, sign_of(comparison.report)), None
    cause = _cause(comparison, after, finding, criteria)
    if kind == "mismatch":
        nested = frozenset(op.spelled for op in cause.walk() if op is not cause) if cause else frozenset()
        return Symptom(kind, finding.cause or "", cause.spelled if cause else None, nested), cause or finding.source
    if finding.error and finding.error.origin:
        return Symptom(kind, f"{finding.cause} {finding.error.origin.spelled}"), cause
    return Symptom(kind, f"{finding.op} {finding.rule}"), cause


def sign_of(report: Report) -> str:
    """What the compiler itself said as it failed, less what shrinking changes. It is empty if the compiler did not."""
    error = report.findings[-1].error
    if not isinstance(error, CompilerError):
        return ""
    if error.verdict != "compiler-crash":
        return str(error.cause or _general(error.complaint))
    words = _LAST_WORDS.search(error.diagnostics)
    site = _general(words[0]) if words else " ".join(_FRAME.findall(error.diagnostics)[:_FRAMES])
    return f"{error.complaint} {site}"


def _cause(comparison: Comparison, after: Function, finding: Finding, criteria: Criteria) -> Operation | None:
    if after.errors or comparison.function is None or comparison.inputs is None:
        return None
    try:
        found = located(Pair(comparison.function, after, criteria), comparison.inputs, finding)
    except Error:
        return None
    return None if found is finding else found.source


def _general(diagnostic: str) -> str:
    return " ".join(re.findall(r"[A-Za-z_][\w.]*", _PARTICULARS.sub(" ", diagnostic)))
