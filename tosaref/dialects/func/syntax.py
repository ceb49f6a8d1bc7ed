"""Functions and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tosaref.ir import Attribute, FunctionType, Operation, Symbol, Syntax, Type, Value
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer
from tosaref.text.properties import read_attributes

VISIBILITIES = ("private", "public", "nested")


def _signature_name(op: Operation) -> str:
    return "type" if op.name in ("func", "builtin.func") else "function_type"


def read_visibility(p: Parser, op: Operation) -> str | None:
    if visibility := next(filter(p.accept, VISIBILITIES), None):
        op.attributes["sym_visibility"] = visibility
    return visibility


def read_function(
    p: Parser, op: Operation, result_type: Callable[[list[str], list[Type]], Type] | None = None
) -> Sequence[Type]:
    """`result_type` reads the type of a result, given the names and types of the parameters."""

    def annotated_type(read: Callable[[], Type] = p.type) -> tuple[Type, dict[str, Attribute]]:
        type_, attributes = read(), p.attribute_dict({})
        p.origin()
        return type_, attributes

    def parameter() -> tuple[Value | None, Type, dict[str, Attribute]]:
        if not p.peek("%"):
            return None, *annotated_type()
        value = p.argument()
        p.expect(":")
        value.type, attributes = annotated_type()
        return value, value.type, attributes

    def result() -> Type:
        names = [value.name if value else "" for value, _, _ in parameters]
        return result_type(names, [type_ for _, type_, _ in parameters]) if result_type else p.type()

    visibility = read_visibility(p, op)
    op.attributes["sym_name"] = p.symbol()
    parameters, results = p.listed(parameter), []
    if p.accept("->"):
        results = p.listed(lambda: annotated_type(result)) if p.peek("(") else [(result(), {})]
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


FUNCTION = Syntax(read_function, _print_function)
RETURN = Syntax(read_terminator, _print_return)
TERMINATOR = Syntax(read_terminator)
CALL = Syntax(_call)
