"""The custom text of the vector dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tosaref.dialects.func.syntax import read_terminator
from tosaref.ir import (
    DYNAMIC,
    INDEX,
    AffineMap,
    DenseArray,
    DialectAttribute,
    Number,
    Operation,
    Syntax,
    TensorType,
    Type,
    Value,
    VectorType,
    element_of,
    shape_of,
)
from tosaref.text.operands import segment_sizes
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer
from tosaref.text.properties import read_attributes

Head = Callable[[Parser, Operation], None]


def _types(p: Parser, op: Operation) -> list[Type]:
    read_attributes(p, op)
    p.expect(":")
    return p.types()


def _exactly(p: Parser, op: Operation, count: int) -> list[Type]:
    types = _types(p, op)
    if len(types) != count:
        p.fail(f"{op.name} needs {count} types here, not {len(types)}")
    return types


def _target(p: Parser) -> Type:
    if not any(map(p.accept, ("to", "into", "->"))):
        p.fail("expected 'to', 'into' or '->' and a type")
    return p.type()


def _operands(p: Parser, op: Operation, listed: str | None = None) -> None:
    """The operands, then the integers of the attribute `listed` if there is one."""
    op.operands = p.operands()
    if p.accept("fastmath"):
        op.attributes["fastmath"] = DialectAttribute("arith.fastmath", p.bracketed())
    if listed:
        p.accept(",")
        op.attributes[listed] = DenseArray(tuple(p.listed(p.integer, "[]")))


def _kind_first(p: Parser, op: Operation, listed: str | None = None) -> None:
    op.attributes["kind"] = DialectAttribute("vector.kind", p.bracketed()) if p.peek("<") else p.attribute()
    p.expect(",")
    _operands(p, op, listed)


def _traits_first(p: Parser, op: Operation) -> None:
    trait = p.attribute()
    op.attributes.update(trait if isinstance(trait, dict) else p.fail("expected the contraction's attributes"))
    _operands(p, op)


def _write_contract(out: Printer, op: Operation) -> str | None:
    """Iterators are strings in this syntax, which the generic form of later releases refuses."""
    kinds = op.attributes.get("iterator_types")
    if not isinstance(kinds, tuple) or not all(type(kind) is str for kind in kinds):
        return None
    if len(op.operands) != 3 or [result.type for result in op.results] != [op.operands[2].type]:
        return None
    left, right, total = (operand.type for operand in op.operands)
    return f"{op.name}{out.attribute_dict(op.attributes)} {out.values(op.operands)} : {left}, {right} into {total}"


def _conversion(p: Parser, op: Operation, head: Head = _operands, results: int = 1) -> Sequence[Type]:
    """`operands : types to type`."""
    head(p, op)
    types = _types(p, op)
    p.declare(op, op.operands[: len(types)], types)
    return [_target(p)] * results


def _result_only(p: Parser, op: Operation, listed: str | None = None) -> Sequence[Type]:
    _operands(p, op, listed)
    return _exactly(p, op, 1)


def _to_elements(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    types, count = _exactly(p, op, 1), 1
    p.declare(op, op.operands, types)
    for size in shape_of(types[0]) or ():
        count *= size or 0
    if count > 1 << 16:
        p.fail(f"{types[0]} has too many elements to name")
    return [element_of(types[0])] * count


def _pair(p: Parser, op: Operation, head: Head) -> Sequence[Type]:
    """Gives the types of the first two operands."""
    head(p, op)
    types = _exactly(p, op, 2)
    p.declare(op, op.operands[:2], types)
    return types


def _shuffle(p: Parser, op: Operation) -> Sequence[Type]:
    first, _ = _pair(p, op, partial(_operands, listed="mask"))
    return [VectorType((len(op.get("mask")), *(shape_of(first) or ())[1:]), element_of(first))]


def _outerproduct(p: Parser, op: Operation) -> Sequence[Type]:
    left, right = _pair(p, op, _operands)
    rows = shape_of(left) or ()
    scalable = _scalable_axes(left, 0) + _scalable_axes(right, len(rows))
    return [VectorType(rows + (shape_of(right) or ()), element_of(left), scalable)]


def _scalable_axes(type_: Type, shift: int) -> tuple[int, ...]:
    return tuple(axis + shift for axis in type_.scalable if axis + shift >= 0) if isinstance(type_, VectorType) else ()


def _vscale(p: Parser, op: Operation) -> Sequence[Type]:
    read_attributes(p, op)
    return [INDEX]


def _scalable_row(p: Parser, op: Operation, inserts: bool) -> Sequence[Type]:
    op.operands = p.operands()
    p.expect("[")
    op.attributes["pos"] = Number(p.integer())
    p.expect("]")
    (part,) = _exactly(p, op, 1)
    p.expect("into" if inserts else "from")
    whole = p.type()
    p.declare(op, op.operands, [part, whole] if inserts else [whole])
    return [whole if inserts else part]


def _position(p: Parser, op: Operation) -> int:
    def index() -> int:
        dynamic = p.peek("%")
        if dynamic:
            op.operands.append(p.operand())
        value = DYNAMIC if dynamic else p.integer()
        if p.accept(":"):
            p.type()
        return value

    position = p.listed(index, "[]")
    op.attributes["static_position"] = DenseArray(tuple(position))
    return len(position)


def _extract(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    count, (first,) = _position(p, op), _exactly(p, op, 1)
    if p.accept("from"):
        p.declare(op, op.operands[:1], [p.type()])
        return [first]
    p.declare(op, op.operands[:1], [first])
    rest = (shape_of(first) or ())[count:]
    return [VectorType(rest, element_of(first), _scalable_axes(first, -count)) if rest else element_of(first)]


def _insert(p: Parser, op: Operation, one_type: bool = False) -> Sequence[Type]:
    op.operands = p.operands()
    _position(p, op)
    (first,) = _exactly(p, op, 1)
    types = [element_of(first), first] if one_type else [first, _target(p)]
    p.declare(op, op.operands[:2], types)
    return types[1:]


def _access(p: Parser, op: Operation) -> tuple[list[Value], list[Value], list[Value]]:
    """`before[indices], after`, where offsets in a second bracket count as after."""
    before, indices = p.operands(), p.listed(p.operand, "[]")
    after = p.listed(p.operand, "[]") if p.peek("[") else []
    if p.accept(","):
        after += p.operands()
    op.operands = [*before, *indices, *after]
    return before, indices, after


def _transfer(p: Parser, op: Operation, reads: bool) -> Sequence[Type]:
    before, indices, after = _access(p, op)
    types = _exactly(p, op, 2)
    base, moved = types if reads else reversed(types)
    p.declare(op, before, types[:1] if reads else types)
    groups = (before, indices, after[:1], after[1:]) if reads else (before[:1], before[1:], indices, after)
    op.attributes["operandSegmentSizes"] = segment_sizes(*groups)
    rank, shape = len(shape_of(base) or ()), shape_of(moved) or ()
    lone = not rank and shape == (1,) and element_of(base) == element_of(moved)
    minor = AffineMap.of(rank, range(max(rank - len(shape) + len(shape_of(element_of(base)) or ()), 0), rank))
    op.attributes.setdefault("permutation_map", AffineMap(0, 0, (0,)) if lone else minor)
    if isinstance(layout := op.attributes["permutation_map"], AffineMap):
        op.attributes.setdefault("in_bounds", (False,) * len(layout.results))
    return [moved] if reads else [base] if isinstance(base, TensorType) else []


def _load_or_store(p: Parser, op: Operation, loads: bool) -> Sequence[Type]:
    before, _, _ = _access(p, op)
    base, moved = _exactly(p, op, 2)
    p.declare(op, before, [base] if loads else [moved, base])
    return [moved] if loads else []


def _masked_access(p: Parser, op: Operation) -> Sequence[Type]:
    before, _, after = _access(p, op)
    p.declare(op, before + after, _types(p, op))
    return [p.type()] if p.accept("into") or p.accept("->") else []


def _mask(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    op.regions = [p.region([])]
    body = op.body.operations
    if not body or body[-1].name != "vector.yield":
        body.append(Operation.build("vector.yield", body[-1].results if body else (), location=op.location))
    p.declare(op, op.operands[:1], _exactly(p, op, 1))
    return p.result_types()


def _print(p: Parser, op: Operation) -> Sequence[Type]:
    if p.peek("%"):
        op.operands = p.typed_operands(op)
    if p.accept("str"):
        op.attributes["stringLiteral"] = p.string()
    if p.accept("punctuation"):
        op.attributes["punctuation"] = DialectAttribute("vector.punctuation", p.bracketed())
    p.attribute_dict(op.attributes)
    return ()


CONVERSION = Syntax(_conversion)
TRANSPOSE = Syntax(partial(_conversion, head=partial(_operands, listed="permutation")))
DEINTERLEAVE = Syntax(partial(_conversion, results=2))
REDUCTION = Syntax(partial(_conversion, head=_kind_first))
MULTI_REDUCTION = Syntax(partial(_conversion, head=partial(_kind_first, listed="reduction_dims")))
CONTRACT = Syntax(partial(_conversion, head=_traits_first), _write_contract)
RESULT_ONLY = Syntax(_result_only)
CONSTANT_MASK = Syntax(partial(_result_only, listed="mask_dim_sizes"))
TO_ELEMENTS = Syntax(_to_elements)
SHUFFLE = Syntax(_shuffle)
OUTERPRODUCT = Syntax(_outerproduct)
SCAN = Syntax(partial(_pair, head=_kind_first))
EXTRACT = Syntax(_extract)
INSERT = Syntax(_insert)
INSERT_ELEMENT = Syntax(partial(_insert, one_type=True))
TRANSFER_READ = Syntax(partial(_transfer, reads=True))
TRANSFER_WRITE = Syntax(partial(_transfer, reads=False))
LOAD = Syntax(partial(_load_or_store, loads=True))
STORE = Syntax(partial(_load_or_store, loads=False))
MASKED_ACCESS = Syntax(_masked_access)
MASK = Syntax(_mask)
YIELD = Syntax(read_terminator)
VSCALE = Syntax(_vscale)
SCALABLE_INSERT = Syntax(partial(_scalable_row, inserts=True))
SCALABLE_EXTRACT = Syntax(partial(_scalable_row, inserts=False))
PRINT = Syntax(_print)
