"""Drafts with less control flow and plainer scalars, at any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from tosaref.dialects.linalg.bodies import has_implied_body
from tosaref.ir import (
    INDEX,
    AffineMap,
    AffineSet,
    Block,
    DialectAttribute,
    Error,
    Number,
    Operation,
    Type,
    Value,
)
from tosaref.ir.affine import AffineExpr, Binary
from tosaref.ir.spec import Kernel
from tosaref.workflows.reduce import parameters
from tosaref.workflows.reduce.drafts import Draft, is_constant, is_leaf, is_scalar, substitute
from tosaref.workflows.reduce.splices import Replacement, spliced, unwrapped, with_attribute

_FLAGS = ("arith.overflow", "arith.fastmath")
_MOST_STEPPED = 1024
"""A greater number is most likely an edge of its type, and those near it fail or not by chance."""
_Item = TypeVar("_Item")
_Edit = Callable[[Draft, Operation], Iterator[Replacement]]


def plainer_loops(draft: Draft) -> Iterator[Draft]:
    yield from _each(draft, _run_once, _fewer_carried)


def plainer_scalars(draft: Draft) -> Iterator[Draft]:
    """No loop loses its last trip: passes often go wrong on such loops, which would be another bug."""
    idle = _idle_blocks(draft)
    others = _each(draft, _known, _smaller_number, _plainer_affine, _fewer_flags)
    yield from (other for other in others if _idle_blocks(other) <= idle)


def _idle_blocks(draft: Draft) -> int:
    """How many blocks of loops and conditions do not run on the draft's inputs."""
    if not any(op.regions for op in draft.steps):
        return 0
    ran: set[Operation] = set()

    def noting(op: Operation, kernel: Kernel) -> Kernel:
        def run(*values: object) -> object:
            ran.add(op)
            return kernel(*values)

        return run

    with suppress(Error):
        function = draft.program.function
        function.evaluate(draft.inputs, function.watched(noting))
        holders = (op for op in function.op.walk() if op.spec and op.spec.in_nest)
        bodies = (block.operations[:-1] for op in holders for region in op.regions for block in region)
        return sum(bool(body) and ran.isdisjoint(body) for body in bodies)
    return 0


def _each(draft: Draft, *edits: _Edit) -> Iterator[Draft]:
    operations = list(draft.function.walk())[1:]
    implied = {inner for op in operations if has_implied_body(op.name) for inner in op.walk()}
    for edit in edits:
        for op in (op for op in operations if op not in implied):
            yield from (spliced(draft, op, replacement).tidied() for replacement in edit(draft, op))


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _last(values: Sequence[Value], count: int) -> Sequence[Value]:
    return values[max(len(values) - count, 0) :]


def _carries(op: Operation, block: Block) -> bool:
    """Whether its last operands start values that go round this block and end as its results, as in `scf.for`."""
    count = len(op.results)
    return _types(_last(op.operands, count)) == _types(_last(block.arguments, count)) == _types(op.results)


def _run_once(draft: Draft, op: Operation) -> Iterator[Replacement]:
    """A condition gives way to one of its branches, and a loop to one trip."""
    for n, region in enumerate(op.regions):
        if len(region) != 1 or not region[0].operations:
            continue
        [block], count = region, len(op.results)
        starts = _last(op.operands, count) if _carries(op, block) else []
        counters = block.arguments[: len(block.arguments) - len(starts)]
        ends = _last(block.operations[-1].operands, count)
        if _types(ends) == _types(op.results) and all(is_scalar(value.type) for value in counters):
            for trip in (0, 1)[: 1 + bool(counters)]:
                numbers = [draft.number(value.type, trip) for value in counters]
                operations, yielded = unwrapped(op, n, [*(number.results[0] for number in numbers), *starts])
                yield [*numbers, *operations], _last(yielded, count)


