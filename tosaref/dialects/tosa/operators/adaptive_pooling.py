"""The pools of TOSA 1.1 whose kernel, stride and padding are operands."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

from tosaref.dialects.tosa import measures, uses
from tosaref.dialects.tosa.accuracy import EITHER_ZERO, Sample, dot_product
from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.operator import Floats
from tosaref.dialects.tosa.operators import pooling
from tosaref.dialects.tosa.registry import operator
from tosaref.dialects.tosa.shapes import NanMode, Operand, at_least, check_zero_point
from tosaref.dialects.tosa.term_rules import windows as terms
from tosaref.dialects.tosa.windows import geometry
from tosaref.ir import Approximate, Array, Shape, Type


def _rules(x: Operand, kernel: Operand, stride: Operand, pad: Operand) -> Shape:
    batch, _, _, channels = x.sizes(4)
    given: dict[str, Any] = {"kernel": kernel.entries(2), "stride": stride.entries(2), "pad": pad.entries(4)}
    at_least(0, pad=given["pad"])
    at_least(1, kernel=given["kernel"], stride=given["stride"])
    if any(None in entries for entries in given.values()):
        return (batch, None, None, channels)
    return pooling.pool_rules(x, **given)


def _average_rules(
    x: Operand, input_zp: Operand, output_zp: Operand, kernel: Operand, stride: Operand, pad: Operand
) -> Shape:
    check_zero_point(input_zp)
    check_zero_point(output_zp)
    return _rules(x, kernel, stride, pad)


def _mean_magnitude(sample: Sample, *operands: Array) -> Array:
    keywords = {**sample.keywords, **geometry(*operands[3:])}
    return pooling.mean_magnitude(replace(sample, keywords=keywords), *operands)


@operator(
    "tosa.avg_pool2d_adaptive",
    "T T! T! shape! shape! shape! -> T; acc_type",
    pooling.AVERAGE_TYPES,
    _average_rules,
    effect=Approximate(dot_product(lambda sample: prod(sample.operands[3].tolist()), _mean_magnitude), Form.SUM),
    operands=uses.zero_points(1),
    limits=[measures.adaptive_pool],
    terms=terms.avg_pool2d_adaptive,
    since="1.1",
)
def avg_pool2d_adaptive(
    x: Array, input_zp: Array, output_zp: Array, kernel: Array, stride: Array, pad: Array, *, acc_type: Type, out: Type
) -> Array:
    """AVG_POOL2D_ADAPTIVE."""
    return pooling.avg_pool2d(x, input_zp, output_zp, **geometry(kernel, stride, pad), acc_type=acc_type, out=out)


@operator(
    "tosa.max_pool2d_adaptive",
    "T shape! shape! shape! -> T",
    pooling.MAX_TYPES,
    _rules,
    effect=Approximate(EITHER_ZERO, Form.RISING),
    floats=Floats.NATIVE,
    limits=[measures.adaptive_pool],
    terms=terms.max_pool2d_adaptive,
    since="1.1",
)
def max_pool2d_adaptive(
    x: Array, kernel: Array, stride: Array, pad: Array, *, nan_mode: NanMode = "PROPAGATE"
) -> Array:
    """MAX_POOL2D_ADAPTIVE."""
    return pooling.max_pool2d(x, **geometry(kernel, stride, pad), nan_mode=nan_mode)
