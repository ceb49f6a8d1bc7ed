"""The functions of C's math library, and of its ports to GPUs, that are operations under another name."""

from __future__ import annotations

from tosaref.ir import F16, F32, F64, FunctionType

_SAME = (
    "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2 "
    "round roundeven rsqrt sin sinh sqrt tan tanh trunc"
)
_OPERATIONS = {
    **{name: (f"math.{name}", 1) for name in _SAME.split()},
    "fabs": ("math.absf", 1),
    "rint": ("math.roundeven", 1),
    "nearbyint": ("math.roundeven", 1),
    "atan2": ("math.atan2", 2),
    "copysign": ("math.copysign", 2),
    "pow": ("math.powf", 2),
    "fmod": ("arith.remf", 2),
    "fmax": ("arith.maxnumf", 2),
    "fmin": ("arith.minnumf", 2),
    "fma": ("math.fma", 3),
}
_SPELLINGS = {
    "{}f": F32,
    "{}": F64,
    "__nv_{}f": F32,
    "__nv_{}": F64,
    "__ocml_{}_f16": F16,
    "__ocml_{}_f32": F32,
    "__ocml_{}_f64": F64,
}
FUNCTIONS = {
    (spelling.format(name), FunctionType((type_,) * arity, (type_,))): operation
    for name, (operation, arity) in _OPERATIONS.items()
    for spelling, type_ in _SPELLINGS.items()
}
