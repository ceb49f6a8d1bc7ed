"""One compiler, and what its exit means."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path

from tosaref.compilers.pipelines import Pass, lowering, parse_pipeline, pipeline_text
from tosaref.ir import Error, InconclusiveError, Source, UsageError
from tosaref.releases import NEWEST

DEFAULT_TIMEOUT = 300.0
GENERIC = "--mlir-print-op-generic"

_VERSION = re.compile(r"LLVM version (\d+)\S*")
_CRASH = re.compile(r"^(?:Stack dump:|LLVM ERROR:|UNREACHABLE executed)|Assertion .* failed", re.MULTILINE)
_BAD_PIPELINE = re.compile(
    r"PassPipeline Parser|does not refer to a registered pass|failed to add `|[Cc]an't (?:add|run) .*pass|"
    r"Pass-Options-Parser|Unknown command line argument|unable to schedule pass|trying to schedule a pass"
)
_DUMPED_PIPELINE = re.compile(r"^Pass Manager with \d+ passes:\n(.*\(\n(?: .*\n)*\)|.*\))$", re.MULTILINE)
_SHOWN_LINES, _SHOWN_WIDTH = 12, 200


class CompilerError(Error):
    """The compiler gave no good output. `output` is its invalid IR, where that could be had."""

    def __init__(self, verdict: str, message: str, diagnostics: str, output: str | None = None) -> None:
        super().__init__(message)
        self.verdict, self.diagnostics, self.output = verdict, diagnostics, output

    @property
    def excerpt(self) -> str:
        lines = self.diagnostics.strip().splitlines()
        return "\n".join(f"  {line[:_SHOWN_WIDTH]}" for line in lines[:_SHOWN_LINES])


class OutOfTimeError(InconclusiveError):
    """The caller's deadline has passed, which says nothing about the compiler."""


@dataclass(frozen=True)
class Exit:
    status: int
    out: str
    err: str

    @property
    def crashed(self) -> bool:
        # A wrapper script passes a signal on as 128 plus its number.
        return self.status < 0 or self.status > 128 or (self.status != 0 and bool(_CRASH.search(self.err)))

    @property
    def refuses_pipeline(self) -> bool:
        return bool(_BAD_PIPELINE.search(self.err))

    @property
    def first_error(self) -> str:
        lines = self.err.strip().splitlines()
        errors = (line.partition("error: ")[2] for line in lines if "error: " in line)
        return next(errors, lines[0] if lines else f"exit status {self.status}")[: 2 * _SHOWN_WIDTH]


