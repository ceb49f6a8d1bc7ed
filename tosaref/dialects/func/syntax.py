"""Functions and calls."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import Attribute, FunctionType, Operation, Symbol, Syntax, Type, Value
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer
from tosaref.text.properties import read_attributes

VISIBILITIES = ("private", "public", "nested")


def _signature_name(op: Operation) -> str:
    return "function_type" if op.name == "func.func" else "type"


def _function(p: Parser, op: Operation) -> Sequence[Type]:
    def annotated_type() -> tuple[Type, dict[str, Attribute]]:
        type_, attributes = p.type(), p.attribute_dict({})
        p.origin()
        return type_, attributes

    def parameter() -> tuple[Value | None, Type, dict[str, Attribute]]:
        if not p.peek("%"):
            return None, *annotated_type()
        value = p.argument()
        p.expect(":")
        value.type, attributes = annotated_type()
        return value, value.type, attributes

    if visibility := next(filter(p.accept, VISIBILITIES), None):
        op.attributes["sym_visibility"] = visibility
    op.attributes["sym_name"] = p.symbol()
    parameters, results = p.listed(parameter), []
    if p.accept("->"):
        results = p.listed(annotated_type) if p.peek("(") else [(p.type(), {})]
    signature = FunctionType(tuple(type_ for _, type_, _ in parameters), tuple(type_ for type_, _ in results))
    op.attributes[_signature_name(op)] = signature
    for name, items in (("arg_attrs", parameters), ("res_attrs", results)):
        if any(item[-1] for item in items):
            op.attributes[name] = tuple(item[-1] for item in items)
    p.keyword_attribute_dict(op.attributes)
    named = [value for value, _, _ in parameters if value]
    if p.peek("{") and not p.peek("{-#"):
        op.regions = [p.region(named)]
    elif visibility or (not named and p.pos < p.end):
        op.regions = [[]]
    else:
        p.fail("expected the function's body")
    return ()


def _print_function(out: Printer, op: Operation) -> str | None:
    signature, name = op.attributes.get(_signature_name(op)), op.attributes.get("sym_name")
    if not isinstance(signature, FunctionType) or not isinstance(name, str) or len(op.regions) != 1:
        return None
    arguments = op.regions[0][0].arguments if op.regions[0] else [Value(type_) for type_ in signature.inputs]
    if tuple(value.type for value in arguments) != signature.inputs:
        return None

    def annotated(texts: list[str], key: str) -> str:
        extras = op.attributes.get(key) or [{}] * len(texts)
        return ", ".join(text + out.attribute_dict(extra) for text, extra in zip(texts, extras))

    parameters = annotated([out.arguments([v]) if op.regions[0] else str(v.type) for v in arguments], "arg_attrs")
    results = annotated([str(type_) for type_ in signature.results], "res_attrs")
    bare = len(signature.results) == 1 and "res_attrs" not in op.attributes and results[0] != "("
    said = ("sym_name", "sym_visibility", "arg_attrs", "res_attrs", _signature_name(op))
    attributes = out.attribute_dict(op.attributes, said)
    pieces = (
        op.name.removeprefix("builtin."),
        op.attributes.get("sym_visibility"),
        f"{out.attribute(Symbol(name))}({parameters})",
        results and f"-> {results if bare else f'({results})'}",
        attributes and f"attributes{attributes}",
        op.regions[0] and out.region(op.regions[0], entry_arguments=False),
    )
    return " ".join(str(piece) for piece in pieces if piece)


def read_terminator(p: Parser, op: Operation) -> Sequence[Type]:
    """`{attributes} %a, %b : type, type`, all optional: the syntax of most operations that end a region."""
    p.attribute_dict(op.attributes)
    op.operands = p.typed_operands(op)
    return ()


def _print_return(out: Printer, op: Operation) -> str | None:
    return None if op.attributes or op.results else f"return {out.typed_values(op.operands)}".rstrip()


def _call(p: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["callee"] = Symbol(p.symbol())
    op.operands = p.listed(p.operand)
    read_attributes(p, op)
    p.expect(":")
    signature = p.function_type()
    p.declare(op, op.operands, signature.inputs)
    return signature.results


FUNCTION = Syntax(_function, _print_function)
RETURN = Syntax(read_terminator, _print_return)
TERMINATOR = Syntax(read_terminator)
CALL = Syntax(_call)
