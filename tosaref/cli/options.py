"""Options that several commands share."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from math import isfinite
from pathlib import Path
from typing import Any, TypeAlias

import click
from click.core import ParameterSource

from tosaref.accuracy.precisions import PRECISIONS
from tosaref.compare.trial import Options, Trial
from tosaref.compilers.opt import DEFAULT_TIMEOUT, Compiler
from tosaref.files import Program
from tosaref.files.descriptions import is_arm_test
from tosaref.files.sources import STDIN, read_source
from tosaref.generate.preconditions import Preconditions
from tosaref.ir.scaling import MOST_VSCALE
from tosaref.runtime import Limits, Settings
from tosaref.runtime.settings import SPECS

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]

_OTHER_INPUTS = ("runs", "count", "style", "golden")
"""Options that ask for other inputs than those of one of Arm's tests."""


class _FiniteRange(click.FloatRange):
    """NaN is in every `FloatRange`, since it compares as neither less nor greater."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def _or_those_of_the_test(context: click.Context, _: click.Parameter, given: tuple[Path, ...]) -> tuple[Path, ...]:
    """The program is a command's first argument. Click has it by now, since it turns to absent options last."""
    if given or any(context.get_parameter_source(name) == ParameterSource.COMMANDLINE for name in _OTHER_INPUTS):
        return given
    arguments = (param.name for param in context.command.params if isinstance(param, click.Argument))
    program = context.params.get(next(arguments, None) or "")
    return (program,) if isinstance(program, Path) and program != STDIN and is_arm_test(program) else ()


PATH = click.Path(path_type=Path, readable=False)
POSITIVE = click.IntRange(min=1)
SECONDS = _FiniteRange(min=0, min_open=True, max=1e7)

as_json = click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object and nothing else.")
inputs = click.option(
    "-i",
    "inputs",
    type=PATH,
    metavar="[NAME=]FILE",
    multiple=True,
    callback=_or_those_of_the_test,
    help="A .npy or .bin file for each argument, in order or by name, or a .npz file. [for a test of Arm, its own]",
)
seed = click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of what is generated. [0]")
pipeline = click.option(
    "--pipeline",
    help="The passes, as a pipeline or flags. [those of a reproducer, else TOSA to linalg]",
)
timeout = click.option(
    "--timeout",
    type=SECONDS,
    default=DEFAULT_TIMEOUT,
    help=f"Seconds for one call of the compiler. [{DEFAULT_TIMEOUT:g}]",
)
runner = click.option("--runner", metavar="TOOL", help="Execute the LLVM dialect with this, such as mlir-runner-22.")
ignore_types = click.option("--ignore-types", is_flag=True, help="Compare values only, whatever their element types.")


@dataclass(frozen=True)
class Reader:
    """Reads programs as the options say."""

    settings: Settings
    entry: str | None
    release: int | None

    def source(self, path: Path, compiler: Compiler | None = None) -> Program:
        """The compiler is the first to be asked to read bytecode."""
        return Program(
            read_source(path, compiler.command if compiler else None), self.settings, self.entry, self.release
        )


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


tolerance = together(
    click.option("--rtol", type=_FiniteRange(min=0), help="Hold floats to this relative tolerance, not the rules."),
    click.option("--atol", type=_FiniteRange(min=0), help="Hold floats to this absolute tolerance, not the rules."),
    click.option("--precision", type=click.Choice(list(PRECISIONS)), help="Floats may be computed in this type."),
)
steps = click.option("--steps", type=click.IntRange(min=0), default=0, metavar="N", help="Integers may be off by N.")


preconditions = together(
    click.option("--shape", metavar="NAME=2x3", multiple=True, help="Generate this argument with these sizes."),
    click.option(
        "--range", metavar="NAME=LOW:HIGH", multiple=True, help="Generate its values within these, inclusive."
    ),
)


def stating(command: Command) -> Command:
    """The options that narrow generated inputs. They reach the command as `stated`."""

    @wraps(command)
    def with_stated(**given: Any) -> Any:
        return command(stated=Preconditions.of(given.pop("shape"), given.pop("range")), **given)

    return preconditions(with_stated)


