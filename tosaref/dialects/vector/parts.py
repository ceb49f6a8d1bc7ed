"""Extracting and inserting parts of a vector: by position, or as a strided slice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tosaref.dialects.common.indexing import expect_indices, part_of, with_part
from tosaref.dialects.common.shaped import expect_operands, expect_same_element
from tosaref.dialects.vector import DIALECT, history, syntax
from tosaref.dialects.vector.rules import (
    Sizes,
    expect_shape,
    expect_type,
    sizes_of,
    vector,
    vector_or_scalar,
    whole_lanes,
)
from tosaref.dialects.vector.shapes import POISON_INDEX, poison
from tosaref.ir import (
    DYNAMIC,
    MOVES,
    Attributes,
    Former,
    Number,
    Operation,
    Upgrade,
    Value,
)
from tosaref.ir.scaling import is_scalable
from tosaref.ir.spec import Scaling
from tosaref.runtime import Kernel, Machine, Shadowed, expect, expect_counts


class Position(Attributes):
    static_position: tuple[int, ...]


class Placement(Attributes):
    offsets: tuple[int, ...]
    strides: tuple[int, ...]


class StridedSlice(Placement):
    sizes: tuple[int, ...]


_POSITION = history.integer_list("static_position", "position")


def _verify_position(op: Operation, whole: Value, part: Value, dynamic: Sequence[Value]) -> None:
    shape, position = vector(whole, "the whole"), Position.of(op).static_position
    expect(len(position) <= len(shape), f"a position of {len(position)} indices is too long for {whole.type}")
    count = position.count(DYNAMIC)
    expect(count == len(dynamic), f"the position has {count} dynamic indices, but {len(dynamic)} are given")
    expect_indices(dynamic)
    for axis, (index, size) in enumerate(zip(position, shape)):
        inside = index == DYNAMIC or POISON_INDEX <= index < size
        expect(inside, f"index {index} is outside dimension {axis} of {whole.type}")
    rest = shape[len(position) :]
    # Up to release 21, a vector of one element may stand for the scalar.
    lone = not rest and vector_or_scalar(part, "the part") == (1,)
    expect_shape(part, (1,) if lone else rest, whole, f"the part at {len(position)} indices")


def _locator(op: Operation, machine: Machine, shape: Sizes) -> Callable[[Sequence[Any]], Sizes | Shadowed]:
    """From the dynamic indices to the position; or to the result, which is poison for a position out of bounds."""
    static = Position.of(op).static_position
    outside = poison(machine, op, f"poison (a position outside the shape {list(shape)})", sizes_of(op.results[0]))
    if DYNAMIC not in static:
        fixed = outside if POISON_INDEX in static else static
        return lambda dynamic: fixed

    def locate(dynamic: Sequence[Any]) -> Sizes | Shadowed:
        rest = iter(dynamic)
        position = tuple(int(machine.defined(next(rest), "the position")) if i == DYNAMIC else i for i in static)
        return position if all(0 <= index < size for index, size in zip(position, shape)) else outside

    return locate


def _verify_extract(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, 1)
    _verify_position(op, op.operands[0], op.results[0], op.operands[1:])


@DIALECT.operation(
    "vector.extract",
    effect=MOVES,
    verify=_verify_extract,
    syntax=syntax.EXTRACT,
    attributes=Position,
    history=[Former("vector.extractelement", 21), _POSITION, Upgrade(partial(history.element_form, leading=1))],
)
def _extract(op: Operation, machine: Machine) -> Kernel:
    shape = sizes_of(op.operands[0])
    locate = _locator(op, machine, shape)
    new_axes = (None,) * (len(sizes_of(op.results[0])) + len(Position.of(op).static_position) - len(shape))

    def extract(source: Any, *dynamic: Any) -> Any:
        position = locate(dynamic)
        return position if isinstance(position, Shadowed) else part_of(source, position + new_axes)

    return extract


def _verify_insert(op: Operation, machine: Machine) -> None:
    expect_operands(op, 2, 1)
    _verify_position(op, op.operands[1], op.operands[0], op.operands[2:])
    expect_type(op.results[0], op.operands[1].type, "the result")


@DIALECT.operation(
    "vector.insert",
    effect=MOVES,
    verify=_verify_insert,
    syntax=syntax.INSERT,
    attributes=Position,
    history=[
        Former("vector.insertelement", 21, syntax.INSERT_ELEMENT),
        _POSITION,
        Upgrade(partial(history.element_form, leading=2)),
    ],
)
def _insert(op: Operation, machine: Machine) -> Kernel:
    locate = _locator(op, machine, sizes_of(op.operands[1]))

    def insert(part: Any, whole: Any, *dynamic: Any) -> Any:
        position = locate(dynamic)
        return position if isinstance(position, Shadowed) else with_part(whole, (*position, ...), part)

    return insert


def _expect_slice(op: Operation, whole: Value, offsets: Sizes, sizes: Sizes) -> None:
    strides = Placement.of(op).strides
    expect(set(strides) <= {1}, f"the strides must be 1, not {list(strides)}")
    for axis, (offset, size, limit) in enumerate(zip(offsets, sizes, sizes_of(whole))):
        expect(
            offset >= 0 and size > 0 and offset + size <= limit,
            f"a slice of size {size} at offset {offset} does not fit dimension {axis} of {whole.type}",
        )


def _scale_slice(op: Operation, vscale: int) -> None:
    if op.operands and is_scalable(type_ := op.operands[0].type):
        op.attributes["sizes"] = tuple(map(Number, whole_lanes(StridedSlice.of(op).sizes, type_, vscale)))


def _verify_extract_slice(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source = op.operands[0]
    shape, offsets, sizes = vector(source, "the source"), Placement.of(op).offsets, StridedSlice.of(op).sizes
    expect(
        len(offsets) == len(sizes) == len(Placement.of(op).strides) <= len(shape),
        f"offsets, sizes and strides must have one length, at most the rank of {source.type}",
    )
    _expect_slice(op, source, offsets, sizes)
    vector(op.results[0], "the result")
    expect_shape(op.results[0], sizes + shape[len(sizes) :], source, f"the slice of sizes {list(sizes)}")


@DIALECT.operation(
    "vector.extract_strided_slice",
    effect=MOVES,
    verify=_verify_extract_slice,
    syntax=syntax.CONVERSION,
    attributes=StridedSlice,
    history=[Scaling(_scale_slice)],
)
def _extract_slice(op: Operation, machine: Machine) -> Kernel:
    index = tuple(
        slice(offset, offset + size) for offset, size in zip(Placement.of(op).offsets, StridedSlice.of(op).sizes)
    )
    return lambda source: part_of(source, index)


def _inserted_sizes(op: Operation) -> Sizes:
    part, whole = map(sizes_of, op.operands)
    return (1,) * (len(whole) - len(part)) + part


def _verify_insert_slice(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    part, whole = op.operands
    small, large, offsets = vector(part, "the source"), vector(whole, "the destination"), Placement.of(op).offsets
    expect_same_element(part.type, whole.type)
    expect(len(small) <= len(large), f"{part.type} has a higher rank than {whole.type}")
    expect(len(offsets) == len(large), f"{whole.type} needs {len(large)} offsets, not {len(offsets)}")
    expect(len(Placement.of(op).strides) == len(small), f"{part.type} needs {len(small)} strides")
    _expect_slice(op, whole, offsets, _inserted_sizes(op))
    expect_type(op.results[0], whole.type, "the result")


@DIALECT.operation(
    "vector.insert_strided_slice",
    effect=MOVES,
    verify=_verify_insert_slice,
    syntax=syntax.CONVERSION,
    attributes=Placement,
)
def _insert_slice(op: Operation, machine: Machine) -> Kernel:
    index = tuple(slice(offset, offset + size) for offset, size in zip(Placement.of(op).offsets, _inserted_sizes(op)))
    return lambda part, whole: with_part(whole, index, part)
