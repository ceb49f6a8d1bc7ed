"""Notices a compilation that did less than was asked. Outputs that agree say nothing of a pass that never ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from tosaref.compare.compilation import output_program, readable_source
from tosaref.compilers import Compiler
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass, anchor_name
from tosaref.files import Program
from tosaref.ir import Error, Finding, Operation
from tosaref.report import Report


def mind_idleness(report: Report, before: Program, after: Program, compiler: Compiler, passes: Sequence[Pass]) -> None:
    """Take back an `ok` that no pass has earned, and say what the compiler left as it was."""
    if report.verdict != "ok":
        return
    doubts = [*_unreached(before, after, compiler, passes)]
    if passes == compiler.passes(None):
        source, left = _operators(before), _operators(after)
        if source and source <= left:
            doubts.append(f"the pipeline lowered nothing: {', '.join(sorted(source))} stayed TOSA")
        elif left & source:
            report.notes.append(f"the pipeline did not lower {', '.join(sorted(left & source))}")
    if doubts:
        report.verdict, report.findings = "inconclusive", [Finding("inconclusive", doubt) for doubt in doubts]
    elif _is_unchanged(before, after, compiler):
        report.notes.append(f"{compiler.name} changed nothing, so the program was compared with itself")


def _operators(program: Program) -> set[str]:
    operations = (op for _, function in program.functions for op in function.op.walk())
    return {op.name for op in operations if op.dialect == "tosa" and op.operands and op.results}


def _unreached(before: Program, after: Program, compiler: Compiler, passes: Sequence[Pass]) -> Iterator[str]:
    """A pass that is listed under several anchors, one for each kind of function, needs to run under one."""

    def runs(position: int) -> bool:
        anchors = passes[position].anchors
        if any(_reaches(part, anchors) for part in (*before.parts, *after.parts)):
            return True
        with suppress(Error):
            text = compiler.compile(readable_source(before, compiler), passes[:position], [GENERIC])
            return any(_reaches(part, anchors) for part in output_program(before, compiler, text).parts)
        return True

    for name, anchors in {step.name: step.anchors for step in passes}.items():
        if not any(runs(position) for position, step in enumerate(passes) if step.name == name):
            path = " in ".join(reversed(anchors))
            yield f"{name} never ran: it is nested under {path}, and the program has no such operation"


def _reaches(op: Operation, anchors: Sequence[str]) -> bool:
    """A nested pass manager runs on the operations of its name that stand directly in the one around it."""
    members = (member for region in op.regions for block in region for member in block.operations)
    return not anchors or any(
        anchors[0] in (anchor_name(member.name), "any") and _reaches(member, anchors[1:]) for member in members
    )


def _is_unchanged(before: Program, after: Program, compiler: Compiler) -> bool:
    names = ([op.name for _, function in each.functions for op in function.op.walk()] for each in (before, after))
    if next(names) != next(names):
        return False
    with suppress(Error):
        return compiler.compile(readable_source(before, compiler), [], [GENERIC]) == compiler.reread(after.source.text)
    return False
