"""The limits of a level ("Levels"): each `LEVEL_CHECK`, the size of a tensor, and the depth of control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from operator import floordiv, mul
from typing import NamedTuple, TypeAlias

from tosaref.dialects.tosa.legality import constant_of
from tosaref.dialects.tosa.numerics import width_of
from tosaref.dialects.tosa.operators.variables import variable_type
from tosaref.dialects.tosa.shapes import Size, derived
from tosaref.ir import (
    Error,
    IllegalError,
    InconclusiveError,
    Operation,
    Shape,
    TensorType,
    Type,
    Value,
    shape_of,
    static_shape,
    storage_of,
)

LEVELS = {
    "8K": {
        "MAX_RANK": 6,
        "MAX_KERNEL": 8192,
        "MAX_STRIDE": 8192,
        "MAX_SCALE": 256,
        "MAX_LOG2_SIZE": 31,
        "MAX_NESTING": 6,
        "MAX_TENSOR_LIST_SIZE": 64,
    },
    "none": {
        "MAX_RANK": 32,
        "MAX_KERNEL": 2**31 - 1,
        "MAX_STRIDE": 2**31 - 1,
        "MAX_SCALE": 2048,
        "MAX_LOG2_SIZE": 63,
        "MAX_NESTING": 256,
        "MAX_TENSOR_LIST_SIZE": 256,
    },
}


class Measure(NamedTuple):
    """A quantity that a level limits. `value` is None if only a run would tell."""

    what: str
    value: Size
    limit: str


Measurer: TypeAlias = Callable[[Operation], Iterator[Measure]]


def _sizes(value: Value, rank: int) -> Shape:
    return shape_of(value.type) or (None,) * rank


def _attributes(**limits: str) -> Measurer:
    def measure(op: Operation) -> Iterator[Measure]:
        for name, limit in limits.items():
            yield from (Measure(f"{name}[{n}]", entry, limit) for n, entry in enumerate(op.get(name)))

    return measure


def _kernel(first_axis: int, dilated: bool = True) -> Measurer:
    def measure(op: Operation) -> Iterator[Measure]:
        count = len(op.get("stride"))
        sizes = _sizes(op.operands[1], count + 2)[first_axis:]
        for n, (size, step) in enumerate(zip(sizes, op.get("dilation") if dilated else (1,) * count)):
            what = f"the size of weight along axis {first_axis + n}" + f" times dilation[{n}]" * dilated
            yield Measure(what, derived(mul, size, step), "MAX_KERNEL")

    return measure


def _transform(op: Operation) -> Iterator[Measure]:
    for what, size in zip(("the height", "the width"), _sizes(op.operands[0], 3)[1:]):
        yield Measure(what, size, "MAX_KERNEL")


def _scale(op: Operation) -> Iterator[Measure]:
    fetch = constant_of(op.operands[1])
    scale = fetch().tolist() if fetch else [None] * 4
    for n in (0, 2):
        yield Measure(f"scale[{n}] / scale[{n + 1}]", derived(floordiv, *scale[n : n + 2]), "MAX_SCALE")


def _lists(op: Operation) -> Iterator[Measure]:
    inputs = len(op.operands) - (op.name == "tosa.cond_if")
    yield Measure("the number of inputs", inputs, "MAX_TENSOR_LIST_SIZE")
    yield Measure("the number of outputs", len(op.results), "MAX_TENSOR_LIST_SIZE")


def _shape_entries(op: Operation) -> Iterator[Measure]:
    fetch = constant_of(op.results[0])
    for entry in fetch().tolist() if fetch else ():
        yield Measure(f"the number of bits in the entry {entry}", max(entry, ~entry).bit_length(), "MAX_LOG2_SIZE")


def _variable(op: Operation) -> Iterator[Measure]:
    return _tensor(variable_type(op))


def _tensor(type_: Type) -> Iterator[Measure]:
    if isinstance(type_, TensorType):
        yield Measure(f"the rank of {type_}", None if type_.shape is None else len(type_.shape), "MAX_RANK")
        shape = static_shape(type_)
        size = None if shape is None else prod(shape) * -(-width_of(storage_of(type_)) // 8)
        what = f"the number of bits in the size of {type_}" + (f" ({size:,} bytes)" if size else "")
        yield Measure(what, derived(int.bit_length, size), "MAX_LOG2_SIZE")


_WINDOW = _attributes(pad="MAX_KERNEL", stride="MAX_STRIDE")
_POOL = (_attributes(kernel="MAX_KERNEL"), _WINDOW)
_MEASURERS: dict[str, tuple[Measurer, ...]] = {
    "tosa.avg_pool2d": _POOL,
    "tosa.max_pool2d": _POOL,
    "tosa.conv2d": (_kernel(1), _WINDOW),
    "tosa.conv3d": (_kernel(1), _WINDOW),
    "tosa.depthwise_conv2d": (_kernel(0), _WINDOW),
    "tosa.transpose_conv2d": (_kernel(1, dilated=False), _attributes(out_pad="MAX_KERNEL", stride="MAX_STRIDE")),
    "tosa.fft2d": (_transform,),
    "tosa.rfft2d": (_transform,),
    "tosa.resize": (_scale,),
    "tosa.concat": (_lists,),
    "tosa.custom": (_lists,),
    "tosa.cond_if": (_lists,),
    "tosa.while_loop": (_lists,),
    "tosa.const_shape": (_shape_entries,),
    "tosa.variable": (_variable,),
}
_NESTING = ("tosa.cond_if", "tosa.while_loop")


def level_errors(name: str, ops: Sequence[Operation], symbols: Mapping[str, Operation]) -> list[Error]:
    """Each limit that the verified operations of one module pass, and the first that only a run could check."""
    limits = LEVELS[name]
    errors: list[Error] = []
    unknown: list[Error] = []
    for op, (what, value, limit) in _measures(ops, symbols):
        bound = f"{limit} = {limits[limit]} of level {name}"
        if value is None:
            unknown.append(InconclusiveError(f"{what} is not known before a run, so it may pass {bound}").at(op))
        elif value > limits[limit]:
            errors.append(IllegalError(f"{what} is {value}, above {bound}").at(op))
    return errors + unknown[:1]


def _measures(ops: Sequence[Operation], symbols: Mapping[str, Operation]) -> Iterator[tuple[Operation, Measure]]:
    """A tensor is measured once, at the first operator that defines or uses it."""
    seen: set[Value] = set()
    for op in ops:
        if op.dialect != "tosa":
            continue
        for value in (*op.operands, *op.results):
            if value not in seen:
                seen.add(value)
                yield from ((op, measure) for measure in _tensor(value.type))
        yield from ((op, measure) for measurer in _MEASURERS.get(op.name, ()) for measure in measurer(op))
    for op, depth in _depths([op for op in ops if op.name == "func.func"], symbols).items():
        yield op, Measure("the depth of control flow", depth, "MAX_NESTING")


def _depths(functions: Sequence[Operation], symbols: Mapping[str, Operation]) -> dict[Operation, int]:
    """The greatest depth of each control flow operator, through calls. Recursion stops past every level."""
    deepest = max(limits["MAX_NESTING"] for limits in LEVELS.values())
    depths: dict[Operation, int] = {}
    pending = [(function, 0) for function in functions]
    while pending:
        op, depth = pending.pop()
        depth += op.name in _NESTING
        if depths.get(op, -1) >= depth:
            continue
        depths[op] = depth
        inner = [nested for region in op.regions for block in region for nested in block.operations]
        if op.name == "func.call" and depth <= deepest:
            inner.append(symbols[op.get("callee")])
        pending += [(nested, depth) for nested in reversed(inner)]
    return {op: depth for op, depth in depths.items() if op.name in _NESTING}
