"""Options that several commands share."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeAlias

import click

from tosaref.compilers.opt import DEFAULT_TIMEOUT
from tosaref.program import Program
from tosaref.program.programs import read_source
from tosaref.runtime import Limits, Settings

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]

PATH = click.Path(path_type=Path, readable=False)
POSITIVE = click.IntRange(min=1)
SECONDS = click.FloatRange(min=0, min_open=True, max=1e7)
_LIMITS = Limits()

as_json = click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object and nothing else.")
inputs = click.option("-i", "inputs", type=PATH, multiple=True, help="A .npy file for each argument, in order.")
seed = click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of what is generated. [0]")
pipeline = click.option("--pipeline", help="The passes to run. [the lowering of TOSA to linalg]")
timeout = click.option(
    "--timeout",
    type=SECONDS,
    default=DEFAULT_TIMEOUT,
    help=f"Seconds for one call of the compiler. [{DEFAULT_TIMEOUT:g}]",
)
ignore_types = click.option("--ignore-types", is_flag=True, help="Compare values only, whatever their element types.")


@dataclass(frozen=True)
class Reader:
    """Reads programs as the options say."""

    settings: Settings
    entry: str | None
    release: int | None

    def source(self, path: Path) -> Program:
        return Program(read_source(path), self.settings, self.entry, self.release)

    def compiled(self, path: Path) -> Program:
        """`--strict` is about the source: a compiler may well leave the specification."""
        return Program(read_source(path), replace(self.settings, strict=False), self.entry, self.release)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


tolerance = together(
    click.option("--rtol", type=click.FloatRange(min=0), help="Hold floats to this relative tolerance, not the rules."),
    click.option("--atol", type=click.FloatRange(min=0), help="Hold floats to this absolute tolerance, not the rules."),
)


def reading(command: Command) -> Command:
    """The options of every command that reads a program. They reach it as `reader`."""

    @wraps(command)
    def with_reader(**given: Any) -> Any:
        limits = Limits(given.pop("max_tensor_bytes"), given.pop("max_steps"), given.pop("max_nesting"))
        settings = Settings(given.pop("strict"), given.pop("allow_unpredictable"), limits)
        return command(reader=Reader(settings, given.pop("entry"), given.pop("release")), **given)

    def limit(flag: str, default: int, what: str) -> Decorator:
        return click.option(flag, type=POSITIVE, default=default, metavar="N", help=f"{what} [{default:,}]")

    return together(
        click.option("--entry", metavar="NAME", help="The function to use. [main, or the only one]"),
        click.option(
            "--release", type=click.IntRange(min=13), metavar="N", help="The MLIR release whose TOSA is meant."
        ),
        click.option("--strict", is_flag=True, help="Hold the program to the TOSA specification."),
        click.option("--allow-unpredictable", is_flag=True, help="Go on past a failed REQUIRE, and note it."),
        limit("--max-tensor-bytes", _LIMITS.tensor_bytes, "The largest tensor."),
        limit("--max-steps", _LIMITS.loop_steps, "Work inside loops in one run, in scalar operations."),
        limit("--max-nesting", _LIMITS.nesting, "The depth of brackets, regions and calls."),
        as_json,
    )(with_reader)


def command_line(*more: str) -> str:
    """The command that is running, as a shell would need it."""
    return shlex.join(["tosaref", *click.get_current_context().obj, *more])
