"""Compiles many programs in one call, since starting the compiler costs as much as thirty small functions."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from tosaref.compilers.opt import GENERIC, Compiler, CompilerError, Exit, OutOfTimeError
from tosaref.compilers.pipelines import Pass
from tosaref.ir import InconclusiveError, Source

MARKER = "// -----\n"
_MODULE_END = re.compile(r"^(\}.*\n)", re.MULTILINE)
"""Old releases print no marker between outputs, but only a top module closes in the first column."""
_TAG = re.compile(r"batched(\d+)main")
_INNER_MODULE = re.compile(r"^  module @batched(\d+)main (.*?\n)  \}$", re.MULTILINE | re.DOTALL)
_ALIAS = re.compile(r"#(?=(?:map|set)\d*\b(?![.<]))")
_COMPLAINT = re.compile(r"(?:<stdin>:|split at line #)(\d+)\D.*?error: (.*)")
TIMING, TIMED = "--mlir-timing", "Total Execution Time"
"""A crash loses what is buffered for standard output, but each finished program has its times on standard error."""

Output = str | CompilerError | InconclusiveError
"""The last is a compiler that hangs."""
Sketch = str | CompilerError | None
"""None is an output that a later crash took along. A refusal passes for `invalid-ir`, and that has no output."""


def modules_in(output: str) -> list[str]:
    pieces = _MODULE_END.split(output.replace(MARKER, ""))
    return [(body + end).lstrip() for body, end in zip(pieces[::2], pieces[1::2])]


@dataclass(frozen=True)
class _Call:
    exit: Exit
    outputs: dict[int, str]
    complaints: dict[int, str]
    under_way: int | None


def compile_each(
    compiler: Compiler, texts: Sequence[str], passes: Sequence[Pass], nested: Sequence[Pass] = ()
) -> list[Output]:
    """What the passes make of each text, which has a function `@main`. One program's failure does not touch another.

    `nested` are passes that do the same to modules within a module. That takes a quarter of the time, since the
    programs share a context.
    """
    outputs: dict[int, Output] = {**_nested(compiler, dict(enumerate(texts)), nested)} if nested else {}
    outputs |= _compiled(compiler, {n: text for n, text in enumerate(texts) if n not in outputs}, passes)
    return [outputs[number] for number in range(len(texts))]


def sketches(
    compiler: Compiler, texts: Sequence[str], passes: Sequence[Pass], flags: Sequence[str] = ()
) -> list[Sketch]:
    """What one call shows of each text, up to the first that crashes. It is empty if whose is whose is not clear."""
    if not texts:
        return []
    joined = MARKER.join(text.rstrip() + "\n" for text in texts)
    done = compiler.call([*compiler.arguments(passes), *flags, "--split-input-file", TIMING], joined, trace=False)
    *finished, last = done.err.split(TIMED)
    refused = {n: Exit(1, "", err) for n, err in enumerate(finished) if "error: " in err}
    outputs = modules_in(done.out)
    if done.crashed and len(finished) < len(texts):
        return [*[None] * len(finished), compiler.crash(replace(done, err=last))]
    if not len(finished) == len(texts) == len(refused) + len(outputs):
        return []
    written = iter(outputs)
    return [
        compiler.invalid(refused[n].first_error, refused[n].err) if n in refused else next(written)
        for n in range(len(texts))
    ]


def refusals(compiler: Compiler, texts: Mapping[int, str]) -> dict[int, CompilerError]:
    """Why the compiler cannot read some of its own outputs.

    Mostly it can read all, which it tells sooner for one file of many modules than for parts with a context each.
    """
    joined = "".join(_ALIAS.sub(f"#of{number}_", text) for number, text in texts.items())
    if not texts or ((done := _unless_hung(compiler, [], joined)) and done.status == 0):
        return {}
    return {n: output for n, output in _compiled(compiler, texts, []).items() if isinstance(output, CompilerError)}


def _nested(compiler: Compiler, texts: Mapping[int, str], passes: Sequence[Pass], again: bool = True) -> dict[int, str]:
    """Any failure loses every output, so a second call leaves out the texts that the first complained of."""
    parts = [f"module @batched{number}main {{\n{text}}}\n" for number, text in texts.items()]
    done = _unless_hung(compiler, [*compiler.arguments(passes), "--mlir-print-local-scope"], "".join(parts))
    if done is None:
        return {}
    if done.status == 0:
        return {int(number): f"module {body}}}\n" for number, body in _INNER_MODULE.findall(done.out)}
    blamed = _complaints(done, list(texts), [part.count("\n") for part in parts])
    rest = {number: text for number, text in texts.items() if number not in blamed}
    return _nested(compiler, rest, passes, False) if again and blamed and len(rest) > 1 and not done.crashed else {}


def _complaints(done: Exit, numbers: Sequence[int], lengths: Sequence[int]) -> dict[int, str]:
    """The first error in each part of the input, from how many lines each has."""
    ends, complaints = list(accumulate(lengths))[:-1], dict[int, str]()
    for line, complaint in _COMPLAINT.findall(done.err):
        complaints.setdefault(numbers[bisect_right(ends, int(line))], _TAG.sub("main", complaint))
    return complaints


def _compiled(compiler: Compiler, texts: Mapping[int, str], passes: Sequence[Pass]) -> dict[int, Output]:
    flags = compiler.arguments(passes)
    first = _call(compiler, texts, flags) if len(texts) > 1 else None
    if first is None or (first.exit.status == 0 and len(first.outputs) < len(texts)):
        return {number: _alone(compiler, text, passes) for number, text in texts.items()}
    compiler.expect_accepted(first.exit)
    failed = {number: text for number, text in texts.items() if number not in first.outputs}
    if first.exit.crashed or not failed:
        return {**first.outputs, **_apart(compiler, failed, first, passes)}
    # As for one program, a failure of the verifier goes away with the verifier, and a refusal does not.
    second = _call(compiler, failed, [*flags, "--verify-each=false", GENERIC])
    if second is None or second.exit.crashed:
        return {**first.outputs, **_apart(compiler, failed, second, passes)}
    return {**first.outputs, **{number: _failure(compiler, number, first, second) for number in failed}}


def _apart(
    compiler: Compiler, texts: Mapping[int, str], crash: _Call | None, passes: Sequence[Pass]
) -> dict[int, Output]:
    """Compile the program that seems to have been under way at a crash alone. Unless it crashes, halve the rest."""
    outputs: dict[int, Output] = {}
    if crash and crash.under_way is not None and crash.under_way in texts:
        outputs[crash.under_way] = _alone(compiler, texts[crash.under_way], passes)
    found = any(isinstance(output, CompilerError) and output.verdict == "compiler-crash" for output in outputs.values())
    rest = [(number, text) for number, text in texts.items() if number not in outputs]
    for group in (rest,) if found else (rest[::2], rest[1::2]):
        outputs |= _compiled(compiler, dict(group), passes)
    return outputs


def _failure(compiler: Compiler, number: int, first: _Call, second: _Call) -> CompilerError:
    complaint = first.complaints.get(number, "")
    if number in second.outputs or complaint[:40] != second.complaints.get(number, "")[:40]:
        return compiler.invalid(complaint, complaint, second.outputs.get(number))
    return CompilerError("declined", f"{compiler.name} refuses the input: {complaint}", complaint)


def _call(compiler: Compiler, texts: Mapping[int, str], flags: Sequence[str]) -> _Call | None:
    """None if the compiler hangs. Functions are renamed meanwhile, which tells whose output is whose."""
    numbers = list(texts)
    parts = [text.replace("@main", f"@batched{number}main").rstrip() + "\n" for number, text in texts.items()]
    done = _unless_hung(compiler, [*flags, "--split-input-file", TIMING], MARKER.join(parts))
    if done is None:
        return None
    outputs = {int(tag[1]): _TAG.sub("main", text) for text in modules_in(done.out) if (tag := _TAG.search(text))}
    complaints = _complaints(done, numbers, [part.count("\n") + 1 for part in parts])
    finished = done.err.count(TIMED)
    return _Call(done, outputs, complaints, numbers[finished] if finished < len(numbers) else None)


def _unless_hung(compiler: Compiler, flags: Sequence[str], text: str) -> Exit | None:
    try:
        return compiler.call(flags, text, trace=False)
    except OutOfTimeError:
        raise
    except InconclusiveError:
        return None


def _alone(compiler: Compiler, text: str, passes: Sequence[Pass]) -> Output:
    try:
        return compiler.compile(Source("before.mlir", text), passes, trace=False)
    except OutOfTimeError:
        raise
    except (CompilerError, InconclusiveError) as error:
        return error
