"""The operations of the util dialect that tell the compiler something, and give back what they are given."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.plugin import (
    I1,
    MOVES,
    Attributes,
    Dense,
    DialectAttribute,
    Kernel,
    Machine,
    Number,
    Operation,
    Parser,
    Syntax,
    Type,
    UnpredictableError,
    Value,
    as_results,
    bit_width,
    expect,
    expect_counts,
    expect_types,
)

_BOUND = re.compile(r"(umin|umax|udiv)\s*=\s*([0-9]{1,20})")


def _verify_identity(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    expect_types(op.results, [value.type for value in op.operands], "its results")


def _read_barrier(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.operands = p.typed_operands(op)
    return [value.type for value in op.operands]


@DIALECT.operation(
    "util.optimization_barrier", effect=MOVES, syntax=Syntax(_read_barrier), verify=_verify_identity, lanewise=True
)
def _barrier(op: Operation, machine: Machine) -> Kernel:
    return as_results(op, lambda *values: values)


def _read_constant(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.attributes["value"] = value = p.attribute()
    if not isinstance(value, Dense | Number | bool):
        p.fail("expected a constant")
    return [I1 if isinstance(value, bool) else value.type]


DIALECT.synonym("util.unfoldable_constant", "arith.constant", syntax=Syntax(_read_constant))
DIALECT.synonym("flow.tensor.constant", "arith.constant", syntax=Syntax(_read_constant))


class Assumed(Attributes):
    assumptions: tuple[tuple[DialectAttribute, ...], ...]
    """For each operand, its bounds in each case. The operands together must fit one case."""


def _read_assumptions(p: Parser, op: Operation) -> Sequence[Type]:
    def bounds() -> DialectAttribute:
        return DialectAttribute("util.int.assumption", p.bracketed())

    def operand() -> tuple[Value, tuple[DialectAttribute, ...]]:
        return p.operand(), tuple(p.listed(bounds, "[]") if p.peek("[") else [bounds()])

    entries = p.separated(operand)
    op.operands = [value for value, _ in entries]
    op.attributes["assumptions"] = tuple(cases for _, cases in entries)
    p.expect(":")
    types = p.types()
    p.declare(op, op.operands, types)
    p.attribute_dict(op.attributes)
    return types


def _verify_assumptions(op: Operation, machine: Machine) -> None:
    _verify_identity(op, machine)
    expect(len(Assumed.of(op).assumptions) == len(op.operands), "needs assumptions for each operand")


def _fits(value: Any, bounds: dict[str, np.uint64]) -> Any:
    low, high, divisor = bounds.get("umin", 0), bounds.get("umax", value), bounds.get("udiv", np.uint64(1))
    return (low <= value) & (value <= high) & ((value % divisor if divisor else value) == 0)


@DIALECT.operation(
    "util.assume.int",
    effect=MOVES,
    attributes=Assumed,
    syntax=Syntax(_read_assumptions),
    verify=_verify_assumptions,
    lanewise=True,
)
def _assume(op: Operation, machine: Machine) -> Kernel:
    bounds = [
        [{name: np.uint64(int(n) % 2**64) for name, n in _BOUND.findall(case.body or "")} for case in cases] or [{}]
        for cases in Assumed.of(op).assumptions
    ]
    masks = [np.uint64(2 ** min(bit_width(value.type), 64) - 1) for value in op.operands]

    def run(*values: Any) -> Any:
        unsigned = [machine.defined(x, "an assumed value").astype(np.uint64) & mask for x, mask in zip(values, masks)]
        holds: Any = False
        for case in range(max(map(len, bounds), default=1)):
            # An operand with one case has it in all.
            fits = (_fits(x, cases[case % len(cases)]) for x, cases in zip(unsigned, bounds))
            holds = holds | np.all(np.broadcast_arrays(True, *fits), axis=0)
        if not np.all(holds):
            raise UnpredictableError(f"the values {[x.tolist() for x in unsigned]!s:.80} are not as it assumes")
        return values

    return as_results(op, run)
