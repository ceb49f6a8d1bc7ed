"""Transfers, which move a permuted box of a tensor or memref to or from a vector."""

from __future__ import annotations

from typing import Any

from tosaref.dialects.vector import DIALECT, history, syntax
from tosaref.dialects.vector.masks import active_lanes, maskable
from tosaref.dialects.vector.rules import Sizes, expect_base, expect_mask, expect_type, expect_updated, sizes_of, vector
from tosaref.dialects.vector.shapes import repeated
from tosaref.dialects.vector.stacking import whole_read, whole_write
from tosaref.dialects.vector.windows import Window, starts_of
from tosaref.ir import (
    DESTINATION,
    MOVES,
    SOURCE,
    AffineMap,
    Array,
    Attributes,
    Dim,
    Operation,
    UnsupportedError,
    Value,
    VectorType,
    element_of,
    static_shape,
)
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged


class Transfer(Attributes):
    permutation_map: AffineMap
    in_bounds: tuple[bool, ...]


def _transferred(op: Operation) -> Value:
    """A write has its vector first, where a read has its base."""
    return op.operands[0] if isinstance(op.operands[0].type, VectorType) else op.results[0]


def _inner(op: Operation) -> Sizes:
    """The shape of the base's elements. A memref of vectors is held with their dimensions after its own."""
    element = element_of(op.operands[isinstance(op.operands[0].type, VectorType)].type)
    return static_shape(element) or ()


def _dims(op: Operation) -> dict[int, int]:
    """For each axis of the vector that is not broadcast, the dimension of the base along which it runs."""
    layout = Transfer.of(op).permutation_map
    own = {axis: e.position for axis, e in enumerate(layout.results) if isinstance(e, Dim)}
    return own | {len(layout.results) + n: layout.dims + n for n in range(len(_inner(op)))}


def _window(op: Operation) -> Window:
    shape, dims = sizes_of(_transferred(op)), _dims(op)
    lenient = [dims[axis] for axis, inside in enumerate(Transfer.of(op).in_bounds) if axis in dims and not inside]
    rank = Transfer.of(op).permutation_map.dims + len(_inner(op))
    return Window(rank, {dim: shape[axis] for axis, dim in dims.items()}, lenient)


def _lanes(op: Operation) -> Sizes:
    """A mask follows the base: it applies before a read permutes or broadcasts, and after a write permutes."""
    return _window(op).shape


def _verify_transfer(op: Operation, base: Value, indices: list[Value], masks: list[Value]) -> None:
    rank, moved = expect_base(base, indices), _transferred(op)
    shape, layout, in_bounds = (
        vector(moved, "what is transferred"),
        Transfer.of(op).permutation_map,
        Transfer.of(op).in_bounds,
    )
    expect(not layout.symbols, "'permutation_map' must be a map without symbols")
    expect(layout.dims == rank, f"{layout} has {layout.dims} dimensions, but {base.type} has rank {rank}")
    if isinstance(element := element_of(base.type), VectorType):
        expect(not masks, f"a transfer on {base.type} takes no mask")
        outer = len(shape) - len(_inner(op))
        if VectorType(shape[outer:], element_of(moved.type)) != element:
            raise UnsupportedError(f"a transfer between {base.type} and {moved.type} reinterprets the elements")
        shape = shape[:outer]
    count = len(layout.results)
    expect(count == len(shape), f"{layout} has {count} results, but {moved.type} has rank {len(shape)}")
    dims = _dims(op)
    expect(
        all(isinstance(e, Dim) or e == 0 for e in layout.results), f"each result of {layout} must be a dimension or 0"
    )
    expect(len(set(dims.values())) == len(dims), f"{layout} uses a dimension more than once")
    expect(len(in_bounds) == len(shape), f"'in_bounds' needs one boolean for each dimension of {moved.type}")
    expect(len(masks) <= 1, f"takes at most one mask, not {len(masks)}")
    for mask in masks:
        expect_mask(mask, _lanes(op))
    if element_of(element) != element_of(moved.type):
        whole = (shape[-1] if shape else 1) * bit_width(moved.type) % bit_width(base.type) == 0
        expect(whole, f"a row of {moved.type} is not a whole number of elements of {base.type}")
        raise UnsupportedError(f"a transfer between {base.type} and {moved.type} reinterprets the elements")


