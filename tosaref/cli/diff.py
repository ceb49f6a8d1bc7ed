from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.plotting import plotted
from tosaref.cli.progress import ticker
from tosaref.compilers import Compiler
from tosaref.judge import WRONG, Report
from tosaref.oracle.diffing import Trial, compare, compile_and_compare
from tosaref.oracle.folders import expect_writable
from tosaref.oracle.keeping import keep


@click.command("diff")
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH, required=False)
@click.option("--opt", metavar="TOOL", help="Make AFTER with this compiler, such as mlir-opt-22.")
@options.pipeline
@options.timeout
@click.option("-o", "folder", type=options.PATH, help="Save a failure, with its inputs, as a case folder.")
@plotted
@options.comparing
@options.reading
def command(
    reader: options.Reader,
    before: Path,
    after: Path | None,
    opt: str | None,
    pipeline: str | None,
    timeout: float,
    folder: Path | None,
    trial: Trial,
) -> Report:
    """Is AFTER a correct compilation of BEFORE? Without -i, search for inputs that fail."""
    if (after is None) == (opt is None) or (pipeline is not None and opt is None):
        raise click.UsageError("give either AFTER, or --opt with an optional --pipeline")
    if folder:
        expect_writable(folder, fresh=True)
    compiler, passes = None, []
    with ticker() as show:
        show(f"comparing {before.name}")
        watched = replace(trial, search=replace(trial.search, progress=show))
        if after:
            comparison = compare(reader.source(before), reader.compiled(after), watched)
        else:
            compiler = Compiler(str(opt), timeout)
            passes = compiler.passes(pipeline)
            comparison = compile_and_compare(reader.source(before), compiler, passes, watched)
    comparison.report.survey = partial(comparison.survey, trial.search)
    if comparison.report.status == WRONG:
        comparison.report.again = options.repeating(trial, comparison.runs)
        keep(comparison, folder, compiler.spelled(passes) if compiler else None, trial)
    return comparison.pinpointed()