class Compiler:
    """`tool` is a program that behaves like `mlir-opt`, with any arguments of its own. No shell reads it."""

    def __init__(self, tool: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.tool, self.timeout, self.deadline = tool, timeout, inf
        try:
            self.command = [tool] if shutil.which(tool) else shlex.split(tool)
        except ValueError as error:
            raise UsageError(f"cannot read the command {tool}: {error}") from None
        found = shutil.which(self.command[0]) if self.command else None
        if not found:
            raise UsageError(f"cannot find the compiler '{tool}'; Debian has mlir-opt-N in the package mlir-N-tools")
        self.name, self.command[0] = Path(found).name, str(Path(found).absolute())

    def until(self, deadline: float) -> Compiler:
        """The same compiler, whose calls end by this time on the clock of `time.monotonic`."""
        other = copy(self)
        other.deadline = deadline
        return other

    @cached_property
    def version(self) -> str | None:
        found = _VERSION.search(self.call(["--version"], "").out)
        return found[0] if found else None

    @cached_property
    def release(self) -> int | None:
        found = _VERSION.search(self.version or "")
        return int(found[1]) if found else None

    @cached_property
    def flags(self) -> dict[str, list[str]]:
        """The passes and pipelines that `--help` lists, each with the names of its options."""
        sections = re.split(r"^ {6}--(?=\w)", self.call(["--help"], "").out, flags=re.MULTILINE)[1:]
        # A name that fills its column runs into the dash before its description.
        return {part.split()[0].rstrip("-"): re.findall(r"^ {8}--([\w-]*\w)", part, re.MULTILINE) for part in sections}

    def passes(self, pipeline: str | None) -> list[Pass]:
        """The passes of a pipeline; by default, those that lower TOSA."""
        if pipeline is not None:
            return parse_pipeline(pipeline)
        if self.name.startswith("iree-"):
            return [Pass("iree-tosa-input-transformation-pipeline")]
        return lowering(self.release or NEWEST)

    def spelled(self, passes: Sequence[Pass]) -> str:
        return pipeline_text(passes, self.release or NEWEST)

    def expanded(self, passes: Sequence[Pass]) -> list[Pass]:
        """The passes that really run, with every option spelled out. Before release 16, a tool does not tell."""
        dump = self.call([f"--pass-pipeline={self.spelled(passes)}", "--dump-pass-pipeline"], "")
        found = _DUMPED_PIPELINE.search(dump.err)
        return parse_pipeline(found[1]) if found else list(passes)

    def call(self, flags: Sequence[str], text: str) -> Exit:
        """Run the tool in the current folder, with `text` as its standard input."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTimeError("the time ran out")
        try:
            process = subprocess.Popen(
                [*self.command, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
            )
        except OSError as error:
            raise UsageError(f"cannot run {self.tool}: {error.strerror}") from None
        with process:
            try:
                out, err = process.communicate(text, min(self.timeout, left))
            except BaseException as error:
                # The whole group, since the tool may be a script around the real compiler.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired):
                    if left < self.timeout:
                        raise OutOfTimeError("the time ran out") from None
                    message = f"{self.name} was stopped after {self.timeout:g} s; raise the limit with --timeout"
                    raise InconclusiveError(message) from None
                raise
        return Exit(process.returncode, out, err)

    def compile(self, source: Source, passes: Sequence[Pass], flags: Sequence[str] = ()) -> str:
        """The output of these passes. Raises `CompilerError` for a crash, a refusal or invalid output."""
        flags = [*([f"--pass-pipeline={self.spelled(passes)}"] if passes else []), *flags]
        if "// -----" in source.text:
            flags.append("--split-input-file")
        first = self.call(flags, source.text)
        if first.status == 0:
            return first.out
        diagnostics = first.err.replace("<stdin>", source.name)
        if first.crashed:
            number = -first.status if first.status < 0 else first.status - 128
            how = f" ({signal.strsignal(number)})" if number in signal.valid_signals() else ""
            raise CompilerError("compiler-crash", f"{self.name} crashed{how}", diagnostics)
        if first.refuses_pipeline:
            raise UsageError(f"{self.name} cannot run this pipeline: {first.first_error}")
        # A refusal and a failure of the verifier both exit 1, but only the second goes away with the verifier.
        second = self.call([*flags, "--verify-each=false", GENERIC], source.text)
        if second.status == 0 or second.crashed or not self._same_complaint(first, second):
            message = f"the output of {self.name} fails its own verifier: {first.first_error}"
            raise CompilerError("invalid-ir", message, diagnostics, second.out if second.status == 0 else None)
        raise CompilerError("declined", f"{self.name} refuses the input: {first.first_error}", diagnostics)

    @staticmethod
    def _same_complaint(first: Exit, second: Exit) -> bool:
        # Functions are compiled in parallel, so the complaints may come in any order.
        return "error: " not in first.err or first.first_error[:40] in second.err

    def reread(self, output: str) -> str:
        """The compiler's own output in generic form, which it must be able to read."""
        try:
            return self.compile(Source("<output>", output), [], [GENERIC])
        except CompilerError as error:
            raise self.unreadable(output, error) from None

    def unreadable(self, output: str, refusal: CompilerError) -> CompilerError:
        return CompilerError("invalid-ir", f"{self.name} cannot read its own output", refusal.diagnostics, output)
