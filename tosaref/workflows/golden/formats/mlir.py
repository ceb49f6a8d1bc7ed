"""`test.mlir`: the program, a driver for each set, and RUN lines for lit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tosaref.ir import element_of
from tosaref.text import text_of
from tosaref.workflows.golden.formats.portable import confirm, portable, values_in
from tosaref.workflows.golden.vectors import Suite
from tosaref.workflows.lit import commands
from tosaref.workflows.lit.commands import RELEASE
from tosaref.workflows.lit.driver import Call, Driver, Wanted, expect_computable

_FILECHECK = "FileCheck %s --match-full-lines"


def write(folder: Path, suite: Suite) -> list[str]:
    function = suite.program.function
    module, entry = portable(function)
    for value in values_in(module):
        expect_computable(element_of(value.type))
    stem = "golden_set"
    while any(op.get("sym_name", "").startswith(stem) for op in module.body.operations):
        stem += "_"
    parts = [_run_lines(stem, len(suite.sets)), commands.inert("".join(map(text_of, module.body.operations)))]
    for k, vectors in enumerate(suite.sets):
        outputs = list(map(Wanted, _labels(suite), range(len(vectors.outputs)), vectors.outputs))
        driver = Driver(Call(entry.get("sym_name"), entry.get("function_type"), vectors.inputs), outputs)
        parts.append("".join(f"// {line}\n" for line in driver.checks(f"SET{k}")) + driver.text(f"{stem}{k}"))
    confirm(module, entry, function, suite.sets, "mlir")
    (folder / "test.mlir").write_bytes("\n".join(parts).encode())
    return [f"run test.mlir with lit, among the integration tests of MLIR {RELEASE} or with their substitutions"]


def _run_lines(stem: str, count: int) -> str:
    """Each set has a process of its own, so that variables start afresh."""
    lines = [
        f"mlir-opt %s -o %t.lowered {commands.tosa_lowering()}",
        f"mlir-opt %t.lowered -o %t {commands.lowering_to_llvm()}",
        *(f"{commands.runner('%t', f'{stem}{k}')} | {_FILECHECK} --check-prefix=SET{k}" for k in range(count)),
    ]
    title = "// From `tosaref golden`. The first command is the lowering under test."
    return "\n".join([title, *commands.run_lines(lines), "// END.", ""])


def _labels(suite: Suite) -> Iterator[str]:
    """What the test calls each output. Of a name it keeps what means nothing to MLIR, lit and FileCheck."""
    for n, (port, plain) in enumerate(zip(suite.program.outputs, suite.program.function.output_names)):
        yield f"output {n}" + f" ({re.sub(r'[^A-Za-z0-9_./-]', '_', port.name)})" * (port.name != plain)
