"""Takes the parts of a test through the tool, in as few calls as it can, in a scratch folder."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from tosaref.compilers.batches import TIMED, TIMING
from tosaref.compilers.opt import GENERIC, Compiler, CompilerError, Exit, OutOfTimeError
from tosaref.ir import Error, InconclusiveError, Source, ToolError
from tosaref.workflows.suite.runs import MARKER, Run
from tosaref.workflows.suite.scripts import TEMPORARY

_OUTPUT = "output.mlir"
_IN_ORDER = ["--mlir-disable-threading"]
_BETWEEN = re.compile(f"^{MARKER}\n", re.MULTILINE)


@dataclass(frozen=True)
class Failure:
    """The tool gave nothing for `text`, which is a part or what earlier calls made of it."""

    text: str
    flags: Sequence[str]
    hang: InconclusiveError | None = None
    crashed: bool = False
    is_output: bool = False
    """Whether `text` is the run's own output, which the tool only had to read."""


@dataclass(frozen=True)
class Tool:
    compiler: Compiler
    run: Run

    @property
    def folder(self) -> Path:
        assert self.compiler.folder
        return self.compiler.folder

    def sources(self, texts: Sequence[str], *more: str) -> list[str | Failure]:
        """Each text in generic form."""
        return self._each(texts, [*self.compiler.sorted_out(self.run.stages[0]).settings, GENERIC, *more])

    def outputs(self, texts: Sequence[str]) -> list[str | Failure]:
        """What the run makes of each text, in generic form."""
        results: list[str | Failure] = list(texts)
        for flags in (*self.run.stages[:-1], (*self.run.stages[-1], GENERIC)):
            made = iter(self._each([text for text in results if isinstance(text, str)], flags))
            results = [next(made) if isinstance(text, str) else text for text in results]
        return results

    def reread(self, output: str) -> str | Failure:
        """The output as it is, if the tool can read it."""
        (read,) = self._each([output], [*self.compiler.sorted_out(self.run.stages[-1]).settings, GENERIC])
        return replace(read, is_output=True) if isinstance(read, Failure) else output

    def explained(self, failure: Failure) -> Error:
        """Whether the tool refused, crashed, hung or made invalid IR."""
        try:
            if failure.hang:
                return failure.hang
            self.compiler.compile(Source("<part>", failure.text), [], failure.flags)
        except CompilerError as error:
            return self.compiler.unreadable(failure.text, error) if failure.is_output else error
        except (InconclusiveError, ToolError) as error:
            return error
        return InconclusiveError(f"{self.compiler.name} prints no IR")

    def _each(self, texts: Sequence[str], flags: Sequence[str]) -> list[str | Failure]:
        if not texts:
            return []
        hang, done, splitting = None, None, ["--split-input-file", TIMING] * (len(texts) > 1)
        try:
            done = self._call([*flags, *splitting], f"\n{MARKER}\n".join(texts))
            if not done.out:
                self.compiler.expect_accepted(done)
            outputs = _BETWEEN.split(done.out)
            if not done.crashed and len(outputs) == len(texts):
                return [output if output.strip() else Failure(text, flags) for text, output in zip(texts, outputs)]
        except OutOfTimeError:
            raise
        except InconclusiveError as error:
            hang = error
        except ToolError:
            # Unless the tool refuses the flags whatever it is given, the complaint is about one part.
            self.compiler.expect_accepted(self._call(flags, ""))
        if len(texts) == 1:
            return [Failure(texts[0], flags, hang, bool(done and done.crashed))]
        cuts = _cuts(len(texts), done, bool(hang))
        return [each for start, end in pairwise(cuts) for each in self._each(texts[start:end], flags)]

    def _call(self, flags: Sequence[str], text: str) -> Exit:
        """Passes print to standard output, so the IR goes to a file. If a part fails, the tool deletes that file,
        and only a handle that is already open can read the other parts."""
        with (self.folder / _OUTPUT).open("w+", encoding="utf-8", errors="replace") as output:
            flags = [*flags, *_IN_ORDER * (_IN_ORDER[0] not in flags), "-o", _OUTPUT]
            return replace(self.compiler.call(flags, text, trace=False), out=output.read())


def _cuts(count: int, done: Exit | None, hung: bool) -> Sequence[int]:
    """Where to divide a batch that failed: around the part that seems to have been under way at a crash."""
    if hung:
        return range(count + 1)  # Halving would wait for the hang again at each step.
    finished = done.err.count(TIMED) if done and done.crashed else 0
    return (0, finished, finished + 1, count) if 0 < finished < count else (0, (count + 1) // 2, count)


@contextmanager
def tool_for(compiler: Compiler, run: Run) -> Iterator[Tool]:
    with tempfile.TemporaryDirectory(prefix="tosaref-") as scratch:
        Path(scratch, TEMPORARY).mkdir()
        for name, data in run.files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(data)
        yield Tool(compiler.within(Path(scratch)), run)
