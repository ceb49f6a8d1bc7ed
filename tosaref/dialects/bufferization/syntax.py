"""The bufferization dialect. Older releases write only the memref's type in a conversion."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.common.syntax import closing_signature, closing_type, read_flags
from tosaref.dialects.memref.syntax import tensor_like
from tosaref.ir import I1, Operation, Syntax, Type, Value
from tosaref.text.operands import set_segments
from tosaref.text.parser import Parser


def _to_tensor(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    read_flags(p, op, "restrict", "writable")
    memref = closing_type(p, op, *op.operands)
    return [p.type() if p.accept("to") else tensor_like(memref)]


def _to_buffer(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    read_flags(p, op, "read_only")
    first = closing_type(p, op)
    tensor, memref = (first, p.type()) if p.accept("to") else (tensor_like(first), first)
    p.declare(op, op.operands, [tensor])
    return [memref]


def _alloc_tensor(p: Parser, op: Operation) -> Sequence[Type]:
    sizes, copy = p.listed(p.operand), p.listed(p.operand) if p.accept("copy") else []
    set_segments(op, sizes, copy, [p.operand()] if p.accept("size_hint") and p.accept("=") else [])
    return [closing_type(p, op, *copy)]


def _materialize_in_destination(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    p.expect("in")
    read_flags(p, op, "restrict", "writable")
    op.operands = [source, p.operand()]
    return closing_signature(p, op)


def _dealloc(p: Parser, op: Operation) -> Sequence[Type]:
    def memrefs() -> list[Value]:
        p.expect("(")
        values = p.typed_operands(op)
        p.expect(")")
        return values

    freed = memrefs() if p.peek("(") else []
    conditions = p.listed(p.operand) if p.accept("if") else []
    retained = memrefs() if p.accept("retain") else []
    set_segments(op, freed, conditions, retained)
    p.attribute_dict(op.attributes)
    return [I1] * len(retained)


def _tensor_store(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.separated(p.operand)
    p.declare(op, op.operands[:1], [tensor_like(closing_type(p, op, *op.operands[1:]))])
    return ()


def _dealloc_tensor(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    closing_type(p, op, *op.operands)
    return ()


TO_TENSOR = Syntax(_to_tensor)
TO_BUFFER = Syntax(_to_buffer)
ALLOC_TENSOR = Syntax(_alloc_tensor)
MATERIALIZE_IN_DESTINATION = Syntax(_materialize_in_destination)
DEALLOC = Syntax(_dealloc)
TENSOR_STORE = Syntax(_tensor_store)
DEALLOC_TENSOR = Syntax(_dealloc_tensor)
