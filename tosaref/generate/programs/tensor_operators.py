"""Convolutions, pools, matmul, argmax and the Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple, cast

from tosaref.generate.programs.builder import WITH_AXES, Builder, Family, listed, with_size
from tosaref.generate.programs.elements import DRAFT_1_1, FLOATS, FP8, I4, QUANTIZED, QUANTIZED_I8, VERSION_1, exists
from tosaref.generate.programs.graphs import Node, Setting, Sizes, Tensor
from tosaref.ir import BF16, F16, F32, I8, I16, I32, I48, I64, DenseArray, Domain, QuantizedType, Type, storage_of

_ELEMENTS = (I8, I16, *FLOATS, *FP8)
_ACCUMULATORS: dict[Type, tuple[Type, ...]] = {
    I8: (I32,),
    I16: (I48,),
    F32: (F32,),
    F16: (F16, F32),
    BF16: (F32,),
    **dict.fromkeys(FP8, (F16,)),
}
_WEIGHTS: dict[Type, tuple[Type, ...]] = {I8: (I8, I8, I4), I16: (I8,)}
_NARROW = Domain(-127, 127)
_POWERS_OF_TWO = (1, 2, 4, 8)
_FIRST_WITH_SIGNED_OUT_PAD = 16


class _Window(NamedTuple):
    """Along one axis. `size` is the result's."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    size: int


@cache
def _windows(size: int, pool: bool) -> list[_Window]:
    """Every small window whose steps end exactly at the end of the padded axis."""
    found = []
    for dilation, stride, kernel in product((1,) if pool else (1, 2, 3), (1, 2, 3), (1, 2, 3)):
        for before, after in product(range(kernel if pool else 3), repeat=2):
            steps, rest = divmod(size - 1 + before + after - (kernel - 1) * dilation, stride)
            if steps >= 0 and not rest:
                found.append(_Window(kernel, stride, dilation, before, after, steps + 1))
    return found


def _placed(b: Builder, x: Tensor, pool: bool) -> list[_Window]:
    """Half of the time a window has no padding and no dilation, as many rewrites require."""
    if b.one_in(5):
        whole = b.one_in(3)
        # One element, as in a matmul; or the whole axis, as in a global pool.
        if whole:
            return [_Window(size, 1, 1, 0, 0, 1) for size in x.shape[1:-1]]
        pad = 0 if pool else b.choices.pick((0, 0, 1))
        return [_Window(1, 1, 1, pad, 0, size + pad) for size in x.shape[1:-1]]
    plain = not b.choices.boolean()
    options = (_windows(size, pool) for size in x.shape[1:-1])
    return [
        b.choices.pick([w for w in row if not plain or (w.before, w.after, w.dilation) == (0, 0, 1)]) for row in options
    ]


def _transposed_window(b: Builder, size: int) -> _Window:
    kernel, stride = b.choices.integer(1, 3), b.choices.integer(1, 3)
    whole = (size - 1) * stride + kernel
    pads = sorted(range(1 - kernel, 3), key=abs) if b.release >= _FIRST_WITH_SIGNED_OUT_PAD else [0]
    before, after = b.choices.pick([pair for pair in product(pads, repeat=2) if whole + sum(pair) > 0])
    return _Window(kernel, stride, 1, before, after, whole + before + after)


def _geometry(windows: Sequence[_Window], pad: str = "pad") -> dict[str, Setting]:
    return {
        pad: listed([n for w in windows for n in (w.before, w.after)]),
        "stride": listed([w.stride for w in windows]),
    }


def _result_shape(x: Tensor, windows: Sequence[_Window], channels: int) -> Sizes:
    return (x.shape[0], *(window.size for window in windows), channels)


def _local_bound(b: Builder) -> dict[str, Setting]:
    return {"local_bound": True} if b.release >= VERSION_1 and b.choices.boolean() else {}


def _weight(b: Builder, name: str, x: Tensor, shape: Sizes) -> Tensor:
    if not isinstance(x.element, QuantizedType):
        options = [element for element in _WEIGHTS.get(x.element, (x.element,)) if exists(element, b.release, name)]
        return b.operand(b.choices.pick(options if b.daring else options[:1]), shape)
    per_channel = name != "tosa.depthwise_conv2d" and b.choices.boolean()
    count = shape[0] if per_channel else 1
    scales = tuple(2.0**-n for n in range(count))
    return b.constant(
        QuantizedType(I8, F32, scales, (0,) * count, 0 if per_channel else None, (-127, 127)), shape, _NARROW
    )


