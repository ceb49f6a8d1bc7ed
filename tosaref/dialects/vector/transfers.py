"""Moving a box of a tensor or memref to or from a vector: transfers, loads and stores."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.common.shaped import bit_width, expect_operands, expect_same_element
from tosaref.dialects.legacy import operation
from tosaref.dialects.vector.masks import active_lanes, maskable
from tosaref.dialects.vector.rules import Sizes, expect_base, expect_mask, expect_type, expect_updated, sizes_of, vector
from tosaref.dialects.vector.shapes import poison, repeated
from tosaref.dialects.vector.windows import Window, starts_of
from tosaref.ir import AffineMap, Array, Dim, MemRefType, Operation, UnsupportedError, Value, element_of, shape_of
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged


def _transferred(op: Operation) -> Value:
    return op.results[0] if op.name == "vector.transfer_read" else op.operands[0]


def _dims(op: Operation) -> dict[int, int]:
    """For each axis of the vector that is not broadcast, the dimension of the base along which it runs."""
    return {axis: e.position for axis, e in enumerate(op.get("permutation_map").results) if isinstance(e, Dim)}


def _window(op: Operation) -> Window:
    shape, dims, in_bounds = sizes_of(_transferred(op)), _dims(op), op.get("in_bounds")
    lenient = [dim for axis, dim in dims.items() if not in_bounds[axis]]
    return Window(op.get("permutation_map").dims, {dim: shape[axis] for axis, dim in dims.items()}, lenient)


def _lanes(op: Operation) -> Sizes:
    """A mask follows the base: it applies before a read permutes or broadcasts, and after a write permutes."""
    return _window(op).shape


def _verify_transfer(op: Operation, base: Value, indices: list[Value], masks: list[Value]) -> None:
    rank, moved = expect_base(base, indices), _transferred(op)
    shape, layout, in_bounds = vector(moved, "what is transferred"), op.get("permutation_map"), op.get("in_bounds")
    expect(isinstance(layout, AffineMap) and not layout.symbols, "'permutation_map' must be a map without symbols")
    expect(layout.dims == rank, f"{layout} has {layout.dims} dimensions, but {base.type} has rank {rank}")
    count = len(layout.results)
    expect(count == len(shape), f"{layout} has {count} results, but {moved.type} has rank {len(shape)}")
    dims = _dims(op)
    expect(
        all(isinstance(e, Dim) or e == 0 for e in layout.results), f"each result of {layout} must be a dimension or 0"
    )
    expect(len(set(dims.values())) == len(dims), f"{layout} uses a dimension more than once")
    flags = isinstance(in_bounds, tuple) and all(isinstance(flag, int) for flag in in_bounds)
    expect(flags and len(in_bounds) == len(shape), f"'in_bounds' needs one boolean for each dimension of {moved.type}")
    expect(len(masks) <= 1, f"takes at most one mask, not {len(masks)}")
    for mask in masks:
        expect_mask(mask, _lanes(op))
    if element_of(base.type) != element_of(moved.type):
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


@maskable("vector.transfer_read", _verify_read, _lanes, _spread)
def _transfer_read(op: Operation, machine: Machine) -> Kernel:
    window, arrange, rank = _window(op), _arranger(op), op.get("permutation_map").dims
    has_mask = bool(op.segments(4)[3])

    def read(mask: Array | None, base: Any, *rest: Any) -> Any:
        if has_mask:
            mask = active_lanes(machine, mask, rest[-1]).reshape(window.shape)
        lanes = window.read(base, starts_of(machine, rest[:rank]), mask, rest[rank])
        return rearranged(arrange, lanes) if arrange else lanes

    return read


def _verify_write(op: Operation, machine: Machine) -> None:
    expect_counts(op, None, None)
    vectors, bases, indices, masks = op.segments(4)
    expect(len(vectors) == len(bases) == 1, "needs one vector and one base")
    expect_updated(op, bases[0])
    _verify_transfer(op, bases[0], indices, masks)
    shape, dims = sizes_of(vectors[0]), _dims(op)
    # Release 14 spells a transfer of rank 0 with vector<1xT> and the map () -> (0).
    lone = shape == (1,) and not indices
    expect(lone or len(dims) == len(shape), f"a write cannot broadcast, as {op.get('permutation_map')} does")


@maskable("vector.transfer_write", _verify_write, _lanes)
def _transfer_write(op: Operation, machine: Machine) -> Kernel:
    window, dims, rank = _window(op), _dims(op), op.get("permutation_map").dims
    order = sorted(range(len(sizes_of(op.operands[0]))), key=lambda axis: dims.get(axis, 0))
    in_order, has_mask = order == list(dims), bool(op.segments(4)[3])

    def write(mask: Array | None, value: Any, base: Any, *rest: Any) -> Any:
        if has_mask:
            mask = active_lanes(machine, mask, rest[-1]).reshape(window.shape)
        if not in_order:
            value = rearranged(lambda x: x.transpose(order).reshape(window.shape), value)
        return window.write(base, starts_of(machine, rest[:rank]), mask, value)

    return write


def _verify_access(base: Value, indices: list[Value], moved: Value) -> None:
    expect(isinstance(base.type, MemRefType), f"the base must be a memref, not {base.type}")
    rank, shape = expect_base(base, indices), vector(moved, "what is moved")
    expect_same_element(base.type, moved.type)
    if any(size != 1 for size in shape[: max(len(shape) - rank, 0)]):
        raise UnsupportedError(f"{moved.type} has more dimensions than {base.type}, whose meaning is not defined")


def _trailing(base: Value, moved: Value, lenient: bool = False) -> tuple[Window, Sizes]:
    """The window along the last dimensions of the base, and the shape of the vector."""
    rank, shape = len(shape_of(base.type) or ()), sizes_of(moved)
    lengths = dict(zip(reversed(range(rank)), reversed(shape)))
    return Window(rank, lengths, lengths if lenient else ()), shape


def _reshaped(value: Any, shape: Sizes) -> Any:
    return value if value.shape == shape else rearranged(lambda x: x.reshape(shape), value)


def _verify_load(op: Operation, machine: Machine) -> None:
    expect_operands(op, 1, 1)
    _verify_access(op.operands[0], op.operands[1:], op.results[0])


@operation("vector.load", verify=_verify_load)
def _load(op: Operation, machine: Machine) -> Kernel:
    """Its documentation permits lanes past the end of the base, and says nothing of their values."""
    window, shape = _trailing(op.operands[0], op.results[0], lenient=True)
    beyond = poison(machine, op, "poison (a lane out of bounds)", ())
    return lambda base, *indices: _reshaped(window.read(base, starts_of(machine, indices), None, beyond), shape)


def _verify_store(op: Operation, machine: Machine) -> None:
    expect_operands(op, 2, 0)
    _verify_access(op.operands[1], op.operands[2:], op.operands[0])


@operation("vector.store", verify=_verify_store)
def _store(op: Operation, machine: Machine) -> Kernel:
    window, _ = _trailing(op.operands[1], op.operands[0])
    return lambda value, base, *at: window.write(base, starts_of(machine, at), None, _reshaped(value, window.shape))


def _verify_masked_access(op: Operation, machine: Machine) -> None:
    expect_operands(op, 3, 1 if op.name.endswith("load") else 0)
    base, *indices, mask, moved = op.operands
    _verify_access(base, indices, moved)
    expect_mask(mask, sizes_of(moved))
    for result in op.results:
        expect_type(result, moved.type, "the result")
    if op.name in ("vector.expandload", "vector.compressstore") and len(sizes_of(moved)) != 1:
        raise UnsupportedError(f"only vectors of rank 1 are packed, not {moved.type}")


def _unpacked(mask: Array, packed: Array, others: Array) -> Array:
    return np.where(mask, packed[np.maximum(np.cumsum(mask) - 1, 0)], others)


def _packed(mask: Array) -> Array:
    return np.arange(mask.size) < np.count_nonzero(mask)


@operation("vector.maskedload", "vector.expandload", verify=_verify_masked_access)
def _masked_load(op: Operation, machine: Machine) -> Kernel:
    """`expandload` reads consecutive elements, one for each lane that is on."""
    window, shape = _trailing(op.operands[0], op.results[0])
    expands = op.name == "vector.expandload"

    def load(base: Any, *rest: Any) -> Any:
        mask, passthru = machine.defined(rest[-2], "the mask"), rest[-1]
        on = (_packed(mask) if expands else mask).reshape(window.shape)
        lanes = window.read(base, starts_of(machine, rest[:-2]), on, _reshaped(passthru, window.shape))
        lanes = _reshaped(lanes, shape)
        return rearranged(lambda x, y: _unpacked(mask, x, y), lanes, passthru) if expands else lanes

    return load


@operation("vector.maskedstore", "vector.compressstore", verify=_verify_masked_access)
def _masked_store(op: Operation, machine: Machine) -> Kernel:
    """`compressstore` writes the lanes that are on to consecutive elements."""
    window, _ = _trailing(op.operands[0], op.operands[-1])
    compresses = op.name == "vector.compressstore"

    def store(base: Any, *rest: Any) -> None:
        mask, value = machine.defined(rest[-2], "the mask"), rest[-1]
        if compresses:
            order = np.argsort(~mask, kind="stable")
            mask, value = _packed(mask), rearranged(lambda x: x[order], value)
        window.write(base, starts_of(machine, rest[:-2]), mask.reshape(window.shape), _reshaped(value, window.shape))

    return store
