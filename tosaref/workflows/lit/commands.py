"""The `RUN:` lines that execute a module, and text that lit and FileCheck must pass over."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence

from tosaref.compilers.pipelines import BUFFERIZING, TO_LLVM, lowering, pipeline_text

RELEASE = 22
"""Of the tools that the commands are written for, unless another is given."""
OLDEST = 19
"""The first release that has the driver's operations and the passes of the lowering."""
_FIRST_WITH_RUNNER, _FIRST_WITH_OUTER_PRODUCTS = 20, 21
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|^[ \t]*//(?! -----$).*\n?|//(?! -----$).*', re.MULTILINE)


def tosa_lowering(release: int = RELEASE) -> str:
    return f"--pass-pipeline={word(pipeline_text(lowering(release), release))}"


def lowering_to_llvm(first: Sequence[str] = (), checked: bool = False, release: int = RELEASE) -> str:
    """The flag that lowers what TOSA lowers to. With `checked`, the code verifies each access as it runs."""
    rest = [x for x in TO_LLVM if release >= _FIRST_WITH_OUTER_PRODUCTS or "outerproduct" not in x]
    passes = ",".join([*first, *BUFFERIZING, *["generate-runtime-verification"] * checked, *rest])
    return f"--pass-pipeline={word(f'builtin.module({passes})')}"


def word(text: str) -> str:
    """One word of a command. lit replaces what starts with a percent sign, and reads one line."""
    return shlex.quote(re.sub(r"\s*\n\s*", " ", text)).replace("%", "%%")


def runner(module: str, entry: str, *flags: str, release: int = RELEASE) -> str:
    tool = "mlir-runner" if release >= _FIRST_WITH_RUNNER else "mlir-cpu-runner"
    libraries = "-shared-libs=%mlir_runner_utils,%mlir_c_runner_utils"
    return " ".join([tool, module, *flags, "-e", entry, "-entry-point-result=void", libraries])


def run_lines(commands: Iterable[str]) -> list[str]:
    return [f"// RUN: {line}" for command in commands for line in command.splitlines()]


def inert(text: str) -> str:
    """The same IR. lit and FileCheck find their directives by a colon, even in a comment or a string."""
    return _STRING_OR_COMMENT.sub(lambda found: found[0].replace(":", r"\3A") * found[0].startswith('"'), text)
