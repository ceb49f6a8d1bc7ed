"""One compiler, and what its exit means."""

from __future__ import annotations

import re
import shlex
import shutil
import signal
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from math import inf
from pathlib import Path

from tosaref import process
from tosaref.compilers.confinement import expect_confined, expect_confined_script, is_harmless
from tosaref.compilers.flags import Flags, flag_name, joined, reproducer_pipeline, sorted_out, words_of
from tosaref.compilers.pipelines import Pass, lowering, parse_pipeline, pipeline_text
from tosaref.ir import NEWEST, Cause, Error, InconclusiveError, Source, ToolError, UsageError

DEFAULT_TIMEOUT = 300.0
GENERIC = "--mlir-print-op-generic"

_VERSION = re.compile(r"LLVM version (\d+)\S*")
_CRASH = re.compile(r"^(?:Stack dump:|LLVM ERROR:|UNREACHABLE executed)|Assertion .* failed", re.MULTILINE)
_BAD_PIPELINE = re.compile(
    r"PassPipeline Parser|does not refer to a registered pass|failed to add `|[Cc]an't (?:add|run) .*pass|"
    r"Pass-Options-Parser|Unknown command line argument|unable to schedule pass|trying to schedule a pass|"
    r"for the -+\S+ option: |was scheduled to run under|Too many positional arguments|cannot open input file"
)
_UNSCHEDULED = "unable to schedule pass"
_BYTECODE = b"ML\xefR"
_NO_MEMORY = re.compile(r"^LLVM ERROR: out of memory|std::bad_alloc", re.MULTILINE)
_DUMPED_PIPELINE = re.compile(r"^Pass Manager with \d+ passes:\n(.*\(\n(?: .*\n)*\)|.*\))$", re.MULTILINE)
_SHOWN_LINES, _SHOWN_WIDTH = 12, 200


class CompilerError(Error):
    """The compiler gave no good output. `output` is its invalid IR, where that could be had.

    `complaint` is its verifier's first error, or the signal that ended it.
    """

    def __init__(
        self,
        verdict: str,
        message: str,
        diagnostics: str,
        output: str | None = None,
        *,
        complaint: str = "",
        cause: Cause | None = None,
    ) -> None:
        super().__init__(message, cause=cause)
        self.verdict, self.diagnostics, self.output, self.complaint = verdict, diagnostics, output, complaint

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
        return bool(process.fatal_signal(self.status) or (self.status and _CRASH.search(self.err)))

    @property
    def complaint_about_flags(self) -> str | None:
        """A mistake in nesting is a fatal error to MLIR, so this comes before `crashed`."""
        lines = self.err.splitlines() if self.status else []
        line = next(filter(_BAD_PIPELINE.search, lines), None)
        return line and re.sub(r".*(?:error|ERROR): ", "", line)[: 2 * _SHOWN_WIDTH]

    @property
    def first_error(self) -> str:
        lines = self.err.strip().splitlines()
        errors = (line.partition("error: ")[2] for line in lines if "error: " in line)
        return next(errors, lines[0] if lines else f"exit status {self.status}")[: 2 * _SHOWN_WIDTH]


