"""The same elements under another type: casts and reshapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tosaref.dialects.common import history as common_history
from tosaref.dialects.common import reshaping, shaped
from tosaref.dialects.common import syntax as common_syntax
from tosaref.dialects.common.shaped import expect_compatible, expect_shape, own_type
from tosaref.dialects.tensor import DIALECT
from tosaref.ir import (
    MOVES,
    OPAQUE,
    SOURCE,
    FloatType,
    Former,
    IntegerType,
    Operation,
    dtype_of,
    element_of,
    shapes_agree,
)
from tosaref.ir.float_formats import from_bits
from tosaref.ir.types import bit_width
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, expect, expect_counts, rearranged
from tosaref.runtime.stacking import by_elements, by_reshaping

DIALECT.operation(
    "tensor.dim",
    effect=MOVES,
    verify=shaped.verify_dim,
    operands={0: SOURCE},
    lanewise=True,
    syntax=common_syntax.MEASURE,
)(shaped.dim)
DIALECT.operation("tensor.rank", effect=MOVES, verify=shaped.verify_rank, lanewise=True, syntax=common_syntax.MEASURE)(
    shaped.rank
)


def _verify_cast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    expect_compatible(own_type(op, op.operands[0]), own_type(op, op.results[0]))


@DIALECT.operation("tensor.cast", stacked=by_reshaping, effect=MOVES, syntax=common_syntax.CAST, verify=_verify_cast)
def _cast(op: Operation, machine: Machine) -> Kernel:
    def run(source: Any) -> Any:
        expect_shape(source.shape, op.results[0].type)
        return source

    return run


def _verify_bitcast(op: Operation, machine: Machine) -> None:
    expect_counts(op, 1, 1)
    source, result = own_type(op, op.operands[0]), own_type(op, op.results[0])
    numbers = all(isinstance(type_.element, IntegerType | FloatType) for type_ in (source, result))
    same_width = numbers and bit_width(source.element) == bit_width(result.element)
    expect(same_width, f"{source} and {result} must hold integers or floats of one width")
    expect(shapes_agree(source.shape, result.shape), f"the shapes of {source} and {result} differ")


@DIALECT.operation(
    "tensor.bitcast",
    stacked=by_elements,
    effect=OPAQUE,
    shows_bits=True,
    syntax=common_syntax.CAST,
    verify=_verify_bitcast,
)
def _bitcast(op: Operation, machine: Machine) -> Kernel:
    type_ = op.results[0].type
    dtype = dtype_of(type_)
    spare = 8 * dtype.itemsize - bit_width(element_of(type_)) if dtype.kind in "iu" else 0

    def run(source: Any) -> Any:
        expect_shape(source.shape, type_)
        data = np.asarray(data_of(source)).view(dtype)
        if dtype.kind == "V":
            data = from_bits(data.view(f"u{dtype.itemsize}"), dtype)
        elif spare:
            data = data << spare >> spare  # Extends the sign, or zeros, as the result's type says.
        return Shadowed(data, source.shadow) if type(source) is Shadowed else data

    return run


def _reshaped(new_shape: reshaping.Reshaping) -> Kernel:
    def run(source: Any, *operands: Any) -> Any:
        shape = new_shape(source.shape, *operands)
        return rearranged(lambda array: array.reshape(shape), source)

    return run


@DIALECT.operation(
    "tensor.collapse_shape",
    stacked=by_reshaping,
    effect=MOVES,
    attributes=reshaping.Collapse,
    syntax=common_syntax.REASSOCIATE,
    history=[Former("linalg.tensor_collapse_shape", 13)],
    verify=reshaping.verify_collapse,
)
def _collapse_shape(op: Operation, machine: Machine) -> Kernel:
    return _reshaped(reshaping.collapsing(op, machine))


@DIALECT.operation(
    "tensor.expand_shape",
    stacked=by_reshaping,
    effect=MOVES,
    attributes=reshaping.Expand,
    syntax=common_syntax.REASSOCIATE,
    history=[Former("linalg.tensor_expand_shape", 13), *common_history.EXPANSION],
    verify=reshaping.verify_expand,
)
def _expand_shape(op: Operation, machine: Machine) -> Kernel:
    return _reshaped(reshaping.expanding(op, machine))


@DIALECT.operation("tensor.reshape", effect=MOVES, syntax=common_syntax.RESHAPE, verify=reshaping.verify_reshape)
def _reshape(op: Operation, machine: Machine) -> Kernel:
    return _reshaped(reshaping.reshaping(op, machine))
