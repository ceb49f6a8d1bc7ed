"""The operations on whole tensors, in the flow, iree_tensor_ext and iree_encoding dialects."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.iree import tensor_syntax as syntax
from tosaref.iree.shapes import dynamic_count, expect_shape, expect_sizes, sized
from tosaref.plugin import (
    INDEX,
    MOVES,
    OPAQUE,
    Attributes,
    Kernel,
    Machine,
    MemRef,
    Operation,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    Value,
    Window,
    bit_width,
    data_of,
    dtype_of,
    element_of,
    expect,
    expect_counts,
    expect_types,
    rearranged,
    shape_of,
    shapes_agree,
)

DIALECT.synonym("flow.tensor.empty", "tensor.empty", syntax=syntax.NEW)
DIALECT.synonym("flow.tensor.alloca", "tensor.empty", syntax=syntax.NEW)
DIALECT.synonym("flow.tensor.splat", "tensor.splat", syntax=syntax.NEW)


class Placed(Attributes):
    without_effect = ("target",)


def _ends(op: Operation) -> tuple[Type, Type]:
    """The types of the first operand and of the result."""
    expect_counts(op, None, 1)
    expect(op.operands, "needs a source")
    return op.operands[0].type, op.results[0].type


def _expect_same_element(source: Type, result: Type) -> None:
    expect(element_of(source) == element_of(result), f"{source} and {result} must have the same elements")


def _verify_alike(op: Operation, machine: Machine) -> None:
    source, result = _ends(op)
    _expect_same_element(source, result)
    expect(shapes_agree(shape_of(source), shape_of(result)), f"the shapes of {source} and {result} differ")


def _verify_same(op: Operation, machine: Machine) -> None:
    _verify_alike(op, machine)
    expect_sizes(op.operands[1:], op.operands[0].type)


@DIALECT.operation(
    "flow.dispatch.tie_shape",
    *(f"flow.tensor.{name}" for name in ("tie_shape", "clone", "barrier", "transfer")),
    *(f"iree_tensor_ext.compute_barrier.{name}" for name in ("start", "end")),
    effect=MOVES,
    attributes=Placed,
    syntax=syntax.SAME,
    verify=_verify_same,
)
def _same(op: Operation, machine: Machine) -> Kernel:
    def run(source: Any, *sizes: Any) -> Any:
        expect_shape(source, op.operands[0].type, sizes, machine)
        return source

    return run


@DIALECT.operation(
    "iree_encoding.set_encoding",
    "iree_encoding.unset_encoding",
    effect=MOVES,
    syntax=syntax.ENCODING,
    verify=_verify_alike,
)
@DIALECT.operation("flow.tensor.encode", effect=MOVES, syntax=syntax.RESHAPE, verify=_verify_alike)
def _encode(op: Operation, machine: Machine) -> Kernel:
    """An encoding says how a tensor will be laid out, and leaves its elements where they are."""
    return lambda source, *sizes: source


def _verify_sizes(op: Operation, machine: Machine) -> None:
    for sizes, type_ in zip(op.segments(3)[1:], _ends(op)):
        expect(isinstance(type_, TensorType), f"{type_} is not a tensor")
        expect_sizes(sizes, type_)


def _verify_reshape(op: Operation, machine: Machine) -> None:
    _verify_sizes(op, machine)
    _expect_same_element(*_ends(op))


def _new_shape(op: Operation, source: Any, sizes: Sequence[Any], machine: Machine) -> tuple[int, ...]:
    old, new = _ends(op)
    expect_shape(source, old, sizes, machine)
    shape = sized(new, sizes[dynamic_count(old) :], machine)
    if prod(shape) * bit_width(new) != prod(source.shape) * bit_width(old):
        raise UnpredictableError(f"a tensor of shape {list(source.shape)} does not fill the shape {list(shape)}")
    return shape


@DIALECT.operation("flow.tensor.reshape", effect=MOVES, syntax=syntax.RESHAPE, verify=_verify_reshape)
def _reshape(op: Operation, machine: Machine) -> Kernel:
    def run(source: Any, *sizes: Any) -> Any:
        shape = _new_shape(op, source, sizes, machine)
        return rearranged(lambda array: array.reshape(shape), source)

    return run


def _verify_bitcast(op: Operation, machine: Machine) -> None:
    _verify_sizes(op, machine)
    for type_ in _ends(op):
        if bit_width(type_) != 8 * dtype_of(type_).itemsize or element_of(type_) == INDEX:
            raise UnsupportedError(f"how IREE packs {element_of(type_)} depends on its flags")


@DIALECT.operation(
    "flow.tensor.bitcast",
    "iree_tensor_ext.bitcast",
    effect=OPAQUE,
    shows_bits=True,
    syntax=syntax.RESHAPE,
    verify=_verify_bitcast,
)
def _bitcast(op: Operation, machine: Machine) -> Kernel:
    old, new = (TensorType(None, element_of(type_)) for type_ in _ends(op))
    each = machine.borrow(op, "tensor.bitcast", [old], new) if bit_width(old) == bit_width(new) else None

    def run(source: Any, *sizes: Any) -> Any:
        shape = _new_shape(op, source, sizes, machine)
        if not each and data_of(source) is not source:
            raise UnsupportedError("tosaref cannot regroup the bytes of elements that are not known exactly")
        cast = each(source) if each else np.ravel(source).view(dtype_of(new))
        return rearranged(lambda array: array.reshape(shape), cast)

    return run


def _expect_place(tensor: Type, sizes: Sequence[Value], *lists: Sequence[Value]) -> None:
    expect(isinstance(tensor, TensorType), f"{tensor} is not a tensor")
    expect_sizes(sizes, tensor)
    for indices in lists:
        expect_types(indices, [INDEX] * len(shape_of(tensor) or ()), "its indices")


def _verify_load(op: Operation, machine: Machine) -> None:
    source, result = _ends(op)
    _expect_place(source, *op.segments(3)[1:])
    expect(result == element_of(source), f"{source} holds no {result}")


@DIALECT.operation("flow.tensor.load", effect=MOVES, syntax=syntax.LOAD, verify=_verify_load)
def _load(op: Operation, machine: Machine) -> Kernel:
    type_, result = _ends(op)
    extract, count = machine.borrow(op, "tensor.extract", [type_], result), dynamic_count(type_)
    return lambda source, *rest: extract(source, *rest[count:])


def _verify_store(op: Operation, machine: Machine) -> None:
    result = _ends(op)[1]
    expect_types(op.operands[:2], [element_of(result), result], "its value and target")
    _expect_place(result, *op.segments(4)[2:])


@DIALECT.operation("flow.tensor.store", effect=MOVES, syntax=syntax.STORE, verify=_verify_store)
def _store(op: Operation, machine: Machine) -> Kernel:
    element, type_ = _ends(op)
    insert, count = machine.borrow(op, "tensor.insert", [element, type_], type_), dynamic_count(type_)
    return lambda value, target, *rest: insert(value, target, *rest[count:])


def _index(starts: Sequence[Any], lengths: Sequence[Any], shape: Sequence[int], machine: Machine) -> tuple[Any, ...]:
    """IREE copies one range of bytes, from the first element on. So it defines only a window that is such a range."""
    offsets, sizes = ([int(machine.defined(n, "an index")) for n in items] for items in (starts, lengths))
    Window(offsets, sizes, [1] * len(shape)).expect_within(shape)
    outermost = next((axis for axis, size in enumerate(sizes) if size != 1), len(sizes))
    if 0 not in sizes and sizes[outermost + 1 :] != list(shape[outermost + 1 :]):
        raise UnpredictableError(f"the sizes {sizes} are no contiguous part of the shape {list(shape)}")
    return (*(slice(offset, offset + size) for offset, size in zip(offsets, sizes)), ...)


def _verify_slice(op: Operation, machine: Machine) -> None:
    source, result = _ends(op)
    _expect_same_element(source, result)
    _expect_place(source, *op.segments(5)[1:4])
    expect_sizes(op.segments(5)[4], result)


@DIALECT.operation("flow.tensor.slice", effect=MOVES, syntax=syntax.SLICE, verify=_verify_slice)
def _slice(op: Operation, machine: Machine) -> Kernel:
    old, new = _ends(op)

    def run(source: Any, *operands: Any) -> Any:
        expect_shape(source, old, operands, machine)
        rest, rank = operands[dynamic_count(old) :], len(source.shape)
        index = _index(rest[:rank], rest[rank : 2 * rank], source.shape, machine)
        part = rearranged(lambda array: array[index], source)
        expect_shape(part, new, rest[2 * rank :], machine)
        return part

    return run


def _verify_update(op: Operation, machine: Machine) -> None:
    _verify_alike(op, machine)
    _, sizes, starts, updates, update_sizes = op.segments(5)
    expect(len(updates) == 1, "needs one update")
    _expect_same_element(updates[0].type, op.results[0].type)
    _expect_place(op.results[0].type, sizes, starts)
    _expect_place(updates[0].type, update_sizes, starts)


@DIALECT.operation("flow.tensor.update", effect=MOVES, syntax=syntax.UPDATE, verify=_verify_update)
def _update(op: Operation, machine: Machine) -> Kernel:
    type_, update_type = op.results[0].type, op.segments(5)[3][0].type

    def run(target: Any, *operands: Any) -> Any:
        expect_shape(target, type_, operands, machine)
        rest, rank = operands[dynamic_count(type_) :], len(target.shape)
        expect_shape(rest[rank], update_type, rest[rank + 1 :], machine)
        result = MemRef.holding(target)
        result.write(rest[rank], _index(rest[:rank], rest[rank].shape, target.shape, machine))
        return result.read()

    return run
