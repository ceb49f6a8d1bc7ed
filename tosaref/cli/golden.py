from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.progress import status_line
from tosaref.compare.outputs import Criteria
from tosaref.generate.preconditions import Preconditions
from tosaref.report import Report
from tosaref.workflows.golden.formats import FORMATS
from tosaref.workflows.golden.input_sets import STYLES
from tosaref.workflows.golden.session import Order, make


@click.command("golden")
@click.argument("program", type=options.PATH)
@click.option("-o", "folder", type=options.PATH, required=True, help="A new or empty folder.")
@options.inputs
@click.option("--count", type=options.POSITIVE, default=1, metavar="N", help="How many input sets to generate. [1]")
@click.option("--style", type=click.Choice(list(STYLES)), multiple=True, help="Styles of input. [all, in turn]")
@click.option("--finite", is_flag=True, help="Generate no NaN or infinity.")
@options.seed
@options.stating
@click.option("--format", "formats", type=click.Choice(FORMATS), multiple=True, help="Also write for this consumer.")
@click.option("--trace", is_flag=True, help="Add every intermediate tensor.")
@click.option("--force", is_flag=True, help="Overwrite what is in the folder.")
@options.tolerance
@options.steps
@options.reading
def command(
    reader: options.Reader,
    program: Path,
    folder: Path,
    inputs: tuple[Path, ...],
    count: int,
    style: tuple[str, ...],
    finite: bool,
    seed: int,
    stated: Preconditions,
    formats: tuple[str, ...],
    trace: bool,
    force: bool,
    rtol: float | None,
    atol: float | None,
    precision: str | None,
    steps: int,
) -> Report:
    """Write inputs, expected outputs, their bounds and a manifest. The same seed gives the same bytes."""
    criteria = Criteria(rtol=rtol, atol=atol, precision=precision, steps=steps)
    order = Order(inputs, count, seed, style or tuple(STYLES), finite, criteria, formats, trace, force, stated)
    with status_line() as show:
        return make(reader.source(program), folder, order, show)
