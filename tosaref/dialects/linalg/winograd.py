"""The three transforms of Winograd's convolution F(m x m, r x r), as the products that MLIR decomposes them into.

With G, B and A from a `Scheme`, a tile of the convolution is A^T [(G g G^T) * (B^T d B)] A.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tosaref.dialects.common.indexing import part_of
from tosaref.dialects.common.shaped import expect_same_element, of_kind, ranked, shown
from tosaref.dialects.linalg import DIALECT
from tosaref.ir import (
    I32,
    Array,
    Attributes,
    Evidence,
    FloatType,
    Number,
    Operation,
    Reduces,
    Syntax,
    TensorType,
    Type,
    UnpredictableError,
    UnsupportedError,
    Upgrade,
    dtype_of,
    element_of,
    shapes_agree,
    unequal,
)
from tosaref.runtime import Kernel, Machine, expect, expect_counts, rearranged
from tosaref.runtime.disputes import Dispute
from tosaref.text.parser import Parser


class Scheme(NamedTuple):
    """G, B^T and A^T. MLIR scales them, so that the result along each axis is short by a `factor`."""

    filter: Array
    input: Array
    output: Array
    factor: int


def _matrix(denominator: int, rows: str) -> Array:
    return np.array([row.split() for row in rows.split(";")], float) / denominator


# By (m, r), in the order of the numbers of WinogradConv2DFmr.
_SCHEMES = {
    (2, 3): Scheme(
        _matrix(2, "-2 0 0; 1 -1 1; 1 1 1; 0 0 2"),
        _matrix(1, "-1 0 1 0; 0 -1 1 0; 0 1 1 0; 0 -1 0 1"),
        _matrix(1, "1 1 1 0; 0 -1 1 1"),
        1,
    ),
    (4, 3): Scheme(
        _matrix(12, "12 0 0; -4 4 -4; -4 -4 -4; 1 -2 4; 1 2 4; 0 0 12"),
        _matrix(16, "4 0 -5 0 1 0; 0 4 -4 -1 1 0; 0 -4 -4 1 1 0; 0 4 -2 -4 2 0; 0 -4 -2 4 2 0; 0 4 0 -5 0 1"),
        _matrix(8, "1 2 2 1 1 0; 0 -2 2 -2 2 0; 0 2 2 4 4 0; 0 -2 2 -8 8 4"),
        32,
    ),
    (2, 5): Scheme(
        _matrix(60, "60 0 0 0 0; 10 -10 10 -10 10; -10 -10 -10 -10 -10; -16 8 -4 2 -1; 1 2 4 8 16; 0 0 0 0 60"),
        _matrix(16, "2 3 -4 -3 2 0; 0 2 1 -5 2 0; 0 -2 -5 -1 2 0; 0 4 -2 -4 2 0; 0 -2 -4 2 4 0; 0 2 3 -4 -3 2"),
        _matrix(2, "1 2 2 4 2 0; 0 -2 2 -2 4 1"),
        16,
    ),
}


class Winograd(Attributes):
    fmr: int


def _sizes(op: Operation) -> tuple[int, int]:
    return list(_SCHEMES)[Winograd.of(op).fmr]


def _read(p: Parser, op: Operation) -> Sequence[Type]:
    p.attribute_dict(op.attributes)
    if p.accept("fmr"):
        p.expect("(")
        start, names = p.pos, [f"F_{m}_{r}" for m, r in _SCHEMES]
        if (name := p.word()) not in names:
            p.fail(f"expected one of {', '.join(names)}", start)
        op.attributes["fmr"] = Number(names.index(name), I32)
        p.expect(")")
    else:
        for name in "mr":
            p.expect(name, "(")
            op.attributes[name] = Number(p.integer())
            p.expect(")")
    for keyword in ("ins", "outs"):
        p.expect(keyword, "(")
        op.operands = [*op.operands, *p.typed_operands(op)]
        p.expect(")")
    p.expect("->")
    return [p.type()]


def _joined_sizes(op: Operation, release: int) -> None:
    """Up to release 20, m and r are attributes of their own."""
    if (sizes := (op.get("m", None), op.get("r", None))) in list(_SCHEMES):
        del op.attributes["m"], op.attributes["r"]
        op.attributes["fmr"] = Number(list(_SCHEMES).index(sizes), I32)


def _verify(op: Operation, machine: Machine, ranks: tuple[int, ...]) -> None:
    expect_counts(op, 2, 1)
    source, output, result = (of_kind(value, TensorType) for value in (*op.operands, *op.results))
    expect((len(ranked(source)), len(ranked(output))) == ranks, f"its operands must have ranks {list(ranks)}")
    expect(shapes_agree(ranked(output), ranked(result)), f"the shapes of {output} and {result} differ")
    expect_same_element(source, output)
    expect_same_element(output, result)
    expect(0 <= Winograd.of(op).fmr < len(_SCHEMES), "'fmr' names no scheme")
    if not isinstance(element_of(source), FloatType):
        raise UnsupportedError(f"a Winograd transform of {source} has no meaning that tosaref knows")


def _declared(name: str, *ranks: int) -> Callable[[Any], Any]:
    return DIALECT.operation(
        f"linalg.winograd_{name}_transform",
        effect=Reduces(lambda op, operands: (sum(_sizes(op)) - 1) ** 2),
        verify=partial(_verify, ranks=ranks),
        attributes=Winograd,
        syntax=Syntax(_read),
        history=[Evidence(lambda op: 20 if "m" in op.attributes else None), Upgrade(_joined_sizes)],
    )


def _arithmetic(op: Operation, machine: Machine) -> tuple[Kernel, ...]:
    element = element_of(op.results[0].type)
    return tuple(machine.borrow(op, f"arith.{name}", [element, element], element) for name in ("mulf", "addf"))


def _products(op: Operation, machine: Machine, matrix: Array) -> Kernel:
    """Multiply by `matrix` along the first two axes, but for one of size 1. The last sum may have a `start`."""
    (multiply, add), weights = _arithmetic(op, machine), matrix.astype(dtype_of(op.results[0].type))

    def run(value: Any, start: Any = None) -> Any:
        axes = [axis for axis in (0, 1) if value.shape[axis] != 1]
        for axis in axes:
            _expect_shape(value.shape[axis : axis + 1], weights.shape[1:])
            total = start if start is not None and axis == axes[-1] else weights.dtype.type(0)
            for n, column in enumerate(weights.T):
                column = column.reshape(-1, *[1] * (len(value.shape) - axis - 1))
                total = add(total, multiply(column, part_of(value, (slice(None),) * axis + (slice(n, n + 1),))))
            value = total
        return value if axes or start is None else add(start, value)

    return run


def _expect_shape(found: Sequence[int], wanted: Sequence[int]) -> None:
    if tuple(found) != tuple(wanted):
        error = UnpredictableError(f"has sizes {shown(found)} where its scheme needs {shown(wanted)}")
        raise error.about(unequal(found, wanted))


@_declared("filter", 4, 4)
def _filter(op: Operation, machine: Machine) -> Kernel:
    """From (F, H, W, C) to (H, W, C, F)."""
    transform = _products(op, machine, _SCHEMES[_sizes(op)].filter)

    def run(filter_: Any, output: Any) -> Any:
        result = transform(rearranged(lambda x: x.transpose(1, 2, 3, 0), filter_))
        _expect_shape(output.shape, result.shape)
        return result

    return run


@_declared("input", 4, 6)
def _input(op: Operation, machine: Machine) -> Kernel:
    """From (N, H, W, C) to (H, W, tile row, tile column, N, C)."""
    (m, _), transform = _sizes(op), _products(op, machine, _SCHEMES[_sizes(op)].input)

    def run(image: Any, output: Any) -> Any:
        _expect_shape(output.shape[4:], image.shape[::3])
        rows, columns = (
            np.arange(size)[:, None] + np.arange(tiles) * (1 if size == 1 else m)
            for size, tiles in zip(output.shape[:2], output.shape[2:4])
        )
        needed = [int(places.max(initial=-1)) + 1 for places in (rows, columns)]
        _expect_shape(list(map(min, image.shape[1:3], needed)), needed)
        index = rows[:, None, :, None], columns[None, :, None, :]
        return transform(rearranged(lambda x: x.transpose(1, 2, 0, 3)[index], image))

    return run


@_declared("output", 6, 4)
def _output(op: Operation, machine: Machine) -> Kernel:
    """From (H, W, tile row, tile column, N, F) to (N, H, W, F), which is added to the output."""
    (m, _), scheme, (multiply, add) = _sizes(op), _SCHEMES[_sizes(op)], _arithmetic(op, machine)
    transform, scalar = _products(op, machine, scheme.output), dtype_of(op.results[0].type).type

    def run(value: Any, output: Any) -> Any:
        machine.disputes.meet(Dispute.OTHER_ROUNDING, op)
        *sizes, rows, columns, batch, features = value.shape
        height, width = (1 if size == 1 else m for size in sizes)
        _expect_shape(output.shape, (batch, rows * height, columns * width, features))
        tiled = (batch, rows, height, columns, width, features)
        start = rearranged(lambda x: x.reshape(tiled).transpose(2, 4, 1, 3, 0, 5), output)
        factor = scheme.factor ** sum(size != 1 for size in sizes)
        total = transform(value, start) if factor == 1 else add(multiply(scalar(factor), transform(value)), start)
        return rearranged(lambda x: x.transpose(4, 2, 0, 3, 1, 5).reshape(output.shape), total)

    return run
