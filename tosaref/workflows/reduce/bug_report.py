"""Writes a failure as a case folder with a bug report in it."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tosaref import __version__
from tosaref.compare.comparison import Comparison
from tosaref.compare.compilation import output_program
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.pipelines import Pass
from tosaref.files.case_folder import CASE, CASE_FILES, Case
from tosaref.files.folders import staged, write_numbered
from tosaref.ir import Array, Error, FloatType, is_float, storage_of
from tosaref.report.differences import element_text
from tosaref.workflows.failures import case_of
from tosaref.workflows.lit.case_test import case_test
from tosaref.workflows.reduce.drafts import is_leaf

_MOST_ELEMENTS, _MOST_CHARACTERS = 256, 20_000
_TITLES = {
    "mismatch": "Wrong result for",
    "invalid-ir": "Invalid IR from",
    "undefined-behavior": "Undefined behaviour in the compilation of",
    "compiler-crash": "Crash on",
}
_RULES = {
    "invalid-ir": "The source is legal, and a pass must turn valid IR into valid IR of the same signature.",
    "undefined-behavior": "The source is defined on these inputs, so its compilation must be defined too.",
    "compiler-crash": "The source is legal. A compiler may refuse it with a diagnostic, but must not crash.",
    "mismatch": "The source is defined on these inputs, so its compilation must give a result that it permits.",
}


def write_case(
    folder: Path,
    comparison: Comparison,
    compiler: Compiler,
    passes: Sequence[Pass],
    trial: Trial,
    more: dict[str, Any] | None = None,
) -> None:
    """Write the case of a wrong comparison, with `expected_N.npy` and `report.md`. `more` goes into `case.json`."""
    case = case_of(comparison, compiler.spelled(passes), trial, compiler.harmless_flags)
    case, home = replace(case, other=more or {}), compiler.folder or Path()
    with staged(folder, CASE) as stage:
        case.fill(stage, comparison.before.source.text, comparison.after, comparison.inputs or [], home)
        named = [path for path in sorted(stage.iterdir()) if not any(map(path.match, CASE_FILES))]
        write_numbered(stage, "expected", _expected(comparison))
        stored, files = Case.read(stage), {path.name: path.read_text("utf-8", "replace") for path in named}
        test = case_test(comparison, compiler, stored.pipeline or "", comparison.before.source.text, files)
        (stage / "test.mlir").write_bytes(test.encode())
        text = report_text(comparison, compiler, stored, named)
        (stage / "report.md").write_bytes(text.encode())


def report_text(comparison: Comparison, compiler: Compiler, case: Case, named: Sequence[Path] = ()) -> str:
    """A bug report in Markdown. `named` are the files that the case's pipeline names."""
    report, inputs, pipeline = comparison.report, comparison.inputs or [], case.pipeline or ""
    tool = [compiler.name, *compiler.command[1:]]
    again = ["tosaref", "diff", "before.mlir", "--opt", shlex.join(tool), f"--pipeline={pipeline}", *case.flags]
    again += ["--entry", case.entry] if case.entry and len(comparison.before.public) > 1 else []
    again += ["--release", str(case.release)] if case.release not in (None, compiler.release) else []
    again += [word for n in range(len(inputs)) for word in ("-i", f"input_{n}.npy")]
    operators = _operators(comparison)
    subject = ", ".join(map(_code, operators[:4])) + " and others" * (len(operators) > 4) or "a function"
    pieces = [
        f"# {_TITLES[report.verdict]} {subject}",
        f"Compiler: {_code(compiler.name)}, {_code(compiler.version or 'version unknown')}",
        "## To reproduce",
        *_file("before.mlir", comparison.before.source.text),
        *(piece for path in named for piece in _file(path.name, path.read_text("utf-8", "replace"))),
        _fenced(shlex.join([*tool, *compiler.arguments(compiler.passes(pipeline)), "before.mlir"]), "sh"),
        "## What goes wrong",
        _fenced("\n\n".join(map(str, report.findings))),
        *_values(comparison, compiler),
        "## The rule",
        " ".join(_rule(comparison, operators)),
        *(["## The compiler's output", *_file("after.mlir", comparison.after)] if comparison.after else []),
        f"Found by tosaref {__version__}, which evaluates the IR before and after the passes. In the case's folder:",
        _fenced(shlex.join(again), "sh"),
    ]
    return "\n\n".join(pieces) + "\n"


def _operators(comparison: Comparison) -> list[str]:
    function = comparison.function
    operations = function.op.body.operations[:-1] if function and function.op.regions[0] else []
    return list({op.spelled: None for op in operations if not is_leaf(op)})


def _expected(comparison: Comparison) -> list[Array]:
    with suppress(Error):
        if comparison.function and comparison.inputs is not None:
            return (comparison.pair.before if comparison.pair else comparison.function).run(comparison.inputs)
    return []


def _values(comparison: Comparison, compiler: Compiler) -> list[str]:
    if comparison.report.verdict not in ("mismatch", "undefined-behavior") or not comparison.function:
        return []
    inputs, actual = comparison.inputs or [], []
    with suppress(Error):
        program = output_program(comparison.before, compiler, comparison.after or "")
        for function in (f for _, f in program.functions if f.name == comparison.function.name):
            placed = function.placed(comparison.pair.after.placement) if comparison.pair else function
            actual = placed.run(function.inputs(inputs))
    groups = {"input": inputs, "expected": _expected(comparison), "actual": actual}
    lines = [_array(f"{name} {n} = ", array) for name, arrays in groups.items() for n, array in enumerate(arrays)]
    return ["## Expected and actual values", _fenced("\n".join(lines))]


def _array(label: str, array: Array) -> str:
    array = np.asarray(array)
    shown = array.astype(np.float32) if is_float(array) and array.itemsize < 4 else array
    limit = _MOST_ELEMENTS if array.size > _MOST_ELEMENTS else sys.maxsize
    text = np.array2string(shown, 110, separator=", ", prefix=label, threshold=limit, formatter={"float": element_text})
    return label + text


def _rule(comparison: Comparison, operators: Sequence[str]) -> Iterator[str]:
    verdict, function = comparison.report.verdict, comparison.function
    yield _RULES[verdict]
    if others := [name for name in operators if not name.startswith("tosa.")]:
        yield f"MLIR's dialect documentation defines {', '.join(map(_code, others))}."
    if not function or len(others) == len(operators):
        return
    operations = [op for op in function.op.walk() if op.dialect == "tosa" and op.results and not is_leaf(op)]
    sections = {op.name.removeprefix("tosa.").upper(): None for op in operations}
    yield f"In the TOSA specification, see the section{'s' * (len(sections) > 1)} {', '.join(map(_code, sections))}."
    if verdict != "mismatch":
        return
    if any(isinstance(storage_of(v.type), FloatType) for op in operations for v in (*op.operands, *op.results)):
        yield 'Version 1.0 bounds the error under "Floating-Point Precision Requirements" and under each operator'
        yield 'and, for several operators, under "Operator sequence precision requirement".'
    else:
        yield 'Integer results must be exact: see "Integer Precision Requirements" in version 1.0.'


def _file(name: str, text: str) -> list[str]:
    if len(text) > _MOST_CHARACTERS:
        return [f"{_code(name)} is too long to show; attach it from the case's folder."]
    return [f"{_code(name)}:", _fenced(text, "mlir")]


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str, language: str = "") -> str:
    return f"{_ticks(text, 3)}{language}\n{text.rstrip()}\n{_ticks(text, 3)}"


def _code(text: str) -> str:
    ticks, space = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{space}{' '.join(text.split())}{space}{ticks}"
