"""The vector dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.func.syntax import read_terminator
from tosaref.ir import (
    DYNAMIC,
    AffineMap,
    DenseArray,
    DialectAttribute,
    Number,
    Operation,
    TensorType,
    Type,
    Value,
    VectorType,
    element_of,
    shape_of,
)
from tosaref.text.legacy_syntax import syntax
from tosaref.text.operands import segment_sizes
from tosaref.text.parser import Parser
from tosaref.text.properties import read_attributes

_LISTS = {
    "vector.transpose": "permutation",
    "vector.multi_reduction": "reduction_dims",
    "vector.shuffle": "mask",
    "vector.constant_mask": "mask_dim_sizes",
}

syntax("vector.yield")(read_terminator)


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


def _head(p: Parser, op: Operation) -> None:
    """A combining kind, operands and a list of integers, each where the operation has it."""
    if op.name in ("vector.reduction", "vector.multi_reduction", "vector.scan"):
        op.attributes["kind"] = DialectAttribute("vector.kind", p.bracketed()) if p.peek("<") else p.attribute()
        p.expect(",")
    op.operands = p.operands()
    if op.name in _LISTS:
        p.accept(",")
        op.attributes[_LISTS[op.name]] = DenseArray(tuple(p.listed(p.integer, "[]")))
    if p.accept("fastmath"):
        op.attributes["fastmath"] = DialectAttribute("arith.fastmath", p.bracketed())
    # Release 24 writes these without the braces of a dictionary.
    for name in ("offsets", "sizes", "strides", "reduction_dim", "inclusive"):
        if p.accept(name):
            p.expect("=")
            op.attributes[name] = p.attribute() if name != "reduction_dim" else Number(p.integer())
            p.accept(",")


@syntax(
    "vector.broadcast", "vector.shape_cast", "vector.bitcast", "vector.transpose", "vector.extract_strided_slice",
    "vector.insert_strided_slice", "vector.reduction", "vector.multi_reduction", "vector.contract", "vector.interleave",
    "vector.deinterleave", "vector.type_cast",
)  # fmt: skip
def _conversion(p: Parser, op: Operation) -> Sequence[Type]:
    """`operands : types to type`."""
    if op.name == "vector.contract":
        trait = p.attribute()
        op.attributes.update(trait if isinstance(trait, dict) else p.fail("expected the contraction's attributes"))
    _head(p, op)
    types = _types(p, op)
    p.declare(op, op.operands[: len(types)], types)
    return [_target(p)] * (2 if op.name == "vector.deinterleave" else 1)


@syntax(
    "vector.splat", "vector.step", "vector.create_mask", "vector.constant_mask", "vector.from_elements", "vector.fma"
)  # fmt: skip
def _result_only(p: Parser, op: Operation) -> Sequence[Type]:
    _head(p, op)
    return _exactly(p, op, 1)


@syntax("vector.to_elements")
def _to_elements(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    types, count = _exactly(p, op, 1), 1
    p.declare(op, op.operands, types)
    for size in shape_of(types[0]) or ():
        count *= size or 0
    if count > 1 << 16:
        p.fail(f"{types[0]} has too many elements to name")
    return [element_of(types[0])] * count


@syntax("vector.shuffle", "vector.outerproduct", "vector.scan")
def _pair(p: Parser, op: Operation) -> Sequence[Type]:
    """The results follow from the types of the first two operands."""
    _head(p, op)
    types = _exactly(p, op, 2)
    p.declare(op, op.operands[:2], types)
    if op.name == "vector.scan":
        return types
    left, right = (shape_of(type_) or () for type_ in types)
    shape = (len(op.get("mask")), *left[1:]) if op.name == "vector.shuffle" else left + right
    return [VectorType(shape, element_of(types[0]))]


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
    if not op.name.endswith("element"):
        op.attributes["static_position"] = DenseArray(tuple(position))
    return len(position)


@syntax("vector.extract", "vector.extractelement")
def _extract(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    count, (first,) = _position(p, op), _exactly(p, op, 1)
    if p.accept("from"):
        p.declare(op, op.operands[:1], [p.type()])
        return [first]
    p.declare(op, op.operands[:1], [first])
    rest = (shape_of(first) or ())[count:]
    return [VectorType(rest, element_of(first)) if rest else element_of(first)]


@syntax("vector.insert", "vector.insertelement")
def _insert(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    _position(p, op)
    (first,) = _exactly(p, op, 1)
    types = [first, _target(p)] if op.name == "vector.insert" else [element_of(first), first]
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


@syntax("vector.transfer_read", "vector.transfer_write")
def _transfer(p: Parser, op: Operation) -> Sequence[Type]:
    before, indices, after = _access(p, op)
    types, reads = _exactly(p, op, 2), op.name == "vector.transfer_read"
    base, moved = types if reads else reversed(types)
    p.declare(op, before, types[:1] if reads else types)
    groups = (before, indices, after[:1], after[1:]) if reads else (before[:1], before[1:], indices, after)
    op.attributes["operandSegmentSizes"] = segment_sizes(*groups)
    rank, shape = len(shape_of(base) or ()), shape_of(moved) or ()
    minor = AffineMap.of(rank, range(max(rank - len(shape), 0), rank))
    op.attributes.setdefault("permutation_map", AffineMap(0, 0, (0,)) if not rank and shape == (1,) else minor)
    if isinstance(layout := op.attributes["permutation_map"], AffineMap):
        op.attributes.setdefault("in_bounds", (False,) * len(layout.results))
    return [moved] if reads else [base] if isinstance(base, TensorType) else []


@syntax("vector.load", "vector.store")
def _load_or_store(p: Parser, op: Operation) -> Sequence[Type]:
    before, _, _ = _access(p, op)
    base, moved = _exactly(p, op, 2)
    loads = op.name == "vector.load"
    p.declare(op, before, [base] if loads else [moved, base])
    return [moved] if loads else []


@syntax(
    "vector.maskedload", "vector.maskedstore", "vector.expandload", "vector.compressstore", "vector.gather",
    "vector.scatter",
)  # fmt: skip
def _masked_access(p: Parser, op: Operation) -> Sequence[Type]:
    before, _, after = _access(p, op)
    p.declare(op, before + after, _types(p, op))
    return [p.type()] if p.accept("into") or p.accept("->") else []


@syntax("vector.mask")
def _mask(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    op.regions = [p.region([])]
    body = op.body.operations
    if not body or body[-1].name != "vector.yield":
        body.append(Operation.build("vector.yield", body[-1].results if body else (), location=op.location))
    p.declare(op, op.operands[:1], _exactly(p, op, 1))
    return p.result_types()


@syntax("vector.print")
def _print(p: Parser, op: Operation) -> Sequence[Type]:
    if p.peek("%"):
        op.operands = p.typed_operands(op)
    if p.accept("str"):
        op.attributes["stringLiteral"] = p.string()
    if p.accept("punctuation"):
        op.attributes["punctuation"] = DialectAttribute("vector.punctuation", p.bracketed())
    p.attribute_dict(op.attributes)
    return ()
