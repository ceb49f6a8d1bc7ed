from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.plot import plotted
from tosaref.cli.progress import ticker
from tosaref.compare.comparison import Compilation, compare
from tosaref.compare.library import asked, compiler_for
from tosaref.compare.trial import Trial
from tosaref.files.folders import expect_writable
from tosaref.report import WRONG, Report
from tosaref.workflows.failures import keep


@click.command("diff")
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH, required=False)
@click.option("--opt", metavar="TOOL", help="Make AFTER with this compiler, such as mlir-opt-22.")
@options.pipeline
@options.timeout
@click.option("-o", "folder", type=options.PATH, help="Save a failure, with its inputs, as a case folder.")
@click.option("--prove", is_flag=True, help="Demand a proof for all inputs: status 0 only with one.")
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
    compiler = compiler_for(after, opt, pipeline, timeout)
    if folder:
        expect_writable(folder, fresh=True)
    with ticker() as show:
        show(f"comparing {before.name}")
        source = reader.source(before, compiler)
        other = asked(source, after, compiler, pipeline)
        comparison = compare(source, other, trial.searching(progress=show))
    comparison.report.survey = partial(comparison.survey, trial.search)
    if comparison.report.status == WRONG:
        comparison.report.again = options.repeating(trial, comparison.runs)
        if isinstance(other, Compilation):
            keep(comparison, folder, other.compiler.spelled(other.passes), trial, other.compiler.harmless_flags)
        else:
            keep(comparison, folder, None, trial)
    return comparison.pinpointed()
