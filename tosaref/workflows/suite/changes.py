"""Compiles a run, and finds the functions that it changes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tosaref.compare.dead_values import dead_values, with_dead_values
from tosaref.ir import Error, ToolError, UnsupportedError, UsageError
from tosaref.report import STATUS, WRONG
from tosaref.workflows.suite.entries import Entry
from tosaref.workflows.suite.judge import Change, Judge, without_verdict
from tosaref.workflows.suite.payloads import Key
from tosaref.workflows.suite.runs import Run, Unused
from tosaref.workflows.suite.tool import Failure, Tool, tool_for

_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//.*')
_HEAD = re.compile(r'\bfunc\s+(?:\w+\s+)?@(?:([\w$.-]+)|"([^"\n]*)")|\.func".*?\bsym_name = "([^"\n]*)"')


@dataclass(frozen=True)
class Part:
    run: Run
    text: str
    first_line: int

    def heads(self) -> dict[str, list[int]]:
        """The lines on which functions start, by their names. This needs no parser."""
        code, lines, line, done = _COMMENT.sub(r"\1", self.text), dict[str, list[int]](), self.first_line, 0
        for head in _HEAD.finditer(code):
            line, done = line + code.count("\n", done, head.start()), head.start()
            lines.setdefault(head[1] or head[2] or head[3] or "", []).append(line)
        return lines

    def entries(self, keys: list[Key] | None = None) -> dict[Key, Entry]:
        run, heads = self.run, self.heads()
        lines = {(name, n): line for name in heads for n, line in enumerate(heads[name])}
        keys = list(lines) if keys is None else keys
        return {key: Entry(run.file, key[0], lines.get(key, self.first_line), run.line, run.passes) for key in keys}

    def unjudged(self, error: Error) -> list[Entry]:
        return [without_verdict(entry, error) for entry in self.entries().values()]


def changes_of(run: Run, judge: Judge) -> list[Entry | Change] | Unused:
    """An entry for each function that needs no comparison, and a change for each other."""
    try:
        with tool_for(judge.compiler, run) as tool:
            return list(_changes(tool, judge))
    except ToolError as error:
        return Unused(run.file, run.line, error.message)


def parts_of(run: Run) -> Iterator[Part]:
    """The tool splits wherever the marker stands, in the middle of a line too."""
    line = run.first_line
    for text in run.text.split(run.marker) if run.marker else [run.text]:
        # Without this, a marker that the run does not ask for would split a batch.
        yield Part(run, text.replace("// -----", "// - - -"), line)
        line += text.count("\n")


def _changes(tool: Tool, judge: Judge) -> Iterator[Entry | Change]:
    parts = [part for part in parts_of(tool.run) if _COMMENT.sub("", part.text).strip()]
    texts = [part.text for part in parts]
    outputs = tool.outputs(texts)
    sides = list(zip(tool.sources(texts), outputs))
    richer = {n: text for n, pair in enumerate(sides) if (text := _with_results(*pair, judge))}
    for (n, text), output in zip(richer.items(), tool.outputs(list(richer.values()))):
        if isinstance(output, str):
            sides[n] = text, output
    for part, (before, after) in zip(parts, sides):
        try:
            if isinstance(before, Failure):
                yield from part.unjudged(_declined("the tool does not accept the source"))
            elif isinstance(after := _readable(after, tool, judge), Failure):
                yield from list(_failed(part, before, after, tool, judge))
            else:
                entries = part.entries(list(judge.source(before).functions))
                yield from [_compared(entry, key, before, after, part, judge) for key, entry in entries.items()]
        except (UsageError, UnsupportedError) as error:
            unread = part.unjudged(UnsupportedError(f"tosaref cannot read the part: {error.message}"))
            yield from part.entries().values() if before == after else (replace(e, changed=True) for e in unread)


def _readable(output: str | Failure, tool: Tool, judge: Judge) -> str | Failure:
    """An output that tosaref cannot read is a failure if the tool cannot read it either."""
    if isinstance(output, str):
        try:
            judge.output(output)
        except UsageError:
            return tool.reread(output)
    return output


def _with_results(before: str | Failure, after: str | Failure, judge: Judge) -> str | None:
    """The source with its dead values as results, if it has any and the run changes it."""
    if not isinstance(before, str) or not isinstance(after, str) or before == after:
        return None
    try:
        source = judge.source(before)
        richer = any(dead_values(source.module)) and with_dead_values(source.program.source, judge.settings)
    except Error:
        return None
    return richer.text if richer else None


def _compared(entry: Entry, key: Key, before: str, after: str, part: Part, judge: Judge) -> Entry | Change:
    if before == after or judge.source(before).is_unchanged(key, judge.output(after)):
        return entry
    run = replace(part.run, text=part.text, first_line=part.first_line)
    return Change(replace(entry, changed=True), key, before, after, run)


def _failed(part: Part, before: str, failure: Failure, tool: Tool, judge: Judge) -> Iterator[Entry | Change]:
    """Where the tool crashes, hangs or makes invalid IR, each function is compiled without the others."""
    if part.run.may_fail or "expected-error" in part.text:
        yield from part.unjudged(_declined("the test expects an error"))
        return
    error, source = tool.explained(failure), judge.source(before)
    entries = part.entries(list(source.functions))
    if error.verdict == "declined" or len(entries) == 1:
        yield from (judge.refused(entry, error, before, part.run) for entry in entries.values())
        return
    texts = [source.text_without_others(key) for key in entries]
    outputs = [_readable(output, tool, judge) for output in tool.outputs(texts)]
    errors = [tool.explained(output) if isinstance(output, Failure) else None for output in outputs]
    # A fault that takes several functions must not get lost.
    lost = STATUS[error.verdict] == WRONG and not any(own and own.verdict == error.verdict for own in errors)
    for n, (entry, text, output, own) in enumerate(zip(entries.values(), texts, outputs, errors)):
        if lost and not n:
            yield judge.refused(entry, error, before, part.run)
        elif own:
            yield judge.refused(entry, own, text, part.run)
        elif isinstance(output, str):
            yield _compared(entry, (entry.name, 0), text, output, part, judge)


def _declined(message: str) -> Error:
    error = Error(message)
    error.verdict = "declined"
    return error
