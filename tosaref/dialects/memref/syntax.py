"""The memref dialect, where it differs from tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tosaref.dialects.common.syntax import closing_type, read_flags, second_type
from tosaref.dialects.func.syntax import read_terminator
from tosaref.ir import (
    I32,
    AffineMap,
    Dim,
    Operation,
    Symbol,
    Syntax,
    TensorType,
    Type,
    Unit,
    Value,
    element_of,
    shape_of,
)
from tosaref.text.operands import mixed_list, set_segments
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer
from tosaref.text.properties import read_attributes


def tensor_like(type_: Type) -> TensorType:
    return TensorType(shape_of(type_), element_of(type_))


def _alloc(p: Parser, op: Operation) -> Sequence[Type]:
    set_segments(op, p.listed(p.operand), p.listed(p.operand, "[]") if p.peek("[") else [])
    return [closing_type(p, op)]


def _dealloc(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    closing_type(p, op, *op.operands)
    return ()


def _store(p: Parser, op: Operation) -> Sequence[Type]:
    value = p.operand()
    p.expect(",")
    op.operands = [value, p.operand(), *p.listed(p.operand, "[]")]
    closing_type(p, op, op.operands[1])
    return ()


def _copy(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.separated(p.operand)
    p.declare(op, op.operands[1:], [second_type(p, op)])
    return ()


def _reinterpret_cast(p: Parser, op: Operation) -> Sequence[Type]:
    groups = [[p.operand()]]
    for lead, keyword in (("to", "offset"), (",", "sizes"), (",", "strides")):
        p.expect(lead, keyword, ":")
        groups.append(mixed_list(p, op, f"static_{keyword.removesuffix('s')}s"))
    set_segments(op, *groups)
    return [second_type(p, op)]


def _metadata(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    closing_type(p, op, *op.operands)
    p.expect("->")
    types = p.separated(p.type)
    p.attribute_dict(op.attributes)
    return types


def _transpose(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    names = p.listed(p.word)
    p.expect("->")
    start, order = p.pos, p.listed(p.word)
    if not set(order) <= set(names):
        p.fail(f"expected a permutation of ({', '.join(names)})", start)
    op.attributes["permutation"] = AffineMap(len(names), 0, tuple(Dim(names.index(name)) for name in order))
    return [second_type(p, op)]


def _assume_alignment(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    p.expect(",")
    op.attributes["alignment"] = p.number(I32)
    type_ = closing_type(p, op, *op.operands)
    # Older releases give no result, and only the `%name =` before the operation tells them apart.
    start = op.location.offset if op.location else 0
    return [type_] if p.text[max(0, start - 80) : start].rstrip().endswith("=") else []


def _global(p: Parser, op: Operation) -> Sequence[Type]:
    if p.peek('"'):
        op.attributes["sym_visibility"] = p.string()
    read_flags(p, op, "constant")
    op.attributes["sym_name"] = p.symbol()
    type_ = op.attributes["type"] = closing_type(p, op)
    if p.accept("="):
        op.attributes["initial_value"] = Unit() if p.accept("uninitialized") else p.constant(tensor_like(type_))
    read_attributes(p, op)
    return ()


def _get_global(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["name"] = Symbol(p.symbol())
    type_ = closing_type(p, op)
    p.attribute_dict(op.attributes)
    return [type_]


def _view(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *p.listed(p.operand, "[]"), *p.listed(p.operand, "[]")]
    return [second_type(p, op)]


def _alloca_scope(p: Parser, op: Operation) -> Sequence[Type]:
    types = p.result_types()
    op.regions = [p.region([])]
    body = op.body.operations
    if not body or body[-1].name != "memref.alloca_scope.return":
        body.append(Operation.build("memref.alloca_scope.return", (), location=op.location))
    p.attribute_dict(op.attributes)
    return types


def _place(p: Parser, op: Operation) -> Value:
    """`%memref[indices]`. Gives the memref."""
    memref = p.operand()
    op.operands = [*op.operands, memref, *p.listed(p.operand, "[]")]
    return memref


def _atomic(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["kind"] = p.string() if p.peek('"') else p.word()
    op.operands = [p.operand()]
    p.expect(",")
    _place(p, op)
    p.attribute_dict(op.attributes)
    p.expect(":")
    signature = p.function_type()
    p.declare(op, op.operands[:2], signature.inputs)
    return signature.results


def _write_atomic(out: Printer, op: Operation) -> str | None:
    """A kind that is still a name has no generic form, since its number depends on the release."""
    kind = op.attributes.get("kind")
    if not isinstance(kind, str) or not kind.isidentifier() or len(op.operands) < 2 or len(op.results) != 1:
        return None
    value, buffer, *indices = op.operands
    place = f"{out.value(buffer)}[{out.values(indices)}]{out.attribute_dict(op.attributes, ['kind'])}"
    return f"{op.name} {kind} {out.value(value)}, {place} : ({value.type}, {buffer.type}) -> {op.results[0].type}"


def _generic_atomic(p: Parser, op: Operation) -> Sequence[Type]:
    type_ = closing_type(p, op, _place(p, op))
    op.regions = [p.region()]
    p.attribute_dict(op.attributes)
    return [element_of(type_)]


def _realloc(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *(p.listed(p.operand) if p.peek("(") else ())]
    return [second_type(p, op)]


def read_transfer(p: Parser, op: Operation, places: Callable[[], list[Value]]) -> Sequence[Type]:
    """Operands with commas between them, and then the types of the memrefs. `places` reads the indices of one."""
    memrefs = []

    def entry() -> None:
        op.operands = [*op.operands, value := p.operand()]
        if p.peek("["):
            memrefs.append(value)
            op.operands += places()

    p.separated(entry)
    p.attribute_dict(op.attributes)
    p.expect(":")
    p.declare(op, memrefs, p.separated(p.type))
    return ()


def _either(p: Parser, yes: str, no: str) -> bool:
    if p.accept(yes):
        return True
    p.expect(no)
    return False


def read_hints(p: Parser, op: Operation) -> Sequence[Type]:
    """What follows the indices of a prefetch."""
    p.expect(",")
    op.attributes["isWrite"] = _either(p, "write", "read")
    p.expect(",", "locality", "<")
    op.attributes["localityHint"] = p.number(I32)
    p.expect(">", ",")
    op.attributes["isDataCache"] = _either(p, "data", "instr")
    closing_type(p, op, op.operands[0])
    return ()


def _prefetch(p: Parser, op: Operation) -> Sequence[Type]:
    _place(p, op)
    return read_hints(p, op)


def _distinct_objects(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.separated(p.operand)
    p.attribute_dict(op.attributes)
    p.expect(":")
    types = p.separated(p.type)
    p.declare(op, op.operands, types)
    return types


ATOMIC = Syntax(_atomic, _write_atomic)
GENERIC_ATOMIC = Syntax(_generic_atomic)
REALLOC = Syntax(_realloc)
DMA = Syntax(lambda p, op: read_transfer(p, op, lambda: p.listed(p.operand, "[]")))
PREFETCH = Syntax(_prefetch)
DISTINCT_OBJECTS = Syntax(_distinct_objects)
ALLOC = Syntax(_alloc)
DEALLOC = Syntax(_dealloc)
STORE = Syntax(_store)
COPY = Syntax(_copy)
REINTERPRET_CAST = Syntax(_reinterpret_cast)
METADATA = Syntax(_metadata)
TRANSPOSE = Syntax(_transpose)
ASSUME_ALIGNMENT = Syntax(_assume_alignment)
GLOBAL = Syntax(_global)
GET_GLOBAL = Syntax(_get_global)
VIEW = Syntax(_view)
ALLOCA_SCOPE = Syntax(_alloca_scope)
RETURN = Syntax(read_terminator)
