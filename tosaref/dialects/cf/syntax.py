"""Custom syntax of the cf dialect, and of the same operations in std."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import I32, Dense, DenseArray, IntegerType, Operation, Syntax, Type, Value, VectorType, has_values
from tosaref.text import constants
from tosaref.text.operands import segment_sizes
from tosaref.text.parser import Parser


def _destination(p: Parser, op: Operation) -> list[Value]:
    """`^label(%a, %b : type, type)`. Adds the successor and its operands, and gives the operands."""
    op.successors, values = [*op.successors, p.successor()], []
    if p.accept("("):
        values = p.typed_operands(op)
        p.expect(")")
    op.operands += values
    return values


def _br(p: Parser, op: Operation) -> Sequence[Type]:
    _destination(p, op)
    p.attribute_dict(op.attributes)
    return ()


def _cond_br(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    if p.accept("weights"):
        p.expect("(")
        op.attributes["branch_weights"] = DenseArray(tuple(p.listed(p.integer, "[]")), I32)
        p.expect(")")
    groups = [list(op.operands)]
    for _ in range(2):
        p.expect(",")
        groups.append(_destination(p, op))
    op.attributes["operandSegmentSizes"] = segment_sizes(*groups)
    p.attribute_dict(op.attributes)
    return ()


def _switch(p: Parser, op: Operation) -> Sequence[Type]:
    flag = p.operand()
    p.expect(":")
    start, type_ = p.pos, p.type()
    if not isinstance(type_, IntegerType):
        p.fail(f"expected an integer type, not {type_}", start)
    op.operands = [flag]
    p.declare(op, [flag], [type_])
    p.expect(",", "[", "default", ":")
    default, cases, groups = _destination(p, op), [], []
    while p.accept(","):
        cases.append(p.integer())
        p.expect(":")
        groups.append(_destination(p, op))
    p.expect("]")
    if cases and has_values(type_):
        # A case may be written with either sign: MLIR keeps its low bits.
        half = 2 ** (type_.width - 1) if type_.sign != "u" and type_.width > 1 else 0
        literals = [str((case + half) % 2**type_.width - half) for case in cases]
        values = constants.from_literals(literals, type_)
        op.attributes["case_values"] = Dense.of(values, VectorType((len(cases),), type_))
    op.attributes["case_operand_segments"] = segment_sizes(*groups)
    op.attributes["operandSegmentSizes"] = segment_sizes([flag], default, op.operands[1 + len(default) :])
    p.attribute_dict(op.attributes)
    return ()


def _assert(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.expect(",")
    op.attributes["msg"] = p.string()
    p.attribute_dict(op.attributes)
    return ()


BR = Syntax(_br)
COND_BR = Syntax(_cond_br)
SWITCH = Syntax(_switch)
ASSERT = Syntax(_assert)
