"""linalg's named operations. Each row is a whole declaration; `Named` says how to read it."""

from __future__ import annotations

from tosaref.dialects.linalg import history
from tosaref.dialects.linalg.bodies import ARITY, Formula
from tosaref.dialects.linalg.definition import Named, declare
from tosaref.ir import Evidence, Upgrade

_UNSIGNED: Formula = ("add", -1, ("mul", ("cast_unsigned", 0), ("cast_unsigned", 1)))
_QUANTIZED: Formula = ("add", -1, ("mul", ("sub", ("cast", 0), ("cast", 2)), ("sub", ("cast", 1), ("cast", 3))))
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
_ONLY_IN_13 = (Evidence(lambda op: 13),)


def elementwise(function: str) -> Named:
    """The operation that applies one function to operands of one shape."""
    arity = ARITY[function]
    return Named("", f"{','.join(['...'] * arity)}->...", (function, *range(arity)))


def _typed(name: str) -> str:
    return f"{name}_i8_i8_i32 {name}_i16_i16_i32 {name}_i32_i32_i32"


_ROWS = {
    "fill": Named("", "->...", ("cast", 0), history=[*history.POSITIONAL, *history.CASTING_FILL]),
    "copy": Named(
        "", "...->...", ("cast", 0), casts=True, history=[*history.POSITIONAL, Upgrade(history.permuted_copy)]
    ),
    **{
        function.removesuffix("_signed"): elementwise(function)
        for function in ARITY
        if function not in ("max_unsigned", "min_unsigned")
    },
    "matmul": Named("mnk", "mk,kn->mn", casts=True, user_maps=True, formerly=_typed("matmul")),
    "batch_matmul": Named("bmnk", "bmk,bkn->bmn", casts=True, user_maps=True, formerly=_typed("batch_matmul")),
    # It takes a `cast` attribute too, but the body that MLIR builds for it always extends signs.
    "batch_reduce_matmul": Named("bmnk", "bmk,bkn->mn", user_maps=True),
    "matmul_unsigned": Named("mnk", "mk,kn->mn", _UNSIGNED),
    "matmul_transpose_a": Named("mnk", "km,kn->mn", casts=True),
    "matmul_transpose_b": Named("mnk", "mk,nk->mn", casts=True),
    "dot": Named("k", "k,k->", formerly=_typed("dot")),
    "matvec": Named("mk", "mk,k->m", formerly=_typed("matvec")),
    "vecmat": Named("nk", "k,kn->n", formerly=_typed("vecmat")),
    "batch_matvec": Named("bmk", "bmk,bk->bm"),
    "batch_vecmat": Named("bnk", "bk,bkn->bn"),
    "batch_matmul_transpose_a": Named("bmnk", "bkm,bkn->bmn"),
    "batch_matmul_transpose_b": Named("bmnk", "bmk,bnk->bmn"),
    "mmt4d": Named("mnkxyz", "mkxz,nkyz->mnxy"),
    "batch_mmt4d": Named("bmnkxyz", "bmkxz,bnkyz->bmnxy"),
    "conv_1d": Named("wW", "w,W->w"),
    "conv_2d": Named("hwHW", "hw,HW->hw"),
    "conv_3d": Named("dhwDHW", "dhw,DHW->dhw"),
    "conv_1d_nwc_wcf": Named("nwfWc", "nwc,Wcf->nwf", formerly="conv_1d_input_nwc_filter_wcf"),
    "conv_1d_ncw_fcw": Named("nfwcW", "ncw,fcW->nfw"),
    "conv_2d_nhwc_hwcf": Named("nhwfHWc", "nhwc,HWcf->nhwf", formerly="conv_2d_input_nhwc_filter_hwcf"),
    "conv_2d_nhwc_fhwc": Named(
        "nhwfHWc", "nhwc,fHWc->nhwf", formerly="conv_2d_input_nhwc_filter_ohwi_poly conv_2d_nhwc"
    ),
    "conv_2d_nchw_fchw": Named("nfhwcHW", "nchw,fcHW->nfhw", formerly="conv_2d_nchw"),
    "conv_2d_ngchw_fgchw": Named("ngfhwcHW", "ngchw,fgcHW->ngfhw"),
    "conv_2d_ngchw_gfchw": Named("ngfhwcHW", "ngchw,gfcHW->ngfhw"),
    "conv_2d_nhwgc_gfhwc": Named("nhwgfHWc", "nhwgc,gfHWc->nhwgf"),
    "conv_3d_ndhwc_dhwcf": Named("ndhwfDHWc", "ndhwc,DHWcf->ndhwf", formerly="conv_3d_input_ndhwc_filter_dhwcf"),
    "conv_3d_ncdhw_fcdhw": Named("nfdhwcDHW", "ncdhw,fcDHW->nfdhw"),
    "depthwise_conv_1d_nwc_wc": Named("nwcW", "nwc,Wc->nwc"),
    "depthwise_conv_1d_ncw_cw": Named("nwcW", "ncw,cW->ncw"),
    "depthwise_conv_1d_nwc_wcm": Named("nwcmW", "nwc,Wcm->nwcm"),
    "depthwise_conv_2d_nhwc_hwc": Named(
        "nhwcHW",
        "nhwc,HWc->nhwc",
        formerly="depthwise_conv_2d_input_nhwc_filter_hwc depthwise_conv_2d_input_nhwc_filter_hwc_poly",
    ),
    "depthwise_conv_2d_nchw_chw": Named("nhwcHW", "nchw,cHW->nchw"),
    "depthwise_conv_2d_nhwc_hwcm": Named(
        "nhwcmHW", "nhwc,HWcm->nhwcm", formerly="depthwise_conv_2d_input_nhwc_filter_hwcf"
    ),
    "depthwise_conv_3d_ndhwc_dhwc": Named("ndhwDHWc", "ndhwc,DHWc->ndhwc"),
    "depthwise_conv_3d_ncdhw_cdhw": Named("ndhwDHWc", "ncdhw,cDHW->ncdhw"),
    "depthwise_conv_3d_ndhwc_dhwcm": Named("ndhwmDHWc", "ndhwc,DHWcm->ndhwcm"),
    "quantized_matmul": Named("mnk", "mk,kn,,->mn", _QUANTIZED),
    "quantized_batch_matmul": Named("bmnk", "bmk,bkn,,->bmn", _QUANTIZED),
    "conv_2d_nhwc_hwcf_q": Named("nhwfHWc", "nhwc,HWcf,,->nhwf", _QUANTIZED),
    "conv_2d_nhwc_fhwc_q": Named(
        "nhwfHWc", "nhwc,fHWc,,->nhwf", _QUANTIZED, formerly="conv_2d_input_nhwc_filter_ohwi_poly_q"
    ),
    "conv_2d_nchw_fchw_q": Named("nfhwcHW", "nchw,fcHW,,->nfhw", _QUANTIZED),
    "conv_2d_ngchw_gfchw_q": Named("ngfhwcHW", "ngchw,gfcHW,,->ngfhw", _QUANTIZED),
    "conv_2d_nhwgc_gfhwc_q": Named("nhwgfHWc", "nhwgc,gfHWc,,->nhwgf", _QUANTIZED),
    "conv_3d_ndhwc_dhwcf_q": Named("ndhwfDHWc", "ndhwc,DHWcf,,->ndhwf", _QUANTIZED),
    "depthwise_conv_2d_nhwc_hwc_q": Named("nhwcHW", "nhwc,HWc,,->nhwc", _QUANTIZED),
    "depthwise_conv_2d_nhwc_hwcm_q": Named("nhwcmHW", "nhwc,HWcm,,->nhwcm", _QUANTIZED),
    "matmul_column_major": Named("nmk", "km,nk->nm", history=_ONLY_IN_13),
    "conv_1d_ncw": Named("nfwWc", "ncw,fcW->nfw", history=_ONLY_IN_13),
    "conv_1d_nwc": Named("nwfWc", "nwc,fWc->nwf", history=_ONLY_IN_13),
    "conv_3d_ncdhw": Named("nfdhwDHWc", "ncdhw,fcDHW->nfdhw", history=_ONLY_IN_13),
    "conv_3d_ndhwc": Named("ndhwfDHWc", "ndhwc,fDHWc->ndhwf", history=_ONLY_IN_13),
    "conv_1d_input_ncw_filter_wcf": Named("nfwWc", "ncw,Wcf->nfw", history=_ONLY_IN_13),
    "conv_2d_input_nchw_filter_hwcf": Named("nfhwHWc", "nchw,HWcf->nfhw", history=_ONLY_IN_13),
    "conv_3d_input_ncdhw_filter_dhwcf": Named("nfdhwDHWc", "ncdhw,DHWcf->nfdhw", history=_ONLY_IN_13),
    **{
        f"pooling_{layout}_{kind}": Named(
            loops, subscripts, _POOLED[kind], history=history.UNSIGNED_FLOATS if "unsigned" in kind else ()
        )
        for layout, (loops, subscripts, kinds) in _POOLINGS.items()
        for kind in kinds.split()
    },
}

NAMED = {f"linalg.{name}": row for name, row in _ROWS.items()}
for _name, _row in NAMED.items():
    declare(_name, _row)