def _verify_read(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, 1)
    bases, indices, paddings, masks = op.segments(4)
    expect(len(bases) == len(paddings) == 1, "needs one base and one padding value")
    expect_type(paddings[0], element_of(bases[0].type), f"the padding of {bases[0].type}")
    _verify_transfer(op, bases[0], indices, masks)


def _arranger(op: Operation) -> Kernel | None:
    """From the lanes of a read's window to its vector, if they differ."""
    shape, dims = sizes_of(op.results[0]), _dims(op)
    order = [sorted(dims.values()).index(dim) for dim in dims.values()]
    if len(dims) == len(shape):
        return None if order == sorted(order) else lambda lanes: lanes.transpose(order)
    unstretched = [size if axis in dims else 1 for axis, size in enumerate(shape)]
    return lambda lanes: repeated(lanes.transpose(order).reshape(unstretched), shape)


def _spread(op: Operation, mask: Array) -> Array:
    arrange = _arranger(op)
    return arrange(mask) if arrange else mask


@DIALECT.operation(
    "vector.transfer_read",
    stacked=whole_read,
    effect=MOVES,
    verify=_verify_read,
    syntax=syntax.TRANSFER_READ,
    attributes=Transfer,
    operands={0: SOURCE},
    vector_elements=True,
    history=[history.TRANSFER],
)
@maskable(_lanes, _spread)
def _transfer_read(op: Operation, machine: Machine) -> Kernel:
    window, arrange, rank = _window(op), _arranger(op), Transfer.of(op).permutation_map.dims
    has_mask, origin = bool(op.segments(4)[3]), [0] * len(_inner(op))

    def read(mask: Array | None, base: Any, *rest: Any) -> Any:
        if has_mask:
            mask = active_lanes(machine, mask, rest[-1]).reshape(window.shape)
        lanes = window.read(base, starts_of(machine, rest[:rank]) + origin, mask, rest[rank])
        return rearranged(arrange, lanes) if arrange else lanes

    return read


def _verify_write(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    vectors, bases, indices, masks = op.segments(4)
    expect(len(vectors) == len(bases) == 1, "needs one vector and one base")
    vector(vectors[0], "what is transferred")
    expect_updated(op, bases[0])
    _verify_transfer(op, bases[0], indices, masks)
    shape, dims = sizes_of(vectors[0]), _dims(op)
    # Release 14 spells a transfer of rank 0 with vector<1xT> and the map () -> (0).
    lone = shape == (1,) and not indices
    expect(lone or len(dims) == len(shape), f"a write cannot broadcast, as {Transfer.of(op).permutation_map} does")


@DIALECT.operation(
    "vector.transfer_write",
    stacked=whole_write,
    effect=MOVES,
    verify=_verify_write,
    syntax=syntax.TRANSFER_WRITE,
    attributes=Transfer,
    operands={1: DESTINATION},
    vector_elements=True,
    history=[history.TRANSFER],
)
@maskable(_lanes)
def _transfer_write(op: Operation, machine: Machine) -> Kernel:
    window, dims, rank = _window(op), _dims(op), Transfer.of(op).permutation_map.dims
    order = sorted(range(len(sizes_of(op.operands[0]))), key=lambda axis: dims.get(axis, 0))
    in_order, has_mask = order == list(dims), bool(op.segments(4)[3])
    origin = [0] * len(_inner(op))

    def write(mask: Array | None, value: Any, base: Any, *rest: Any) -> Any:
        if has_mask:
            mask = active_lanes(machine, mask, rest[-1]).reshape(window.shape)
        if not in_order:
            value = rearranged(lambda x: x.transpose(order).reshape(window.shape), value)
        return window.write(base, starts_of(machine, rest[:rank]) + origin, mask, value)

    return write