def comparing(command: Command) -> Command:
    """The options of every command that compares two programs. They reach it as `trial`."""

    @wraps(command)
    def with_trial(**given: Any) -> Any:
        chosen = {name: given.pop(name) for name in Options.__optional_keys__ if name in given}
        return command(trial=Trial.of(given.pop("inputs") or None, **chosen), **given)

    return together(
        inputs,
        seed,
        click.option("--runs", type=POSITIVE, metavar="N", help="Try at most N input sets for each function."),
        click.option("--time", type=SECONDS, metavar="SECONDS", help="Search each function for this long."),
        click.option("--finite", is_flag=True, help="Generate no NaN or infinity."),
        runner,
        click.option("--alias", is_flag=True, help="Let memref arguments overlap."),
        preconditions,
        tolerance,
        ignore_types,
        click.option("--any-signature", is_flag=True, help="Let a pass change a function's signature, as suite does."),
    )(with_trial)


def limiting(defaults: Limits) -> Decorator:
    """The options that change limits. They reach the command as `limits`."""

    def limit(flag: str, default: int, what: str) -> Decorator:
        return click.option(flag, type=POSITIVE, default=default, metavar="N", help=f"{what} [{default:,}]")

    def apply(command: Command) -> Command:
        @wraps(command)
        def with_limits(max_tensor_bytes: int, max_steps: int, max_nesting: int, **given: Any) -> Any:
            return command(limits=Limits(max_tensor_bytes, max_steps, max_nesting), **given)

        return together(
            limit("--max-tensor-bytes", defaults.tensor_bytes, "The largest tensor."),
            limit("--max-steps", defaults.loop_steps, "Work inside loops in one run, in scalar operations."),
            limit("--max-nesting", defaults.nesting, "The depth of brackets, regions and calls."),
        )(with_limits)

    return apply


spec = click.option("--spec", type=click.Choice(SPECS), help="The version of TOSA. [tosa.target_env's, or 1.0]")


def reading(command: Command) -> Command:
    """The options of every command that reads a program. They reach it as `reader`."""

    @wraps(command)
    def with_reader(limits: Limits, **given: Any) -> Any:
        if sum((each if type(each) is tuple else (each,)).count(STDIN) for each in given.values()) > 1:
            raise click.UsageError("only one file can be -, since standard input is read once")
        chosen = {name: given.pop(name) for name in ("strict", "allow_unpredictable", "vscale", "spec")}
        settings = Settings(limits=limits, **chosen)
        return command(reader=Reader(settings, given.pop("entry"), given.pop("release")), **given)

    return together(
        click.option("--entry", metavar="NAME", help="The function to use. [main, or the only one]"),
        click.option(
            "--release", type=click.IntRange(min=13), metavar="N", help="The MLIR release whose TOSA is meant."
        ),
        spec,
        click.option("--strict", is_flag=True, help="Hold the program to the TOSA specification."),
        click.option("--allow-unpredictable", is_flag=True, help="Go on past a failed REQUIRE, and note it."),
        click.option("--vscale", type=click.IntRange(1, MOST_VSCALE), metavar="N", help="The only vscale to use."),
        limiting(Limits()),
        as_json,
    )(with_reader)


def command_line(*more: str, without: Collection[str] = ()) -> str:
    """The command that is running, as a shell would need it, less the options in `without`, which take a value."""
    context = click.get_current_context()
    options = (param for param in context.command.params if isinstance(param, click.Option))
    valued = {flag for option in options if not option.is_flag for flag in option.opts}
    words = iter(context.obj)
    kept: list[str] = []
    for word in words:
        if word == "--":
            return shlex.join(["tosaref", *kept, *more, word, *words])
        group = [word, next(words)] if word in valued else [word]
        if (word.partition("=")[0] if word.startswith("--") else word[:2]) not in without:
            kept += group
    return shlex.join(["tosaref", *kept, *more])


def repeating(trial: Trial, runs: int) -> str:
    """The command that shows a failure again, on a machine of any speed. `runs` input sets led to it."""
    budget = ("--runs", str(runs)) if runs > 1 and not trial.search.runs else ()
    piped = STDIN in click.get_current_context().params.values()
    return command_line(*budget, without=("--time", "-o", "--plot")) + "  # with the same standard input" * piped
