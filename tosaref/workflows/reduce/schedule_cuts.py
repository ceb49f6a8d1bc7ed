"""Drafts with a shorter transform schedule."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tosaref.compilers import Compiler
from tosaref.compilers.opt import GENERIC
from tosaref.files import Program
from tosaref.files.functions import is_function
from tosaref.ir import Error, Operation, Unit, shape_of
from tosaref.workflows.bisect import schedules
from tosaref.workflows.bisect.schedules import Step
from tosaref.workflows.reduce import parameters
from tosaref.workflows.reduce.drafts import Draft
from tosaref.workflows.reduce.splices import Replacement, spliced, unwrapped, with_attribute

_SIZE_LISTS = ("static_sizes", "static_tile_sizes", "tile_sizes", "static_num_threads", "static_packed_sizes")


def _steps(draft: Draft) -> list[Step]:
    return schedules.steps(draft.module, schedules.entry_points(draft.passes))


def _swept(draft: Draft) -> Draft:
    schedules.drop_idle(draft.module, schedules.entry_points(draft.passes))
    return draft


def embedded(draft: Draft, compiler: Compiler) -> Iterator[Draft]:
    """Preloaded libraries move into the program, where they can be edited. The case is then one file."""
    others = [step for step in draft.passes if step.name != schedules.PRELOAD]
    if others and len(others) < len(draft.passes):
        other = replace(draft.copy(), passes=others)
        with suppress(Error):
            for library in schedules.libraries(compiler, draft.passes, [GENERIC]):
                schedules.embed(other.module, library)
            yield _swept(other)


def fewer_steps(draft: Draft) -> Iterator[Draft]:
    """The schedule less what never runs; then less a half of its steps, less a quarter, and so on down to one."""
    other = draft.copy()
    if schedules.drop_idle(other.module, schedules.entry_points(draft.passes)):
        yield other
    steps = _steps(draft)
    size = 2 * len(steps)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(steps), size)):
            chosen = steps[start : start + size]
            # What holds a later step stays, since it would take that step along.
            holders = {op for later in steps[start + size : start + size + 1] for op in later.within}
            if unwanted := {step.op for step in chosen} - holders:
                yield _swept(replace(draft, module=schedules.without(draft.module, unwanted)))


def plainer_steps(draft: Draft) -> Iterator[Draft]:
    for edit in (_unwrapped, _passed_over, _by_name, _fewer_options, _smaller_sizes):
        for step in _steps(draft):
            yield from (_swept(spliced(draft, step.op, replacement)) for replacement in edit(draft.module, step.op))


def _unwrapped(module: Operation, op: Operation) -> Iterator[Replacement]:
    holder = schedules.wrapped(module, op)
    if holder and holder.regions[0] and len(holder.body.arguments) == len(op.operands):
        yield unwrapped(holder, 0, op.operands)


def _passed_over(module: Operation, op: Operation) -> Iterator[Replacement]:
    """Later steps take the handle that this one took."""
    used = {value for other in module.walk() for value in other.operands}
    if op.operands and len(wanted := used.intersection(op.results)) == 1 and wanted.pop().type == op.operands[0].type:
        yield [], op.operands[:1] * len(op.results)


def _by_name(module: Operation, op: Operation) -> Iterator[Replacement]:
    """A matcher of many lines gives way to the name of an operation."""
    if op.name == "transform.collect_matching" and len(op.results) == 1:
        for name in dict.fromkeys(other.name for other in _payload_of(module) if other.regions and other.operands):
            match = Operation.build("transform.structured.match", op.operands, [op.results[0].type], {"ops": (name,)})
            yield [match], match.results


def _fewer_options(module: Operation, op: Operation) -> Iterator[Replacement]:
    for name in (name for name, attribute in op.attributes.items() if isinstance(attribute, Unit)):
        yield with_attribute(op, name)


def _smaller_sizes(module: Operation, op: Operation) -> Iterator[Replacement]:
    for name in _SIZE_LISTS:
        sizes = parameters.integers(op.attributes.get(name)) or []
        for most in (n for n in (1, 2, 4) if n < max(sizes, default=0)):
            yield with_attribute(op, name, parameters.holding(op.attributes[name], [min(size, most) for size in sizes]))


def keeps_promises(draft: Draft, output: Program, former: Draft, former_output: Program) -> bool:
    """Whether an edit of the schedule is sure not to have made it wrong by its own fault.

    Vector sizes must cover the loops, which the compiler checks only where those are static. An earlier step, such as
    tiling, may be what made it so.
    """
    if not any(schedules.is_trusting(step.op) for step in _steps(draft)):
        return True
    kept, whole = _up_to_trust(draft), _up_to_trust(former)
    if kept == whole[: len(kept)] or _outline(output) == _outline(former_output):
        return True
    values = (value for op in output.parts[0].walk() for value in op.results)
    return all(None not in (shape_of(value.type) or ()) for value in values)


def _up_to_trust(draft: Draft) -> list[object]:
    operations = [step.op for step in _steps(draft)]
    end = max((n + 1 for n, op in enumerate(operations) if schedules.is_trusting(op)), default=0)
    return [(op.name, op.attributes) for op in operations[:end]]


def _outline(program: Program) -> list[object]:
    return [(op.name, op.attributes, [value.type for value in op.results]) for op in _payload_of(program.parts[0])]


def _payload_of(module: Operation) -> Iterator[Operation]:
    return (op for function in module.walk() if is_function(function) for op in function.walk())
