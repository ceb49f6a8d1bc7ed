"""Takes a program through a compiler, and reads the output back as a program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from tosaref.compare.dead_values import dead_values, generic_text, with_dead_values
from tosaref.compare.refinement import compiled_finding
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.files.sources import read_source
from tosaref.ir import (
    Error,
    Finding,
    IllegalError,
    ParseError,
    Source,
)

MOST_ERRORS = 5


def prepared(before: Program, compiler: Compiler) -> Program:
    """`before` with its dead values as results, so that they are compared too."""
    if not any(any(dead_values(part)) for part in before.parts):
        return before
    generic = Source(before.source.name, compiler.compile(before.source, [], [GENERIC]))
    source = with_dead_values(generic, before.settings)
    return Program(source, before.settings, before.entry, before.release) if source else before


def readable_source(before: Program, compiler: Compiler) -> Source:
    """`before` in a syntax that the compiler reads. Custom syntax changes with each release; generic form less so."""
    try:
        compiler.compile(before.source, [], ["-o", os.devnull])
    except CompilerError as refusal:
        parts = [part.clone() for part in before.parts]
        for op in (op for part in parts for op in part.walk()):
            op.has_properties = False  # Releases before 17 do not read `<{...}>`.
        generic = Source(f"<{before.source.name} in generic form>", generic_text(parts))
        try:
            compiler.compile(generic, [], ["-o", os.devnull])
        except CompilerError:
            raise refusal from None
        return generic
    return before.source


def compiled(before: Program, compiler: Compiler, passes: Sequence[Pass]) -> Program:
    """The compiler's output: in its own syntax where tosaref reads that, else in generic form."""
    try:
        text = compiler.compile(before.source, passes)
    except CompilerError as error:
        if error.verdict != "declined" or (source := readable_source(before, compiler)) is before.source:
            raise
        text = compiler.compile(source, passes)
    return read_back(before, compiler, text)


def read_back(before: Program, compiler: Compiler, text: str) -> Program:
    """The program in `text`, which the compiler wrote and must be able to read."""
    generic = compiler.reread(text)
    return _as_written(before, compiler, text) or output_program(before, compiler, generic)


def read_quickly(before: Program, compiler: Compiler, text: str) -> Program:
    """The program in `text`. The compiler is called only for syntax that tosaref does not read."""
    return _as_written(before, compiler, text) or output_program(before, compiler, compiler.reread(text))


def _as_written(before: Program, compiler: Compiler, text: str) -> Program | None:
    try:
        after = output_program(before, compiler, text)
    except ParseError:
        return None
    return None if any(op.unread for part in after.parts for op in part.walk()) else after


def read_compilation(before: Program, path: Path) -> Program:
    """What a compiler made of `before`, from a file."""
    try:
        return before.compilation(read_source(path))
    except IllegalError as error:
        raise CompilerError("invalid-ir", error.message, "") from None


def output_program(before: Program, compiler: Compiler, text: str) -> Program:
    return before.compilation(Source(f"<output of {compiler.name}>", text), before.release).whole()


def explained(error: CompilerError, before: Program, compiler: Compiler) -> list[Finding]:
    """The compiler's failure, after what tosaref's own verification says of any invalid output."""
    try:
        own = output_program(before, compiler, error.output).verify() if error.output else []
    except Error:
        own = []  # The compiler's own word is evidence enough.
    findings = [compiled_finding(e) for e in own[:MOST_ERRORS] if isinstance(e, IllegalError)]
    return [*findings, Finding.of(error)]
