"""The index dialect, in terms of arith. An index has 64 bits."""

from __future__ import annotations

from tosaref.dialects.arith.bits import Bits
from tosaref.dialects.arith.constant import constant, scalar, verify_constant
from tosaref.dialects.arith.integer import PREDICATES
from tosaref.dialects.legacy import operation
from tosaref.ir import I1, INDEX, IllegalError, IntegerType, Number, Operation, Type
from tosaref.runtime import Kernel, Machine, expect, expect_counts

COUNTERPARTS = {
    "index.add": "arith.addi",
    "index.sub": "arith.subi",
    "index.mul": "arith.muli",
    "index.divs": "arith.divsi",
    "index.divu": "arith.divui",
    "index.ceildivs": "arith.ceildivsi",
    "index.ceildivu": "arith.ceildivui",
    "index.floordivs": "arith.floordivsi",
    "index.rems": "arith.remsi",
    "index.remu": "arith.remui",
    "index.maxs": "arith.maxsi",
    "index.maxu": "arith.maxui",
    "index.mins": "arith.minsi",
    "index.minu": "arith.minui",
    "index.shl": "arith.shli",
    "index.shrs": "arith.shrsi",
    "index.shru": "arith.shrui",
    "index.and": "arith.andi",
    "index.or": "arith.ori",
    "index.xor": "arith.xori",
}
CASTS = {"index.casts": "arith.index_cast", "index.castu": "arith.index_castui"}
CONSTANTS = {"index.constant": INDEX, "index.bool.constant": I1}


def _expect_types(op: Operation, indices: int, result: Type) -> None:
    expect_counts(op, indices, 1)
    for operand in op.operands:
        expect(operand.type == INDEX, f"takes index, not {operand.type}")
    expect(op.results[0].type == result, f"gives {result}, not {op.results[0].type}")


@operation(*COUNTERPARTS, verify=lambda op, machine: _expect_types(op, 2, INDEX), lanewise=True)
def binary(op: Operation, machine: Machine) -> Kernel:
    return machine.borrow(op, COUNTERPARTS[op.name], [INDEX, INDEX], INDEX)


def _predicate(op: Operation) -> Number:
    """From `#index<cmp_predicate eq>`."""
    match str(op.get("pred")).split():
        case ["cmp_predicate", name] if name in PREDICATES:
            return Number(list(PREDICATES).index(name))
    raise IllegalError(f"'pred' must be one of {', '.join(PREDICATES)}")


def _verify_cmp(op: Operation, machine: Machine) -> None:
    _expect_types(op, 2, I1)
    _predicate(op)


@operation("index.cmp", verify=_verify_cmp, lanewise=True)
def cmp(op: Operation, machine: Machine) -> Kernel:
    return machine.borrow(op, "arith.cmpi", [INDEX, INDEX], I1, predicate=_predicate(op))


def _verify_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    types = op.operands[0].type, op.results[0].type
    legal = INDEX in types and any(isinstance(type_, IntegerType) for type_ in types)
    expect(legal, f"converts between index and an integer, not {types[0]} and {types[1]}")


@operation(*CASTS, verify=_verify_cast, lanewise=True)
def cast(op: Operation, machine: Machine) -> Kernel:
    return machine.borrow(op, CASTS[op.name], [op.operands[0].type], op.results[0].type)


def _verify_constant(op: Operation, machine: Machine) -> None:
    _expect_types(op, 0, CONSTANTS[op.name])
    verify_constant(op, machine)


operation(*CONSTANTS, verify=_verify_constant, lanewise=True)(constant)


@operation("index.sizeof", verify=lambda op, machine: _expect_types(op, 0, INDEX), lanewise=True)
def sizeof(op: Operation, machine: Machine) -> Kernel:
    width = scalar(Bits.of(INDEX).width, INDEX)
    return lambda: width
