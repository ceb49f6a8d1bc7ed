"""The definitions of linalg's named operations. The parser, `releases` and the evaluator all read this one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tosaref.ir.affine import AffineExpr, AffineMap, Binary, Dim
from tosaref.ir.attributes import Number

Formula: TypeAlias = int | Number | tuple[Any, ...]
"""An operand's position (-1 is the output), a constant, or a function's name and its arguments.

A cast goes to the type that follows its argument, or else to the output's. `index` takes the number of a loop.
"""


@dataclass(frozen=True, slots=True)
class Named:
    """A generic with known maps and body.

    `loops` has a letter for each loop. `subscripts` is as for einsum, with `...` for all loops of an operation of any
    rank. A capital is a window: in the first operand, `h` then stands for `h * stride + H * dilation`.
    """

    loops: str
    subscripts: str
    formula: Formula
    casts: bool = False
    """Whether a `cast` attribute can make its casts unsigned."""
    user_maps: bool = False
    """Whether an `indexing_maps` attribute can replace its maps."""

    @property
    def operands(self) -> list[str]:
        return self.subscripts.replace("->", ",").split(",")

    @property
    def windows(self) -> list[str]:
        return [letter for letter in self.loops if letter.isupper()]

    def parallel(self, rank: int) -> tuple[bool, ...]:
        """Which loops are parallel, given the rank of the output."""
        return tuple(letter in self.operands[-1] for letter in self.loops) or (True,) * rank

    def maps(self, rank: int, strides: Sequence[int] = (), dilations: Sequence[int] = ()) -> tuple[AffineMap, ...]:
        """The indexing maps, given the rank of the output."""
        if not self.loops:
            return tuple(AffineMap.of(rank, range(rank if subscript else 0)) for subscript in self.operands)
        dims: dict[str, AffineExpr] = {letter: Dim(position) for position, letter in enumerate(self.loops)}
        sliding = dims | {
            window.lower(): Binary("+", _scaled(dims[window.lower()], stride), _scaled(dims[window], dilation))
            for window, stride, dilation in zip(self.windows, strides, dilations)
        }
        return tuple(
            AffineMap(len(dims), 0, tuple((dims if position else sliding)[letter] for letter in subscript))
            for position, subscript in enumerate(self.operands)
        )


def _scaled(expr: AffineExpr, factor: int) -> AffineExpr:
    return expr if factor == 1 else Binary("*", expr, factor)


PRODUCT: Formula = ("add", -1, ("mul", ("cast", 0), ("cast", 1)))
_UNSIGNED: Formula = ("add", -1, ("mul", ("cast_unsigned", 0), ("cast_unsigned", 1)))
_QUANTIZED: Formula = ("add", -1, ("mul", ("sub", ("cast", 0), ("cast", 2)), ("sub", ("cast", 1), ("cast", 3))))

_CONTRACTIONS = {
    "dot": ("k", "k,k->"),
    "matvec": ("mk", "mk,k->m"),
    "vecmat": ("nk", "k,kn->n"),
    "batch_matvec": ("bmk", "bmk,bk->bm"),
    "batch_vecmat": ("bnk", "bk,bkn->bn"),
    "batch_matmul_transpose_a": ("bmnk", "bkm,bkn->bmn"),
    "batch_matmul_transpose_b": ("bmnk", "bmk,bnk->bmn"),
    "mmt4d": ("mnkxyz", "mkxz,nkyz->mnxy"),
    "batch_mmt4d": ("bmnkxyz", "bmkxz,bnkyz->bmnxy"),
    "conv_1d": ("wW", "w,W->w"),
    "conv_2d": ("hwHW", "hw,HW->hw"),
    "conv_3d": ("dhwDHW", "dhw,DHW->dhw"),
    "conv_1d_nwc_wcf": ("nwfWc", "nwc,Wcf->nwf"),
    "conv_1d_ncw_fcw": ("nfwcW", "ncw,fcW->nfw"),
    "conv_2d_nhwc_hwcf": ("nhwfHWc", "nhwc,HWcf->nhwf"),
    "conv_2d_nhwc_fhwc": ("nhwfHWc", "nhwc,fHWc->nhwf"),
    "conv_2d_nchw_fchw": ("nfhwcHW", "nchw,fcHW->nfhw"),
    "conv_2d_ngchw_fgchw": ("ngfhwcHW", "ngchw,fgcHW->ngfhw"),
    "conv_2d_ngchw_gfchw": ("ngfhwcHW", "ngchw,gfcHW->ngfhw"),
    "conv_2d_nhwgc_gfhwc": ("nhwgfHWc", "nhwgc,gfHWc->nhwgf"),
    "conv_3d_ndhwc_dhwcf": ("ndhwfDHWc", "ndhwc,DHWcf->ndhwf"),
    "conv_3d_ncdhw_fcdhw": ("nfdhwcDHW", "ncdhw,fcDHW->nfdhw"),
    "depthwise_conv_1d_nwc_wc": ("nwcW", "nwc,Wc->nwc"),
    "depthwise_conv_1d_ncw_cw": ("nwcW", "ncw,cW->ncw"),
    "depthwise_conv_1d_nwc_wcm": ("nwcmW", "nwc,Wcm->nwcm"),
    "depthwise_conv_2d_nhwc_hwc": ("nhwcHW", "nhwc,HWc->nhwc"),
    "depthwise_conv_2d_nchw_chw": ("nhwcHW", "nchw,cHW->nchw"),
    "depthwise_conv_2d_nhwc_hwcm": ("nhwcmHW", "nhwc,HWcm->nhwcm"),
    "depthwise_conv_3d_ndhwc_dhwc": ("ndhwDHWc", "ndhwc,DHWc->ndhwc"),
    "depthwise_conv_3d_ncdhw_cdhw": ("ndhwDHWc", "ncdhw,cDHW->ncdhw"),
    "depthwise_conv_3d_ndhwc_dhwcm": ("ndhwmDHWc", "ndhwc,DHWcm->ndhwcm"),
}
_OF_RELEASE_13 = {
    "matmul_column_major": ("nmk", "km,nk->nm"),
    "conv_1d_ncw": ("nfwWc", "ncw,fcW->nfw"),
    "conv_1d_nwc": ("nwfWc", "nwc,fWc->nwf"),
    "conv_3d_ncdhw": ("nfdhwDHWc", "ncdhw,fcDHW->nfdhw"),
    "conv_3d_ndhwc": ("ndhwfDHWc", "ndhwc,fDHWc->ndhwf"),
    "conv_1d_input_ncw_filter_wcf": ("nfwWc", "ncw,Wcf->nfw"),
    "conv_2d_input_nchw_filter_hwcf": ("nfhwHWc", "nchw,HWcf->nfhw"),
    "conv_3d_input_ncdhw_filter_dhwcf": ("nfdhwDHWc", "ncdhw,DHWcf->nfdhw"),
}
_MATMULS = {
    "matmul": ("mnk", "mk,kn->mn"),
    "batch_matmul": ("bmnk", "bmk,bkn->bmn"),
}
_WITH_ZERO_POINTS = {"quantized_matmul": "matmul", "quantized_batch_matmul": "batch_matmul"} | {
    f"{name}_q": name
    for name in (
        "conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwgc_gfhwc",
        "conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm",
    )
}  # fmt: skip
_POOLINGS = {
    "nwc": ("nwcW", "nwc,W->nwc", "sum max min max_unsigned min_unsigned"),
    "ncw": ("ncwW", "ncw,W->ncw", "sum max"),
    "nhwc": ("nhwcHW", "nhwc,HW->nhwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwHW", "nchw,HW->nchw", "sum max"),
    "ndhwc": ("ndhwcDHW", "ndhwc,DHW->ndhwc", "sum max min"),
}
_POOLED: dict[str, Formula] = {
    "sum": ("add", -1, ("cast", 0)),
    "max": ("max_signed", -1, ("cast", 0)),
    "min": ("min_signed", -1, ("cast", 0)),
    "max_unsigned": ("max_unsigned", -1, ("cast_unsigned", 0)),
    "min_unsigned": ("min_unsigned", -1, ("cast_unsigned", 0)),
}

ARITY = {
    **dict.fromkeys(("exp", "log", "abs", "ceil", "floor", "negf", "reciprocal", "round", "sqrt", "rsqrt"), 1),
    **dict.fromkeys(("square", "tanh", "erf"), 1),
    **dict.fromkeys(("add", "sub", "mul", "div", "div_unsigned", "powf"), 2),
    **dict.fromkeys(("max_signed", "min_signed", "max_unsigned", "min_unsigned"), 2),
    "select": 3,
}
"""The functions that a formula, or the `kind` of linalg.elementwise, can name."""


def elementwise(function: str) -> Named:
    """The operation that applies one function to operands of one shape."""
    arity = ARITY[function]
    return Named("", f"{','.join(['...'] * arity)}->...", (function, *range(arity)))


def _with_zero_points(loops: str, subscripts: str) -> Named:
    return Named(loops, subscripts.replace("->", ",,->"), _QUANTIZED)


_ROWS = {
    "fill": Named("", "->...", ("cast", 0)),
    "copy": Named("", "...->...", ("cast", 0), casts=True),
    **{
        function.removesuffix("_signed"): elementwise(function)
        for function in ARITY
        if function not in ("max_unsigned", "min_unsigned")
    },
    **{name: Named(*row, PRODUCT) for name, row in (_CONTRACTIONS | _OF_RELEASE_13).items()},
    **{name: Named(*row, PRODUCT, casts=True, user_maps=True) for name, row in _MATMULS.items()},
    # It takes a `cast` attribute too, but the body that MLIR builds for it always extends signs.
    "batch_reduce_matmul": Named("bmnk", "bmk,bkn->mn", PRODUCT, user_maps=True),
    "matmul_unsigned": Named(*_MATMULS["matmul"], _UNSIGNED),
    "matmul_transpose_a": Named("mnk", "km,kn->mn", PRODUCT, casts=True),
    "matmul_transpose_b": Named("mnk", "mk,nk->mn", PRODUCT, casts=True),
    **{name: _with_zero_points(*(_CONTRACTIONS | _MATMULS)[base]) for name, base in _WITH_ZERO_POINTS.items()},
    **{
        f"pooling_{layout}_{kind}": Named(loops, subscripts, _POOLED[kind])
        for layout, (loops, subscripts, kinds) in _POOLINGS.items()
        for kind in kinds.split()
    },
}

NAMED = {f"linalg.{name}": row for name, row in _ROWS.items()}

OLD_NAMES = {
    f"linalg.{old}": (f"linalg.{new}", 13)
    for old, new in {
        "conv_2d_input_nhwc_filter_ohwi_poly": "conv_2d_nhwc_fhwc",
        "conv_2d_input_nhwc_filter_ohwi_poly_q": "conv_2d_nhwc_fhwc_q",
        "conv_1d_input_nwc_filter_wcf": "conv_1d_nwc_wcf",
        "conv_2d_input_nhwc_filter_hwcf": "conv_2d_nhwc_hwcf",
        "conv_3d_input_ndhwc_filter_dhwcf": "conv_3d_ndhwc_dhwcf",
        "depthwise_conv_2d_input_nhwc_filter_hwc": "depthwise_conv_2d_nhwc_hwc",
        "depthwise_conv_2d_input_nhwc_filter_hwc_poly": "depthwise_conv_2d_nhwc_hwc",
        "depthwise_conv_2d_input_nhwc_filter_hwcf": "depthwise_conv_2d_nhwc_hwcm",
        "conv_2d_nchw": "conv_2d_nchw_fchw",
        "conv_2d_nhwc": "conv_2d_nhwc_fhwc",
        **{name: name for name in _OF_RELEASE_13},
        **{
            f"{name}_{types}": name
            for name in ("dot", "matvec", "vecmat", "matmul", "batch_matmul")
            for types in ("i8_i8_i32", "i16_i16_i32", "i32_i32_i32")
        },
    }.items()
}
"""Each name that is gone, with the present one (itself, if none took its place) and the last release that had it."""


def has_implied_body(name: str) -> bool:
    """Whether this is a linalg operation whose body follows from its name. MLIR drops such a body when it prints."""
    return name.startswith("linalg.") and name not in ("linalg.generic", "linalg.map", "linalg.reduce")
