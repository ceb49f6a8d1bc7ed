"""Contractions, convolutions and poolings, as named operations and as generics that resemble them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tosaref.dialects.linalg.definition import Named
from tosaref.dialects.linalg.named import NAMED
from tosaref.generate.kernels.builder import Builder, Family, since
from tosaref.generate.kernels.scalars import FLOATS, INTEGERS, NUMBERS, Block, converts, is_float, width
from tosaref.generate.kernels.text import Value, affine_map, derived, listed

_RELEASES = {
    since(): "matmul batch_matmul dot matvec vecmat batch_matvec mmt4d quantized_matmul quantized_batch_matmul",
    since(14): """conv_1d conv_2d conv_3d
        conv_1d_nwc_wcf conv_2d_nhwc_hwcf conv_2d_nchw_fchw conv_3d_ndhwc_dhwcf depthwise_conv_1d_nwc_wc
        depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwcm conv_2d_nhwc_hwcf_q depthwise_conv_2d_nhwc_hwc_q
        depthwise_conv_2d_nhwc_hwcm_q pooling_nhwc_max_unsigned pooling_nhwc_min_unsigned pooling_nhwc_sum
        pooling_nhwc_max pooling_nhwc_min pooling_nchw_max pooling_ndhwc_sum pooling_ndhwc_max pooling_ndhwc_min""",
    since(15): """conv_2d_nhwc_fhwc depthwise_conv_1d_nwc_wcm depthwise_conv_2d_nchw_chw depthwise_conv_3d_ndhwc_dhwc
        depthwise_conv_3d_ndhwc_dhwcm pooling_nchw_sum""",
    since(16): """conv_1d_ncw_fcw batch_reduce_matmul conv_3d_ndhwc_dhwcf_q pooling_nwc_sum pooling_nwc_max
        pooling_nwc_min pooling_nwc_max_unsigned pooling_nwc_min_unsigned pooling_ncw_sum pooling_ncw_max""",
    since(19): """batch_vecmat batch_mmt4d conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_3d_ncdhw_fcdhw
        depthwise_conv_1d_ncw_cw depthwise_conv_3d_ncdhw_cdhw conv_2d_nhwc_fhwc_q conv_2d_ngchw_gfchw_q""",
    since(20): "conv_2d_nhwgc_gfhwc conv_2d_nchw_fchw_q conv_2d_nhwgc_gfhwc_q",
    since(14, 16): "matmul_unsigned",
    since(16, 19): "matmul_transpose_b batch_matmul_transpose_b",
    since(19, 19): "matmul_transpose_a batch_matmul_transpose_a",
}
_OPS = {f"linalg.{name}": releases for releases, names in _RELEASES.items() for name in names.split()}
_OF_INTEGERS = [name for name in _OPS if "unsigned" in name or len(NAMED[name].operands) > 3]
_PRODUCTS = [name for name in _OPS if not NAMED[name].windows and name not in _OF_INTEGERS]
_WINDOWS = [name for name in _OPS if NAMED[name].windows and name not in _OF_INTEGERS]
_ONE_WINDOW = [name for name in _WINDOWS if len(NAMED[name].windows) == 1]
_UNSIGNED = "{cast = #linalg.type_fn<cast_unsigned>}"


@dataclass(frozen=True)
class _Nest:
    operands: list[Value]
    maps: list[list[int | str]]
    strides: list[int]
    dilations: list[int]


def _wider(b: Builder, element: str, integers: bool) -> str:
    """The accumulator's type. Now and then it is narrower, or a float for integers."""
    family = [e for e in (FLOATS if is_float(element) else INTEGERS) if converts(element, e)]
    if element == "i1":
        # Before release 15, a named operation on i1 wrapped around, where it now takes `or` of `and`.
        return element if b.release >= 15 and not b.rarely() else "i32"
    if b.choices.integer(0, 7) == 7:
        return b.choices.pick(family if integers else (*family, "f32"))
    return b.choices.pick([e for e in (element, *family) if width(e) >= width(element)])


def _nest(
    b: Builder, row: Named, subscripts: Sequence[str], elements: Sequence[str], steps: bool, integers: bool = False
) -> _Nest:
    """Operands for these subscripts. An earlier result is the first, if its shape can be."""
    first = None
    if not row.windows:
        first = b.earlier(lambda x: x.kind == b.storage and x.element in elements and x.rank == len(subscripts[0]))
    sizes = {letter: b.size() if len(row.loops) < 6 else b.choices.pick((1, 2, 2)) for letter in row.loops}
    sizes |= dict(zip(subscripts[0], first.shape)) if first else {}
    if len(row.windows) > 1 and b.rarely():
        # A window and an output of size 1 let a convolution drop that axis.
        window = b.choices.pick(row.windows)
        sizes[window] = sizes[window.lower()] = 1
    strides, dilations = ([b.choices.pick((1, 1, 2, 3)) if steps else 1 for _ in row.windows] for _ in range(2))
    reach, sliding = dict(sizes), {}
    for window, stride, dilation in zip(row.windows, strides, dilations):
        axis = window.lower()
        reach[axis] = derived((sizes[axis] - 1) * stride + (sizes[window] - 1) * dilation + 1, sizes[axis])
        sliding[axis] = f"d{row.loops.index(axis)} * {stride} + d{row.loops.index(window)} * {dilation}"
    maps: list[list[int | str]] = [
        [sliding[letter] if not n and letter in sliding else row.loops.index(letter) for letter in subscript]
        for n, subscript in enumerate(subscripts)
    ]
    # Narrow integers are where extensions and the arithmetic of i1 come in.
    narrow = [element for element in elements if element in ("i1", "i8", "i16")]
    element = b.choices.pick([*elements, *narrow, *narrow])
    first = first or b.operand(element, b.storage, tuple(reach[letter] for letter in subscripts[0]))
    total = "i32" if len(subscripts) > 3 else _wider(b, first.element, integers)
    if row is NAMED["linalg.batch_reduce_matmul"] and b.release < 20:
        total = first.element  # Its definition did not cast the first operand.
    other = total if b.rarely() else first.element
    second = b.operand(other, b.storage, tuple(sizes[letter] for letter in subscripts[1]))
    zero_points = [b.operand("i32") for _ in subscripts[2:-1]]
    out = b.accumulator(total, tuple(sizes[letter] for letter in subscripts[-1]))
    return _Nest([first, second, *zero_points, out], maps, strides, dilations)


