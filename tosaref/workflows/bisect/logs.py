"""Rebuilds the stages of a compilation from a log of IR dumps, with no compiler at hand."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tosaref.ir import Finding, UsageError
from tosaref.workflows.bisect.blocks import replaced
from tosaref.workflows.bisect.excerpts import significant
from tosaref.workflows.bisect.printouts import (
    Dump,
    blobs,
    dumps,
    functions,
    is_function,
    kind_of,
    spliced,
    undefined_symbols,
    with_blobs,
)
from tosaref.workflows.bisect.stages import UNNAMED, Stage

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
    left_out: dict[int, str] = field(default_factory=dict)
    """Why each dump that is in no stage is not, by its number. No reason means that it shows no change."""


@dataclass
class _Module:
    """The last whole module, how often each function's name occurs in it, and the functions dumped since."""

    whole: str
    names: Counter[str]
    dumped: dict[str, Dump] = field(default_factory=dict)
    foreign: set[str] = field(default_factory=set)
    """The symbols that seem undefined even in a whole dump, since other operations than we know define them."""


def stages(log_text: str, before_text: str | None = None) -> list[Stage]:
    """The whole module after each pass."""
    return read(*dumps(log_text), before_text).stages


def expect_usable(found: Sequence[Dump]) -> None:
    if not found:
        raise UsageError("the log holds no IR dump; make one with --mlir-print-ir-after-all, and save standard error")
    if elided := next((dump for dump in found if _ELIDED.search(dump.text)), None):
        raise UsageError(
            f"the dump at {elided.place} has elided constants, so it cannot be evaluated; "
            "dump again without --mlir-elide-elementsattrs-if-larger and --mlir-elide-resource-strings-if-larger"
        )


def read(found: Sequence[Dump], rest: str, before_text: str | None = None) -> Log:
    """`rest` is the output after the last dump. Without `before_text`, the earliest IR stands for the source."""
    log = Log(before_text or earliest(found))
    if not before_text and found[0].after:
        log.notes.append(f"the dump after {found[0].name} stands for the source; give BEFORE to judge that pass too")
    results, unfinished = _results(found)
    custom = any(dump.complete and not dump.operation.startswith('"') for dump in found if not dump.failed)
    names, last, known = _names(log.initial), log.initial, blobs(log.initial)
    module = _Module(log.initial, names)
    for step in _steps(results):
        stage, numbers = _stage(module, names, step, custom), tuple(dump.number for dump in step)
        if stage and stage.text:
            known.update(blobs(stage.text))
            stage = replace(stage, text=with_blobs(stage.text, known))
        if stage and (stage.name != UNNAMED or stage.failure or not _alike(last, stage.text)):
            log.stages.append(replace(stage, dumps=numbers, is_partial=not (stage.text and step[0].is_module)))
        else:
            log.left_out |= {d.number: "" if stage else f"@{d.function} is not in the program" for d in step}
        last = stage.text if stage and stage.text else last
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


def earliest(found: Sequence[Dump]) -> str:
    """The first dump of each function, or the first module if those do not make a program."""
    first: dict[str, Dump] = {}
    module = ""
    for dump in found:
        if dump.complete and dump.is_module:
            module = dump.text
            break
        if dump.complete and (name := dump.function):
            first.setdefault(name, dump)
    text = "".join(dump.text for dump in first.values())
    if module and (not text or undefined_symbols(text)):
        names = _names(module)
        return spliced(module, {name: dump for name, dump in first.items() if names[name] == 1})
    if not text:
        raise UsageError("the log holds no whole dump of a module or a func.func")
    return text


