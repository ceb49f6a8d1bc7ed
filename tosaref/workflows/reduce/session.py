"""One run of `tosaref reduce`: finds the failure, shrinks it, and saves the best case however the run ends."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.files.folders import expect_writable
from tosaref.ir import Error
from tosaref.report import WRONG, Report
from tosaref.workflows.bisect import Watch, bisect
from tosaref.workflows.reduce.bug_report import write_case
from tosaref.workflows.reduce.reduction import Reduced, reduce
from tosaref.workflows.signals import on_signals


def reduce_to_folder(
    before: Program, compiler: Compiler, passes: Sequence[Pass], trial: Trial, seconds: float, folder: Path
) -> Report:
    expect_writable(folder, fresh=True)
    deadline = time.monotonic() + seconds
    # Inputs shrink far more cheaply once the program is small.
    failed = compare(before, Compilation(compiler, passes), trial.searching(shrink=False))
    if failed.report.status != WRONG:
        failed.report.notes.append("there is no failure to reduce, so nothing was written")
        return failed.report
    best = first = Reduced(failed, passes)
    running, ending, record = True, "", {}

    def interrupt() -> None:
        nonlocal running
        if running:
            running = False
            raise KeyboardInterrupt

    def improved(reduced: Reduced) -> None:
        nonlocal best
        best = reduced
        bar.set_description_str(f"reducing: {_size(best)}", refresh=False)
        bar.update()

    bar = tqdm(desc=f"reducing: {_size(best)}", bar_format="{desc} [{elapsed}]", leave=False, disable=None)
    with on_signals(interrupt):
        try:
            best = reduce(failed, compiler, passes, trial, deadline, improved)
            record = _blame(best, compiler, trial, deadline)
            running = False
            if not best.finished and time.monotonic() > deadline:
                ending = f"stopped after {seconds:g} s with the best case so far; raise the limit with --time"
        except KeyboardInterrupt:
            ending = "interrupted; this is the best case so far"
        finally:
            running = False
            bar.close()
            write_case(folder, best.comparison, compiler, best.passes, trial, record)
    report = best.comparison.pinpointed()
    report.body = "\n\n".join(filter(None, (report.body, f"from {_size(first)}\n  to {_size(best)}")))
    report.notes += filter(None, (ending, f"the case is in {folder}, and the bug report is {folder / 'report.md'}"))
    report.details |= {
        "case": str(folder),
        "pipeline": compiler.spelled(best.passes),
        "operations": {"before": first.operations, "after": best.operations},
        "finished": best.finished,
    }
    return report


def _blame(best: Reduced, compiler: Compiler, trial: Trial, deadline: float) -> dict[str, str | None]:
    """The pass and pattern for the report's title, if there is time to find them."""
    failed = best.comparison
    with suppress(Error):
        given = replace(trial, inputs=failed.inputs)
        return bisect(failed.before, compiler, best.passes, given, watch=Watch(deadline)).record
    return {}


def _size(reduced: Reduced) -> str:
    operations, passes = reduced.operations, len(reduced.passes)
    elements = sum(array.size for array in reduced.comparison.inputs or ())
    return (
        f"{operations:,} operation{'s' * (operations != 1)}, {elements:,} input element{'s' * (elements != 1)}, "
        f"{passes} pass{'es' * (passes != 1)}"
    )
