from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.cli.progress import status_line
from tosaref.report import Report
from tosaref.workflows.fuzz.session import fuzz
from tosaref.workflows.fuzz.targets import Target


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple(name for words in given for name in words.replace(",", " ").split()) or None


@click.command("fuzz")
@click.option("--opt", metavar="TOOL", required=True, help="The compiler, such as mlir-opt-22.")
@click.option("--time", "seconds", type=options.SECONDS, metavar="SECONDS", required=True, help="For all of the work.")
@click.option("-o", "folder", type=options.PATH, required=True, help="A new folder, or that of a campaign to resume.")
@click.option("--corpus", type=options.PATH, multiple=True, help="Mutate the lit tests here, and generate nothing.")
@click.option("--pipeline", help="The passes to run. [drawn from lowerings and optimisations; a test's RUN: lines]")
@click.option("--ops", multiple=True, callback=_names, help="Generate only these, such as mul,cast,linalg.matmul.")
@click.option("--types", multiple=True, callback=_names, help="Generate only these, such as i8,f16,quantized.")
@click.option("--finite", is_flag=True, help="Generate no input with NaN or infinity.")
@click.option("--known", type=options.PATH, multiple=True, help="Leave out the bugs of the case folders under here.")
@click.option("--jobs", type=options.POSITIVE, metavar="N", help="How many processes to use. [1; all of a cluster]")
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
@click.option("--timeout", type=options.SECONDS, default=10.0, help="Seconds for one call of the compiler. [10]")
@options.seed
@options.as_json
def command(
    opt: str,
    seconds: float,
    folder: Path,
    corpus: tuple[Path, ...],
    pipeline: str | None,
    ops: tuple[str, ...] | None,
    types: tuple[str, ...] | None,
    finite: bool,
    known: tuple[Path, ...],
    jobs: int | None,
    scheduler: str | None,
    timeout: float,
    seed: int,
) -> Report:
    """Test a compiler on generated programs or mutated tests, and write one case folder for each bug."""
    if corpus and (ops or types):
        raise click.UsageError("--ops and --types choose what is generated, and with --corpus nothing is")
    target = Target(opt, None, timeout, pipeline, ops=ops, types=types, finite=finite)
    with status_line() as show:
        return fuzz(target, folder, seconds, seed, known, jobs, scheduler, show, corpus)
