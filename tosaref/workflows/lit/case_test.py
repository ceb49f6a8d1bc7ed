"""A case's `test.mlir`, which fails on the faulty compiler and passes on a right one.

Its IR is the source alone, so that the passes see just what they failed on. The driver and the files that the pipeline
names stand in comments, from which `sed` takes them.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile

from tosaref.compare.comparison import Comparison
from tosaref.compilers import Compiler, CompilerError
from tosaref.ir import Cause, Error, UnsupportedError
from tosaref.workflows.lit.commands import (
    RELEASE,
    TOSA_LOWERING,
    inert,
    lowering_to_llvm,
    pipeline_flag,
    run_lines,
    runner,
    word,
)
from tosaref.workflows.lit.execution import Execution

NAME = "test.mlir"
_ENTRY = "check_outputs"
_PREPARING = {
    r"\btransform\.": "test-transform-dialect-erase-schedule",
    r"\baffine\.(de)?linearize_index": "affine-expand-index-ops",
    r"\barith\.(ceil|floor)div": "arith-expand",
    r"\blinalg\.(un)?pack\b": "transform-preload-library{transform-library-paths=%t/packs.mlir},transform-interpreter",
}
"""What the usual lowering needs before it, for IR that has a match."""
_PACKS = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %packs = transform.structured.match ops{["linalg.pack"]} in %root
      : (!transform.any_op) -> !transform.op<"linalg.pack">
    transform.foreach %packs : !transform.op<"linalg.pack"> {
    ^bb0(%op: !transform.op<"linalg.pack">):
      %0:3 = transform.structured.lower_pack %op {lowerPadLikeWithInsertSlice = false} : (!transform.op<"linalg.pack">)
        -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)
    }
    %unpacks = transform.structured.match ops{["linalg.unpack"]} in %root
      : (!transform.any_op) -> !transform.op<"linalg.unpack">
    transform.foreach %unpacks : !transform.op<"linalg.unpack"> {
    ^bb0(%op: !transform.op<"linalg.unpack">):
      %0:4 = transform.structured.lower_unpack %op {lowerUnpadLikeWithExtractSlice = false}
        : (!transform.op<"linalg.unpack">) -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
          !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)
    }
    transform.yield
  }
}"""


@dataclass
class _Script:
    remarks: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    def text(self, program: str) -> str:
        tags = {name: f"FILE{n}" if name != "driver.mlir" else "DRIVER" for n, name in enumerate(self.files)}
        unpacking = [f"sed -n 's|^// {tag}: ||p' %s > %t/{word(name)}" for name, tag in tags.items()]
        head = [*(f"// {line}" for line in self.remarks), *run_lines(["mkdir -p %t", *unpacking, *self.commands])]
        files = [
            [f"// {tags[name]}: {line}" for line in text.splitlines() if line] for name, text in self.files.items()
        ]
        parts = [[*head, "// END."], [inert(program).strip()], [f"// {line}" for line in self.checks], *files]
        return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def tool_name(compiler: Compiler) -> str:
    """As the tests of its own project call it."""
    found = re.fullmatch(r"(\w[\w-]*-opt)(-[\d.]+)?", compiler.name)
    return found[1] if found else "mlir-opt"


def case_test(comparison: Comparison, compiler: Compiler, pipeline: str, source: str, files: Mapping[str, str]) -> str:
    """`source` is the program's text, and `files` has the text of each file that the pipeline names."""
    script = _Script(files={name: inert(text) for name, text in files.items()})
    compiling = _compiling(compiler, pipeline, source, list(files))
    failure = next((f.error for f in comparison.report.findings if isinstance(f.error, CompilerError)), None)
    if failure and failure.cause is Cause.UNREADABLE:
        script.remarks.append("The compiler must be able to read its own output.")
        flags = "".join(f" {flag}" for flag in compiler.harmless_flags)
        script.commands.append(f"{compiling} | {tool_name(compiler)}{flags}")
    elif failure:
        _expect_no_failure(script, compiling, failure)
    else:
        script.commands.append(f"{compiling} -o %t/after.mlir")
        if not _executed(script, comparison, compiler):
            _expect_other_output(script, _printed_output(comparison, compiler, pipeline))
    return script.text(source)


def control_test(comparison: Comparison, source: str) -> str:
    """The same driver on the source, without the passes. It confirms the expected values."""
    script = _Script(commands=["mlir-opt %s -o %t/after.mlir"])
    driver = _execution(comparison).of_source()
    _execute(script, driver.text(_ENTRY), driver.checks, source, comparison.report.verdict == "undefined-behavior")
    return script.text(source)


