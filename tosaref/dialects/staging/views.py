"""Stages what only shows the elements of an array in another arrangement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.linalg.indexing import spread
from tosaref.dialects.staging.forms import Ramp, Table, bounds, fits, node_of, varies
from tosaref.dialects.staging.tape import TILE, Node
from tosaref.ir import Array
from tosaref.runtime import DeclinedError

Move = Callable[[Array], Array]


def moved(value: Any, move: Move) -> Any:
    """`move` must give a view, whatever the dtype. Where that lies in an array of bytes tells all that it does."""
    if not varies(value):
        return move(value)
    probe = np.empty(value.shape, np.uint8)
    view = move(probe)
    if type(view) is not np.ndarray or not np.may_share_memory(view, probe):
        raise DeclinedError
    if view.size == probe.size and view.flags.c_contiguous:
        return reshaped(value, view.shape)
    window = _window(view.shape, view.ctypes.data - probe.ctypes.data, view.strides)
    return _on_base(value, window)


def reshaped(value: Any, shape: tuple[int, ...]) -> Any:
    if value.shape == shape:
        return value

    def reshape(node: Node) -> Node:
        node = unshaped(node)
        return node if node.shape == shape else Node(_reshape, [node, shape], shape, node.dtype, node.bounds)

    if type(value) is not Ramp or [n for n in value.shape if n != 1] != [n for n in shape if n != 1]:
        return _on_base(value, reshape)

    def along(coefficient: Array) -> Array:
        sizes = iter([own for own, size in zip(coefficient.shape, value.shape) if size != 1])
        return coefficient.reshape([1 if size == 1 else next(sizes) for size in shape])

    changes = {name: along(each) for name, each in value.coefficients.items() if each.shape}
    return replace(value, base=reshape(value.base), **changes)


def unshaped(node: Node) -> Node:
    """A node with the same elements in the same order, in whatever shape they were made."""
    return node.operands[0] if node.function is _reshape else node


def _reshape(array: Array, shape: tuple[int, ...]) -> Array:
    return array.reshape(shape)


def broadcast(value: Any, shape: tuple[int, ...]) -> Any:
    if value.shape == shape:
        return value
    return moved(value, lambda x: spread(x, shape))


def whole_rows(source: Any, indices: Sequence[Any]) -> Node | None:
    """The elements at constant indices that are in bounds, if the last lane goes along the source's rows."""
    if len(indices) < 2 or any(map(varies, indices)):
        return None
    (*outer, last), width = indices, source.shape[-1]
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    if not 1 < width <= TILE or last.shape[-1:] != (last.size,) or last.ravel().tolist() != list(range(width)):
        return None
    inside = all(index.shape[-1:] <= (1,) and fits(bounds(index), (0, n - 1)) for index, n in zip(outer, source.shape))
    if not inside or prod(shape[:-1]) > TILE:
        return None
    rows, node = spread(np.ravel_multi_index(outer, source.shape[:-1]), (*shape[:-1], 1)), node_of(source)
    matrix = Node(np.ascontiguousarray, [node], node.shape, node.dtype)
    matrix = reshaped(matrix, (prod(node.shape[:-1]), width))
    return Node(lambda x, rows: x.take(rows[..., 0], 0), [matrix, rows], shape, node.dtype, node.bounds, [None, 0])


def _on_base(value: Any, change: Callable[[Node], Node]) -> Any:
    """A function that is the same in every lane can wait, unless it would have more lanes to go through."""
    if type(value) is Table or (type(value) is Ramp and value.is_uniform):
        base = change(value.base)
        if prod(base.shape) <= prod(value.shape):
            return replace(value, base=base)
    return change(node_of(value))


def _window(shape: tuple[int, ...], offset: int, strides: tuple[int, ...]) -> Callable[[Node], Node]:
    def of(node: Node) -> Node:
        dtype, size = node.dtype, node.dtype.itemsize
        if dtype.isbuiltin != 1:  # The buffer protocol cannot describe the types of ml_dtypes.
            raise DeclinedError
        start, steps = offset * size, tuple(stride * size for stride in strides)
        return Node(
            lambda x: np.ndarray(shape, dtype, np.ascontiguousarray(x), start, steps), [node], shape, dtype, node.bounds
        )

    return of