def _permuted(b: Builder, subscript: str, fixed: int = 0) -> str:
    """The first `fixed` letters stay."""
    return subscript[:fixed] + "".join(subscript[n] for n in b.shuffled(range(fixed, len(subscript))))


def _named(b: Builder, name: str, elements: Sequence[str]) -> None:
    row, head = NAMED[name], name
    subscripts = row.operands
    user_maps = row.user_maps and b.release >= 21 and b.choices.boolean()
    if user_maps:
        subscripts[:2] = (_permuted(b, subscript, len(subscript) - 2) for subscript in subscripts[:2])
        if b.rarely():
            subscripts[b.choices.integer(0, 1)] = "k"
    steps = bool(row.windows) and "c" in row.loops
    nest = _nest(b, row, subscripts, elements, steps, name in _OF_INTEGERS)
    if user_maps:
        head += f" indexing_maps = [{listed(affine_map(len(row.loops), m) for m in nest.maps)}]"
    if steps:
        type_ = f"tensor<{len(row.windows)}xi64>"
        head += f" {{dilations = dense<{nest.dilations}> : {type_}, strides = dense<{nest.strides}> : {type_}}}"
    if row.casts and b.release >= (15 if name == "linalg.matmul" else 21) and b.choices.boolean():
        head += f" {_UNSIGNED}"
    b.structured(head, nest.operands[:-1], nest.operands[-1])


def _contract(b: Builder, name: str, elements: Sequence[str]) -> None:
    row = NAMED[b.choices.pick(_PRODUCTS)]
    nest = _nest(b, row, [_permuted(b, subscript) for subscript in row.operands], elements, steps=False)
    maps = listed(affine_map(len(row.loops), m) for m in nest.maps)
    b.structured(f"{name} indexing_maps = [{maps}] {_UNSIGNED * b.rarely()}", nest.operands[:-1], nest.operands[-1])


def _generic(b: Builder, name: str, elements: Sequence[str]) -> None:
    """What a named operation stands for, or nearly: a matcher must tell the two apart."""
    model = b.choices.pick(b.choices.pick((_PRODUCTS[:2], _PRODUCTS[:2], _PRODUCTS, _ONE_WINDOW, _WINDOWS)))
    row, subscripts = NAMED[model], NAMED[model].operands
    if b.choices.integer(0, 3) > (2 if row.windows else 1):
        subscripts = [_permuted(b, subscript) for subscript in subscripts]
    if b.rarely():
        row = Named(_permuted(b, row.loops), row.subscripts, row.formula)
    nest = _nest(b, row, subscripts, elements, steps=True)

    def body(block: Block, arguments: list[Value]) -> list[Value]:
        x, y, total = arguments
        combiners, unsigned = block.combiners(total.element), b.choices.boolean()
        add, multiply = ("ori", "andi") if total.element == "i1" and b.choices.boolean() else combiners[:2]
        if "pooling" in model:
            return [block.either_way(b.choices.pick(combiners), total, block.cast(x, total.element, unsigned))]
        if b.choices.integer(0, 7) == 7:
            add, multiply = b.choices.pick(combiners), b.choices.pick(combiners)
        narrow = is_float(x.element) == is_float(total.element) and b.choices.integer(0, 7) == 7
        inner = x.element if narrow else total.element
        x, y = block.cast(x, inner, unsigned), block.cast(y, inner, unsigned != b.rarely())
        return [block.either_way(add, total, block.cast(block.either_way(multiply, x, y), total.element, unsigned))]

    parallel = [letter in subscripts[-1] for letter in row.loops]
    b.generic(nest.maps, parallel, nest.operands[:-1], nest.operands[-1:], body)


def _with_releases(names: Sequence[str]) -> dict[str, range]:
    return {name: _OPS[name] for name in names}


FAMILIES = [
    Family(_generic, {"linalg.generic": since()}, weight=4, structured=True),
    Family(_named, _with_releases(_PRODUCTS[:2]), structured=True),
    Family(_named, _with_releases(_PRODUCTS), structured=True),
    Family(_named, _with_releases(_ONE_WINDOW), NUMBERS, structured=True),
    Family(_named, _with_releases(_WINDOWS), NUMBERS, weight=2, structured=True),
    Family(_named, _with_releases(_OF_INTEGERS), INTEGERS, structured=True),
    Family(_contract, {"linalg.contract": since(20)}, NUMBERS, structured=True),
]
