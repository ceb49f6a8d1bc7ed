"""What TOSA's tensor and image operators were called with, and meant, before version 1.0 of its specification."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaref.dialects.tosa.history.elementwise import EXTREME
from tosaref.dialects.tosa.history.rewrites import (
    LAST_BEFORE_1_0,
    LAST_OF_1_0,
    LISTS,
    PLAIN_LISTS,
    QUOTED_ENUMS,
    has_form,
    meaning,
    shape_constant,
    take_integers,
    take_zero_points,
    with_operands,
)
from tosaref.ir import (
    F32,
    I32,
    I48,
    I64,
    Dense,
    DenseArray,
    DialectAttribute,
    Evidence,
    FloatType,
    IllegalError,
    IntegerType,
    Operation,
    TensorType,
    Type,
    Upgrade,
    plain,
    shape_of,
    storage_of,
)

LAST_WITH_TWO_PADS = 14
LAST_WITH_CROPPING_PADS = 15
LAST_WITH_STRIDED_RESIZE = 15
LAST_WITHOUT_NAN_MODE = 19


def _take(op: Operation, name: str, count: int) -> list[int]:
    numbers = take_integers(op, name)
    if len(numbers) != count:
        raise IllegalError(f"the attribute '{name}' must have {count} entries, but has {len(numbers)}")
    return numbers


def _only_if_older(op: Operation, *names: str) -> None:
    """An older meaning keeps its values in the attribute of its name. Without that meaning, MLIR ignores the name."""
    for name in set(names) - op.older:
        op.attributes.pop(name, None)


def _without_zero_points(operands: int, last_without_accumulator: int) -> Evidence:
    def last(op: Operation) -> int | None:
        if len(op.operands) != operands:
            return None
        return LAST_BEFORE_1_0 if "acc_type" in op.attributes else last_without_accumulator

    return Evidence(last)


def _no_zero_points(op: Operation) -> int | None:
    if isinstance(op.attributes.get("quantization_info"), dict):
        return 14
    return LAST_BEFORE_1_0 if len(op.operands) in (2, 3) else None


def _old_padding(op: Operation) -> int | None:
    pad = op.attributes.get("out_pad")
    if isinstance(pad, tuple):
        return LAST_WITH_TWO_PADS if len(pad) == 2 else LAST_WITH_CROPPING_PADS
    return None


def _old_resize(op: Operation) -> int | None:
    if len(op.operands) != 1:
        return None
    return LAST_BEFORE_1_0 if "scale" in op.attributes else LAST_WITH_STRIDED_RESIZE


def _argmax(op: Operation, release: int) -> None:
    """A value had to be greater than the largest so far, which began as -inf. A NaN never is.

    The pseudocode of 0.80 would give the last index whenever there is a NaN, which nothing implemented.
    """
    if release <= LAST_WITHOUT_NAN_MODE and "nan_mode" not in op.attributes:
        op.attributes["nan_mode"] = DialectAttribute("tosa.nan_mode", "IGNORE")
        op.older |= {"nan_as_minimum"}


def _matmul(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 2):
        return None
    return with_operands(op, *take_zero_points(op, a_zp=op.operands[0].type, b_zp=op.operands[1].type))


def _transpose_conv2d(op: Operation, release: int) -> Sequence[Operation] | None:
    """Up to 0.30, `out_pad` cropped. Up to 0.23 it had only the near ends, and `out_shape` gave the far ones."""
    _only_if_older(op, "dilation", "output_size")
    if not has_form(op, 3):
        op.attributes.pop("out_shape", None)
        return None
    if release <= LAST_WITH_CROPPING_PADS:
        pad = take_integers(op, "out_pad")
        if min(pad, default=0) < 0:
            raise IllegalError(f"out_pad must not be negative on release {release}, but is {pad}")
        if len(pad) == 2:
            pad = [pad[0], 0, pad[1], 0]
            _take_output_size(op)
        op.attributes["out_pad"] = DenseArray(tuple(-entry for entry in pad), I64)
        op.older |= {"any_crop"}
    op.attributes.pop("out_shape", None)
    _window_attributes(op, release)
    return _convolution(op, release)


def _take_output_size(op: Operation) -> None:
    """Where `out_shape` leaves a size open, the result type may give it."""
    stated, declared = _take(op, "out_shape", 4)[1:3], (shape_of(op.results[0].type) or ())[1:3]
    sizes = [known if size < 0 and known else size for size, known in zip(stated, (*declared, None, None))]
    if min(sizes) >= 0:  # Otherwise shape inference crops nothing from the far ends.
        op.attributes["output_size"] = DenseArray(tuple(sizes), I64)
        op.older |= {"output_size"}


def _resize(op: Operation, release: int) -> Sequence[Operation] | None:
    if has_form(op, 1) and "scale" not in op.attributes:
        return with_operands(op, *map(shape_constant, _strided_resize(op, release)))
    _only_if_older(op, "output_size", "float_grid")
    if not has_form(op, 1):
        return None
    op.older |= {"leftover"}
    return with_operands(op, *(shape_constant(take_integers(op, name)) for name in ("scale", "offset", "border")))


def _strided_resize(op: Operation, release: int) -> tuple[list[int], list[int], list[int]]:
    """The scale, offset and border of a resize up to 0.30, which stepped in floats or in units of 2 ** -shift."""
    op.attributes["output_size"] = DenseArray(tuple(_take(op, "output_size", 2)), I64)
    op.older |= {"output_size"}
    _only_if_older(op, "float_grid")
    in_floats = [plain(op.attributes.pop(name, ())) for name in ("stride_fp", "offset_fp")]
    (shift,), stride, offset = _take(op, "shift", 1), _take(op, "stride", 2), _take(op, "offset", 2)
    if isinstance(storage_of(op.operands[0].type), FloatType):
        if shift:
            raise IllegalError(f"shift must be 0 for floats, but is {shift}")
        op.attributes["float_grid"] = _float_grid(in_floats)
        op.older |= {"float_grid"}
        return [1, 1, 1, 1], [0, 0], [0, 0]
    if not 1 <= shift <= 11:
        raise IllegalError(f"shift must be from 1 to 11 for integers, but is {shift}")
    limit = 2**15 + 1 if release <= 13 else 16 << shift
    if max(map(abs, stride + offset)) >= limit:
        raise IllegalError(f"stride {stride} and offset {offset} must be less than {limit} in magnitude")
    return [1 << shift, stride[0], 1 << shift, stride[1]], offset, [0, 0]


def _float_grid(lists: Sequence[Any]) -> Dense:
    if not all(isinstance(pair, tuple) and list(map(type, pair)) == [float, float] for pair in lists):
        raise IllegalError("stride_fp and offset_fp must each hold 2 floats")
    with np.errstate(over="ignore"):
        return Dense.of(np.array(lists, np.float32).T, TensorType((2, 2), F32))


def _window_attributes(op: Operation, release: int) -> None:
    for name in LISTS:
        if isinstance(op.attributes.get(name), tuple):
            op.attributes[name] = DenseArray(tuple(take_integers(op, name)), I64)


def _accumulator(element: Type) -> Type:
    """Without `acc_type`, MLIR accumulated in the result's type."""
    if isinstance(element, IntegerType):
        return element if element.width >= I48.width else I32
    return F32 if str(element) == "bf16" else element


