"""`!hal.buffer_view`. A function that imports and exports them is taken as one over the tensors in them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.iree.shapes import expect_shape, expect_sizes, read_sizes
from tosaref.plugin import (
    INDEX,
    MOVES,
    Attributes,
    FunctionType,
    Kernel,
    Machine,
    Number,
    OpaqueType,
    Operation,
    Parser,
    Source,
    Syntax,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    Value,
    bit_width,
    expect,
    expect_counts,
    has_values,
    parse_type,
    set_segments,
)

_VIEW = OpaqueType("!hal.buffer_view")
_IMPORT, _EXPORT, _DIM, _RETURN = "hal.tensor.import", "hal.tensor.export", "hal.buffer_view.dim", "func.return"
_DECLARED_INPUT = re.compile(r"%input[0-9]+: (tensor<(?:[0-9?]+x)*[a-z]+[0-9]\w*>)?")


def take_as_tensors(function: Operation, release: int) -> None:
    """Give each view its tensor's type. If any has no single one, all stay, and the function is `unsupported`."""
    signature = function.attributes.get("function_type")
    if not isinstance(signature, FunctionType) or not function.regions or not function.regions[0]:
        return
    arguments, operations = function.body.arguments, list(function.walk())
    if _VIEW not in (*signature.inputs, *signature.results) or signature.inputs != tuple(v.type for v in arguments):
        return
    held = _tensors_in_views(function, operations)
    returns = {tuple(held.get(v, v.type) for v in op.operands) for op in operations if op.name == _RETURN}
    written = {tuple(v.type for v in op.operands) for op in operations if op.name == _RETURN}
    views = [v for op in operations for v in (*op.operands, *op.results) if v.type == _VIEW]
    elsewhere = (v for op in operations if op.name not in (_IMPORT, _DIM, _RETURN) for v in op.operands)
    all_known = held.keys() >= set(views) and held.keys().isdisjoint(elsewhere)
    if all_known and len(returns) == 1 and written == {signature.results}:
        for view, type_ in held.items():
            view.type = type_
        function.attributes["function_type"] = FunctionType(tuple(v.type for v in arguments), returns.pop())


def _tensors_in_views(function: Operation, operations: Sequence[Operation]) -> dict[Value, Type]:
    found: dict[Value, set[Type]] = defaultdict(set)
    for op in operations:
        if op.name in (_IMPORT, _EXPORT) and op.operands and op.results:
            ends = op.operands[0], op.results[0]
            view, tensor = ends if op.name == _IMPORT else ends[::-1]
            found[view].add(tensor.type)
    # The import of an argument that is not used is dropped.
    for argument, type_ in zip(function.body.arguments, _declared_inputs(function)):
        if type_ and argument not in found:
            found[argument].add(type_)
    return {view: types.pop() for view, types in found.items() if view.type == _VIEW and len(types) == 1}


def _declared_inputs(function: Operation) -> list[Type | None]:
    reflection = function.attributes.get("iree.reflection")
    declaration = reflection.get("iree.abi.declaration") if isinstance(reflection, dict) else None
    return [
        parse_type(Source("a declaration", text), 2) if text else None
        for text in _DECLARED_INPUT.findall(str(declaration))
    ]


class Crossing(Attributes):
    target_encoding: Any = None
    source_encoding: Any = None
    without_effect = ("name", "affinity", "consume")


def _read_affinity(p: Parser, op: Operation) -> None:
    if p.accept("on"):
        [op.attributes["affinity"]] = p.listed(p.attribute)[:1] or p.fail("expected an affinity")


def _read_name(p: Parser, op: Operation) -> None:
    if p.peek('"'):
        op.attributes["name"] = p.string()
    p.expect(":")


def _read_encoded(p: Parser, op: Operation, name: str) -> tuple[Type, list[Value]]:
    """`type`, or `encoding as type`, and the dynamic sizes."""
    op.attributes[name] = encoding = p.type()
    return p.type() if p.accept("as") else encoding, read_sizes(p)


def _read_import(p: Parser, op: Operation) -> Sequence[Type]:
    _read_affinity(p, op)
    if fences := p.listed(p.operand) if p.accept("wait") else []:
        p.expect("=", ">")
    p.accept("consume")
    source = p.operand()
    offsets = p.listed(p.operand) if p.accept("offset") else []
    _read_name(p, op)
    p.declare(op, [source], [p.type()])
    p.expect("->")
    type_, sizes = _read_encoded(p, op, "target_encoding")
    set_segments(op, [source], sizes, fences, offsets)
    p.attribute_dict(op.attributes)
    return [type_]


def _read_export(p: Parser, op: Operation) -> Sequence[Type]:
    _read_affinity(p, op)
    source = p.operand()
    _read_name(p, op)
    type_, sizes = _read_encoded(p, op, "source_encoding")
    p.declare(op, [source], [type_])
    op.operands = [source, *sizes]
    p.expect("->")
    result = p.type()
    p.attribute_dict(op.attributes)
    return [result]


def _verify_crossing(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    expect(op.operands, "needs a source")
    crossing, type_ = Crossing.of(op), op.results[0].type
    outer = crossing.target_encoding or crossing.source_encoding or type_
    if not isinstance(type_, TensorType) or not isinstance(outer, TensorType) or op.operands[0].type != type_:
        raise UnsupportedError("tosaref has buffer views only as the arguments and results of a util.func")
    if outer.shape != type_.shape or not has_values(outer) or bit_width(outer) != bit_width(type_):
        raise UnsupportedError(f"tosaref cannot hold {type_} in a buffer view of {outer}")
    if op.name == _IMPORT and op.get("operandSegmentSizes", ())[3:] not in ((), (0,)):
        raise UnsupportedError("tosaref cannot import from an offset")
    expect_sizes(op.operands[1:], type_)


@DIALECT.operation(_IMPORT, effect=MOVES, attributes=Crossing, syntax=Syntax(_read_import), verify=_verify_crossing)
@DIALECT.operation(_EXPORT, effect=MOVES, attributes=Crossing, syntax=Syntax(_read_export), verify=_verify_crossing)
def _cross(op: Operation, machine: Machine) -> Kernel:
    def run(source: Any, *sizes: Any) -> Any:
        expect_shape(source, op.results[0].type, sizes, machine)
        return source

    return run


class Dimension(Attributes):
    index: int


def _read_dim(p: Parser, op: Operation) -> Sequence[Type]:
    p.expect("<")
    op.operands = p.typed_operands(op)
    p.expect(">", "[")
    op.attributes["index"] = Number(p.integer(), INDEX)
    p.expect("]", ":")
    type_ = p.type()
    p.keyword_attribute_dict(op.attributes)
    return [type_]


def _verify_dim(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    expect(op.results[0].type == INDEX, "gives an index")


@DIALECT.operation(_DIM, effect=MOVES, attributes=Dimension, syntax=Syntax(_read_dim), verify=_verify_dim)
def _dim(op: Operation, machine: Machine) -> Kernel:
    axis = Dimension.of(op).index

    def run(view: Any) -> Any:
        if not 0 <= axis < len(view.shape):
            raise UnpredictableError(f"a buffer view of shape {list(view.shape)} has no dimension {axis}")
        return np.int64(view.shape[axis])

    return run
