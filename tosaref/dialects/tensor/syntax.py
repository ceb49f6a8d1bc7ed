"""The tensor dialect, and the forms that memref and bufferization have in common with it."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.dialects.func.syntax import read_terminator
from tosaref.ir import DYNAMIC, INDEX, DenseArray, Number, Operation, Type, Unit, Value, element_of
from tosaref.text.legacy_syntax import syntax
from tosaref.text.operands import mixed_list, set_segments
from tosaref.text.parser import Parser
from tosaref.text.properties import read_attributes

syntax("tensor.yield")(read_terminator)


def read_flags(p: Parser, op: Operation, *names: str) -> None:
    op.attributes.update({name: Unit() for name in names if p.accept(name)})


def closing_type(p: Parser, op: Operation, *values: Value) -> Type:
    """`{attributes} : type`, which is the type of `values`."""
    read_attributes(p, op)
    p.expect(":")
    type_ = p.type()
    p.declare(op, values, [type_] * len(values))
    return type_


def second_type(p: Parser, op: Operation, keyword: str = "to") -> Type:
    """`{attributes} : type to type`, where the first is that of the first operand."""
    closing_type(p, op, op.operands[0])
    p.expect(keyword)
    return p.type()


def closing_signature(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    p.expect(":")
    signature = p.function_type()
    p.declare(op, op.operands, signature.inputs)
    return signature.results


def _window(p: Parser, op: Operation) -> list[list[Value]]:
    return [mixed_list(p, op, name) for name in ("static_offsets", "static_sizes", "static_strides")]


@syntax("tensor.empty")
def _empty(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.listed(p.operand)
    return [closing_type(p, op)]


@syntax("linalg.init_tensor")
def _init_tensor(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = mixed_list(p, op, "static_sizes")
    op.attributes["static_sizes"] = tuple(Number(-1 if size == DYNAMIC else size) for size in op.get("static_sizes"))
    return [closing_type(p, op)]


@syntax("tensor.extract", "memref.load")
def _extract(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *p.listed(p.operand, "[]")]
    return [element_of(closing_type(p, op, op.operands[0]))]


@syntax("tensor.insert")
def _insert(p: Parser, op: Operation) -> Sequence[Type]:
    scalar = p.operand()
    p.expect("into")
    op.operands = [scalar, p.operand(), *p.listed(p.operand, "[]")]
    return [closing_type(p, op, op.operands[1])]


@syntax("tensor.dim", "memref.dim", "tensor.rank", "memref.rank", "std.rank")
def _measure(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.operands = p.separated(p.operand)
    closing_type(p, op, op.operands[0])
    return [INDEX]


@syntax("tensor.cast", "tensor.bitcast", "memref.cast", "memref.memory_space_cast")
@syntax("memref.clone", "bufferization.clone")
def _cast(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    return [second_type(p, op)]


@syntax("tensor.collapse_shape", "memref.collapse_shape", "linalg.collapse_shape", "linalg.tensor_collapse_shape")
@syntax("tensor.expand_shape", "memref.expand_shape", "linalg.expand_shape", "linalg.tensor_expand_shape")
def _reassociate(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    op.attributes["reassociation"] = tuple(p.listed(p.attribute, "[]"))
    if p.accept("output_shape"):
        op.operands += mixed_list(p, op, "static_output_shape")
    return [second_type(p, op, "into")]


@syntax("tensor.reshape", "memref.reshape")
def _reshape(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *p.listed(p.operand)]
    return closing_signature(p, op)


@syntax("tensor.extract_slice", "memref.subview")
def _extract_slice(p: Parser, op: Operation) -> Sequence[Type]:
    set_segments(op, [p.operand()], *_window(p, op))
    return [second_type(p, op)]


@syntax("tensor.insert_slice", "tensor.parallel_insert_slice")
def _insert_slice(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    p.expect("into")
    set_segments(op, [source], [p.operand()], *_window(p, op))
    destination = second_type(p, op, "into")
    p.declare(op, [op.operands[1]], [destination])
    return [destination] if op.name == "tensor.insert_slice" else []


@syntax("tensor.pad", "linalg.pad_tensor")
def _pad(p: Parser, op: Operation) -> Sequence[Type]:
    groups = [[p.operand()]]
    read_flags(p, op, "nofold")
    for side in ("low", "high"):
        p.expect(side)
        groups.append(mixed_list(p, op, f"static_{side}"))
    if op.name == "linalg.pad_tensor":
        groups.append([p.operand()] if p.accept("into") else [])
    set_segments(op, *groups)
    op.regions = [p.region()]
    return [second_type(p, op)]


@syntax("tensor.concat")
def _concat(p: Parser, op: Operation) -> Sequence[Type]:
    p.expect("dim", "(")
    op.attributes["dim"] = Number(p.integer())
    p.expect(")")
    op.operands = p.operands()
    return closing_signature(p, op)


@syntax("tensor.splat")
def _splat(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand(), *(p.listed(p.operand, "[]") if p.peek("[") else ())]
    return [closing_type(p, op)]


@syntax("tensor.from_elements")
def _from_elements(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    return [closing_type(p, op)]


@syntax("tensor.generate")
def _generate(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.operands()
    op.regions = [p.region()]
    return [closing_type(p, op)]


@syntax("tensor.gather", "tensor.scatter")
def _gather_or_scatter(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = [p.operand()]
    if op.name == "tensor.scatter":
        p.expect("into")
        op.operands.append(p.operand())
    op.operands += p.listed(p.operand, "[]")
    name = f"{op.name.removeprefix('tensor.')}_dims"
    p.expect(name, "(")
    op.attributes[name] = DenseArray(tuple(p.listed(p.integer, "[]")))
    p.expect(")")
    read_flags(p, op, "unique")
    return closing_signature(p, op)