def _compiling(compiler: Compiler, pipeline: str, source: str, names: Sequence[str]) -> str:
    own = dropwhile(lambda part: not part.startswith("-"), compiler.command)
    flags = [*own, *compiler.arguments(compiler.passes(pipeline)), *["--split-input-file"] * ("// -----" in source)]
    spelled = " ".join(map(_flag, flags))
    for name in names:
        spelled = re.sub(rf"""(?<=[=,"']){re.escape(name)}(?![\w.-])""", lambda found: f"%t/{found[0]}", spelled)
    return f"{tool_name(compiler)} %s {spelled}".rstrip()


def _flag(flag: str) -> str:
    name, equals, value = flag.partition("=")
    return f"{word(name)}={word(value)}" if equals else word(flag)


def _expect_no_failure(script: _Script, compiling: str, failure: CompilerError) -> None:
    crashed = failure.verdict == "compiler-crash"
    script.remarks.append(
        f"The compiler may refuse this with a diagnostic, but not {'crash' if crashed else 'make invalid IR'}."
    )
    script.commands.append(f"{compiling} -o %t/after.mlir 2> %t/errors || FileCheck %s --input-file=%t/errors")
    never = "CHECK-NOT: Stack dump" if crashed else f"CHECK-NOT{{LITERAL}}: {failure.complaint}"
    script.checks += [never, "CHECK: error:", never]


def _execution(comparison: Comparison) -> Execution:
    pair, inputs = comparison.pair, comparison.inputs
    if not pair or comparison.report.verdict == "invalid-ir":
        raise UnsupportedError("the output is not valid")
    if not pair.witnessed:
        raise UnsupportedError("the output is in the LLVM dialect")
    if comparison.before.is_scalable(comparison.function or pair.before) or len(comparison.before.parts) > 1:
        raise UnsupportedError("it has scalable vectors, or several parts")
    return Execution(pair, pair.before.inputs(inputs or []))


def _executed(script: _Script, comparison: Comparison, compiler: Compiler) -> bool:
    """Adds a run if one can be made, and says whether that is sure to show the fault."""
    try:
        if (compiler.release or RELEASE) < RELEASE:
            raise UnsupportedError(f"the lowering to LLVM is written for release {RELEASE} and later")
        execution = _execution(comparison)
        driver, shows = execution.of_output(), execution.shows_fault()
    except Error as error:
        script.remarks.append(f"The output is not executed: {' '.join(error.message.replace(':', ',').split())}.")
        return False
    script.remarks.append("The passes get the function alone. Then the driver, from the comments below, calls it.")
    both = f"{comparison.before.source.text}\n{comparison.after}"
    _execute(script, driver.text(_ENTRY), driver.checks, both, comparison.report.verdict == "undefined-behavior")
    return shows


def _execute(script: _Script, driver: str, checks: Sequence[str], seen: str, undefined: bool) -> None:
    """`seen` has the operations that a right or a wrong output may hold."""
    script.files["driver.mlir"] = driver
    first = [passes for pattern, passes in _PREPARING.items() if re.search(pattern, seen)]
    if any("packs.mlir" in passes for passes in first):
        script.files["packs.mlir"] = _PACKS
    stages = ["sed '/^module/r %t/driver.mlir' %t/after.mlir"]
    if "bufferization.to_tensor" in seen:
        stages.append(r"sed -E 's/(bufferization.to_tensor [^ ]+) (:|writable)/\1 restrict \2/'")
    stages += [f"mlir-opt {pipeline_flag(TOSA_LOWERING)}"] * bool(re.search(r"\btosa\.", seen))
    stages.append(f"mlir-opt {lowering_to_llvm(first, undefined).replace('%%t', '%t')} -o %t/llvm.mlir")
    script.commands.append(" \\\n// RUN:   | ".join(stages))
    # Undefined behaviour shows in one of three ways: a failed check, stale memory, or what the optimizer makes of it.
    runs = [f"env MALLOC_PERTURB_=85 {runner('%t/llvm.mlir', _ENTRY, level)}" for level in ("-O0", "-O3")]
    script.commands += [f"{run} | FileCheck %s" for run in (runs if undefined else [runner("%t/llvm.mlir", _ENTRY)])]
    script.checks += [f"CHECK: {line}" for line in (*checks, "returned")]
    script.files["driver.mlir"] = driver.replace("  return\n", '  vector.print str "returned\\n"\n  return\n')


def _printed_output(comparison: Comparison, compiler: Compiler, pipeline: str) -> str:
    """The comparison may have read it in generic form."""
    if '"builtin.module"' in (comparison.after or ""):
        with suppress(Error):
            return compiler.compile(comparison.before.source, compiler.passes(pipeline))
    return comparison.after or ""


def _expect_other_output(script: _Script, wrong: str) -> None:
    script.remarks.append("The last command only tells that the output is no longer the one that is known to be wrong.")
    script.commands.append("not FileCheck %s --check-prefix=WRONG --input-file=%t/after.mlir")
    lines = [line.strip() for line in wrong.splitlines() if line.strip()]
    script.checks += [f"WRONG{'-NEXT' * bool(n)}{{LITERAL}}: {line}" for n, line in enumerate(lines)]