def _convolution(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 3):
        return None
    op.attributes.setdefault("acc_type", _accumulator(storage_of(op.results[0].type)))
    return with_operands(op, *take_zero_points(op, input_zp=op.operands[0].type, weight_zp=op.operands[1].type))


def _average(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1):
        return None
    op.attributes.setdefault("acc_type", _accumulator(storage_of(op.results[0].type)))
    return with_operands(op, *take_zero_points(op, input_zp=op.operands[0].type, output_zp=op.results[0].type))


_WINDOWS = (PLAIN_LISTS, meaning("leftover", LAST_BEFORE_1_0), Upgrade(_window_attributes))
"""Before 1.0, MLIR and its front ends rounded the number of windows down."""
ARGMAX = (QUOTED_ENUMS, Upgrade(_argmax))
AVG_POOL = (_without_zero_points(1, 16), *_WINDOWS, Upgrade(_average))
CONVOLUTION = (_without_zero_points(3, 19), *_WINDOWS, Upgrade(_convolution))
FULLY_CONNECTED = (Evidence(_no_zero_points), Upgrade(_convolution))
MATMUL = (Evidence(_no_zero_points), meaning("three_axes", LAST_OF_1_0), Upgrade(_matmul))
MAX_POOL = (*EXTREME, *_WINDOWS)
RESIZE = (Evidence(_old_resize), QUOTED_ENUMS, Upgrade(_resize))
TRANSPOSE_CONV = (
    PLAIN_LISTS,
    Evidence(_old_padding),
    _without_zero_points(3, 19),
    meaning("dilation", LAST_WITH_TWO_PADS),
    Upgrade(_transpose_conv2d),
)
