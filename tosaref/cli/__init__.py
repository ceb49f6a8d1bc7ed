"""The command line: arguments in, a report out. One module for each command."""

from __future__ import annotations

import atexit
import gc
import json
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from importlib import import_module
from io import StringIO
from typing import TextIO

import click

from tosaref import __version__
from tosaref.cli.colour import coloured
from tosaref.ir import Error, Finding, LimitError, ToolError
from tosaref.report import WRONG, Report
from tosaref.runtime import building, deep_stack

COMMANDS = ("run", "verify", "diff", "replay", "check", "golden", "bisect", "reduce", "fuzz", "suite")
_GIT_SKIP, _GIT_STOP = 125, 128


class _Commands(click.Group):
    """Imports only the command that is asked for, which keeps the start quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    @building()
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="tosaref")
def _tosaref() -> None:
    """Reference interpreter and numerical oracle for TOSA and its MLIR lowerings.

    Exit status: 0 ok, 1 wrong, 2 bad usage, 3 illegal source, 4 unpredictable source, 5 cannot tell.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, print its report and give its exit status."""
    if arguments is None:
        atexit.register(gc.freeze)  # Else Python takes every module and program apart as it ends.
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    outcome = _outcome(arguments)
    if not isinstance(outcome, Report):
        return outcome
    as_json = "--json" in arguments
    try:
        text = json.dumps(outcome.json(), indent=2) if as_json else str(outcome)
        _show(text, sys.stderr if outcome.verdict == "usage" and not as_json else sys.stdout)
    except BrokenPipeError:
        pass  # The reader has seen enough.
    except OSError as error:
        outcome = Report.of([Finding("usage", f"cannot write the report: {error.strerror or error}")])
        with suppress(OSError):
            _show(str(outcome), sys.stderr)
    return _for_git(outcome) if arguments[:1] == ["bisect"] and "--git" in arguments else outcome.status


def _for_git(report: Report) -> int:
    """A mistake of the user's is the same at every commit, so it stops the search."""
    if report.status <= WRONG:
        return report.status
    mistaken = any(f.kind == "usage" and not isinstance(f.error, ToolError | LimitError) for f in report.findings)
    return _GIT_STOP if mistaken else _GIT_SKIP


def _show(text: str, stream: TextIO | None) -> None:
    """What the stream's encoding lacks is escaped. Python has None for a stream that was closed from the start."""
    if stream is None or stream.closed:
        return
    encoding = stream.encoding or "utf-8"
    with _closed_if_it_fails(stream):
        click.echo(coloured(text.encode(encoding, "backslashreplace").decode(encoding), stream), file=stream)


@contextmanager
def _closed_if_it_fails(stream: TextIO) -> Iterator[None]:
    """Left open, it would fail again as Python exits, which changes the status."""
    try:
        yield
    except OSError:
        with suppress(OSError):
            stream.close()
        raise


def _outcome(arguments: list[str]) -> Report | int:
    try:
        with deep_stack(), redirect_stderr(sys.stderr or StringIO()):
            outcome: Report | int = _tosaref.main(arguments, "tosaref", standalone_mode=False, obj=arguments)
        return outcome
    except Error as error:
        finding = Finding.of(error)
    except click.ClickException as error:
        finding = Finding("usage", error.format_message())
    except click.Abort:
        finding = Finding("inconclusive", "interrupted")
    except OSError as error:
        if sys.stdout:  # It may be the help text that could not be written.
            with suppress(OSError), _closed_if_it_fails(sys.stdout):
                sys.stdout.flush()
        finding = Finding("usage", ": ".join(str(part) for part in (error.filename, error.strerror or error) if part))
    except MemoryError:
        finding = Finding("usage", "out of memory; --max-tensor-bytes refuses large tensors before they are allocated")
    except Exception as error:
        # Left to Python, this would exit 1, which accuses the compiler.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.filename}:{place.lineno}"
        finding = Finding("inconclusive", f"tosaref failed, which is a bug to report: {error!r} at {where}")
    return Report.of([finding])
