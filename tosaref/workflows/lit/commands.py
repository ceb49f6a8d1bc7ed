"""The `RUN:` lines that execute a module, and text that lit and FileCheck must pass over."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence

from tosaref.compilers.pipelines import BUFFERIZING, TO_LLVM, lowering, pipeline_text

RELEASE = 22
"""Of the tools that the commands are written for."""
TOSA_LOWERING = pipeline_text(lowering(RELEASE), RELEASE)
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|^[ \t]*//(?! -----$).*\n?|//(?! -----$).*', re.MULTILINE)


def lowering_to_llvm(first: Sequence[str] = (), checked: bool = False) -> str:
    """The flag that lowers what TOSA lowers to. With `checked`, the code verifies each access as it runs."""
    passes = [*first, *BUFFERIZING, *["generate-runtime-verification"] * checked, *TO_LLVM]
    return pipeline_flag(f"builtin.module({','.join(passes)})")


def pipeline_flag(pipeline: str) -> str:
    return f"--pass-pipeline={word(pipeline)}"


def word(text: str) -> str:
    """One word of a command. lit replaces what starts with a percent sign, and reads one line."""
    return shlex.quote(re.sub(r"\s*\n\s*", " ", text)).replace("%", "%%")


def runner(module: str, entry: str, *flags: str) -> str:
    libraries = "-shared-libs=%mlir_runner_utils,%mlir_c_runner_utils"
    return " ".join(["mlir-runner", module, *flags, "-e", entry, "-entry-point-result=void", libraries])


def run_lines(commands: Iterable[str]) -> list[str]:
    return [f"// RUN: {line}" for command in commands for line in command.splitlines()]


def inert(text: str) -> str:
    """The same IR. lit and FileCheck find their directives by a colon, even in a comment or a string."""
    return _STRING_OR_COMMENT.sub(lambda found: found[0].replace(":", r"\3A") * found[0].startswith('"'), text)
