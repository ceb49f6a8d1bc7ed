"""Saves a failed comparison as a case folder."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from tosaref.compare.comparison import Comparison
from tosaref.compare.trial import Trial
from tosaref.files.case_folder import KINDS, Case
from tosaref.ir import NEWEST


def case_of(comparison: Comparison, pipeline: str | None, trial: Trial, opt_flags: Sequence[str] = ()) -> Case:
    """The record of a comparison whose verdict is wrong."""
    before, report = comparison.before, comparison.report
    release = before.stated_release or (before.release if before.release != NEWEST else None)
    entry = comparison.function.name if comparison.function and len(before.public) > 1 else before.entry
    flags = ["--allow-unpredictable"] * before.settings.allow_unpredictable + trial.flags
    flags += [f"--vscale={before.settings.vscale}"] if before.settings.vscale else []
    flags += [f"--spec={before.settings.spec}"] if before.settings.spec else []
    # For the reader alone: replaying never starts a tool that a case names.
    flags += [f"--runner={trial.runner.name}"] if trial.runner else []
    kind = KINDS.get(report.verdict, report.verdict)
    return Case(kind, release, pipeline, report.findings[0].message, entry, flags, opt_flags=opt_flags)


def keep(
    comparison: Comparison, folder: Path | None, pipeline: str | None, trial: Trial, opt_flags: Sequence[str] = ()
) -> None:
    """Write the case to `folder`, and say so in the report. A crash is kept even without one."""
    if not folder and comparison.report.verdict != "compiler-crash":
        return
    folder = folder or Path(tempfile.mkdtemp(prefix="tosaref-crash-"))
    case = case_of(comparison, pipeline, trial, opt_flags)
    case.write(folder, comparison.before.source.text, comparison.after, comparison.inputs or [])
    comparison.report.details["case"] = str(folder)
    comparison.report.notes.append(f"the failure is saved in {folder}")
