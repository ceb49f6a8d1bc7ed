"""Operations that build vectors or move their elements about."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common.shaped import expect_same_element
from tosaref.dialects.vector import DIALECT, history, syntax
from tosaref.dialects.vector.rules import Sizes, expect_shape, expect_type, sizes_of, vector, vector_or_scalar
from tosaref.ir import (
    INDEX,
    MOVES,
    OPAQUE,
    Array,
    Attributes,
    Former,
    Operation,
    Value,
    dtype_of,
    element_of,
    integer_range,
)
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, expect, expect_counts, rearranged, shadowed
from tosaref.runtime.stacking import by_reshaping

POISON_INDEX = -1


def repeated(elements: Array, shape: Sizes) -> Array:
    """`elements` broadcast to `shape`. Filling a small array costs less than making a broadcast view."""
    if prod(shape) > 4096:
        return np.broadcast_to(elements, shape)
    result = np.empty(shape, elements.dtype)
    result[...] = elements
    return result


def _verify_broadcast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = op.operands[0], op.results[0]
    old, new = vector_or_scalar(source, "the source"), vector(result, "the result")
    expect_same_element(source.type, result.type)
    cannot = f"cannot broadcast {source.type} to {result.type}"
    expect(len(old) <= len(new), f"{cannot}: the source has rank {len(old)}, more than the result's {len(new)}")
    for axis, (size, wanted) in enumerate(zip(old, new[len(new) - len(old) :])):
        expect(size in (1, wanted), f"{cannot}: source dimension {axis} has size {size}, neither 1 nor {wanted}")


@DIALECT.operation(
    "vector.broadcast",
    effect=MOVES,
    verify=_verify_broadcast,
    syntax=syntax.CONVERSION,
    history=[Former("vector.splat", 21, syntax.RESULT_ONLY)],
)
def _broadcast(op: Operation, machine: Machine) -> Kernel:
    shape = sizes_of(op.results[0])
    return lambda source: rearranged(lambda x: repeated(x, shape), source)


class Transpose(Attributes):
    permutation: tuple[int, ...]


def _verify_transpose(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, order = op.operands[0], Transpose.of(op).permutation
    shape = vector(source, "the source")
    vector(op.results[0], "the result")
    expect(sorted(order) == list(range(len(shape))), f"{list(order)} does not permute the dimensions of {source.type}")
    expect_shape(op.results[0], [shape[axis] for axis in order], source, f"the result of permutation {list(order)}")


@DIALECT.operation(
    "vector.transpose",
    effect=MOVES,
    verify=_verify_transpose,
    syntax=syntax.TRANSPOSE,
    attributes=Transpose,
    history=[history.integer_list("permutation", "transp")],
)
def _transpose(op: Operation, machine: Machine) -> Kernel:
    order = Transpose.of(op).permutation
    return lambda source: rearranged(lambda x: x.transpose(order), source)


def _verify_shape_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = op.operands[0], op.results[0]
    old, new = prod(vector(source, "the source")), prod(vector(result, "the result"))
    expect_same_element(source.type, result.type)
    expect(old == new, f"{source.type} has {old} elements, but {result.type} has {new}")


@DIALECT.operation(
    "vector.shape_cast", stacked=by_reshaping, effect=MOVES, verify=_verify_shape_cast, syntax=syntax.CONVERSION
)
def _shape_cast(op: Operation, machine: Machine) -> Kernel:
    shape = sizes_of(op.results[0])
    return lambda source: rearranged(lambda x: x.reshape(shape), source)


def _verify_bitcast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = op.operands[0], op.results[0]
    old, new = vector(source, "the source"), vector(result, "the result")
    cannot = f"cannot cast {source.type} to {result.type}"
    expect(len(old) == len(new) and old[:-1] == new[:-1], f"{cannot}: only the last dimension may change")
    had, has = prod(old[-1:]) * bit_width(source.type), prod(new[-1:]) * bit_width(result.type)
    expect(had == has, f"{cannot}: a row of {had} bits would become one of {has}")


@DIALECT.operation("vector.bitcast", effect=OPAQUE, shows_bits=True, verify=_verify_bitcast, syntax=syntax.CONVERSION)
def _bitcast(op: Operation, machine: Machine) -> Kernel:
    """Little-endian: the first element has the lowest bits."""
    source, result = op.operands[0].type, op.results[0].type
    shape, dtype, old, new = sizes_of(op.results[0]), dtype_of(result), bit_width(source), bit_width(result)
    unit = np.gcd(old, new).item()
    unit_mask = np.uint64(2**unit - 1)
    old_places, new_places = (np.arange(0, width, unit, dtype=np.uint64) for width in (old, new))
    sign = np.uint64(2 ** (new - 1) if dtype.kind == "i" and integer_range(result)[0] else 0)
    machine.reserve((*shape, new // unit), np.dtype(np.uint64))

    def bitcast(value: Any) -> Any:
        flat = np.ravel(data_of(value))
        pieces = (flat.view(f"u{flat.itemsize}").astype(np.uint64)[:, None] >> old_places) & unit_mask
        words = np.bitwise_or.reduce(pieces.reshape(-1, new // unit) << new_places, axis=1)
        data = ((words ^ sign) - sign).astype(f"u{dtype.itemsize}").view(dtype).reshape(shape)
        if type(value) is not Shadowed:
            return data
        return shadowed(data, machine.regrouped(op, value.shadow, old, new).reshape(shape))

    return bitcast


class Shuffle(Attributes):
    mask: tuple[int, ...]


def _verify_shuffle(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    first, second = op.operands
    a, b, picks = vector(first, "an operand"), vector(second, "an operand"), Shuffle.of(op).mask
    expect_same_element(first.type, second.type)
    expect(len(a) == len(b) and a[1:] == b[1:], f"{first.type} and {second.type} may differ only in their first size")
    count = prod(a[:1]) + prod(b[:1])
    for pick in picks:
        expect(POISON_INDEX <= pick < count, f"the mask picks row {pick}, but the operands have {count} rows")
    vector(op.results[0], "the result")
    expect_shape(op.results[0], (len(picks), *a[1:]), first, f"the result of {len(picks)} picks")


@DIALECT.operation(
    "vector.shuffle",
    effect=MOVES,
    verify=_verify_shuffle,
    syntax=syntax.SHUFFLE,
    attributes=Shuffle,
    history=[history.integer_list("mask")],
)
def _shuffle(op: Operation, machine: Machine) -> Kernel:
    picks, row = np.array(Shuffle.of(op).mask), sizes_of(op.results[0])[1:]
    # The poison index, -1, picks this last row.
    last = poison(machine, op, "poison (a shuffle index of -1)", (1, *row))
    extra = (last,) if POISON_INDEX in picks else ()

    def shuffled(*parts: Array) -> Array:
        return np.concatenate([part.reshape(-1, *row) for part in parts])[picks]

    return lambda a, b: rearranged(shuffled, a, b, *extra)


def poison(machine: Machine, op: Operation, what: str, shape: Sizes) -> Shadowed:
    """A vector of `op`'s element type that is all poison."""
    zero = np.zeros((), dtype_of(op.results[0].type))
    return Shadowed(np.broadcast_to(zero, shape), np.broadcast_to(machine.cause(op, what), shape))