class Compiler:
    """`tool` is a program that behaves like `mlir-opt`, with any arguments of its own. No shell reads it."""

    def __init__(self, tool: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.tool, self.timeout, self.deadline = tool, timeout, inf
        self.folder: Path | None = None
        self._exits: dict[tuple[object, ...], Exit] | None = None
        self._dumps: dict[tuple[object, ...], str] = {}
        self.command = [tool] if shutil.which(tool) else words_of(tool)
        found = shutil.which(self.command[0]) if self.command else None
        if not found:
            raise UsageError(f"cannot find the compiler '{tool}'; Debian has mlir-opt-N in the package mlir-N-tools")
        self.name, (self.program, *words) = Path(found).name, self.command
        # Up to its first flag, the command may be an interpreter and a script, which must be found from any folder.
        start = next((n for n, word in enumerate(words) if flag_name(word)), len(words))
        scripts = [str(Path(word).absolute()) if Path(word).is_file() else word for word in words[:start]]
        self.command = [str(Path(found).absolute()), *scripts, *words[start:]]
        own = self.sorted_out(words[start:])
        self.command[1 + start :], self._own_passes = own.settings, own.passes

    def within(self, folder: Path) -> Compiler:
        """The same compiler, which runs in this folder."""
        other = copy(self)
        other.folder = folder
        return other

    @property
    def own_flags(self) -> list[str]:
        """Its arguments, less any script that the command starts with."""
        return list(dropwhile(lambda word: not flag_name(word), self.command))

    @property
    def harmless_flags(self) -> list[str]:
        return list(filter(is_harmless, self.command))

    def with_received(self, flags: Sequence[str], whose: str) -> Compiler:
        """The same compiler, with flags that someone else chose. Its own stand for any of the same name."""
        own, added, is_own = set(map(flag_name, self.command)) - {""}, [], False
        for word in flags:
            # A word that is no flag is the value of the one before it.
            is_own = flag_name(word) in own if flag_name(word) else is_own
            if not (is_own or is_harmless(word)):
                raise UsageError(f"{whose} needs the flag {word}; if you trust it, add it to --opt")
            added += [word] * (not is_own)
        other = copy(self)
        other.command = [*self.command, *added]
        return other

    def until(self, deadline: float) -> Compiler:
        """The same compiler, whose calls end by this time on the clock of `time.monotonic`."""
        other = copy(self)
        other.deadline = deadline
        return other

    def remembering(self) -> Compiler:
        """The same compiler, which makes no call twice. It is for small texts, and files that do not change."""
        other = copy(self)
        other._exits = {}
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

    def sorted_out(self, words: Sequence[str]) -> Flags:
        return sorted_out(words, lambda name: not name.startswith("mlir-") and name in self.flags)

    def _read(self, pipeline: str) -> Flags:
        if not pipeline.lstrip().startswith("-"):
            return Flags(parse_pipeline(pipeline))
        flags = self.sorted_out(words_of(pipeline))
        if flags.passes is None:
            raise ToolError(f"{self.name} has no pass among these flags: {pipeline}")
        return flags

    def asked(self, pipeline: str | None, source: Source | None = None) -> tuple[Compiler, list[Pass]]:
        """The compiler and the passes that a user means: those in its own arguments and in `pipeline`, else those of
        a reproducer, else the lowering of TOSA. Flags in `pipeline` that are no passes go to the compiler."""
        given = Flags() if pipeline is None else self._read(pipeline)
        passes = joined(self._own_passes, given.passes)
        if passes is None and source and (held := reproducer_pipeline(source.text)) is not None:
            passes = self._read(held).passes
            expect_confined(held, f"the pipeline in {source.name}")
            expect_confined_script(source.text, source.name)
        other = copy(self)
        other.command, other._own_passes = [*self.command, *given.settings], None
        return other, self.passes(None) if passes is None else other._schedulable(passes)

    def _schedulable(self, passes: list[Pass]) -> list[Pass]:
        """A tool does not nest the flag of a pass that runs on any kind of function, such as `--tosa-to-linalg`."""
        if not (passes and passes[0].is_flag and _UNSCHEDULED in self.call(self.arguments(passes), "").err):
            return passes
        return [self._nested(step) for step in passes]

    def _nested(self, flag: Pass) -> Pass:
        step = replace(flag, is_flag=False)
        if not self.call(self.arguments([step]), "").complaint_about_flags:
            return step
        anchors = next((inner.anchors for inner in self.expanded([flag])), ())
        return replace(step, anchors=anchors or ("func.func",))

    def passes(self, pipeline: str | None) -> list[Pass]:
        """The passes of a pipeline that `spelled` gave; by default, those that lower TOSA."""
        if pipeline is not None:
            flags = self._read(pipeline)
            if flags.settings:
                raise ToolError(f"{flags.settings[0]} in the pipeline is not one of the passes of {self.name}")
            return self._schedulable(flags.passes or [])
        if self.name.startswith("iree-"):
            return [Pass("iree-tosa-input-transformation-pipeline")]
        return lowering(self.release or NEWEST)

    def spelled(self, passes: Sequence[Pass]) -> str:
        if passes and passes[0].is_flag:
            return shlex.join(step.flag for step in passes)
        return pipeline_text(passes, self.release or NEWEST)

    def arguments(self, passes: Sequence[Pass]) -> list[str]:
        """What makes the tool run these passes."""
        if not passes or passes[0].is_flag:
            return [step.flag for step in passes]
        return [f"--pass-pipeline={self.spelled(passes)}"]

    def expanded(self, passes: Sequence[Pass]) -> list[Pass]:
        """The passes that really run, with every option spelled out. Before release 16, a tool does not tell."""
        if (key := (*self.command, *passes)) not in self._dumps:
            self._dumps[key] = self.call([*self.arguments(passes), "--dump-pass-pipeline"], "").err
        found = _DUMPED_PIPELINE.search(self._dumps[key])
        return parse_pipeline(found[1]) if found else list(passes)

    def call(self, flags: Sequence[str], text: str, trace: bool = True) -> Exit:
        """Run the tool with `text` as its standard input. `trace` says whether the stack of a crash will be read."""
        if self._exits is None:
            return self._call(flags, text, trace)
        if (key := (self.folder, *self.command, *flags, text.rstrip(), trace)) not in self._exits:
            self._exits[key] = self._call(flags, text, trace)
        return self._exits[key]

    def _call(self, flags: Sequence[str], text: str, trace: bool) -> Exit:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTimeError("the time ran out")
        # Old releases refuse a flag that is given twice.
        names = set(map(flag_name, flags)) - {""}
        command = [*(word for word in self.command if flag_name(word) not in names), *flags]
        try:
            ended = process.run(command, text.encode(errors="replace"), min(self.timeout, left), self.folder, trace)
        except process.TimedOutError as error:
            if left < self.timeout:
                raise OutOfTimeError("the time ran out") from None
            raise InconclusiveError(f"{error.message}; raise the limit with --timeout") from None
        if ended.out.startswith(_BYTECODE):
            raise UsageError(f"{self.name} writes bytecode, and tosaref needs text; take --emit-bytecode out of it")
        done = Exit(ended.status, ended.out.decode(errors="replace"), ended.err.decode(errors="replace"))
        if done.status and _NO_MEMORY.search(done.err):
            raise InconclusiveError(f"{self.name} ran out of memory")
        return done

    def expect_accepted(self, done: Exit) -> None:
        """A command line that the tool refuses is the user's mistake, whatever the program."""
        if complaint := done.complaint_about_flags:
            raise ToolError(f"{self.name} cannot run this pipeline: {complaint}")

    def compile(self, source: Source, passes: Sequence[Pass], flags: Sequence[str] = (), trace: bool = True) -> str:
        """The output of these passes. Raises `CompilerError` for a crash, a refusal or invalid output."""
        flags = [*self.arguments(passes), *flags]
        if "// -----" in source.text:
            flags.append("--split-input-file")
        first = self.call(flags, source.text, trace)
        if first.status == 0:
            return first.out
        diagnostics = first.err.replace("<stdin>", source.name)
        self.expect_accepted(first)
        if first.crashed:
            raise self.crash(replace(first, err=diagnostics))
        # A refusal and a failure of the verifier both exit 1, but only the second goes away with the verifier.
        second = self.call([*flags, "--verify-each=false", GENERIC], source.text, trace=False)
        if second.status == 0 or second.crashed or not self._same_complaint(first, second):
            raise self.invalid(first.first_error, diagnostics, second.out if second.status == 0 else None)
        raise CompilerError("declined", f"{self.name} refuses the input: {first.first_error}", diagnostics)

    def crash(self, done: Exit) -> CompilerError:
        how = str(signal.strsignal(killer)) if (killer := process.fatal_signal(done.status)) else ""
        return CompilerError("compiler-crash", f"{self.name} crashed{how and f' ({how})'}", done.err, complaint=how)

    def invalid(self, complaint: str, diagnostics: str, output: str | None = None) -> CompilerError:
        message = f"the output of {self.name} fails its own verifier: {complaint}"
        return CompilerError("invalid-ir", message, diagnostics, output, complaint=complaint)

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
        message = f"{self.name} cannot read its own output"
        return CompilerError("invalid-ir", message, refusal.diagnostics, output, cause=Cause.UNREADABLE)