def _fully_connected(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x, channels = b.subject(elements, (2,)), b.size()
    weight = _weight(b, name, x, (channels, x.shape[1]))
    element = _ACCUMULATORS[storage_of(x.element)][0]
    operands = (x, weight, b.operand(element, (channels,)), b.zero_point(x.element), b.zero_point(weight.element))
    b.emit(name, operands, element, (x.shape[0], channels))


def _convolution(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, (5 if name == "tosa.conv3d" else 4,))
    if name == "tosa.transpose_conv2d":
        windows = [_transposed_window(b, size) for size in x.shape[1:-1]]
        attributes = _geometry(windows, "out_pad")
    else:
        windows = _placed(b, x, pool=False)
        attributes = _geometry(windows) | {"dilation": listed([window.dilation for window in windows])}
    kernel, channels = [window.kernel for window in windows], b.size()
    if name == "tosa.depthwise_conv2d":
        shape, channels = (*kernel, x.shape[-1], channels), x.shape[-1] * channels
    else:
        shape = (channels, *kernel, x.shape[-1])
    weight = _weight(b, name, x, shape)
    accumulator = b.choices.pick(_ACCUMULATORS[storage_of(x.element)])
    element = x.element if x.element in FLOATS else accumulator
    bias = b.operand(element, (1 if b.release >= VERSION_1 and b.choices.boolean() else channels,))
    operands = (x, weight, bias, b.input_zero_point(x), b.zero_point(weight.element))
    attributes |= {"acc_type": accumulator, **_local_bound(b)}
    b.emit(name, operands, element, _result_shape(x, windows, channels), **attributes)


def _pool(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, (4,))
    windows = _placed(b, x, pool=True)
    operands: list[Tensor | Sizes] = [x]
    attributes = _geometry(windows) | {"kernel": listed([window.kernel for window in windows])}
    if name.startswith("tosa.avg"):
        operands += [b.input_zero_point(x), b.zero_point(x.element)]
        attributes["acc_type"] = b.choices.pick(_ACCUMULATORS[x.element]) if x.element in (*FLOATS, *FP8) else I32
    else:
        attributes |= b.nan_mode()
    if name.endswith("_adaptive"):
        operands += [cast(Sizes, cast(DenseArray, attributes.pop(key)).values) for key in ("kernel", "stride", "pad")]
    b.emit(name, operands, x.element, _result_shape(x, windows, x.shape[-1]), **attributes)


def _matmul(b: Builder, name: str, elements: Sequence[Type]) -> None:
    left = b.subject(elements, (3,))
    batch, rows, depth = left.shape
    right = b.operand(left.element, (batch, depth, b.size()))
    operands = (left, right, b.zero_point(left.element), b.zero_point(left.element))
    b.emit(name, operands, b.choices.pick(_ACCUMULATORS[storage_of(left.element)]), (batch, rows, right.shape[2]))


def _matmul_t(b: Builder, name: str, elements: Sequence[Type]) -> None:
    left = b.subject(elements, (3,))
    batch, rows, depth = left.shape
    right = b.operand(left.element, (b.choices.pick((batch, 1)), b.size(), depth))
    operands = (left, right, b.zero_point(left.element), b.zero_point(left.element))
    element = b.choices.pick((F32, BF16) if left.element in (BF16, *FP8) else _ACCUMULATORS[left.element])
    b.emit(name, operands, element, (batch, rows, right.shape[1]))


def _argmax(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, WITH_AXES)
    axis, attributes = b.axis(x)
    b.emit(name, (x,), b.index_type(), x.shape[:axis] + x.shape[axis + 1 :], **attributes, **b.nan_mode())


def _fft(b: Builder, name: str, elements: Sequence[Type]) -> None:
    x = b.subject(elements, (3,), _POWERS_OF_TWO)
    operands, shape, attributes = [x], x.shape, _local_bound(b)
    if name == "tosa.fft2d":
        operands.append(b.operand(x.element, x.shape))
        attributes["inverse"] = b.choices.boolean()
    else:
        shape = with_size(shape, 2, shape[2] // 2 + 1)
    b.add(Node(name, tuple(operands), (Tensor(shape, x.element), Tensor(shape, x.element)), attributes))


FAMILIES = {
    "tosa.argmax": Family(_argmax, _ELEMENTS, loose=(I32, I64, *QUANTIZED)),
    "tosa.matmul": Family(_matmul, _ELEMENTS, loose=QUANTIZED_I8),
    "tosa.fully_connected": Family(_fully_connected, (I8, I16, F32), until=VERSION_1, loose=QUANTIZED_I8),
    **dict.fromkeys(("tosa.max_pool2d", "tosa.avg_pool2d"), Family(_pool, _ELEMENTS, loose=QUANTIZED_I8)),
    **{
        f"tosa.{name}": Family(_convolution, _ELEMENTS, loose=QUANTIZED_I8)
        for name in ("conv2d", "depthwise_conv2d", "transpose_conv2d", "conv3d")
    },
    "tosa.argmin": Family(_argmax, _ELEMENTS, since=DRAFT_1_1),
    "tosa.matmul_t": Family(_matmul_t, _ELEMENTS, since=DRAFT_1_1),
    **{f"tosa.{name}_pool2d_adaptive": Family(_pool, _ELEMENTS, since=DRAFT_1_1) for name in ("max", "avg")},
    "tosa.rfft2d": Family(_fft, (F32,), since=16),
    "tosa.fft2d": Family(_fft, (F32,), since=17),
}
