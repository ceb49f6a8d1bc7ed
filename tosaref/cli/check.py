from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.plot import plotted
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.generate.preconditions import Preconditions
from tosaref.report import Report
from tosaref.workflows.check import judge
from tosaref.workflows.golden import stored_check as checking


@click.command("check")
@click.argument("program", type=options.PATH, required=False)
@click.option("--actual", type=options.PATH, multiple=True, required=True, help="A file for each output, as with -i.")
@click.option(
    "--golden", type=options.PATH, metavar="DIR", help="Judge against this golden folder; PROGRAM is optional."
)
@click.option("--set", "number", type=click.IntRange(min=0), metavar="N", help="Which of its sets. [0]")
@click.option("--layers", type=options.PATH, metavar="FILE.npz|DIR", help="Any of the device's intermediate tensors.")
@plotted
@options.inputs
@options.seed
@options.stating
@options.tolerance
@options.steps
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
    precision: str | None,
    steps: int,
    layers: Path | None,
) -> Report:
    """Are these outputs, say from a device, a correct result by the specification's accuracy rules?"""
    criteria = Criteria(rtol=rtol, atol=atol, precision=precision, steps=steps)
    if golden:
        if layers or precision:
            raise click.UsageError("--layers and --precision need the program to be evaluated: give -i, not --golden")
        if inputs:
            raise click.UsageError("a golden folder has its own inputs, so -i does not go with --golden")
        source = reader.source(program) if program else None
        return checking.check(golden, number or 0, actual, criteria, source)
    if program is None or number is not None:
        raise click.UsageError("give PROGRAM, or --golden with an optional --set")
    return judge(
        reader.source(program), inputs, actual, layers, Trial(None, Search(seed=seed, stated=stated), criteria)
    )
