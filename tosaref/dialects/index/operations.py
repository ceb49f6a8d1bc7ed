"""The index dialect, in terms of arith. An index has 64 bits."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.constant import Constant, constant, scalar, verify_constant
from tosaref.dialects.arith.declaration import declare
from tosaref.dialects.arith.syntax import CAST, INTEGER_PREDICATES
from tosaref.dialects.index import DIALECT, syntax
from tosaref.ir import (
    CONTROLS,
    I1,
    INDEX,
    MOVES,
    Attribute,
    Attributes,
    IntegerType,
    Number,
    Operation,
    Prepare,
    Reader,
    Type,
    Verify,
    plain,
)
from tosaref.ir.uses import DATA, DIVISOR, SHIFT, Use
from tosaref.runtime import Kernel, Machine, expect, expect_counts


def _predicate(attribute: Attribute) -> int | None:
    """From `#index<cmp_predicate eq>`."""
    match str(plain(attribute)).split():
        case ["cmp_predicate", name] if name in INTEGER_PREDICATES:
            return INTEGER_PREDICATES.index(name)
    return None


class Comparison(Attributes):
    pred: Annotated[int, Reader(f"one of {', '.join(INTEGER_PREDICATES)}", _predicate)]


def _on_indices(count: int, result: Type) -> Verify:
    def verify(op: Operation, machine: Machine) -> None:
        expect_counts(op, count, 1)
        for operand in op.operands:
            expect(operand.type == INDEX, f"takes index, not {operand.type}")
        expect(op.results[0].type == result, f"gives {result}, not {op.results[0].type}")

    return verify


def _verify_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    types = op.operands[0].type, op.results[0].type
    legal = INDEX in types and any(isinstance(type_, IntegerType) for type_ in types)
    expect(legal, f"converts between index and an integer, not {types[0]} and {types[1]}")


def _constant_of(type_: Type) -> Verify:
    def verify(op: Operation, machine: Machine) -> None:
        _on_indices(0, type_)(op, machine)
        verify_constant(op, machine)

    return verify


def _like(counterpart: str) -> Prepare:
    return lambda op, machine: machine.borrow(op, counterpart, [x.type for x in op.operands], op.results[0].type)


def _cmp(op: Operation, machine: Machine) -> Kernel:
    return machine.borrow(op, "arith.cmpi", [INDEX, INDEX], I1, predicate=Number(Comparison.of(op).pred))


def _sizeof(op: Operation, machine: Machine) -> Kernel:
    width = scalar(Bits.of(INDEX).width, INDEX)
    return lambda: width


def _binary(name: str, counterpart: str, second: Use = DATA) -> None:
    operands = {} if second is DATA else {1: second}
    _declare(name, _like(counterpart), CONTROLS, _on_indices(2, INDEX), syntax=syntax.BINARY, operands=operands)


_declare = partial(declare, dialect=DIALECT)

_binary("index.add", "arith.addi")
_binary("index.sub", "arith.subi")
_binary("index.mul", "arith.muli")
_binary("index.divs", "arith.divsi", DIVISOR)
_binary("index.divu", "arith.divui", DIVISOR)
_binary("index.ceildivs", "arith.ceildivsi", DIVISOR)
_binary("index.ceildivu", "arith.ceildivui", DIVISOR)
_binary("index.floordivs", "arith.floordivsi", DIVISOR)
_binary("index.rems", "arith.remsi", DIVISOR)
_binary("index.remu", "arith.remui", DIVISOR)
_binary("index.maxs", "arith.maxsi")
_binary("index.maxu", "arith.maxui")
_binary("index.mins", "arith.minsi")
_binary("index.minu", "arith.minui")
_binary("index.shl", "arith.shli", SHIFT)
_binary("index.shrs", "arith.shrsi", SHIFT)
_binary("index.shru", "arith.shrui", SHIFT)
_binary("index.and", "arith.andi")
_binary("index.or", "arith.ori")
_binary("index.xor", "arith.xori")
_declare("index.cmp", _cmp, CONTROLS, _on_indices(2, I1), Comparison, syntax=syntax.CMP)
_declare("index.casts", _like("arith.index_cast"), CONTROLS, _verify_cast, syntax=CAST)
_declare("index.castu", _like("arith.index_castui"), CONTROLS, _verify_cast, syntax=CAST)
_declare("index.constant", constant, MOVES, _constant_of(INDEX), Constant, syntax=syntax.CONSTANT, literal="value")
_declare("index.bool.constant", constant, MOVES, _constant_of(I1), Constant, syntax=syntax.BOOLEAN)
_declare("index.sizeof", _sizeof, MOVES, _on_indices(0, INDEX), syntax=syntax.SIZEOF)
