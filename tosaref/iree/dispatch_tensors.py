"""The tensors that a dispatch is bound to, which are held as buffers, and its workload."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tosaref.iree import DIALECT
from tosaref.iree.shapes import expect_shape, expect_sizes, read_sized
from tosaref.plugin import (
    INDEX,
    MOVES,
    Attributes,
    IllegalError,
    Kernel,
    Machine,
    MemRef,
    MemRefType,
    Number,
    Operation,
    Parser,
    Slice,
    Sliced,
    Syntax,
    TensorType,
    Type,
    UnpredictableError,
    Value,
    element_of,
    expect,
    expect_counts,
    expect_types,
    mixed_list,
    rearranged,
    set_segments,
    shape_of,
)

_TYPE = "!iree_tensor_ext.dispatch.tensor"
_ACCESSES = ("readonly", "readwrite", "writeonly")


@dataclass(frozen=True)
class DispatchTensorType(MemRefType):
    """Its value is a `MemRef`. `bound` is the type between the brackets."""

    access: str = "readwrite"
    bound: Type = INDEX

    def __str__(self) -> str:
        return f"{_TYPE}<{self.access}:{self.bound}>"


def _read_type(p: Parser) -> Type:
    p.expect("<")
    access = next(filter(p.accept, _ACCESSES), None) or p.fail(f"expected one of {', '.join(_ACCESSES)}")
    p.expect(":")
    bound = p.type()
    p.expect(">")
    return DispatchTensorType(shape_of(bound), element_of(bound), access=access, bound=bound)


DIALECT.types[_TYPE] = _read_type


def _read_window(p: Parser, op: Operation) -> list[list[Value]]:
    groups = []
    for name in ("offsets", "sizes", "strides"):
        p.expect(",", name, "=")
        groups.append(mixed_list(p, op, f"static_{name}"))
    p.attribute_dict(op.attributes)
    p.expect(":")
    return groups


def _read_load(p: Parser, op: Operation) -> Sequence[Type]:
    source = p.operand()
    window = _read_window(p, op)
    set_segments(op, [source], read_sized(p, op, source)[1], *window)
    p.expect("->")
    return [p.type()]


def _read_store(p: Parser, op: Operation) -> Sequence[Type]:
    value = p.operand()
    p.expect(",")
    target = p.operand()
    window = _read_window(p, op)
    p.declare(op, [value], [p.type()])
    p.expect("->")
    set_segments(op, [value], [target], read_sized(p, op, target)[1], *window)
    return ()


class _Access:
    """A load or store. `leading` counts the operands up to and with the dispatch tensor."""

    def __init__(self, op: Operation, leading: int, part: Type) -> None:
        *firsts, sizes, offsets, lengths, strides = op.segments(leading + 4)
        expect(all(len(group) == 1 for group in firsts), f"needs {leading} operands before its sizes")
        whole = op.operands[leading - 1].type
        if not isinstance(whole, DispatchTensorType) or not isinstance(part, TensorType):
            raise IllegalError(f"needs a dispatch tensor and a tensor, not {whole} and {part}")
        expect_sizes(sizes, whole)
        bare = replace(op, attributes=dict(op.attributes))
        set_segments(bare, offsets, lengths, strides)
        self.whole, self.count, self.slice = whole, len(sizes), Slice.of(bare, 0)
        if not any(self.slice):  # With empty lists it takes the whole.
            rank = len(whole.shape or ())
            self.slice = Slice((0,) * rank, whole.shape or (), (1,) * rank)
            self.reused = self.count
        else:
            self.reused = 0
        # IREE leaves a size dynamic in the tensor's type after it has become a constant, and the reverse.
        same_rank = len(part.shape or ()) == len(self.slice.sizes)
        fitted = replace(part, shape=tuple(self.slice.sizes)) if same_rank else part
        self.kept = self.slice.kept_axes(whole, fitted)

    def place(self, buffer: MemRef, operands: Sequence[Any], machine: Machine) -> tuple[Any, list[int], list[int]]:
        """The NumPy index, the sizes of the window, and the shape of the tensor."""
        expect_shape(buffer, self.whole, operands[: self.count], machine)
        window = self.slice.window(operands[self.count - self.reused :], machine)
        window.expect_within(buffer.shape)
        index = tuple(map(slice, window.sizes)) if 0 in window.sizes else window.selection()
        return index, window.sizes, [window.sizes[axis] for axis in self.kept]


def _verify_load(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    _Access(op, 1, op.results[0].type)


@DIALECT.operation(
    "iree_tensor_ext.dispatch.tensor.load",
    effect=MOVES,
    attributes=Sliced,
    syntax=Syntax(_read_load),
    verify=_verify_load,
)
def _load(op: Operation, machine: Machine) -> Kernel:
    type_ = op.results[0].type
    access = _Access(op, 1, type_)

    def run(source: MemRef, *operands: Any) -> Any:
        index, _, shape = access.place(source, operands, machine)
        if any(size not in (None, found) for size, found in zip(shape_of(type_) or (), shape)):
            raise UnpredictableError(f"a slice of shape {shape} is no {type_}")
        return rearranged(lambda array: array.reshape(shape), source.read(index))

    return run


def _verify_store(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 0)
    expect(op.operands, "needs a value to store")
    whole = _Access(op, 2, op.operands[0].type).whole
    expect(whole.access != "readonly", f"cannot store to {whole}")


@DIALECT.operation(
    "iree_tensor_ext.dispatch.tensor.store",
    effect=MOVES,
    attributes=Sliced,
    syntax=Syntax(_read_store),
    verify=_verify_store,
)
def _store(op: Operation, machine: Machine) -> Kernel:
    access = _Access(op, 2, op.operands[0].type)

    def run(value: Any, target: MemRef, *operands: Any) -> None:
        index, sizes, shape = access.place(target, operands, machine)
        if list(value.shape) != shape:
            raise UnpredictableError(f"a value of shape {list(value.shape)} does not fill the sizes {sizes}")
        target.write(rearranged(lambda array: array.reshape(sizes), value), index)

    return run


class Ordinal(Attributes):
    ordinal: int


def _read_ordinal(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    op.operands = [p.operand()]
    p.expect(",")
    op.attributes["ordinal"] = Number(p.integer(), INDEX)
    p.expect(":")
    return [read_sized(p, op, *op.operands)[0]]


def _verify_ordinal(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    expect_types([*op.operands, *op.results], [INDEX, INDEX], "its operand and result")


@DIALECT.operation(
    "iree_tensor_ext.dispatch.workload.ordinal",
    effect=MOVES,
    attributes=Ordinal,
    syntax=Syntax(_read_ordinal),
    verify=_verify_ordinal,
)
def _ordinal(op: Operation, machine: Machine) -> Kernel:
    return lambda value: value


def _read_count(p: Parser, op: Operation) -> Sequence[Type]:
    op.operands = p.listed(p.operand) if p.peek("(") else p.operands()
    p.attribute_dict(op.attributes)
    return p.result_types() or [INDEX] * 3


def _read_modifier(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    for keyword in ("workgroups", "workload"):
        p.expect(keyword)
        op.operands += p.listed(p.operand)
    return [INDEX] * 3


def _verify_count(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    expect(all(value.type == INDEX for value in (*op.operands, *op.results)), "takes and gives only indices")


@DIALECT.operation(
    "iree_tensor_ext.dispatch.workgroup_count_from_slice",
    effect=MOVES,
    syntax=Syntax(_read_count),
    verify=_verify_count,
)
@DIALECT.operation(
    "iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier",
    effect=MOVES,
    syntax=Syntax(_read_modifier),
    verify=_verify_count,
)
def _count(op: Operation, machine: Machine) -> Kernel:
    """These stand in for the count until the work is distributed. Until then, one workgroup does all of it."""
    ones = [np.int64(1)] * len(op.results)
    return lambda *workload: ones[0] if len(ones) == 1 else ones
