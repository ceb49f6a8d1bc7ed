from __future__ import annotations

from pathlib import Path

import click

from tosaref.cli import options
from tosaref.judge import Report
from tosaref.oracle.running import verify


@click.command("verify")
@click.argument("program", type=options.PATH)
@options.reading
def command(reader: options.Reader, program: Path) -> Report:
    """Check types, shapes and TOSA's ERROR_IF rules without running."""
    return verify(reader.source(program))
