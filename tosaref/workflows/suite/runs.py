"""What the commands of a script ask of the tool. No other command is ever run."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tosaref.compilers.confinement import expect_confined, expect_confined_script
from tosaref.compilers.flags import flag_name, is_ours
from tosaref.ir import UsageError
from tosaref.workflows.suite.scripts import FOLDER, TEMPORARY, TEST, script_of

MARKER = "// -----"
_TOOL = re.compile(r"%?\{?[\w.+-]*[-_]opt(-\d+)?(\.exe)?\}?|%\{?opt\}?")
_TOKEN = re.compile(r"""(&&|\|\||[;|])|(\d?>>?&?|&>|<)|((?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s"';|&<>\\])+)|(\S)""")
_PRINTING = re.compile("mlir-print-(op-generic|debuginfo|local-scope|ir-.*|value-users)|mlir-use-nameloc-as-prefix")
_REFUSED = re.compile("load-.*plugin|run-reproducer|mlir-enable-debugger-hook")
_UNKNOWN = re.compile(r"%\{?[A-Za-z_][\w-]*\}?")
_BESIDE = re.compile(rf"""{FOLDER}[^\s,"'{{}}()]*|{TEST}""")
_PIECE = re.compile(r"^(?://|#|;)--- +(\S+).*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    """A text, which starts at `first_line` of the test, and the flags of each call of the tool that it goes through.

    `files` are what the scratch folder holds, and `originals` the real paths of those that are copies.
    """

    file: str
    line: int
    text: str = field(repr=False)
    first_line: int = 1
    stages: tuple[tuple[str, ...], ...] = ()
    marker: str | None = None
    may_fail: bool = False
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    originals: dict[str, str] = field(default_factory=dict)

    @property
    def passes(self) -> str:
        return " | ".join(shlex.join(stage) for stage in self.stages if stage)


@dataclass(frozen=True)
class Unused:
    file: str
    line: int
    reason: str


@dataclass
class _Command:
    words: list[str] = field(default_factory=list)
    input: str | None = None
    output: str | None = None


def runs_of(path: Path, text: str, tool: str) -> Iterator[Run | Unused]:
    script = script_of(text, path)
    known = {TEST: Run(str(path), 0, text, may_fail=script.conditional)}
    known[f"{FOLDER}/{path.name}"] = known[TEST]
    for line in script.lines:
        try:
            if line.obstacle:
                raise UsageError(line.obstacle)
            runs = [run for pipe in _pipes(line.command) if (run := _followed(pipe, known, path, tool))]
            yield from (replace(run, line=line.number) for run in runs)
            if not runs:
                raise UsageError("it does not run the tool")
        except UsageError as error:
            yield Unused(str(path), line.number, error.message.replace(TEST, "%s").replace(FOLDER, "%S"))


def _pipes(text: str) -> list[list[_Command]]:
    pipes, redirection = [[_Command()]], ""
    for separator, arrow, quoted, stray in _TOKEN.findall(text):
        command = pipes[-1][-1]
        if stray:
            raise UsageError(f"it has a {stray} that only a shell could read")
        if separator == "|":
            pipes[-1].append(_Command())
        elif separator:
            pipes.append([_Command()])
        elif quoted:
            word = "".join(shlex.split(quoted))
            if redirection == "<":
                command.input = word
            elif redirection in (">", "1>", "&>"):
                command.output = word
            elif not redirection:
                command.words.append(word)
        redirection = arrow
    return pipes


def _followed(pipe: Sequence[_Command], known: dict[str, Run], path: Path, tool: str) -> Run | None:
    """The last result of the tool in a pipe. `known` has the files that hold the test, or what was made of it."""
    flowing, last, previous = None, None, ""
    for command in pipe:
        words, negated = _unwrapped(command.words)
        name = words[0].rpartition("/")[2] if words else ""
        if name == tool or _TOOL.fullmatch(name):
            given, output, flags, marker = _arguments(words[1:], known)
            given = given or command.input
            if not (start := known.get(given) if given else flowing):
                if last:
                    break
                raise UsageError(f"the tool's input is not the test, but comes from {given or previous or 'nowhere'}")
            last = _extended(start, flags, path)
            flowing = last = replace(last, marker=start.marker or marker, may_fail=start.may_fail or negated)
            command.output = output or command.output
        elif name == "split-file" and words[-2:-1] == [TEST] and words[-1].startswith(TEMPORARY):
            known |= _pieces(known[TEST], words[-1])
        else:
            flowing = known.get(words[-1]) if name == "cat" and len(words) == 2 else None
        if command.output and command.output.startswith(TEMPORARY):
            known.pop(command.output, None)
            known |= {command.output: flowing} if flowing else {}
        previous = name
    return last


def _unwrapped(words: list[str]) -> tuple[list[str], bool]:
    """The command behind `not` and `env`, and whether it is meant to fail."""
    start = next((n for n, word in enumerate(words) if not re.fullmatch(r"not|--crash|env|\w+=.*", word)), len(words))
    return words[start:], "not" in words[:start]


def _arguments(words: Sequence[str], known: dict[str, Run]) -> tuple[str | None, str | None, list[str], str | None]:
    """The input, the output, the flags that are left, and the marker between parts."""
    given = output = marker = None
    flags, rest = list[str](), iter(words)
    for word in rest:
        name, value = flag_name(word), word.partition("=")[2]
        if name == "o":
            output = value or next(rest, "")
        elif name == "split-input-file":
            marker = value or MARKER
        elif _REFUSED.fullmatch(name):
            raise UsageError(f"a test may not choose --{name}; if you trust it, add it to --opt")
        elif name in ("pass-pipeline", "p") and not value:
            flags.append(f"--pass-pipeline={next(rest, '')}")
        elif not word.startswith("-") and (word in known or not flags or "=" in flags[-1]):
            given = word
        elif word != "-" and not is_ours(name) and not _PRINTING.fullmatch(name):
            flags.append(word)
    return given, output, flags, marker


def _extended(run: Run, flags: Sequence[str], path: Path) -> Run:
    """With one more call of the tool, which gets copies of the files beside the test that it names."""
    files, originals = dict(run.files), dict(run.originals)

    def copied(found: re.Match[str]) -> str:
        original = path if found[0] == TEST else path.parent / found[0].removeprefix(FOLDER).lstrip("/")
        name = f"beside/{len(originals)}/{original.resolve().name}"
        originals[name] = str(original)
        members = original.glob("*.mlir") if original.is_dir() else [original] * original.is_file()
        files.update({str(name / member.relative_to(original)): member.read_bytes() for member in members})
        return name

    for word in flags:
        if unknown := _UNKNOWN.search(word):
            raise UsageError(f"only lit's configuration knows {unknown[0]}")
    stage = tuple(_BESIDE.sub(copied, word) for word in flags)
    for word in stage:
        # A word that starts with @ names a file of further flags.
        expect_confined(f"={word.replace('@', '/', word.startswith('@'))}", "the line")
    for text in (run.text, *(data.decode(errors="replace") for data in files.values())):
        expect_confined_script(text, "the test")
    return replace(run, stages=(*run.stages, stage), files=files, originals=originals)


def _pieces(test: Run, folder: str) -> dict[str, Run]:
    """The files that LLVM's `split-file` makes of a test."""
    heads = list(_PIECE.finditer(test.text))
    ends = [*(head.start() for head in heads[1:]), len(test.text)]
    texts = {f"{folder}/{head[1]}": (head.end(), test.text[head.end() : end]) for head, end in zip(heads, ends)}
    for name in texts:
        expect_confined(name, "split-file")
    files = {name: text.encode() for name, (_, text) in texts.items()}
    return {
        name: replace(test, text=text, first_line=test.text.count("\n", 0, start) + 1, files=files)
        for name, (start, text) in texts.items()
    }