def _results(found: Sequence[Dump]) -> tuple[list[Dump], list[str]]:
    """Each dump under the name of the pass that made its IR, and the passes that began but whose result is not shown.

    A dump before a pass shows the result of the last pass that began on the same function or module.
    """
    results = []
    begun: dict[str | None, str] = {}
    # With dumps after passes too, one that is missing was left out for changing nothing, or has yet to end.
    only_before = not any(dump.after and not dump.failed for dump in found)
    for dump in found:
        unit = dump.subject if dump.complete else None
        if dump.after:
            results.append(dump)
            begun.pop(unit, None)
            continue
        makers = set(begun.values()) if unit is None else {begun.get(unit) or begun.get(None, UNNAMED)}
        results.append(replace(dump, name=makers.pop() if only_before and len(makers) == 1 else UNNAMED))
        if not unit:
            begun.clear()
        begun[unit or None] = dump.name
    inner = [name for unit, name in begun.items() if unit]
    return results, inner or list(begun.values())


def _steps(results: Sequence[Dump]) -> Iterator[list[Dump]]:
    """The dumps of each pass. A nested pipeline runs function by function, and threads mingle their dumps."""
    for nested, run in groupby(results, _is_member):
        members = list(run)
        yield from _merged(members) if nested else ([dump] for dump in members)


def _is_member(dump: Dump) -> bool:
    """Whether it is a function, or like one in that it holds none."""
    return dump.complete and not dump.is_module and bool(dump.function or not dump.functions)


def _merged(run: Sequence[Dump]) -> Iterator[list[Dump]]:
    """Next comes a pass that no function reaches only after another."""
    queues: dict[str | None, deque[Dump]] = {}
    for dump in run:
        queues.setdefault(dump.function, deque()).append(dump)
    left, own = Counter(dump.name for dump in run), Counter((dump.function, dump.name) for dump in run)
    waiting = list(queues.values())
    while waiting := [queue for queue in waiting if queue]:
        ready: Counter[str] = Counter()
        for queue in waiting:
            ready[queue[0].name] += own[queue[0].function, queue[0].name]
        name = next((head for head in ready if ready[head] == left[head]), waiting[0][0].name)
        step = [queue.popleft() for queue in waiting if queue[0].name == name]
        left[name] -= len(step)
        own.subtract((dump.function, name) for dump in step)
        yield step


def _names(module: str) -> Counter[str]:
    return Counter(name for name, _, _ in functions(module))


def _stage(module: _Module, names: Counter[str], step: Sequence[Dump], custom: bool) -> Stage | None:
    """Brings `module` up to date. `names` are the source's functions. None for another function, such as a kernel."""
    first = step[0]
    if not first.complete:
        return _unjudged(first, "is cut off")
    if failed := next((dump for dump in step if dump.failed), None):
        text = failed.text if failed.is_module else ""
        if failed.function and module.names[failed.function] == 1:
            text = spliced(module.whole, {**module.dumped, failed.function: failed})
        return Stage(first.name, text, (_failure(failed, custom),))
    inner = Counter(first.functions)
    # A file of a phase may hold several functions with no module around them.
    is_whole = first.is_module or (first.subject != first.function and is_function(first.operation))
    if is_whole and not (names and inner.keys().isdisjoint(names)):
        module.whole, module.names, module.dumped = first.text, inner, {}
        module.foreign = undefined_symbols(first.text)
        return Stage(first.name, first.text)
    members = {dump.function: dump for dump in step if dump.function and dump.function in module.names}
    if shared := next((name for name in members if module.names[name] > 1), None):
        return _unjudged(members[shared], f"is of @{shared}, and several functions have that name")
    module.dumped.update(members)
    others = [dump for dump in step if not dump.function]
    for dump in others:
        if (whole := replaced(spliced(module.whole, module.dumped), dump)) is None:
            lost = f"is of a {kind_of(dump.operation)} whose place in the module is not known"
            return _unjudged(dump, "has none of the source's functions" if is_whole else lost)
        module.whole, module.dumped = whole, {}
    if not (members or others):
        return None
    text = spliced(module.whole, module.dumped)
    if missing := undefined_symbols(text) - module.foreign:
        return replace(_unjudged(first, f"lacks @{min(missing)}; add --mlir-print-ir-module-scope"), text=text)
    return Stage(first.name, text)


def _unjudged(dump: Dump, reason: str) -> Stage:
    return Stage(dump.name, "", (Finding("inconclusive", f"the dump at {dump.place} {reason}"),))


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
