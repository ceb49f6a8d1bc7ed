"""The syntax of the operations on whole tensors, in the flow, iree_tensor_ext and iree_encoding dialects."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.iree.shapes import read_sized, read_sizes
from tosaref.iree.ties import read_tie
from tosaref.plugin import Operation, Parser, Syntax, Type, Value, element_of, set_segments


def _typed(p: Parser, op: Operation, *values: Value, before: str = ":") -> tuple[Type, list[Value]]:
    p.expect(before)
    return read_sized(p, op, *values)


def _closed(p: Parser, op: Operation, result: Type) -> Sequence[Type]:
    p.keyword_attribute_dict(op.attributes)
    return [result]


def _indices(p: Parser) -> list[Value]:
    return p.listed(p.operand, "[]") if p.peek("[") else []


def _same(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    p.attribute_dict(op.attributes)
    type_, sizes = _typed(p, op, source)
    op.operands = [source, *sizes]
    if p.accept("on") or p.accept("to"):
        op.attributes["target"] = p.attribute()
    return _closed(p, op, p.type() if p.accept("->") else type_)


def _reshape(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    source_sizes = _typed(p, op, source)[1]
    type_, sizes = _typed(p, op, before="->")
    set_segments(op, [source], source_sizes, sizes)
    return _closed(p, op, type_)


def _new(p: Parser, op: Operation) -> Sequence[Type]:
    values = p.operands()
    type_, sizes = _typed(p, op)
    op.operands = [*values, *sizes]
    return _closed(p, op, type_)


def _load(p: Parser, op: Operation) -> Sequence[Type]:
    source, indices = p.operand(), _indices(p)
    type_, sizes = _typed(p, op, source)
    set_segments(op, [source], sizes, indices)
    return _closed(p, op, element_of(type_))


def _store(p: Parser, op: Operation) -> Sequence[Type]:
    value, _, target, indices = p.operand(), p.accept(","), p.operand(), _indices(p)
    type_, sizes = _typed(p, op, target)
    set_segments(op, [value], [target], sizes, indices)
    return _closed(p, op, type_)


def _slice(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    p.expect("[")
    starts = p.operands()
    p.expect("for")
    lengths = p.operands()
    p.expect("]")
    source_sizes = _typed(p, op, source)[1]
    type_, sizes = _typed(p, op, before="->")
    set_segments(op, [source], source_sizes, starts, lengths, sizes)
    return _closed(p, op, type_)


def _update(p: Parser, op: Operation) -> Sequence[Type]:
    update, _, target, starts = p.operand(), p.accept(","), p.operand(), _indices(p)
    update_sizes = _typed(p, op, update)[1]
    p.expect("->")
    type_ = read_tie(p, [target.name], [target.type])[1]
    set_segments(op, [target], read_sizes(p), starts, [update], update_sizes)
    return _closed(p, op, type_)


def _encoding(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    source = p.operand()
    extents = read_sizes(p) if p.accept("encoding_dims") else []
    _typed(p, op, source)
    type_, sizes = _typed(p, op, before="->")
    op.operands = [source, *extents]
    if op.name.endswith(".unset_encoding"):
        set_segments(op, [source], sizes, extents)
    return [type_]


SAME = Syntax(_same)
RESHAPE = Syntax(_reshape)
NEW = Syntax(_new)
LOAD = Syntax(_load)
STORE = Syntax(_store)
SLICE = Syntax(_slice)
UPDATE = Syntax(_update)
ENCODING = Syntax(_encoding)
