"""The cf dialect: branches between blocks, and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from tosaref.dialects.cf import DIALECT, history, syntax
from tosaref.dialects.common.control import expect_types, types_of
from tosaref.dialects.nests.branches import Edge
from tosaref.dialects.nests.nest import jump_along
from tosaref.ir import (
    CONTROLS,
    I1,
    Attributes,
    Block,
    Dense,
    Former,
    IntegerType,
    Operation,
    UnpredictableError,
    Upgrade,
    Value,
    element_of,
    shape_of,
)
from tosaref.runtime import Jump, Kernel, Machine, Role, expect, expect_counts


class Weighted(Attributes):
    without_effect = ("branch_weights", "loop_annotation")


class Switch(Attributes):
    case_operand_segments: tuple[int, ...]
    case_values: Dense | None = None


class Assertion(Attributes):
    msg: str


def _expect_successors(op: Operation, groups: Sequence[Sequence[Value]]) -> None:
    expect_counts(op, None, 0)
    expect(len(op.successors) == len(groups), f"needs {len(groups)} successors, but has {len(op.successors)}")
    for number, (block, group) in enumerate(zip(op.successors, groups)):
        expect_types(group, types_of(block.arguments), f"the operands for successor {number}")


def _edges(op: Operation) -> list[tuple[Block, slice]]:
    """Each successor of a conditional branch, and its share of the operands that follow the condition."""
    ends = list(accumulate((len(block.arguments) for block in op.successors), initial=0))
    return list(zip(op.successors, map(slice, ends, ends[1:])))


def _ways(op: Operation, machine: Machine) -> list[Edge]:
    """Of a branch with one successor, or with a condition and two."""
    forwarded = op.operands[len(op.successors) - 1 :]
    return [Edge(target, forwarded[share]) for target, share in _edges(op)]


@DIALECT.operation(
    "cf.br",
    in_nest=_ways,
    verify=lambda op, machine: _expect_successors(op, [op.operands]),
    role=Role.BRANCH,
    effect=CONTROLS,
    syntax=syntax.BR,
    history=[Former("std.br", 14)],
)
def _br(op: Operation, machine: Machine) -> Kernel:
    jump = jump_along(_ways(op, machine)[0], op, machine)
    return lambda *operands: jump(operands)


def _verify_cond_br(op: Operation, machine: Machine) -> None:
    condition, *groups = op.segments(3)
    expect_types(condition, [I1], "its condition")
    _expect_successors(op, groups)


@DIALECT.operation(
    "cf.cond_br",
    in_nest=_ways,
    verify=_verify_cond_br,
    role=Role.BRANCH,
    effect=CONTROLS,
    syntax=syntax.COND_BR,
    attributes=Weighted,
    history=[Former("std.cond_br", 14)],
)
def _cond_br(op: Operation, machine: Machine) -> Kernel:
    jumps = (jump_along(edge, op, machine) for edge in _ways(op, machine))
    taken, not_taken = zip(jumps, (share for _, share in _edges(op)))

    def run(condition: Any, *operands: Any) -> Jump:
        jump, share = taken if machine.defined(condition, "the condition") else not_taken
        return jump(operands[share])

    return run


def _verify_switch(op: Operation, machine: Machine) -> None:
    flag, default, rest = op.segments(3)
    expect(len(flag) == 1 and isinstance(flag[0].type, IntegerType), "needs one integer to switch on")
    switch = Switch.of(op)
    sizes = switch.case_operand_segments
    whole = all(size >= 0 for size in sizes)
    expect(whole and sum(sizes) == len(rest), "case_operand_segments must divide the operands of the cases")
    ends = list(accumulate(sizes, initial=0))
    _expect_successors(op, [default, *(rest[start:end] for start, end in pairwise(ends))])
    if (values := switch.case_values) is not None or sizes:
        expect(
            isinstance(values, Dense)
            and (shape_of(values.type), element_of(values.type)) == ((len(sizes),), flag[0].type),
            f"case_values must hold {len(sizes)} values of type {flag[0].type}",
        )


@DIALECT.operation(
    "cf.switch",
    verify=_verify_switch,
    role=Role.BRANCH,
    effect=CONTROLS,
    syntax=syntax.SWITCH,
    attributes=Switch,
    history=[Former("std.switch", 14), Upgrade(history.case_segments)],
)
def _switch(op: Operation, machine: Machine) -> Kernel:
    default, *others = _edges(op)
    cases: dict[int, tuple[Block, slice]] = {}
    values = Switch.of(op).case_values
    for value, edge in zip(values.listed() if values else (), others):
        cases.setdefault(int(value), edge)

    def run(flag: Any, *operands: Any) -> Jump:
        target, share = cases.get(int(machine.defined(flag, "the flag")), default)
        return Jump(target, operands[share])

    return run


def _verify_assert(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 0)
    expect_types(op.operands, [I1], "its condition")


@DIALECT.operation(
    "cf.assert",
    verify=_verify_assert,
    effect=CONTROLS,
    syntax=syntax.ASSERT,
    attributes=Assertion,
    history=[Former("std.assert", 14)],
)
def _assert(op: Operation, machine: Machine) -> Kernel:
    message = Assertion.of(op).msg

    def run(condition: Any) -> None:
        if not machine.defined(condition, "the condition"):
            raise UnpredictableError(f"the assertion fails: {message}")

    return run
