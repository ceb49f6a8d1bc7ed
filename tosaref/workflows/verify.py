"""Verifies one program, and reports what an implementation needs to run it."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.tosa.levels import level_errors
from tosaref.dialects.tosa.profiles import Requirements, requirements
from tosaref.files import Program
from tosaref.ir import Finding, Operation
from tosaref.report import Report
from tosaref.runtime import Machine


def verify(program: Program, level: str | None = None) -> Report:
    """`profiles` and `extensions` are None unless every operation verifies."""
    if errors := program.verify():
        report = Report.of([Finding.of(error) for error in errors], program.notes)
        report.details = {"profiles": None, "extensions": None}
        return report
    modules = _verified(program)
    if level:
        errors = [error for ops, machine in modules for error in level_errors(level, ops, machine.symbols)]
    needed = requirements({op: machine.settings.spec for ops, machine in modules for op in ops})
    report = Report.of([Finding.of(error) for error in errors], [*program.notes, *_outside(needed.outside)])
    report.summary = f"{program.source.name} is legal" + (f", and within level {level}" if level else "")
    report.details = {"profiles": needed.profiles, "extensions": needed.extensions}
    report.body = _listed(needed)
    return report


def _verified(program: Program) -> list[tuple[list[Operation], Machine]]:
    """For each module, the operations that verification covers, and its machine."""
    modules = {function.module: function.machine for function in program.verified_functions}
    members: dict[Operation, list[Operation]] = {module: [] for module in modules}
    for function in program.verified_functions:
        members[function.module].append(function.op)
    found: list[tuple[list[Operation], Machine]] = []
    for module, machine in modules.items():
        tops = machine.symbols.reachable(members[module])
        found.append(([op for top in tops for op in top.walk()], machine))
    return found


def _outside(ops: Sequence[Operation]) -> list[str]:
    """A note for the first operation of each name that no profile covers. Other dialects share one."""
    notes: dict[str, str] = {}
    for op in ops:
        if op.dialect == "tosa":
            place = f" at {op.location}" if op.location else ""
            notes.setdefault(op.spelled, f"no profile or extension has {op.spelled} as it is used{place}")
    others = ", ".join(sorted({op.spelled for op in ops if op.dialect != "tosa"}))
    return [*notes.values(), *([f"no profile or extension has what is not TOSA: {others}"] if others else [])]


def _listed(needed: Requirements) -> str:
    profiles = (", ".join(needed.profiles) or "none") + " (PRO-FP would do as well)" * needed.either
    lines = [f"  profiles     {profiles}", f"  extensions   {', '.join(needed.extensions) or 'none'}"]
    if count := len(needed.outside):
        lines.append(f"  outside      {count} operation{'s' * (count != 1)} that no profile or extension has")
    return "\n".join(lines)
