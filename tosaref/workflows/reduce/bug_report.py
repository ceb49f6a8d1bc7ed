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
from tosaref.ir import Array, Error, Finding, FloatType, Role, is_float, storage_of
from tosaref.report.differences import element_text
from tosaref.workflows.failures import case_of
from tosaref.workflows.lit.case_test import TEST, case_test, in_custom_syntax, source_text, tool_name
from tosaref.workflows.reduce.drafts import is_leaf

_MOST_ELEMENTS, _MOST_CHARACTERS, _MOST_NAMES = 256, 20_000, 4
_PLACE_IN_OUTPUT = re.compile(r" at <output of [^>]*>:\d+:\d+")
_DOCS = "https://mlir.llvm.org/docs/Dialects"
_PAGES = {
    "affine": "Affine",
    "arith": "ArithOps",
    "bufferization": "BufferizationOps",
    "cf": "ControlFlowDialect",
    "complex": "ComplexOps",
    "func": "Func",
    "index": "IndexOps",
    "linalg": "Linalg",
    "math": "MathOps",
    "memref": "MemRef",
    "scf": "SCFDialect",
    "tensor": "TensorOps",
    "ub": "UBOps",
    "vector": "Vector",
}
"""The page of each dialect in MLIR's documentation."""
_TITLES = {
    "mismatch": "wrong result for",
    "invalid-ir": "invalid IR from",
    "undefined-behavior": "undefined behaviour in the compilation of",
    "compiler-crash": "crash on",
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
    """Write the case of a wrong comparison, with `expected_N.npy`, `test.mlir` and `report.md`.

    `more` goes into `case.json`, and its `culprit`, `step` and `pattern` into the report's title.
    """
    case = case_of(comparison, compiler.spelled(passes), trial, compiler.harmless_flags)
    case, home = replace(case, other=more or {}), compiler.folder or Path()
    with staged(folder, CASE) as stage:
        case.fill(stage, comparison.before.source.text, comparison.after, comparison.inputs or [], home)
        named = [path for path in sorted(stage.iterdir()) if not any(map(path.match, CASE_FILES))]
        write_numbered(stage, "expected", _expected(comparison))
        test = case_test(comparison, compiler, passes)
        (stage / TEST).write_bytes(test.encode())
        (stage / "report.md").write_bytes(report_text(comparison, compiler, Case.read(stage), test, named).encode())


def report_text(comparison: Comparison, compiler: Compiler, case: Case, test: str, named: Sequence[Path] = ()) -> str:
    """A bug report in Markdown, for a reader without tosaref. `named` are the files that the case's pipeline names."""
    passes, operators = compiler.passes(case.pipeline or ""), _operators(comparison)
    command = [tool_name(compiler), *compiler.own_flags, *compiler.arguments(passes), "before.mlir"]
    after = comparison.after and in_custom_syntax(comparison.after, compiler)
    pieces = [
        f"# {_title(comparison.report.verdict, case, passes, operators)}",
        f"Compiler: {_code(compiler.name)}, {_code(compiler.version or 'version unknown')}",
        "## To reproduce",
        *_file("before.mlir", source_text(comparison, compiler)),
        *(piece for path in named for piece in _file(path.name, path.read_text("utf-8", "replace"))),
        _fenced(shlex.join(command), "sh"),
        *(_file("after.mlir", after) if after else []),
        "## What goes wrong",
        _fenced("\n\n".join(_finding(each, after != comparison.after) for each in comparison.report.findings)),
        *_values(comparison, compiler),
        "## The rule",
        " ".join(_rule(comparison, operators)),
        "## A test",
        *_test(test),
        f"Found by tosaref {__version__}, which evaluates the IR before and after the passes.",
    ]
    return "\n\n".join(pieces) + "\n"


def _title(verdict: str, case: Case, passes: Sequence[Pass], operators: Sequence[str]) -> str:
    culprits = [case.other["culprit"]] if case.other.get("culprit") else [step.name for step in passes]
    within = ", ".join(_code(case.other[key]) for key in ("step", "pattern") if case.other.get(key))
    where = f"{_some(list(dict.fromkeys(culprits))) or 'No pass'}{within and f' ({within})'}"
    return f"{where}: {_TITLES[verdict]} {_some(operators) or 'a function'}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(_code, names[:_MOST_NAMES])) + " and others" * (len(names) > _MOST_NAMES)


def _finding(finding: Finding, respelled: bool) -> str:
    """Lines of the generic form mean nothing beside an output in custom syntax."""
    if not respelled:
        return str(finding)
    message = _PLACE_IN_OUTPUT.sub("", finding.message)
    return f"{finding.kind}: {message}" + f"\n  in {finding.op}" * bool(finding.op)


def _test(test: str) -> list[str]:
    how = f"{_code(TEST)} runs under lit, among the compiler's integration tests. It fails now, and passes with a fix."
    if len(test) > _MOST_CHARACTERS:
        return [f"{how} Attach it from the case's folder. It begins:", _fenced(test.partition("// END.")[0], "mlir")]
    return [how, f"<details><summary>{TEST}</summary>", _fenced(test, "mlir"), "</details>"]


def _operators(comparison: Comparison) -> list[str]:
    function = comparison.function
    operations = list(function.op.walk())[1:] if function else []
    shown = [op for op in operations if not is_leaf(op) and not (op.spec and op.spec.role is Role.YIELD)]
    return list({op.spelled: None for op in shown})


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
        yield f"MLIR's dialect documentation defines {', '.join(map(_cited, others))}."
    for finding in comparison.report.findings[:1] if verdict in ("undefined-behavior", "invalid-ir") else ():
        if finding.op:
            broken = _code(_PLACE_IN_OUTPUT.sub("", finding.detail))
            yield f"The output breaks a rule of {_cited(finding.op)}: {broken}."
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


def _cited(operation: str) -> str:
    page = _PAGES.get(operation.partition(".")[0])
    return f"[{_code(operation)}]({_DOCS}/{page}/)" if page else _code(operation)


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
