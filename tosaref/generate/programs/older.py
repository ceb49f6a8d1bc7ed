"""Rewrites an operation into the names, operands and attributes that it had in an earlier release."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tosaref.generate.programs.builder import listed
from tosaref.generate.programs.elements import VERSION_1
from tosaref.generate.programs.graphs import Node, Tensor
from tosaref.ir import F32, I8, I32, I64, DenseArray, DialectAttribute, FloatType, Number

_FIRST_WITH_NARROW_ATTRIBUTES = 18
_FIRST_WITH_ENUMS = 22
_NAMES = {
    "tosa.intdiv": ((19, "tosa.div"), (VERSION_1, "tosa.int_div")),
    "tosa.reduce_product": ((VERSION_1, "tosa.reduce_prod"),),
}
"""For each earlier name, the first release that no longer has it."""


class _Draft:
    def __init__(self, node: Node, release: int) -> None:
        self.release, self.results = release, node.results
        self.operands: list[Any] = list(node.operands)
        self.attributes: dict[str, Any] = dict(node.attributes)

    def take(self) -> list[Any]:
        """Remove the last operand, a constant, and give its elements."""
        operand = self.operands.pop()
        return list(np.asarray(operand.contents if isinstance(operand, Tensor) else operand).ravel().tolist())


_Rewrite = Callable[[_Draft], None]


def as_of(node: Node, release: int) -> Node:
    draft = _Draft(node, release)
    for until, rewrite in _REWRITES.get(node.name, ()):
        if release < until:
            rewrite(draft)
    for key, value in draft.attributes.items():
        if key in ("nan_mode", "rounding_mode", "mode") and release < _FIRST_WITH_ENUMS:
            draft.attributes[key] = value.body
        elif key == "axis" and release < _FIRST_WITH_NARROW_ATTRIBUTES:
            draft.attributes[key] = Number(value.value, I64)
    name = next((old for until, old in _NAMES.get(node.name, ()) if release < until), node.name)
    return replace(node, name=name, operands=tuple(draft.operands), attributes=draft.attributes)


def _lists(*names: str) -> _Rewrite:
    def rewrite(draft: _Draft) -> None:
        draft.attributes.update({name: listed(draft.take()) for name in reversed(names)})

    return rewrite


def _quantization(kind: str, first: str, second: str, optional: bool = False) -> _Rewrite:
    def rewrite(draft: _Draft) -> None:
        [last], [other] = draft.take(), draft.take()
        if not isinstance(draft.operands[0].element, FloatType) and (last or other or not optional):
            written = DialectAttribute(f"tosa.{kind}_quant", f"{first} = {other}, {second} = {last}")
            draft.attributes["quantization_info"] = written if draft.release >= 15 else {first: other, second: last}

    return rewrite


def _no_accumulator(draft: _Draft) -> None:
    del draft.attributes["acc_type"]


def _out_shape(draft: _Draft) -> None:
    draft.attributes["out_shape"] = listed(draft.results[0].shape)


def _dilated_transpose(draft: _Draft) -> None:
    """`out_pad` had only the top and the left, and is generated as 0."""
    draft.attributes.update(out_pad=listed((0, 0)), dilation=listed((1, 1)))


def _const(draft: _Draft) -> None:
    draft.attributes["value"] = draft.attributes.pop("values")


def _mul(draft: _Draft) -> None:
    draft.attributes["shift"] = Number(draft.take()[0], I8 if draft.release >= _FIRST_WITH_NARROW_ATTRIBUTES else I32)


def _clamp(draft: _Draft) -> None:
    for end in ("min", "max"):
        limit = draft.attributes.pop(f"{end}_val")
        whole = 0 if isinstance(limit.type, FloatType) else limit.value
        draft.attributes.update({f"{end}_int": Number(whole, I64), f"{end}_fp": Number(float(limit.value), F32)})


def _pad_value(draft: _Draft) -> None:
    """With no operand for it, the value is the zero point."""
    value = draft.operands.pop()
    if not draft.attributes.pop("implicit", False):
        draft.operands.append(Tensor((), value.element, value.contents.reshape(())))
    elif point := value.contents.item():
        written = DialectAttribute("tosa.pad_quant", f"input_zp = {point}")
        draft.attributes["quantization_info"] = written if draft.release >= 15 else {"input_zp": point}


def _padding(draft: _Draft) -> None:
    pairs = np.array(draft.operands[1], np.int32).reshape(-1, 2)
    draft.operands[1] = Tensor(pairs.shape, I32, pairs)


def _perms(draft: _Draft) -> None:
    perms = np.array(draft.attributes.pop("perms").values, np.int32)
    draft.operands.append(Tensor(perms.shape, I32, perms))


def _rescale(draft: _Draft) -> None:
    attributes = draft.attributes
    for side in ("output", "input"):
        [point] = draft.take()
        attributes[f"{side}_zp"] = Number(point % 256 if attributes.pop(f"{side}_unsigned") else point, I32)
    attributes["shift"] = DenseArray(tuple(draft.take()), I8 if draft.release >= _FIRST_WITH_NARROW_ATTRIBUTES else I32)
    attributes["multiplier"] = DenseArray(tuple(draft.take()), I32)
    attributes["double_round"] = attributes.pop("rounding_mode").body == "DOUBLE_ROUND"


_UNARY = (VERSION_1, _quantization("unary", "input_zp", "output_zp"))
_CONVOLUTION = ((VERSION_1, _quantization("conv", "input_zp", "weight_zp")), (20, _no_accumulator))
_REWRITES: dict[str, tuple[tuple[int, _Rewrite], ...]] = {
    **dict.fromkeys(("tosa.conv2d", "tosa.conv3d", "tosa.depthwise_conv2d"), _CONVOLUTION),
    "tosa.transpose_conv2d": (*_CONVOLUTION, (VERSION_1, _out_shape), (15, _dilated_transpose)),
    "tosa.avg_pool2d": (_UNARY, (17, _no_accumulator)),
    "tosa.negate": ((VERSION_1, _quantization("unary", "input_zp", "output_zp", optional=True)),),
    "tosa.fully_connected": _CONVOLUTION[:1],
    "tosa.matmul": ((VERSION_1, _quantization("matmul", "a_zp", "b_zp", optional=True)),),
    "tosa.const": ((VERSION_1, _const),),
    "tosa.mul": ((20, _mul),),
    "tosa.clamp": ((VERSION_1, _clamp),),
    "tosa.pad": ((VERSION_1, _pad_value), (20, _padding)),
    "tosa.reshape": ((VERSION_1, _lists("new_shape")),),
    "tosa.slice": ((VERSION_1, _lists("start", "size")),),
    "tosa.tile": ((20, _lists("multiples")),),
    "tosa.resize": ((VERSION_1, _lists("scale", "offset", "border")),),
    "tosa.transpose": ((VERSION_1, _perms),),
    "tosa.rescale": ((VERSION_1, _rescale),),
}
"""Each rewrite applies to the releases before the one beside it."""