def _verify_interleave(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, 1)
    shape = vector(op.operands[0], "an operand")
    expect_type(op.operands[1], op.operands[0].type, "the second operand")
    expect_shape(op.results[0], (*shape[:-1], 2 * prod(shape[-1:])), op.operands[0], "the result")


@DIALECT.operation("vector.interleave", effect=MOVES, verify=_verify_interleave, syntax=syntax.CONVERSION)
def _interleave(op: Operation, machine: Machine) -> Kernel:
    shape = sizes_of(op.results[0])
    return lambda a, b: rearranged(lambda *pair: np.stack(pair, axis=-1).reshape(shape), a, b)


def _verify_deinterleave(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 2)
    source = op.operands[0]
    shape = vector(source, "the source")
    expect(shape and shape[-1] % 2 == 0, f"the last size of {source.type} must be even")
    for result in op.results:
        expect_shape(result, (*shape[:-1], shape[-1] // 2), source, "a result")


@DIALECT.operation("vector.deinterleave", effect=MOVES, verify=_verify_deinterleave, syntax=syntax.DEINTERLEAVE)
def _deinterleave(op: Operation, machine: Machine) -> Kernel:
    return lambda source: (rearranged(lambda x: x[..., ::2], source), rearranged(lambda x: x[..., 1::2], source))


def _verify_step(op: Operation, machine: Machine) -> None:
    expect_counts(op, 0, 1)
    result = op.results[0]
    element = element_of(result.type)
    counts = len(vector(result, "the result")) == 1 and (element == INDEX or bit_width(element) >= 8)
    expect(counts and dtype_of(element).kind in "iu", f"the result must be a row of indices, not {result.type}")


@DIALECT.operation("vector.step", effect=MOVES, verify=_verify_step, syntax=syntax.RESULT_ONLY)
def _step(op: Operation, machine: Machine) -> Kernel:
    steps = np.arange(sizes_of(op.results[0])[0]).astype(dtype_of(op.results[0].type))
    return lambda: steps


def _verify_from_elements(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    _expect_elements(op.results[0], op.operands)


def _verify_to_elements(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, None)
    _expect_elements(op.operands[0], op.results)


def _expect_elements(whole: Value, parts: Sequence[Value]) -> None:
    count = prod(vector(whole, "the whole"))
    expect(len(parts) == count, f"{whole.type} has {count} elements, not {len(parts)}")
    for part in parts:
        expect_type(part, element_of(whole.type), f"an element of {whole.type}")


@DIALECT.operation("vector.from_elements", effect=MOVES, verify=_verify_from_elements, syntax=syntax.RESULT_ONLY)
def _from_elements(op: Operation, machine: Machine) -> Kernel:
    shape = sizes_of(op.results[0])
    return lambda *elements: rearranged(lambda *xs: np.array(xs, xs[0].dtype).reshape(shape), *elements)


@DIALECT.operation("vector.to_elements", effect=MOVES, verify=_verify_to_elements, syntax=syntax.TO_ELEMENTS)
def _to_elements(op: Operation, machine: Machine) -> Kernel:
    def to_elements(source: Any) -> Any:
        elements = list(np.ravel(data_of(source)))
        if type(source) is Shadowed:
            elements = list(map(shadowed, elements, np.ravel(source.shadow)))
        return elements if len(elements) > 1 else elements[0]

    return to_elements
