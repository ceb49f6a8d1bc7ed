"""Transfers between tensors and vectors, with maps, masks and padding. Some are next to a slice or a pad to fold."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.kernels.builder import Builder, Family, since
from tosaref.generate.kernels.layout import extract_slice, insert_slice, pad
from tosaref.generate.kernels.text import Shape, Value, affine_map, listed, static
from tosaref.generate.kernels.vectors import mask


def _access(b: Builder, tensor: Value, axes: Sequence[int | None], shape: Shape) -> tuple[str, str]:
    """The indexed tensor, and the mask and attributes. `axes` has the tensor's axis for each of the vector's."""
    starts = [b.choices.integer(0, size - 1) if b.rarely() else 0 for size in tensor.shape]
    inside = [
        axis is None or (starts[axis] + size <= tensor.shape[axis] and not b.rarely())
        for axis, size in zip(axes, shape)
    ]
    # A mask follows the tensor's axes. Before release 16 that held only for some maps.
    lanes = sorted((axis, size) for axis, size in zip(axes, shape) if axis is not None)
    plain = list(axes) == list(range(tensor.rank - len(axes), tensor.rank))
    masked = lanes and (plain or b.release >= 16) and b.rarely()
    rest = f", {mask(b, tuple(size for _, size in lanes))}" if masked else ""
    permutation = affine_map(tensor.rank, ("0" if axis is None else axis for axis in axes))
    rest += f" {{in_bounds = [{listed(inside).lower()}], permutation_map = {permutation}}}"
    return f"{tensor}[{listed([b.at_run_time(start) for start in starts])}]", rest


def _axes(b: Builder, rank: int, count: int) -> list[int]:
    return b.shuffled(range(rank))[rank - count :]


def _read(b: Builder, name: str, elements: Sequence[str]) -> None:
    if b.choices.integer(0, 5) == 5:
        add, producer = b.choices.pick(((extract_slice, "tensor.extract_slice"), (pad, "tensor.pad")))
        add(b, producer, elements)
    tensor = b.subject("tensor", elements, 1)
    axes: list[int | None] = [*_axes(b, tensor.rank, tensor.rank - b.choices.integer(0, tensor.rank - 1))]
    if len(axes) < 3 and b.rarely():
        axes.insert(b.choices.integer(0, len(axes)), None)
    shape = tuple(b.size() if axis is None or b.rarely() else tensor.shape[axis] for axis in axes)
    padding = b.operand(tensor.element)
    place, rest = _access(b, tensor, axes, shape)
    b.result(f"{name} {place}, {padding}{rest} : {tensor.type}, $", tensor.element, "vector", static(shape))


def _write(b: Builder, name: str, elements: Sequence[str]) -> None:
    x = b.subject("vector", elements, 1)
    tensor = b.earlier(lambda t: t.kind == "tensor" and t.element == x.element and x.rank <= t.rank)
    rank = tensor.rank if tensor else b.choices.integer(x.rank, 3)
    axes = _axes(b, rank, x.rank)
    sizes = dict(zip(axes, x.shape))
    shape = tuple(b.size() if axis not in sizes or b.rarely() else sizes[axis] for axis in range(rank))
    tensor = tensor or b.operand(x.element, "tensor", shape)
    place, rest = _access(b, tensor, axes, x.shape)
    b.result(f"{name} {x}, {place}{rest} : {x.type}, $", x.element, "tensor", tensor.shape)
    if b.choices.integer(0, 5) == 5:
        insert_slice(b, "tensor.insert_slice", [x.element])


FAMILIES = [
    Family(_read, {"vector.transfer_read": since()}, weight=4),
    Family(_write, {"vector.transfer_write": since()}, weight=4),
]
