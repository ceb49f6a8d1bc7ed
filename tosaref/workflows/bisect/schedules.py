"""Transform schedules, in generic form: where their steps are, and how to take some out.

tosaref never runs one, so their operations have no declarations, and go by their names.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tosaref.compilers import Compiler
from tosaref.compilers.opt import GENERIC
from tosaref.compilers.pipelines import Pass
from tosaref.dialects import installed
from tosaref.files.sources import read_source
from tosaref.ir import Attribute, Block, Operation, Source, Symbol, Unit, Value
from tosaref.runtime import Limits
from tosaref.text import parse_parts

INTERPRETER, PRELOAD = "transform-interpreter", "transform-preload-library"
PLACED = (GENERIC, "--mlir-print-debuginfo", "--mlir-print-local-scope")
"""Flags under which each operation shows where it was written."""
_SEQUENCE, _MAIN = "transform.named_sequence", "__transform_main"
_WRAPPERS = ("transform.sequence", "transform.foreach")
_PATTERN_LISTS = ("transform.apply_patterns", "transform.apply_conversion_patterns")
_COPY, _MOST_COPIES = "$copy", 200
"""Sequences that each include the next one twice would take copies without end."""


@dataclass(frozen=True)
class Step:
    """`within` are the operations around it and the includes that lead to it, outermost first."""

    op: Operation
    within: tuple[Operation, ...]

    @property
    def label(self) -> str:
        """Its name, or that of the pass which it runs."""
        return str(self.op.get("pass_name", self.op.name))

    @property
    def is_pattern_set(self) -> bool:
        return self.within[-1].name in _PATTERN_LISTS

    @property
    def sequences(self) -> list[str]:
        return [op.get("sym_name").partition(_COPY)[0] for op in self.within if op.name == _SEQUENCE]


def parts_of(text: str, name: str) -> list[Operation]:
    """The modules of a compiler's output. A place in its standard input becomes one in `name`."""
    parts = parse_parts(Source(name, text), Limits().nesting, installed())
    for op in (op for part in parts for op in part.walk()):
        op.origin = op.origin and op.origin.replace("<stdin>", name.replace("\\", "/").replace('"', "'"))
    return parts


def _option(step: Pass, name: str) -> str | None:
    found = re.search(rf"""\b{name}=(?:"([^"]*)"|'([^']*)'|\{{([^}}]*)\}}|([^\s}}]+))""", step.options)
    return next(filter(None, found.groups()), None) if found else None


def entry_points(passes: Sequence[Pass]) -> list[str]:
    return [_option(step, "entry-point") or _MAIN for step in passes if step.name == INTERPRETER]


def libraries(compiler: Compiler, passes: Sequence[Pass], flags: Sequence[str]) -> Iterator[Operation]:
    """The modules that these passes preload. A folder stands for the `.mlir` files in it."""
    for step in passes:
        names = _option(step, "transform-library-paths") if step.name == PRELOAD else None
        for name in names.split(",") if names else ():
            path = (compiler.folder or Path()) / name
            for file in sorted(path.glob("*.mlir")) if path.is_dir() else [path]:
                shown = str(Path(name, file.name)) if path.is_dir() else name
                yield from parts_of(compiler.compile(read_source(file), [], flags), shown)


def embed(module: Operation, library: Operation) -> None:
    """Move a library's sequences to the module's own. As in the interpreter, a definition replaces a declaration."""
    home = next((block for block in _blocks(module) if _sequences_in(block)), None)
    if home is None:
        marked = {"transform.with_named_sequence": Unit()}
        module.body.operations.append(Operation.build("builtin.module", (), (), marked, [[home := Block()]]))
    for op in [op for block in _blocks(library) for op in _sequences_in(block)]:
        own = _sequences(module).get(op.get("sym_name"))
        if own is None:
            home.operations.append(op)
        elif not own.regions[0]:
            own.regions, own.attributes, own.origin = op.regions, op.attributes, op.origin


def _blocks(root: Operation) -> list[Block]:
    return [block for op in root.walk() for region in op.regions for block in region]


def _sequences_in(block: Block) -> list[Operation]:
    return [op for op in block.operations if op.name == _SEQUENCE]


def _sequences(module: Operation) -> dict[str, Operation]:
    return {op.get("sym_name"): op for op in module.walk() if op.name == _SEQUENCE}


def _names(attribute: Attribute) -> list[str]:
    entries = attribute if isinstance(attribute, tuple) else (attribute,)
    return [entry.name for entry in entries if isinstance(entry, Symbol)]


def _called(op: Operation) -> list[str]:
    """The sequences that a step runs for their effect. Matchers have none."""
    return _names(op.attributes.get("target")) + _names(op.attributes.get("actions"))


def _is_terminator(op: Operation) -> bool:
    return op.name.endswith(".yield")


