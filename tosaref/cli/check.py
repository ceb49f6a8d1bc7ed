from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.plot import plotted
from tosaref.compare.outputs import Criteria
from tosaref.generate.preconditions import Preconditions
from tosaref.report import Report
from tosaref.workflows.check import check
from tosaref.workflows.golden import stored_check as checking


@click.command("check")
@click.argument("program", type=options.PATH, required=False)
@click.option("--actual", type=options.PATH, multiple=True, required=True, help="A file for each output, as with -i.")
@click.option(
    "--golden", type=options.PATH, metavar="DIR", help="Judge against this golden folder; PROGRAM is optional."
)
@click.option("--set", "number", type=click.IntRange(min=0), metavar="N", help="Which of its sets. [0]")
@plotted
@options.inputs
@options.seed
@options.stating
@options.tolerance
@options.reading
def command(
    reader: options.Reader,
    program: Path | None,
    golden: Path | None,
    number: int | None,
    actual: tuple[Path, ...],
    inputs: tuple[Path, ...],
    seed: int,
    stated: Preconditions,
    rtol: float | None,
    atol: float | None,
) -> Report:
    """Are these outputs, say from a device, a correct result by the specification's accuracy rules?"""
    if golden:
        if inputs:
            raise click.UsageError("a golden folder has its own inputs, so -i does not go with --golden")
        source = reader.source(program) if program else None
        return checking.check(golden, number or 0, actual, Criteria(rtol=rtol, atol=atol), source)
    if program is None or number is not None:
        raise click.UsageError("give PROGRAM, or --golden with an optional --set")
    return check(reader.source(program), inputs, actual, seed, Criteria(rtol=rtol, atol=atol), stated)
