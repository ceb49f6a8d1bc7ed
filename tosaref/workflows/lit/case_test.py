"""A case's `test.mlir`, which fails on the faulty compiler and passes on a right one.

The driver is linked in after the passes, so they see just what they failed on. With it in sight, they might fold the
inputs into the function, or a schedule might match the driver's loops.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

from tosaref.compare.comparison import Comparison
from tosaref.compare.compilation import readable_source
from tosaref.compilers import Compiler, CompilerError
from tosaref.compilers.pipelines import Pass
from tosaref.files.case_folder import named_files
from tosaref.ir import Cause, Error, Source
from tosaref.workflows.lit.commands import RELEASE, inert, tosa_lowering, word
from tosaref.workflows.lit.driver import Driver
from tosaref.workflows.lit.execution import Execution
from tosaref.workflows.lit.iree_run import add_iree_run
from tosaref.workflows.lit.native_run import add_run
from tosaref.workflows.lit.script import OUTPUT, Script

TEST = "test.mlir"
PINNED = "WRONG"
"""The prefix of the lines that hold a wrong output's text."""
_GENERIC = re.compile(r'(?:^|=)\s*"\w+\.[\w.]+"\(', re.MULTILINE)


def case_test(comparison: Comparison, compiler: Compiler, passes: Sequence[Pass]) -> str:
    """`comparison` is wrong, and is of these passes."""
    source, home = source_text(comparison, compiler), compiler.folder or Path()
    names = named_files(compiler.spelled(passes), home)
    script = Script(files={Path(name).name: inert((home / name).read_text("utf-8-sig", "replace")) for name in names})
    compiling = _command(compiler, passes, ["%s", *["--split-input-file"] * ("// -----" in source)])
    for name in names:
        found = rf"""(?<=[=,"']){re.escape(name)}(?![\w.-])"""
        compiling = re.sub(found, f"%t/{Path(name).name}".replace("\\", r"\\"), compiling)
    failure = next((f.error for f in comparison.report.findings if isinstance(f.error, CompilerError)), None)
    if failure and failure.cause is Cause.UNREADABLE:
        script.remarks.append("The compiler must be able to read its own output.")
        script.commands.append(f"{compiling} | {_command(compiler, [])}")
    elif failure:
        _expect_no_failure(script, compiling, failure)
    else:
        script.commands.append(f"{compiling} > {OUTPUT}")
        wrong = cache(lambda: _printed_output(comparison, compiler, passes))
        if not _executed(script, comparison, compiler, source, wrong):
            _expect_other_output(script, wrong())
    return script.text(source)


def control_test(comparison: Comparison, compiler: Compiler) -> str:
    """The same driver on the source, without the passes. If it passes, it confirms the expected values."""
    script = Script(commands=[f"{_command(compiler, [], ['%s'])} > {OUTPUT}"])
    source = source_text(comparison, compiler)
    _add_run(script, Execution(comparison, _release(compiler)).of_source(), source, comparison, compiler)
    return script.text(source)


def tool_name(compiler: Compiler) -> str:
    """As the tests of its own project call it."""
    found = re.fullmatch(r"(\w[\w-]*-opt)(-[\d.]+)?", compiler.name)
    return found[1] if found else "mlir-opt"


def source_text(comparison: Comparison, compiler: Compiler) -> str:
    """The source in a syntax that the compiler reads, and that is custom where it can be."""
    with suppress(Error):
        return in_custom_syntax(readable_source(comparison.before, compiler).text, compiler)
    return comparison.before.source.text


def in_custom_syntax(text: str, compiler: Compiler) -> str:
    """Invalid IR has the generic form alone."""
    with suppress(Error):
        return compiler.compile(Source("<text>", text), []) if _GENERIC.search(text) else text
    return text


def _command(compiler: Compiler, passes: Sequence[Pass], first: Sequence[str] = ()) -> str:
    flags = [flag.partition("=") for flag in (*compiler.own_flags, *compiler.arguments(passes))]
    spelled = [f"{word(name)}={word(value)}" if equals else word(name) for name, equals, value in flags]
    return " ".join([tool_name(compiler), *first, *spelled])


def _tosa_lowering(compiler: Compiler) -> str:
    """IREE has a lowering of its own, and few of the upstream passes."""
    if tool_name(compiler) == "iree-opt":
        return _command(compiler, compiler.passes(None))
    return f"mlir-opt {tosa_lowering(_release(compiler))}"


def _expect_no_failure(script: Script, compiling: str, failure: CompilerError) -> None:
    crashed = failure.verdict == "compiler-crash"
    fault = "crash" if crashed else "make invalid IR"
    script.remarks.append(f"The compiler may refuse this with a diagnostic, but must not {fault}.")
    script.commands.append(f"{compiling} > {OUTPUT} 2> %t/errors || FileCheck %s --input-file=%t/errors")
    never = "CHECK-NOT: {{Stack dump|LLVM ERROR}}" if crashed else f"CHECK-NOT{{LITERAL}}: {failure.complaint}"
    script.checks += [never, "CHECK: error:", never]


def _executed(
    script: Script, comparison: Comparison, compiler: Compiler, source: str, wrong: Callable[[], str]
) -> bool:
    """Adds a run if one can be made, and says whether that is sure to show the fault."""
    try:
        execution = Execution(comparison, _release(compiler))
        if tool_name(compiler) == "iree-opt" and _executed_by_iree(script, execution, compiler, source, wrong()):
            return execution.shows_fault()
        driver, shows = execution.of_output(), execution.shows_fault()
    except Error as error:
        script.remarks.append(f"The output is not executed: {_reason(error)}.")
        return False
    script.remarks.append("The passes get the program alone. Then the driver, from the comments below, calls it.")
    seen = inert(f"{comparison.before.source.text}\n{comparison.after}")
    _add_run(script, driver, seen, comparison, compiler)
    return shows


def _add_run(script: Script, driver: Driver, seen: str, comparison: Comparison, compiler: Compiler) -> None:
    undefined = comparison.report.verdict == "undefined-behavior"
    add_run(script, driver, seen, _tosa_lowering(compiler), undefined, _release(compiler))


def _release(compiler: Compiler) -> int:
    return min(compiler.release or RELEASE, RELEASE)


def _executed_by_iree(script: Script, execution: Execution, compiler: Compiler, source: str, wrong: str) -> bool:
    try:
        add_iree_run(script, *execution.of_both(), compiler, source, wrong)
    except Error as error:
        script.remarks.append(f"IREE's own tools do not serve: {_reason(error)}.")
        return False
    return True


def _reason(error: Error) -> str:
    """On one line, and with nothing that lit or FileCheck would take for a directive."""
    return " ".join(error.message.replace(":", ",").split())


def _printed_output(comparison: Comparison, compiler: Compiler, passes: Sequence[Pass]) -> str:
    """The comparison may hold it in generic form, or in part."""
    with suppress(Error):
        return compiler.compile(readable_source(comparison.before, compiler), passes)
    return comparison.after or ""


def _expect_other_output(script: Script, wrong: str) -> None:
    script.remarks.append("The last command only tells that the output is no longer the one that is known to be wrong.")
    script.commands.append(f"not FileCheck %s --check-prefix={PINNED} --match-full-lines --input-file={OUTPUT}")
    lines = pairwise(["", *map(str.strip, wrong.splitlines())])
    script.checks += [f"{PINNED}{'-NEXT' * bool(last)}{{LITERAL}}: {line}" for last, line in lines if line]
