"""MATMUL, of the chapter on tensor operators."""

from __future__ import annotations

from tosaref.dialects.tosa.accuracy import dot_product
from tosaref.dialects.tosa.dot_products import Contraction, centred
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import Operand, check_zero_point, common
from tosaref.dialects.tosa.signatures import BF16, E4M3, E5M2, FP, INT, INT16
from tosaref.ir import Approximate, Array, Shape, Type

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


def _matmul_rules(a: Operand, b: Operand, a_zp: Operand, b_zp: Operand) -> Shape:
    (a_batch, height, a_terms), (b_batch, b_terms, width) = a.sizes(3), b.sizes(3)
    common("the columns of a and the rows of b", a_terms, b_terms)
    check_zero_point(a_zp)
    check_zero_point(b_zp)
    return (common("the batch sizes of a and b", a_batch, b_batch), height, width)


@operator(
    "tosa.matmul",
    "a b a! b! -> out",
    TYPES,
    _matmul_rules,
    effect=Approximate(dot_product(lambda sample: sample.operands[0].shape[-1]), Form.BILINEAR),
)
def matmul(a: Array, b: Array, a_zp: Array, b_zp: Array, *, out: Type) -> Array:
    """MATMUL: a product of matrices for each batch, accumulated in the result's type."""
    a = centred(a, a_zp)
    return Contraction(a, centred(b, b_zp), out)(a)