def _fewer_carried(draft: Draft, op: Operation) -> Iterator[Replacement]:
    """A loop carries one value less, which keeps its start; or a condition gives one result less, if that is unused."""
    blocks = [block for region in op.regions for block in region]
    if not blocks or any(_types(b.operations[-1].operands) != _types(op.results) for b in blocks if b.operations):
        return
    is_loop = len(blocks) == 1 and _carries(op, blocks[0])
    used = {value for other in draft.function.walk() for value in other.operands}
    for n in range(-len(op.results), 0):
        if is_loop or op.results[n] not in used:
            other = op.clone()
            values: list[Value] = list(other.results)
            del other.results[n]
            for block in (block for region in other.regions for block in region if block.operations):
                del block.operations[-1].operands[n]
            values[n] = _stop_carrying(other, n) if is_loop else op.results[n]
            yield [other], values


def _stop_carrying(loop: Operation, position: int) -> Value:
    start, argument = loop.operands.pop(position), loop.body.arguments.pop(position)
    substitute(loop, {argument: start})
    if sizes := parameters.integers(segments := loop.attributes.get("operandSegmentSizes")):
        loop.attributes["operandSegmentSizes"] = parameters.holding(segments, [*sizes[:-1], sizes[-1] - 1])
    return start


def _known(draft: Draft, op: Operation) -> Iterator[Replacement]:
    """What is computed gives way to an argument of the function or to a number, and takes along all that led to it."""
    if op.results and not is_leaf(op) and all(is_scalar(value.type) for value in op.results):
        for value in (0, 1):
            numbers = [draft.number(result.type, value) for result in op.results]
            yield numbers, [number.results[0] for number in numbers]
        for argument in draft.body.arguments:
            if _types(op.results) == [argument.type]:
                yield [], [argument]


def _nearer_zero(value: float) -> list[int]:
    """Each is a whole number of a smaller magnitude, so that shrinking ends."""
    steps = (int(value / 2), int(value) - (value > 0) + (value < 0)) if abs(value) < _MOST_STEPPED else (2,)
    return [n for n in dict.fromkeys((0, 1, -1, *steps)) if not abs(n) >= abs(value)]


def _smaller_number(draft: Draft, op: Operation) -> Iterator[Replacement]:
    for name, number in op.attributes.items():
        if isinstance(number, Number) and (is_constant(op) or (number.type == INDEX and op.regions)):
            for value in _nearer_zero(number.value):
                yield with_attribute(op, name, replace(number, value=type(number.value)(value)))


def _plainer(expr: AffineExpr) -> Iterator[AffineExpr]:
    if isinstance(expr, int):
        yield from _nearer_zero(expr)
    elif isinstance(expr, Binary):
        yield from (expr.left, expr.right)
        yield from (replace(expr, left=left) for left in _plainer(expr.left))
        yield from (replace(expr, right=right) for right in _plainer(expr.right))


def _plainer_affine(draft: Draft, op: Operation) -> Iterator[Replacement]:
    """A map or a set loses an expression, or one of them gets plainer."""
    for name, attribute in op.attributes.items():
        if isinstance(attribute, AffineMap):
            for results in _variants(attribute.results, _plainer):
                yield with_attribute(op, name, replace(attribute, results=results))
        elif isinstance(attribute, AffineSet):
            for constraints in _variants(attribute.constraints, lambda c: ((e, c[1]) for e in _plainer(c[0]))):
                yield with_attribute(op, name, replace(attribute, constraints=constraints))


def _variants(items: tuple[_Item, ...], plainer: Callable[[_Item], Iterator[_Item]]) -> Iterator[tuple[_Item, ...]]:
    for n, item in enumerate(items):
        if len(items) > 1:
            yield (*items[:n], *items[n + 1 :])
        yield from ((*items[:n], other, *items[n + 1 :]) for other in plainer(item))


def _fewer_flags(draft: Draft, op: Operation) -> Iterator[Replacement]:
    for name, flags in op.attributes.items():
        if isinstance(flags, DialectAttribute) and flags.name in _FLAGS and flags.body not in (None, "none"):
            each = [flag.strip() for flag in str(flags.body).split(",")]
            for body in ("none", *(each if len(each) > 1 else ())):
                yield with_attribute(op, name, replace(flags, body=body))
