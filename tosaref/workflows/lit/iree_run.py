"""The commands that run the output of `iree-opt` with IREE's own tools.

`iree-compile` takes only some programs, and has passes of its own, which may make or hide a fault. So the commands are
tried before they are written: they must pass on the source, and fail on the wrong output. VMVX is the target, since
it needs no linker, and interprets the code with every access checked.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tosaref import process
from tosaref.compilers import Compiler
from tosaref.ir import I1, I32, I64, INDEX, Array, TensorType, Type, UnsupportedError, element_of, is_float
from tosaref.workflows.iree_tolerances import tolerances_for
from tosaref.workflows.lit.commands import word
from tosaref.workflows.lit.driver import Call, Wanted, signless
from tosaref.workflows.lit.script import OUTPUT, Script

_COMPILE = (
    "iree-compile",
    "-",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=vmvx",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-input-demote-i64-to-i32=false",
    "--iree-opt-const-eval=false",
)
_ROUTES: dict[str, Sequence[Sequence[str]]] = {
    "iree-compile then builds the output, and iree-run-module checks its results.": [_COMPILE],
    "iree-compile skips its global optimization, which spoils the source too or hides the fault.": [
        (*_COMPILE, "--compile-to=abi"),
        (*_COMPILE, "--compile-from=global-optimization"),
    ],
}
"""Ways to build a module, each with its remark. The first that serves is taken."""
_SCALARS: dict[Type, str] = {I32: "i32", I64: "i64", INDEX: "i64"}
"""The scalar results that are printed in full, each with the type that it has in the VM."""
_SIGNS = (b"[FAILED]", b"out-of-bounds access")
_MOST_ELEMENTS, _SECONDS = 2048, 20


@dataclass(frozen=True)
class _Run:
    """`lines` are what the command must print."""

    command: list[str]
    lines: list[str]


def add_iree_run(
    script: Script, call: Call, outputs: Sequence[Wanted], compiler: Compiler, source: str, wrong: str
) -> None:
    """Raises an `Error` that says why, if IREE's tools cannot tell the `wrong` output from the `source`."""
    run = _run(call, outputs)
    for remark, stages in _ROUTES.items():
        if (right := _passes(run, stages, compiler, source)) is None:
            raise UnsupportedError("they cannot build and run the source")
        if right and _passes(run, stages, compiler, wrong) is False:
            commands = [" ".join(map(word, stage)) for stage in (*stages, run.command)]
            commands[0] = commands[0].replace(" - ", f" {OUTPUT} ", 1)
            script.remarks.append(remark)
            script.commands.append(" \\\n  | ".join([*commands, "FileCheck %s --match-full-lines"]))
            script.checks += [f"CHECK{{LITERAL}}: {line}" for line in run.lines]
            return
    raise UnsupportedError("they do not show the fault" if right else "they give wrong results for the source too")


def _run(call: Call, outputs: Sequence[Wanted]) -> _Run:
    parameters, results = call.signature.inputs, call.signature.results
    if not re.fullmatch(r"[\w.$-]+", call.callee):
        raise UnsupportedError("a command cannot hold the function's name")
    if not results or len(results) != len(outputs):
        raise UnsupportedError("they check only the results of a function")
    if sum(array.size for array in (*call.inputs, *(each.expected.value for each in outputs))) > _MOST_ELEMENTS:
        raise UnsupportedError("the values are too many for a command line")
    command = ["iree-run-module", "--device=local-sync", "--module=-", f"--function={call.callee}"]
    command += [f"--input={_spelled(*pair)}" for pair in zip(call.inputs, parameters)]
    judged = [each for each in outputs if each.free is None and not tolerances_for([each.expected]).stricter]
    # To `--expected_output`, no two scalars are equal.
    if all(type_ in _SCALARS for type_ in results):
        lines = [f"result[{x.position}]: {_SCALARS[results[x.position]]}={signless(x.expected.value)}" for x in judged]
        return _Run(command, lines)
    if not all(isinstance(type_, TensorType) for type_ in results):
        raise UnsupportedError("they cannot check results of these types")
    values = {each.position: _spelled(each.expected.value, results[each.position]) for each in judged}
    command += [f"--expected_output={values.get(n, '(ignored)')}" for n in range(len(results))]
    command += [f"--{flag}" for flag in tolerances_for([each.expected for each in judged]).flags]
    return _Run(command, ["[SUCCESS] all function outputs matched their expected values."])


def _spelled(array: Array, type_: Type) -> str:
    element, flat = element_of(type_), signless(array).ravel()
    if not isinstance(type_, TensorType):
        return _elements(flat)
    # A tensor of i1 is read as bytes in hexadecimal.
    elements = " ".join(f"{bit:02d}" for bit in flat) if element == I1 else _elements(flat)
    return f"{'x'.join(map(str, [*array.shape, element]))}={elements}"


def _elements(flat: Array) -> str:
    return " ".join(map(str, flat.astype(np.float32) if is_float(flat) and flat.itemsize < 4 else flat * 1))


def _passes(run: _Run, stages: Sequence[Sequence[str]], compiler: Compiler, text: str) -> bool | None:
    """None if it comes to no judgement of the program."""
    data = text.encode(errors="replace")
    for stage in stages:
        if (ended := _called(stage, data, compiler)).status:
            return None
        data = ended.out
    ended = _called(run.command, data, compiler)
    if ended.status:
        return False if any(sign in ended.out + ended.err for sign in _SIGNS) else None
    return set(run.lines) <= set(ended.out.decode(errors="replace").splitlines())


def _called(command: Sequence[str], data: bytes, compiler: Compiler) -> process.Ended:
    name, *arguments = command
    if not (tool := shutil.which(name, path=Path(compiler.command[0]).parent) or shutil.which(name)):
        raise UnsupportedError(f"{name} was not found")
    return process.run([tool, *arguments], data, min(compiler.timeout, _SECONDS), trace=False)
