"""Rebuilds the stages of a compilation from a log of IR dumps, with no compiler at hand."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tosaref.bisect.excerpts import significant
from tosaref.bisect.printouts import Dump, dumps, functions, spliced, undefined_symbols
from tosaref.bisect.stages import Stage
from tosaref.ir import UsageError
from tosaref.judge import Finding

UNNAMED = "(a pass that was not dumped)"
_ELIDED = re.compile(r'dense_resource<__elided__>|opaque<"\w+", "0xDEADBEEF">')
_CRASH = re.compile(r"^(?:.*Assertion .* failed.*|LLVM ERROR: .*|UNREACHABLE executed.*|Stack dump:.*)", re.MULTILINE)
_CUT_HEADER = re.compile(r"//?|// .*")
_ERROR = re.compile(r"\berror: (.*)")
_VERIFIER = re.compile(r"'[\w.]+' op |does not dominate|type of return operand|block with no terminator")


@dataclass
class Log:
    """`initial` is the module before the first of the stages."""

    initial: str
    stages: list[Stage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stages(log_text: str, before_text: str | None = None) -> list[Stage]:
    """The whole module after each pass."""
    return read(log_text, before_text).stages


def read(log_text: str, before_text: str | None = None) -> Log:
    """Without `before_text`, the earliest IR in the log stands for the source."""
    found, rest = dumps(log_text)
    if not found:
        raise UsageError("the log holds no IR dump; make one with --mlir-print-ir-after-all, and save standard error")
    if elided := next((dump for dump in found if _ELIDED.search(dump.text)), None):
        raise UsageError(
            f"the dump at line {elided.line} of the log has elided constants, so it cannot be evaluated; "
            "dump again without --mlir-elide-elementsattrs-if-larger"
        )
    log = Log(before_text or _earliest(found))
    if not before_text and found[0].after:
        log.notes.append(f"the dump after {found[0].name} stands for the source; give BEFORE to judge that pass too")
    results, unfinished = _results([dump for dump in found if dump.is_module or dump.function or not dump.complete])
    custom = any(dump.complete and not dump.operation.startswith('"') for dump in found if not dump.failed)
    module, names = log.initial, _names(log.initial)
    for step in _steps(results):
        stage = _stage(module, names, step, custom)
        if stage and (stage.name != UNNAMED or stage.failure or not _alike(module, stage.text)):
            log.stages.append(stage)
        module = stage.text if stage and stage.text else module
        if any(dump.failed for dump in step):
            break
    if crash := _CRASH.search(rest):
        name = unfinished[-1] if len(set(unfinished)) == 1 else UNNAMED
        log.stages.append(Stage(name, "", (Finding("compiler-crash", f"the log ends in a crash: {crash[0].strip()}"),)))
    elif _CUT_HEADER.fullmatch(rest.rpartition("\n")[2]):
        log.stages.append(Stage(UNNAMED, "", (Finding("inconclusive", "the log is cut off in the title of a dump"),)))
    elif unfinished:
        log.notes.append(f"the log does not show the IR after {unfinished[-1]}")
    if not log.stages or (not before_text and [stage.text for stage in log.stages] == [log.initial]):
        problem = Finding("inconclusive", "the log shows no IR after a pass to compare with the source")
        log.stages = [stage for stage in log.stages if stage.failure] or [Stage(found[-1].name, "", (problem,))]
    return log


def _earliest(found: Sequence[Dump]) -> str:
    """The first dump of each function, or the first module if those do not make a program."""
    first: dict[str, str] = {}
    module = ""
    for dump in found:
        if dump.complete and dump.is_module:
            module = dump.text
            break
        if dump.complete and (name := dump.function):
            first.setdefault(name, dump.text)
    text = "".join(first.values())
    if module and (not text or undefined_symbols(text)):
        for dump in reversed(found[: next(n for n, dump in enumerate(found) if dump.text is module)]):
            module = (dump.complete and dump.function and spliced(module, dump)) or module
        return module
    if not text:
        raise UsageError("the log holds no whole dump of a module or a func.func")
    return text


def _results(found: Sequence[Dump]) -> tuple[list[Dump], list[str]]:
    """Each dump under the name of the pass that made its IR, and the passes that began but whose result is not shown.

    A dump before a pass shows the result of the last pass that began on the same function or module.
    """
    results = []
    begun: dict[str | None, str] = {}
    for dump in found:
        unit = dump.function if dump.complete else None
        if dump.after:
            results.append(dump)
            begun.pop(unit, None)
            continue
        makers = set(begun.values()) if unit is None else {begun.get(unit) or begun.get(None, UNNAMED)}
        # With dumps after passes too, one that is missing was left out for changing nothing, or has yet to end.
        named = len(makers) == 1 and not any(other.after and not other.failed for other in found)
        results.append(replace(dump, name=makers.pop() if named else UNNAMED))
        begun = {**begun, unit: dump.name} if unit else {None: dump.name}
    inner = [name for unit, name in begun.items() if unit]
    return results, inner or list(begun.values())


def _steps(results: Sequence[Dump]) -> Iterator[list[Dump]]:
    """The dumps of each pass. A nested pipeline runs function by function, and threads mingle their dumps."""
    for nested, run in groupby(results, lambda dump: dump.complete and not dump.is_module):
        if not nested:
            yield from ([dump] for dump in run)
            continue
        queues: dict[str | None, list[Dump]] = {}
        for dump in run:
            queues.setdefault(dump.function, []).append(dump)
        while waiting := [queue for queue in queues.values() if queue]:
            heads = [queue[0].name for queue in waiting]
            later = {dump.name for queue in waiting for dump in queue[1:] if dump.name != queue[0].name}
            name = next((head for head in heads if head not in later), heads[0])
            yield [queue.pop(0) for queue in waiting if queue[0].name == name]


def _names(module: str) -> set[str]:
    return {name for name, _, _ in functions(module)}


def _stage(module: str, names: set[str], step: Sequence[Dump], custom: bool) -> Stage | None:
    """`names` are the source's functions. None for the dump of some other function, such as a kernel's."""
    first = step[0]
    if not first.complete:
        return _unjudged(first, "is cut off")
    if failed := next((dump for dump in step if dump.failed), None):
        text = failed.text if failed.is_module else spliced(module, failed)
        return Stage(first.name, text or "", (_failure(failed, custom),))
    if first.is_module:
        if (inner := _names(first.text)) and names and not inner & names:
            return _unjudged(first, "has none of the source's functions")
        return Stage(first.name, first.text)
    known = _names(module)
    members = [dump for dump in step if dump.function in known]
    if not members:
        return None
    for dump in members:
        if (text := spliced(module, dump)) is None:
            return _unjudged(dump, f"is of @{dump.function}, and several functions have that name")
        module = text
    if missing := undefined_symbols(module):
        return replace(_unjudged(first, f"lacks @{min(missing)}; add --mlir-print-ir-module-scope"), text=module)
    return Stage(first.name, module)


def _unjudged(dump: Dump, reason: str) -> Stage:
    return Stage(dump.name, "", (Finding("inconclusive", f"the dump at line {dump.line} of the log {reason}"),))


def _failure(dump: Dump, custom: bool) -> Finding:
    """MLIR says "Failed" both when a pass gives up and when its output does not verify.

    Its printer falls back to the generic form for IR that does not verify, which shows if other dumps are `custom`.
    """
    error = next(iter(_ERROR.findall(dump.output)), "")
    if custom and dump.operation.startswith('"') and _VERIFIER.search(error):
        return Finding("invalid-ir", f"the output of {dump.name} fails the compiler's own verifier: {error}")
    return Finding("declined", f"{dump.name} failed" + (f": {error}" if error else ""))


def _alike(one: str, other: str) -> bool:
    return [line.text.strip() for line in significant(one)] == [line.text.strip() for line in significant(other)]
