"""Operations that make a new tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common import history as common_history
from tosaref.dialects.common import shaped
from tosaref.dialects.common.indexing import with_part
from tosaref.dialects.common.shaped import Mixed, own_type, ranked, shown
from tosaref.dialects.tensor import DIALECT, history, syntax
from tosaref.ir import (
    CONTROLS,
    INDEX,
    MOVES,
    Array,
    Attributes,
    Former,
    Operation,
    ShapedType,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    Value,
    dtype_of,
    static_shape,
    unequal,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged
from tosaref.runtime.stacking import set_by_set

DIALECT.terminator("tensor.yield", syntax=syntax.YIELD)


def _repeated(scalar: Any, shape: Sequence[int]) -> Any:
    return rearranged(lambda array: np.broadcast_to(array, shape), scalar)


def _stacked(scalars: Sequence[Any], dtype: np.dtype[Any], shape: Sequence[int]) -> Any:
    if not scalars:
        return np.empty(shape, dtype)
    return rearranged(lambda *items: np.stack(items).reshape(shape), *scalars)


def _expect_elements(values: Sequence[Value], type_: ShapedType) -> None:
    for value in values:
        expect(value.type == type_.element, f"{value.type} is not the element type of {type_}")


def _verify_empty(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    shaped.expect_dynamic_sizes(own_type(op, op.results[0]), op.operands)


DIALECT.operation(
    "tensor.empty",
    constant=True,
    effect=MOVES,
    syntax=syntax.EMPTY,
    history=[Former("linalg.init_tensor", 15, syntax.INIT_TENSOR), Upgrade(history.sizes_from_type)],
    verify=_verify_empty,
)(shaped.uninitialised)


def _verify_splat(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    result = own_type(op, op.results[0])
    _expect_elements(op.operands[:1], result)
    shaped.expect_dynamic_sizes(result, op.operands[1:])


@DIALECT.operation("tensor.splat", effect=MOVES, syntax=syntax.SPLAT, verify=_verify_splat)
def _splat(op: Operation, machine: Machine) -> Kernel:
    return lambda scalar, *sizes: _repeated(scalar, shaped.new_shape(op.results[0].type, sizes, machine))


def _verify_from_elements(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    result = own_type(op, op.results[0])
    shape = static_shape(result)
    expect(shape is not None and prod(shape) == len(op.operands), f"{len(op.operands)} elements cannot make {result}")
    _expect_elements(op.operands, result)


@DIALECT.operation("tensor.from_elements", effect=MOVES, syntax=syntax.FROM_ELEMENTS, verify=_verify_from_elements)
def _from_elements(op: Operation, machine: Machine) -> Kernel:
    type_ = op.results[0].type
    dtype, shape = dtype_of(type_), shaped.new_shape(type_, (), machine)
    return lambda *scalars: _stacked(scalars, dtype, shape)


class Concat(Attributes):
    dim: int


def _verify_concat(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1)
    result, axis = own_type(op, op.results[0]), Concat.of(op).dim
    rank = len(ranked(result))
    expect(0 <= axis < rank, f"{result} has no dimension {axis}")
    for value in op.operands:
        shaped.expect_same_element(own_type(op, value), result)
        expect(len(ranked(value.type)) == rank, f"the ranks of {value.type} and {result} differ")
    shapes: list[Any] = [ranked(value.type) for value in op.operands]
    for position, (total, *sizes) in enumerate(zip(ranked(result), *shapes)):
        if position == axis:
            fits = total is None or None in sizes or total == sum(sizes)
        else:
            fits = len({total, *sizes} - {None}) <= 1
        expect(fits, f"in dimension {position}, the operands' sizes {shown(sizes)} cannot make {result}")


@DIALECT.operation("tensor.concat", effect=MOVES, attributes=Concat, syntax=syntax.CONCAT, verify=_verify_concat)
def _concat(op: Operation, machine: Machine) -> Kernel:
    axis, type_ = Concat.of(op).dim, op.results[0].type

    def run(*parts: Any) -> Any:
        shapes = [list(part.shape) for part in parts]
        if len({(*shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
            wanted = [None if n == axis else size for n, size in enumerate(shapes[0])]
            error = UnpredictableError(f"the shapes {shapes} differ outside dimension {axis}")
            raise error.about(misfit for shape in shapes for misfit in unequal(shape, wanted))
        joined = [*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]]
        shaped.expect_size(joined, type_, machine)
        shaped.expect_shape(joined, type_)
        return rearranged(lambda *arrays: np.concatenate(arrays, axis), *parts)

    return run


def _verify_element_body(op: Operation, result: ShapedType) -> None:
    body, rank = op.body, len(ranked(result))
    expect(len(op.regions[0]) == 1, "its body must be one block")
    expect([value.type for value in body.arguments] == [INDEX] * rank, f"its body must take {rank} indices")
    ends = body.operations and body.operations[-1].name == "tensor.yield" and len(body.operations[-1].operands) == 1
    expect(ends, "its body must end in a tensor.yield of one element")
    _expect_elements(body.operations[-1].operands, result)


def _filler(op: Operation, machine: Machine) -> Callable[[Sequence[int], Any], Any]:
    """A function from a shape to the tensor that `op`'s body defines.

    Its second argument is the NumPy index of a hole, or None. The body is not run there, where it may be undefined.
    """
    body, dtype = machine.region(op.regions[0]), dtype_of(op.results[0].type)
    inner = list(op.walk())[1:]
    lanewise = all(
        machine.registry[nested.name].lanewise and not any(isinstance(v.type, ShapedType) for v in nested.results)
        for nested in inner
    )
    uniform = lanewise and set(op.body.arguments).isdisjoint(value for nested in inner for value in nested.operands)

    def at_each(points: Array) -> Any:
        if lanewise:
            return body(*points.T)[0]
        machine.budget.spend(len(points) * len(inner))
        return _stacked([body(*point)[0] for point in points], dtype, [len(points)])

    def fill(shape: Sequence[int], hole: Any) -> Any:
        blank = np.broadcast_to(np.zeros((), dtype), shape)
        if blank.size == (0 if hole is None else blank[hole].size):
            return blank
        if uniform:
            return _repeated(body(*np.zeros(len(shape), np.int64))[0], shape)
        wanted = np.ones(shape, bool)
        if hole is not None:
            wanted[hole] = False
        return with_part(blank, wanted, at_each(np.argwhere(wanted)))

    return fill


def _verify_generate(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1, 1)
    result = own_type(op, op.results[0])
    shaped.expect_dynamic_sizes(result, op.operands)
    _verify_element_body(op, result)


@DIALECT.operation("tensor.generate", effect=CONTROLS, syntax=syntax.GENERATE, verify=_verify_generate)
def _generate(op: Operation, machine: Machine) -> Kernel:
    fill = _filler(op, machine)
    return lambda *sizes: fill(shaped.new_shape(op.results[0].type, sizes, machine), None)


class Pad(Attributes):
    static_low: tuple[int, ...]
    static_high: tuple[int, ...]
    without_effect = ("nofold", "packing")


def padding_of(op: Operation) -> tuple[Mixed, Mixed]:
    source, low, high = op.segments(3)
    expect(len(source) == 1, "needs one source")
    return shaped.mixed(op, "static_low", low), shaped.mixed(op, "static_high", high)


def _verify_pad(op: Operation, machine: Machine) -> None:
    shaped.expect_operands(op, 1, 1, 1)
    source, result = own_type(op, op.operands[0]), own_type(op, op.results[0])
    shaped.expect_same_element(source, result)
    low, high = padding_of(op)
    padding = f"low{shown(low)} high{shown(high)}"
    expect(len(low) == len(high) == len(ranked(source)), f"{padding} does not have the rank of {source}")
    columns: list[Any] = list(zip(low, ranked(source), high))
    padded = tuple(None if None in column else sum(column) for column in columns)
    # A size that follows from the source and the padding must be static in the result.
    fits = len(padded) == len(ranked(result)) and all(n in (None, size) for n, size in zip(padded, ranked(result)))
    expect(fits, f"{source} with {padding} has shape {shown(padded)}, unlike {result}")
    _verify_element_body(op, result)


@DIALECT.operation(
    "tensor.pad",
    stacked=set_by_set,
    effect=CONTROLS,
    attributes=Pad,
    syntax=syntax.PAD,
    history=[Former("linalg.pad_tensor", 13), *common_history.MIXED_LISTS, Upgrade(history.pad)],
    verify=_verify_pad,
)
def _pad(op: Operation, machine: Machine) -> Kernel:
    padding, fill, type_ = padding_of(op), _filler(op, machine), op.results[0].type

    def run(source: Any, *operands: Any) -> Any:
        rest = iter(operands)
        low, high = (shaped.resolved(side, rest, machine) for side in padding)
        if min(low + high, default=0) < 0:
            raise UnsupportedError(f"MLIR does not say what the negative padding in low{low} high{high} means")
        shape = [sum(column) for column in zip(low, source.shape, high)]
        shaped.expect_size(shape, type_, machine)
        shaped.expect_shape(shape, type_)
        inside = (*(slice(start, start + size) for start, size in zip(low, source.shape)), ...)
        return with_part(fill(shape, inside), inside, source)

    return run