def steps(module: Operation, entries: Sequence[str]) -> list[Step]:
    """Each step that these entry points reach, once, in the order in which it first runs."""
    sequences, seen = _sequences(module), set[Operation]()

    def inside(*within: Operation) -> Iterator[Step]:
        if within[-1] in seen or within[-1].name.startswith("transform.match."):
            return
        seen.add(within[-1])
        for op in (op for region in within[-1].regions for block in region for op in block.operations):
            if not _is_terminator(op):
                yield Step(op, within)
                yield from inside(*within, op)
                for name in filter(sequences.__contains__, _called(op)):
                    yield from inside(*within, op, sequences[name])

    return [step for name in entries if name in sequences for step in inside(sequences[name])]


def unshare(module: Operation, entries: Sequence[str]) -> None:
    """Give each include a sequence of its own, so that one run of a step can be taken out without the others."""
    for number in range(_MOST_COPIES):
        sequences, first = _sequences(module), dict[str, Operation]()
        includes = (step.op for step in steps(module, entries) if step.op.get("target", None) in sequences)
        again = next((op for op in includes if first.setdefault(op.get("target"), op) is not op), None)
        if again is None:
            return
        shared = sequences[again.get("target")]
        copy, name = shared.clone(), f"{again.get('target')}{_COPY}{number}"
        copy.attributes["sym_name"], again.attributes["target"] = name, Symbol(name)
        next(block for block in _blocks(module) if shared in block.operations).operations.append(copy)


def without(module: Operation, unwanted: Collection[Operation]) -> Operation:
    """A copy that lacks these steps, and all that need their handles."""
    mapping: dict[object, Value] = {}
    copy = module.clone(mapping)
    gone = {new for old, new in zip(module.walk(), copy.walk()) if old in unwanted}
    lost = {value for op in gone for value in op.results}
    schedule, before = [op for op in copy.walk() if op.dialect == "transform"], -1
    while before != len(lost):
        before = len(lost)
        for op in schedule:
            if not _is_terminator(op) and not lost.isdisjoint(op.operands):
                gone.add(op)
                lost.update(op.results)
            lost.update(_unyielded(op, lost, schedule))
    for block in _blocks(copy):
        block.operations = [op for op in block.operations if op not in gone]
    return copy


def _unyielded(op: Operation, lost: set[Value], schedule: Sequence[Operation]) -> list[Value]:
    """Take out the results for which the operation yields a lost handle, here and in its includes, and give them."""
    ends = [end for region in op.regions for block in region for end in block.operations[-1:] if _is_terminator(end)]
    places = {n for end in ends for n, value in enumerate(end.operands) if value in lost}
    if not places:
        return []
    for end in ends:
        end.operands = [value for n, value in enumerate(end.operands) if n not in places]
    holders = [op]
    if op.name == _SEQUENCE:
        results = tuple(value.type for value in ends[0].operands)
        op.attributes["function_type"] = replace(op.attributes["function_type"], results=results)
        op.attributes.pop("res_attrs", None)
        holders = [other for other in schedule if _names(other.attributes.get("target")) == [op.get("sym_name")]]
    dropped = [value for holder in holders for n, value in enumerate(holder.results) if n in places]
    for holder in holders:
        holder.results = [value for value in holder.results if value not in dropped]
    return dropped


def wrapped(module: Operation, op: Operation) -> Operation | None:
    """The operation whose body a step runs on its operands, if it does nothing else."""
    return op if op.name in _WRAPPERS else _sequences(module).get(op.get("target", None))


def drop_idle(module: Operation, entries: Sequence[str]) -> bool:
    """Take out the sequences that these entry points do not reach, and a module that held nothing else."""
    sequences, reached = _sequences(module), list(entries)
    for name in reached:
        attributes = (a for op in sequences[name].walk() for a in op.attributes.values()) if name in sequences else ()
        reached += {other for attribute in attributes for other in _names(attribute)}.difference(reached)
    idle = {op for name, op in sequences.items() if name not in reached}
    homes = [op for op in module.walk() if op is not module and op.regions and op.regions[0] and _sequences_in(op.body)]
    idle |= {op for op in homes if idle.issuperset(op.body.operations)}
    for block in _blocks(module):
        block.operations = [op for op in block.operations if op not in idle]
    return bool(idle)


def is_trusting(op: Operation) -> bool:
    """Whether the step takes its author's word about dynamic sizes, which the steps before it may have to make true."""
    lanes, maker = op.get("static_vector_sizes", ()), op.operands[0].owner if op.operands else None
    tiles = maker.get("static_sizes", ()) if maker else ()
    covered = not lanes or (len(tiles) == len(lanes) and all(0 < tile <= size for tile, size in zip(tiles, lanes)))
    return not covered or any(name.startswith("assume") for name in op.attributes)
