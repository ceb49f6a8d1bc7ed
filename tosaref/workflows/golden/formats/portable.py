"""The program as other tools take it: in release 22's spelling, with signless integers, and static if need be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosaref.dialects.tosa.operator import Operator, TosaSpec
from tosaref.dialects.tosa.uses import RESULT_SIZES
from tosaref.files import Function, Program
from tosaref.ir import (
    I32,
    INDEX,
    Array,
    Attribute,
    Dense,
    Error,
    FunctionType,
    IntegerType,
    Kernel,
    Number,
    Operation,
    ShapedType,
    ShapeType,
    Source,
    TensorType,
    Type,
    UnsupportedError,
    Value,
    dtype_of,
    element_of,
    shape_of,
    static_shape,
    storage_of,
)
from tosaref.text import text_of
from tosaref.workflows.golden.vectors import VectorSet
from tosaref.workflows.lit.commands import RELEASE
from tosaref.workflows.lit.driver import signless

_OF_FUNCTIONS = ("sym_name", "function_type", "sym_visibility")


def portable(function: Function, inputs: Sequence[Array] | None = None) -> tuple[Operation, Operation]:
    """A copy of the module, and the function in it. With `inputs`, each size is the one that it has for them."""
    for op in function.module.walk():
        if isinstance(op.spec, Operator) and not op.spec.specified:
            raise UnsupportedError("TOSA 1.0 has no such operator, so only --format npy, c or raw can hold it").at(op)
    copies: dict[Any, Any] = {}
    module = function.module.clone(copies)
    entry = module.body.operations[function.module.body.operations.index(function.op)]
    if inputs is not None and any(static_shape(value.type) is None for value in values_in(entry)):
        _make_static(entry, {copies[value]: shape for value, shape in _shapes(function, inputs).items()})
    for block in [block for op in module.walk() for region in op.regions for block in region]:
        block.operations = [new for op in block.operations for new in (*_equal_ranks(op), *_sizes_for(op), op)]
    module.attributes = {}
    for op in module.walk():
        op.origin = None
        op.attributes = {name: _signless(value) for name, value in op.attributes.items() if _known(op, name)}
        if op.dialect == "tosa" and "axis" in op.attributes:
            op.attributes["axis"] = Number(op.get("axis"), I32)
    for value in values_in(module):
        value.type, value.name = _signless(value.type), ""
    return module, entry


def values_in(root: Operation) -> Iterator[Value]:
    for op in root.walk():
        yield from op.results
        yield from (value for region in op.regions for block in region for value in block.arguments)


def confirm(module: Operation, entry: Operation, original: Function, sets: Sequence[VectorSet], name: str) -> None:
    """Refuse a copy that no longer gives the expected values, since every right implementation would fail it."""
    problem = (
        f"--format {name} needs the program in release {RELEASE}'s spelling with signless integers, and in that form"
    )
    try:
        source = Source("<rewritten>", text_of(module))
        copy = Program(source, original.settings, entry.get("sym_name"), RELEASE)
        for vectors in sets:
            for output, expected in zip(copy.run(*map(signless, vectors.inputs)), vectors.outputs, strict=True):
                if not expected.permits(output.view(expected.value.dtype)):
                    raise UnsupportedError("it gives other values")
    except Error as error:
        cause = f"{error.op}: {error.message}" if error.op else error.message
        raise UnsupportedError(f"{problem} its meaning changes ({cause}); use npy, c or raw") from None


def _known(op: Operation, name: str) -> bool:
    if op.name == "func.func":
        return name in _OF_FUNCTIONS
    return not isinstance(op.spec, TosaSpec) or name in op.spec.attributes.names() - op.older


def _signless(attribute: Attribute) -> Attribute:
    match attribute:
        case FunctionType(inputs, results):
            return FunctionType(tuple(map(_signless, inputs)), tuple(map(_signless, results)))
        case ShapedType():
            return replace(attribute, element=_signless(attribute.element))
        case Type() if isinstance(storage := storage_of(attribute), IntegerType):
            return IntegerType(storage.width)
        case Number(value, type_):
            return Number(value, _signless(type_))
        case Dense() if (type_ := _signless(attribute.type)) != attribute.type:
            return Dense.of(attribute.array.view(dtype_of(type_)), type_)
    return attribute


def _shapes(function: Function, inputs: Sequence[Array]) -> dict[Value, tuple[int, ...]]:
    """The shape of each value that a run computes."""
    shapes = {argument: array.shape for argument, array in zip(function.op.body.arguments, inputs)}

    def observer(op: Operation, kernel: Kernel) -> Kernel:
        def run(*operands: Any) -> Any:
            outcome = kernel(*operands)
            for result, array in zip(op.results, [outcome] if len(op.results) == 1 else outcome or ()):
                if shapes.setdefault(result, np.shape(array)) != np.shape(array):
                    raise UnsupportedError("its shape changes within one run, so it cannot be made static")
            return outcome

        return run

    function.run(inputs, function.watched(observer))
    return shapes


def _make_static(entry: Operation, shapes: dict[Value, tuple[int, ...]]) -> None:
    for value, shape in shapes.items():
        if isinstance(value.type, TensorType):
            value.type = replace(value.type, shape=shape)
    blocks = [(op, block) for op in entry.walk() for region in op.regions for block in region]
    for owner, block in blocks:
        # A region of TOSA takes its operation's last operands.
        for argument, operand in zip(reversed(block.arguments), reversed(owner.operands)):
            argument.type = operand.type
    for op in entry.walk():
        if any(static_shape(result.type) is None for result in op.results):
            raise UnsupportedError("these inputs do not reach it, so its shape cannot be made static").at(op)
    results = tuple(value.type for value in entry.body.operations[-1].operands)
    entry.attributes["function_type"] = FunctionType(tuple(value.type for value in entry.body.arguments), results)


def _sizes_for(op: Operation) -> list[Operation]:
    """Gives the operation its result's sizes as a new constant."""
    positions = [n for n, use in op.spec.operands.items() if use is RESULT_SIZES] if op.spec else []
    if not positions or (sizes := static_shape(op.results[0].type)) is None:
        return []
    constant = _shape_constant(sizes)
    op.operands[positions[0]] = constant.results[0]
    return [constant]


def _equal_ranks(op: Operation) -> list[Operation]:
    """Reshapes the operands of lower rank, which older releases broadcast."""
    if not (isinstance(op.spec, Operator) and op.spec.broadcasts):
        return []
    shapes = [shape_of(value.type) for value, slot in zip(op.operands, op.spec.signature.operands) if not slot.constant]
    rank, added = max(len(shape or ()) for shape in shapes), []
    for n, shape in enumerate(shapes):
        if shape is None or len(shape) == rank:
            continue
        if shape.count(None) > 1:
            raise UnsupportedError("an operand of lower rank with several dynamic sizes cannot be reshaped").at(op)
        type_ = TensorType((1,) * (rank - len(shape)) + shape, element_of(op.operands[n].type))
        sizes = _shape_constant([-1 if size is None else size for size in type_.shape or ()])
        added += [sizes, Operation.build("tosa.reshape", [op.operands[n], *sizes.results], [type_])]
        op.operands[n] = added[-1].results[0]
    return added


def _shape_constant(sizes: Sequence[int]) -> Operation:
    values = Dense.of(np.array(sizes, np.int64), TensorType((len(sizes),), INDEX))
    return Operation.build("tosa.const_shape", [], [ShapeType(len(sizes))], {"values": values})
