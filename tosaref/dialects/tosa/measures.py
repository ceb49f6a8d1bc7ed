"""The quantities that a `LEVEL_CHECK` holds to the limits of a level."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import prod
from operator import floordiv, mul
from typing import NamedTuple, TypeAlias

from tosaref.dialects.tosa.constants import constant_of
from tosaref.dialects.tosa.numerics import width_of
from tosaref.dialects.tosa.shapes import Size, derived
from tosaref.ir import (
    Operation,
    Shape,
    ShapeType,
    TensorType,
    Type,
    Value,
    shape_of,
    static_shape,
    storage_of,
)


class Measure(NamedTuple):
    """A quantity that a level limits. `value` is None if only a run would tell."""

    what: str
    value: Size
    limit: str


Measurer: TypeAlias = Callable[[Operation], Iterator[Measure]]


def _sizes(value: Value, rank: int) -> Shape:
    return shape_of(value.type) or (None,) * rank


def entries(**limits: str) -> Measurer:
    def measure(op: Operation) -> Iterator[Measure]:
        for name, limit in limits.items():
            yield from (Measure(f"{name}[{n}]", entry, limit) for n, entry in enumerate(op.get(name)))

    return measure


def kernel(first_axis: int, dilated: bool = True) -> Measurer:
    def measure(op: Operation) -> Iterator[Measure]:
        count = len(op.get("stride"))
        sizes = _sizes(op.operands[1], count + 2)[first_axis:]
        for n, (size, step) in enumerate(zip(sizes, op.get("dilation") if dilated else (1,) * count)):
            what = f"the size of weight along axis {first_axis + n}" + f" times dilation[{n}]" * dilated
            yield Measure(what, derived(mul, size, step), "MAX_KERNEL")

    return measure


def adaptive_pool(op: Operation) -> Iterator[Measure]:
    limits = {"kernel": "MAX_KERNEL", "stride": "MAX_STRIDE", "pad": "MAX_KERNEL"}
    for (name, limit), value in zip(limits.items(), op.operands[-3:]):
        fetch = constant_of(value)
        yield Measure(f"the greatest entry of {name}", max(fetch().tolist()) if fetch else None, limit)


def transform(op: Operation) -> Iterator[Measure]:
    for what, size in zip(("the height", "the width"), _sizes(op.operands[0], 3)[1:]):
        yield Measure(what, size, "MAX_KERNEL")


def scale(op: Operation) -> Iterator[Measure]:
    fetch = constant_of(op.operands[1])
    ratios = fetch().tolist() if fetch else [None] * 4
    for n in (0, 2):
        yield Measure(f"scale[{n}] / scale[{n + 1}]", derived(floordiv, *ratios[n : n + 2]), "MAX_SCALE")


def lists(op: Operation, first_input: int = 0) -> Iterator[Measure]:
    yield Measure("the number of inputs", len(op.operands) - first_input, "MAX_TENSOR_LIST_SIZE")
    yield Measure("the number of outputs", len(op.results), "MAX_TENSOR_LIST_SIZE")


def shape_entries(op: Operation) -> Iterator[Measure]:
    fetch = constant_of(op.results[0])
    for entry in fetch().tolist() if fetch else ():
        yield Measure(f"the number of bits in the entry {entry}", max(entry, ~entry).bit_length(), "MAX_LOG2_SIZE")


def shape_lengths(op: Operation) -> Iterator[Measure]:
    lengths = [_sizes(value, 1)[0] or 0 for value in (*op.operands, *op.results) if isinstance(value.type, ShapeType)]
    yield Measure("the length of a shape", max(lengths), "MAX_SHAPE_LEN")


def tensor(type_: Type) -> Iterator[Measure]:
    if isinstance(type_, TensorType):
        yield Measure(f"the rank of {type_}", None if type_.shape is None else len(type_.shape), "MAX_RANK")
        shape = static_shape(type_)
        size = None if shape is None else prod(shape) * -(-width_of(storage_of(type_)) // 8)
        what = f"the number of bits in the size of {type_}" + (f" ({size:,} bytes)" if size else "")
        yield Measure(what, derived(int.bit_length, size), "MAX_LOG2_SIZE")


WINDOW = entries(pad="MAX_KERNEL", stride="MAX_STRIDE")
POOL = (entries(kernel="MAX_KERNEL"), WINDOW)
