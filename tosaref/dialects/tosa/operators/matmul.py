"""MATMUL and MATMUL_T, of the chapter on tensor operators."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.accuracy import dot_product
from tosaref.dialects.tosa.attributes import Older
from tosaref.dialects.tosa.context import error_if, reserve, since_1_1
from tosaref.dialects.tosa.dot_products import Contraction, centred
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.history import tensor_operators as history
from tosaref.dialects.tosa.plans import weighted
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, broadcast, check_zero_point, common, spelled
from tosaref.dialects.tosa.shortcuts import contractions as fast
from tosaref.dialects.tosa.signatures import BF16, E4M3, E5M2, FLOATS, FP, FP8, INT, INT16, added_in_1_1, deduced
from tosaref.dialects.tosa.stacking import as_one_batch_of_pairs
from tosaref.dialects.tosa.term_rules import windows as terms
from tosaref.ir import (
    Approximate,
    Array,
    Shape,
    Type,
)

TYPES = {
    "i8 i8 i32": INT,
    "i16 i16 i48": INT16,
    "f8E4M3FN f8E4M3FN f16": E4M3,
    "f8E5M2 f8E5M2 f16": E5M2,
    "f16 f16 f16": FP,
    "f16 f16 f32": FP,
    "bf16 bf16 f32": BF16,
    "f32 f32 f32": FP,
}
_FP8_TYPES = {" ".join(row): deduced(*row) for row in product(FP8, FP8, ["f16", "f32"]) if " ".join(row) not in TYPES}
TRANSPOSED_TYPES = {
    "i8 i8 i32": INT,
    "i16 i16 i48": INT16,
    "f16 f16 f16": FP,
    **{" ".join(row): deduced(*row) for row in product(FP8 | FLOATS, FP8 | FLOATS, ["f32"])},
    **{
        " ".join(row): deduced(*row)
        for row in product([*FP8, "f16", "bf16"], [*FP8, "f16", "bf16"], ["bf16"])
        if row[:2] != ("f16", "f16")
    },
}
ACCURACY = dot_product(lambda sample: sample.operands[0].shape[-1])


def _matmul_rules(a: Operand, b: Operand, a_zp: Operand, b_zp: Operand, *, three_axes: Older = False) -> Shape | None:
    """After version 1.0, any number of batch axes may broadcast."""
    check_zero_point(a_zp)
    check_zero_point(b_zp)
    left, right = (x.sizes(3 if three_axes or x.shape is None else max(len(x.shape), 2)) for x in (a, b))
    common("the columns of a and the rows of b", left[-1], right[-2])
    if three_axes:
        return (common("the batch sizes of a and b", left[0], right[0]), left[1], right[2])
    if not len(left) == len(right) == 3 or len({left[0], right[0]} - {None}) > 1:
        since_1_1("a matmul of a rank other than 3, or whose batches broadcast")
    rank = max(len(left), len(right))
    batch = broadcast(*(replace(a, shape=(1,) * (rank - len(shape)) + shape[:-2]) for shape in (left, right)))
    return None if batch is None or None in (a.shape, b.shape) else (*batch, left[-2], right[-1])


@operator(
    "tosa.matmul",
    "a b a! b! -> out",
    TYPES | added_in_1_1(_FP8_TYPES),
    _matmul_rules,
    stacked=as_one_batch_of_pairs,
    effect=Approximate(ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(2),
    history=history.MATMUL,
    shortcuts=[fast.matmul],
    planners=[weighted.matmul],
    terms=terms.matmul,
)
def matmul(a: Array, b: Array, a_zp: Array, b_zp: Array, *, out: Type) -> Array:
    """MATMUL: a product of matrices for each batch, accumulated in the result's type."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = _stacked(centred(a, a_zp), batch), _stacked(centred(b, b_zp), batch)
    return Contraction(a, b, out)(a).reshape(*batch, a.shape[1], b.shape[2])


def _transposed_rules(a: Operand, b: Operand, a_zp: Operand, b_zp: Operand) -> Shape | None:
    if b.shape is not None:
        error_if(len(b.shape) < 2, f"b must have a rank of at least 2, but has shape {spelled(b.shape)}")
        common("the last sizes of a and b", a.shape[-1] if a.shape else None, b.shape[-1])
        b = replace(b, shape=(*b.shape[:-2], b.shape[-1], b.shape[-2]))
    return _matmul_rules(a, b, a_zp, b_zp)


@operator(
    "tosa.matmul_t",
    "a b a! b! -> out",
    TRANSPOSED_TYPES,
    _transposed_rules,
    effect=Approximate(ACCURACY, Form.BILINEAR),
    operands=uses.zero_points(2),
    shortcuts=[fast.matmul_t],
    terms=terms.matmul_t,
    since="1.1",
)
def matmul_t(a: Array, b: Array, a_zp: Array, b_zp: Array, *, out: Type) -> Array:
    """MATMUL_T: MATMUL by the transpose of each matrix of `b`. Batches broadcast as in LLVM 24 and Arm's tools."""
    return matmul(a, b.swapaxes(-1, -2), a_zp, b_zp, out=out)


def _stacked(x: Array, batch: tuple[int, ...]) -> Array:
    if x.shape[:-2] != batch:
        reserve((*batch, *x.shape[-2:]), x.dtype)
        x = np.broadcast_to(x, (*batch, *x.shape[-2:]))
    return x.reshape(-1, *x.shape[-2:])
