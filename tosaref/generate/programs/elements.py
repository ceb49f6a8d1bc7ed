"""The element types of generated programs, and the releases that have them."""

from __future__ import annotations

from tosaref.ir import BF16, F16, F32, I1, I8, I16, I32, I64, FloatType, IntegerType, QuantizedType, Type

OLDEST = 13
VERSION_1 = 21
"""The first release with TOSA 1.0."""

DRAFT_1_1 = 24
"""The first release known to lower the operators of TOSA 1.1."""

I4 = IntegerType(4)
INTEGERS = (I8, I16, I32)
FLOATS = (F32, F16, BF16)
FP8 = (FloatType("f8E4M3FN"), FloatType("f8E5M2"))
MOVABLE = (*INTEGERS, I1, *FLOATS, *FP8)
U8 = IntegerType(8, "u")
QUANTIZED_I8 = (
    QuantizedType(I8, F32, (1.0,), (0,)),
    QuantizedType(I8, F32, (0.5,), (-3,)),
    QuantizedType(I8, F32, (2.0**-8,), (-128,)),
)
QUANTIZED = (*QUANTIZED_I8, QuantizedType(I16, F32, (0.25,), (0,)))
PER_AXIS = QuantizedType(I8, F32, (0.5, 0.25), (0, 0), axis=0)
_FIRST_RELEASE_WITH: dict[Type, int] = {U8: 14, BF16: 16, I64: 22, **dict.fromkeys((I4, *FP8), 19)}
_LATE_ROWS: dict[tuple[str, Type], int] = {
    **{("tosa.avg_pool2d", element): 19 for element in (F16, BF16)},
    **{("tosa.avg_pool2d", element): VERSION_1 for element in FP8},
}
"""Where an operator took a type later than its release had it."""


def exists(element: Type, release: int, name: str) -> bool:
    return release >= _LATE_ROWS.get((name, element), _FIRST_RELEASE_WITH.get(element, OLDEST))
