"""The custom syntax of TOSA in releases 17 to 24. It is printed as release 22 has it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tosaref.dialects.tosa import DIALECT
from tosaref.ir import (
    DYNAMIC,
    I32,
    I64,
    INDEX,
    Attribute,
    Dense,
    DenseArray,
    DialectAttribute,
    Number,
    Operation,
    Syntax,
    TensorType,
    Type,
    Value,
)
from tosaref.text.attributes import AttributeReader
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer
from tosaref.text.scanner import token

_CASE = token(r"[A-Z][A-Z0-9_]*+\b")
_ENUMS = {"nan_mode": "tosa.nan_mode", "rounding_mode": "tosa.rounding_mode", "mode": "tosa.resize_mode"}


def _enum(name: str, case: str) -> DialectAttribute:
    return DialectAttribute(_ENUMS.get(name, f"tosa.{name}"), case)


def _case_or_attribute(p: AttributeReader) -> Attribute:
    return DialectAttribute("", case) if (case := p.take(_CASE)) else p.attribute()


def _attributes(p: Parser, op: Operation) -> None:
    """A dictionary in which an enum's case may stand bare."""
    for name, attribute in p.attribute_dict({}, _case_or_attribute).items():
        bare = isinstance(attribute, DialectAttribute) and not attribute.name
        op.attributes[name] = _enum(name, attribute.body) if bare else attribute


def _clause(p: Parser, name: str) -> Attribute:
    """`<CASE>` or `(value)`, after an attribute's name. Release 24 leaves out the types that the operation fixes."""
    if p.peek("<"):
        return _enum(name, p.bracketed().strip())
    p.expect("(")
    attribute: Attribute
    if case := p.take(_CASE):
        attribute = _enum(name, case)
    elif p.peek("["):
        attribute = DenseArray(tuple(p.listed(p.integer, "[]")), I32 if name == "perms" else I64)
    elif name == "axis":
        attribute = Number(p.integer(), p.type() if p.accept(":") else I32)
    else:
        attribute = p.attribute()
    p.expect(")")
    return attribute


def _signature(p: Parser, op: Operation, operands: Sequence[Value]) -> Sequence[Type]:
    signature = p.function_type()
    p.declare(op, operands, signature.inputs)
    return signature.results


def _operator(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    while name := p.optional_word():
        op.attributes[name] = _clause(p, name)
    _attributes(p, op)
    p.expect(":")
    return _signature(p, op, op.operands)


def _print_operator(out: Printer, op: Operation) -> str | None:
    if op.regions or op.successors:
        return None
    entries = [
        f"{name} = {value.body}"
        if isinstance(value, DialectAttribute) and value.name == _ENUMS.get(name) and _CASE.fullmatch(value.body or "")
        else out.attribute_dict({name: value})[2:-1]
        for name, value in op.attributes.items()
    ]
    pieces = (op.name, out.values(op.operands), entries and f"{{{', '.join(entries)}}}", f": {out.signature(op)}")
    return " ".join(str(piece) for piece in pieces if piece)


def _yield(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    _attributes(p, op)
    if op.operands:
        p.expect(":")
        p.declare(op, op.operands, p.separated(p.type))
    return ()


def _print_yield(out: Printer, op: Operation) -> str | None:
    return f"tosa.yield {out.typed_values(op.operands)}" if op.operands and not (op.attributes or op.results) else None


def _assignments(p: Parser) -> tuple[list[Value], list[Value]]:
    """An optional `(%argument = %operand, ...)`."""

    def assignment() -> tuple[Value, Value]:
        argument = p.argument()
        p.expect("=")
        return argument, p.operand()

    pairs = p.listed(assignment) if p.peek("(") else []
    return [argument for argument, _ in pairs], [operand for _, operand in pairs]


def _cond_if(p: Parser, op: Operation) -> Sequence[Type]:
    condition = p.operand()
    _, inputs = _assignments(p)  # Each region names its arguments again.
    op.operands = [condition, *inputs]
    if p.accept(":"):
        p.declare(op, [condition], [p.type()])
    results: Sequence[Type] = ()
    if p.peek("("):
        results = _signature(p, op, inputs)
    elif p.accept("->"):
        results = p.listed(p.type) if p.peek("(") else [p.type()]
    implicit = None if results else "tosa.yield"  # Releases before 21 do not print a yield of nothing.
    op.regions = [p.region(terminator=implicit), p.region(terminator=implicit) if p.accept("else") else []]
    _attributes(p, op)
    return results


def _while_loop(p: Parser, op: Operation) -> Sequence[Type]:
    arguments, op.operands = _assignments(p)
    p.expect(":")
    signature = p.function_type()
    p.declare(op, op.operands, signature.inputs)
    for argument, type_ in zip(arguments, signature.inputs):
        argument.type = type_
    condition = p.region(arguments)
    p.expect("do")
    op.regions = [condition, p.region()]
    p.keyword_attribute_dict(op.attributes)
    return signature.results


def _variable(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["sym_name"] = p.symbol()
    _attributes(p, op)
    start = p.pos
    if p.accept("="):
        value = op.attributes["initial_value"] = p.attribute()
        type_ = value.type if isinstance(value, Dense) else None
    else:
        p.expect(":")
        type_ = p.type()
    if not isinstance(type_, TensorType) or type_.shape is None:
        p.fail("a variable needs a tensor type of known rank", start)
    sizes = np.array([DYNAMIC if size is None else size for size in type_.shape], np.int64)
    op.attributes |= {"type": type_.element, "var_shape": Dense.of(sizes, TensorType(sizes.shape, INDEX))}
    return ()


def _variable_read(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["name"] = p.symbol()
    _attributes(p, op)
    p.expect(":")
    return [p.type()]


def _variable_write(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["name"] = p.symbol()
    _attributes(p, op)
    p.expect(",")
    op.operands = p.typed_operands(op)
    return ()


DIALECT.syntax = Syntax(_operator, _print_operator)
CONST = Syntax(_operator)
YIELD = Syntax(_yield, _print_yield)
COND_IF, WHILE_LOOP = Syntax(_cond_if), Syntax(_while_loop)
VARIABLE, VARIABLE_READ, VARIABLE_WRITE = Syntax(_variable), Syntax(_variable_read), Syntax(_variable_write)
