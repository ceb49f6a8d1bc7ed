"""The custom syntax of linalg. A body that the text leaves out is left out: `bodies` supplies it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tosaref.dialects.func.syntax import read_terminator
from tosaref.ir import (
    I32,
    INDEX,
    Block,
    DenseArray,
    DialectAttribute,
    Location,
    Number,
    Operation,
    Syntax,
    TensorType,
    Type,
    Value,
    element_of,
    plain,
)
from tosaref.text.operands import mixed_list, set_segments
from tosaref.text.parser import Parser
from tosaref.text.printer import Printer

_SEGMENTS = "operandSegmentSizes"
_TRAITS = ("doc", "indexing_maps", "iterator_types", "library_call")


def _ins_and_outs(parser: Parser, op: Operation) -> tuple[DenseArray, list[Type]]:
    """`ins(...) outs(...)`, either of which may be missing. Gives their sizes, and the types as written."""
    sizes, types = [], []
    for keyword in ("ins", "outs"):
        values = []
        if parser.accept(keyword):
            parser.expect("(")
            if values := parser.operands():
                parser.expect(":")
                types += (written := parser.types())
                parser.declare(op, values, written)
            parser.expect(")")
        op.operands += values
        sizes.append(len(values))
    return DenseArray(tuple(sizes), I32), types


def _result_types(parser: Parser) -> list[Type]:
    if not parser.accept("->"):
        return []
    return parser.listed(parser.type) if parser.peek("(") else parser.types()


def _generic(parser: Parser, op: Operation) -> Sequence[Type]:
    traits = parser.attribute()
    if not isinstance(traits, dict):
        parser.fail("expected a dictionary with indexing_maps and iterator_types before this")
    op.attributes.update(traits)
    if isinstance(kinds := traits.get("iterator_types"), tuple):
        op.attributes["iterator_types"] = tuple(
            DialectAttribute("linalg.iterator_type", kind) if isinstance(kind, str) else kind for kind in kinds
        )
    parser.attribute_dict(op.attributes)
    op.attributes[_SEGMENTS], _ = _ins_and_outs(parser, op)
    if parser.accept("attrs"):
        parser.expect("=")
        parser.attribute_dict(op.attributes)
    op.discardable = frozenset(op.attributes).difference(_TRAITS, [_SEGMENTS])
    op.regions = [parser.region()]
    return _result_types(parser)


def _named(parser: Parser, op: Operation) -> Sequence[Type]:
    if op.name in ("linalg.fill", "linalg.copy") and parser.accept("("):
        return _positional(parser, op)
    if op.name == "linalg.elementwise" and parser.peek("<"):
        op.attributes["kind"] = DialectAttribute("linalg.elementwise_kind", parser.bracketed())
    _keyword_attributes(parser, op)
    parser.attribute_dict(op.attributes)
    op.attributes[_SEGMENTS], _ = _ins_and_outs(parser, op)
    types = _result_types(parser)
    _keyword_attributes(parser, op)
    return types


def _keyword_attributes(parser: Parser, op: Operation) -> None:
    for name in ("kind", "indexing_maps"):
        if parser.accept(name):
            parser.expect("=")
            op.attributes[name] = parser.attribute()


def _positional(parser: Parser, op: Operation) -> Sequence[Type]:
    """The rest of `linalg.fill(%value, %output) : types`, the spelling of fill and copy up to release 14."""
    op.operands = parser.operands()
    parser.expect(")")
    parser.attribute_dict(op.attributes)
    parser.expect(":")
    parser.declare(op, op.operands, parser.types())
    return _result_types(parser)


def _destination_style(parser: Parser, op: Operation, listed: str = "", has_body: bool = False) -> Sequence[Type]:
    """These have a result for each output tensor, without saying so."""
    payload = None
    if has_body and parser.accept("{"):
        location = Location(parser.source, parser.pos)
        payload = Operation(parser.string() if parser.peek('"') else parser.word(), location=location)
        parser.attribute_dict(payload.attributes)
        parser.expect("}")
    parser.attribute_dict(op.attributes)
    sizes, types = _ins_and_outs(parser, op)
    inputs = sizes.values[0]
    if listed:
        parser.expect(listed, "=")
        op.attributes[listed] = DenseArray(tuple(parser.listed(parser.integer, "[]")))
    parser.attribute_dict(op.attributes)
    if payload and op.operands:
        op.regions = [[_body_around(payload, op, types, inputs)]]
    elif has_body:
        op.regions = [parser.region(parser.listed(parser.typed_argument))]
    return [type_ for type_ in types[inputs:] if isinstance(type_, TensorType)]


def _body_around(payload: Operation, op: Operation, types: Sequence[Type], inputs: int) -> Block:
    """The body that the short form stands for. A reduction passes the output first."""
    arguments = [Value(element_of(type_)) for type_ in types]
    payload.operands = arguments[:inputs] if op.name == "linalg.map" else [arguments[-1], *arguments[:-1]]
    payload.results = [Value(arguments[-1].type, "", payload)]
    return Block(arguments, [payload, Operation.build("linalg.yield", payload.results, location=payload.location)])


def _repack(parser: Parser, op: Operation, segmented: bool = False) -> Sequence[Type]:
    parser.attribute_dict(op.attributes)
    source, padding = parser.operand(), []
    if parser.accept("padding_value"):
        parser.expect("(")
        padding = parser.typed_operands(op)
        parser.expect(")")
    for name in ("outer_dims_perm", "inner_dims_pos"):
        if parser.accept(name):
            parser.expect("=")
            op.attributes[name] = DenseArray(tuple(parser.listed(parser.integer, "[]")))
    parser.expect("inner_tiles", "=")
    sizes = mixed_list(parser, op, "static_inner_tiles")
    parser.expect("into")
    op.operands = [source, parser.operand(), *padding, *sizes]
    parser.attribute_dict(op.attributes)
    parser.expect(":")
    source_type = parser.type()
    parser.expect("->")
    result = parser.type()
    parser.declare(op, op.operands[:2] + sizes, [source_type, result] + [INDEX] * len(sizes))
    if segmented:
        set_segments(op, [source], op.operands[1:2], padding, sizes)
    return [result] if isinstance(result, TensorType) else []


def _softmax(parser: Parser, op: Operation) -> Sequence[Type]:
    parser.attribute_dict(op.attributes)
    parser.expect("dimension", "(")
    op.attributes["dimension"] = Number(parser.integer())
    parser.expect(")")
    _ins_and_outs(parser, op)
    return _result_types(parser)


def _index(parser: Parser, op: Operation) -> Sequence[Type]:
    op.attributes["dim"] = Number(parser.integer())
    parser.attribute_dict(op.attributes)
    parser.expect(":")
    return [parser.type()]


def _operands_text(out: Printer, op: Operation, inputs: int) -> str:
    groups = (("ins", op.operands[:inputs]), ("outs", op.operands[inputs:]))
    return "".join(f" {keyword}({out.typed_values(values)})" for keyword, values in groups if values)


def _results_text(op: Operation) -> str:
    types = ", ".join(str(value.type) for value in op.results)
    return f" -> ({types})" if len(op.results) > 1 else types and f" -> {types}"


def _input_count(op: Operation) -> int | None:
    match op.get(_SEGMENTS, None):
        case (int(inputs), int(outputs)) if min(inputs, outputs) >= 0 and inputs + outputs == len(op.operands):
            return inputs
    return None


def _print_generic(out: Printer, op: Operation) -> str | None:
    inputs, kinds = _input_count(op), op.get("iterator_types", None)
    if inputs is None or len(op.regions) != 1 or not isinstance(kinds, tuple) or not all(type(k) is str for k in kinds):
        return None
    traits = {name: op.attributes[name] for name in _TRAITS if name in op.attributes} | {"iterator_types": kinds}
    others = out.attribute_dict(op.attributes, omit=(*_TRAITS, _SEGMENTS))
    head = f"{op.name}{out.attribute_dict(traits)}{_operands_text(out, op, inputs)}{others and f' attrs ={others}'}"
    return f"{head} {out.region(op.regions[0])}{_results_text(op)}"


def _print_named(out: Printer, op: Operation) -> str | None:
    if op.regions:
        return None
    if (inputs := _input_count(op)) is None:
        if op.name not in ("linalg.fill", "linalg.copy") or not op.operands:
            return None
        types = ", ".join(str(value.type) for value in op.operands)
        return f"{op.name}({out.values(op.operands)}){out.attribute_dict(op.attributes)} : {types}{_results_text(op)}"
    keywords = [name for name in ("kind", "indexing_maps") if name in op.attributes]
    head = "".join(f" {name} = {out.attribute(op.attributes[name])}" for name in keywords)
    attributes = out.attribute_dict(op.attributes, omit=(*keywords, _SEGMENTS))
    return f"{op.name}{head}{attributes}{_operands_text(out, op, inputs)}{_results_text(op)}"


def _print_rearrangement(out: Printer, op: Operation, name: str) -> str | None:
    if op.regions or len(op.operands) != 2 or not isinstance(op.attributes.get(name), DenseArray):
        return None
    listed = f"{name} = {list(plain(op.attributes[name]))}"
    return f"{op.name}{_operands_text(out, op, 1)} {listed}{out.attribute_dict(op.attributes, omit=(name,))}"


def _print_yield(out: Printer, op: Operation) -> str | None:
    if op.attributes or op.results or op.regions:
        return None
    return f"{op.name} {out.typed_values(op.operands)}".rstrip()


def _print_index(out: Printer, op: Operation) -> str | None:
    if op.operands or list(op.attributes) != ["dim"] or [value.type for value in op.results] != [INDEX]:
        return None
    return f"{op.name} {op.get('dim')} : index"


def _rearrangement(name: str) -> Syntax:
    return Syntax(partial(_destination_style, listed=name), partial(_print_rearrangement, name=name))


GENERIC = Syntax(_generic, _print_generic)
NAMED = Syntax(_named, _print_named)
MAP = Syntax(partial(_destination_style, has_body=True))
REDUCE = Syntax(partial(_destination_style, listed="dimensions", has_body=True))
BROADCAST = _rearrangement("dimensions")
TRANSPOSE = _rearrangement("permutation")
PACK = Syntax(partial(_repack, segmented=True))
UNPACK = Syntax(_repack)
SOFTMAX = Syntax(_softmax)
INDEX_ = Syntax(_index, _print_index)
YIELD = Syntax(read_terminator, _print_yield)
