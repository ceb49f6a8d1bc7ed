"""Takes a program through a compiler, and reads the output back as a program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from tosaref.compare.refinement import compiled_finding
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass
from tosaref.files import Program
from tosaref.files.functions import is_function
from tosaref.files.sources import read_source
from tosaref.ir import (
    Error,
    Finding,
    FunctionType,
    IllegalError,
    MemRefType,
    Operation,
    ParseError,
    ShapeType,
    Source,
    Symbol,
    has_values,
)
from tosaref.text import parse_parts, text_of

MOST_ERRORS = 5


def prepared(before: Program, compiler: Compiler) -> Program:
    """`before` with something to compare.

    MLIR's own tests often return nothing. The dead values of such a function become its results, or the compiler would
    be right to erase them all.
    """
    if not any(_without_outputs(part) for part in before.parts):
        return before
    generic = Source(before.source.name, compiler.compile(before.source, [], [GENERIC]))
    parts = parse_parts(generic, before.settings.limits.nesting, before.registry)
    for function in (function for part in parts for function in _without_outputs(part)):
        _return_dead_values(function)
    source = Source(f"<{before.source.name} with dead values as results>", _generic_text(parts))
    return Program(source, before.settings, before.entry, before.release)


def _without_outputs(module: Operation) -> list[Operation]:
    """The functions that return nothing, write to no argument and are not called."""
    members = module.body.operations if module.regions and module.regions[0] else []
    idle = [
        op
        for op in members
        if is_function(op)
        and [len(region) for region in op.regions] == [1]
        and op.body.operations
        and not op.body.operations[-1].operands
        and not any(isinstance(value.type, MemRefType) for value in op.body.arguments)
    ]
    named = idle and {a.name for op in module.walk() for a in op.attributes.values() if isinstance(a, Symbol)}
    return [op for op in idle if op.attributes.get("sym_name") not in named]


def _return_dead_values(function: Operation) -> None:
    used = {value for op in function.walk() for value in op.operands}
    dead = [value for op in function.body.operations for value in op.results if value not in used]
    dead = [value for value in dead if has_values(value.type) and not isinstance(value.type, ShapeType | MemRefType)]
    function.body.operations[-1].operands = dead
    key = "function_type" if "function_type" in function.attributes else "type"
    function.attributes[key] = FunctionType(function.attributes[key].inputs, tuple(value.type for value in dead))


def _generic_text(parts: Sequence[Operation]) -> str:
    return "// -----\n".join(text_of(part) for part in parts)


def readable_source(before: Program, compiler: Compiler) -> Source:
    """`before` in a syntax that the compiler reads. Custom syntax changes with each release; generic form less so."""
    try:
        compiler.compile(before.source, [], ["-o", os.devnull])
    except CompilerError as refusal:
        parts = [part.clone() for part in before.parts]
        for op in (op for part in parts for op in part.walk()):
            op.has_properties = False  # Releases before 17 do not read `<{...}>`.
        generic = Source(f"<{before.source.name} in generic form>", _generic_text(parts))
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
