"""The layout of a TOSA flatbuffer. Everything is listed in the order of its number in Arm's schema.

A field is `name:kind`. A kind is a scalar of `SCALARS`, an enumeration, a table, `string`, `bytes`, or `[kind]`.
"""

from __future__ import annotations

from tosaref.ir import FloatType, IntegerType, Type
from tosaref.ir.types import INDEX, MXINT8

OLDEST, NEWEST = (1, 0), (1, 1)
KNOWN_FEATURES = 0b111
"""The bits of `Compatibility.features` whose content is read, or else refused by name."""

ELEMENTS: dict[str, tuple[Type, int]] = {
    "BOOL": (IntegerType(1), 8),
    "INT4": (IntegerType(4), 4),
    "INT8": (IntegerType(8), 8),
    "INT16": (IntegerType(16), 16),
    "INT32": (IntegerType(32), 32),
    "INT48": (IntegerType(48), 48),
    "FP32": (FloatType("f32"), 32),
    "FP16": (FloatType("f16"), 16),
    "BF16": (FloatType("bf16"), 16),
    "SHAPE": (INDEX, 64),
    "FP8E4M3": (FloatType("f8E4M3FN"), 8),
    "FP8E5M2": (FloatType("f8E5M2"), 8),
    "FP6E2M3": (FloatType("f6E2M3FN"), 6),
    "FP6E3M2": (FloatType("f6E3M2FN"), 6),
    "FP4E2M1": (FloatType("f4E2M1FN"), 4),
    "FP8UE8M0": (FloatType("f8E8M0FNU"), 8),
    "INT64": (IntegerType(64), 64),
    "MXINT8": (MXINT8, 8),
}
"""Each element type, and the bits that one element takes in a constant."""


def _plain(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "")


_AXIS, _NAN, _BLOCK = "axis:int", "nan_mode:nan_mode", "block_size:block_size"
_WINDOW, _SUM = "kernel:[int] stride:[int] pad:[int]", "local_bound:bool acc_type:type"
_CONVOLUTION = f"pad:[int] stride:[int] dilation:[int] {_SUM}"

OPERATORS = {
    "ARGMAX": f"{_AXIS} {_NAN}",
    "AVG_POOL2D": f"{_WINDOW} acc_type:type",
    "CONV2D": _CONVOLUTION,
    "CONV3D": _CONVOLUTION,
    "DEPTHWISE_CONV2D": _CONVOLUTION,
    "FFT2D": "inverse:bool local_bound:bool",
    "MATMUL": "",
    "MAX_POOL2D": f"{_WINDOW} {_NAN}",
    "RFFT2D": "local_bound:bool",
    "TRANSPOSE_CONV2D": f"out_pad:[int] stride:[int] {_SUM}",
    "CLAMP": f"min_val:bytes max_val:bytes {_NAN}",
    **_plain("ERF SIGMOID TANH ADD"),
    "ARITHMETIC_RIGHT_SHIFT": "round:bool",
    **_plain("BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV"),
    **_plain("LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR"),
    "MAXIMUM": _NAN,
    "MINIMUM": _NAN,
    **_plain("MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SIN"),
    **_plain("SELECT EQUAL GREATER GREATER_EQUAL"),
    "REDUCE_ALL": _AXIS,
    "REDUCE_ANY": _AXIS,
    "REDUCE_MAX": f"{_AXIS} {_NAN}",
    "REDUCE_MIN": f"{_AXIS} {_NAN}",
    "REDUCE_PRODUCT": _AXIS,
    "REDUCE_SUM": _AXIS,
    "CONCAT": _AXIS,
    **_plain("PAD RESHAPE"),
    "REVERSE": _AXIS,
    **_plain("SLICE TILE"),
    "TRANSPOSE": "perms:[int]",
    **_plain("GATHER SCATTER"),
    "RESIZE": "mode:resize_mode",
    "CAST": "input_unsigned:flag",
    "RESCALE": "scale32:bool rounding_mode:rounding_mode per_channel:bool input_unsigned:bool output_unsigned:bool",
    **_plain("CONST IDENTITY"),
    "CUSTOM": "operator_name:string domain_name:string implementation_attrs:bytes",
    "COND_IF": "then_graph:string else_graph:string",
    "WHILE_LOOP": "cond_graph:string body_graph:string",
    **_plain("VARIABLE VARIABLE_WRITE VARIABLE_READ CONST_SHAPE"),
    # TOSA 1.1
    "MATMUL_T_BLOCK_SCALED": _BLOCK,
    "CAST_FROM_BLOCK_SCALED": _BLOCK,
    "CAST_TO_BLOCK_SCALED": _BLOCK,
    "DIM": _AXIS,
    **_plain("CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE LOG2_FLOOR_SHAPE"),
    **_plain("MAX_SHAPE MIN_SHAPE MOD_SHAPE DIV_CEIL_SHAPE DIV_FLOOR_SHAPE"),
    "ASSERT_EQUAL_SHAPE": "allow_broadcast:bool",
    "CONV2D_BLOCK_SCALED": _BLOCK,
    "MAX_POOL2D_ADAPTIVE": _NAN,
    "AVG_POOL2D_ADAPTIVE": "acc_type:type",
    "RESHAPE_BLOCK_SCALED": _BLOCK,
    "ROW_GATHER_BLOCK_SCALED": _BLOCK,
    **_plain("ROW_GATHER MATMUL_T"),
    "ARGMIN": f"{_AXIS} {_NAN}",
}
"""The fields of each operator's table of attributes, which has the operator's number in the union."""

SETTLED_INPUTS = {
    **dict.fromkeys(["CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "RESCALE"], 5),
    **dict.fromkeys(["MATMUL", "RESIZE"], 4),
    **dict.fromkeys(["AVG_POOL2D", "MUL", "NEGATE", "PAD", "SLICE"], 3),
    **dict.fromkeys(["RESHAPE", "TABLE", "TILE"], 2),
    "TRANSPOSE": 1,
}
"""How many inputs TOSA 1.0 gives the operators that had other numbers of them in its drafts."""

ENUMERATIONS: dict[str, dict[int, str]] = {
    "op": dict(enumerate(OPERATORS, 1)),
    "type": dict(enumerate(ELEMENTS, 1)),
    "nan_mode": {1: "PROPAGATE", 2: "IGNORE"},
    "resize_mode": {1: "NEAREST", 2: "BILINEAR"},
    "rounding_mode": {1: "SINGLE_ROUND", 2: "INEXACT_ROUND", 3: "DOUBLE_ROUND"},
    "block_size": {1: "BLOCK_SIZE_1", 32: "BLOCK_SIZE_32"},
    "block_shape": {32: "BLOCK_SHAPE_32"},
}
"""In each, 0 stands for no value."""

SCALARS: dict[str, tuple[str, int | None]] = {
    "int": ("Int32", 0),
    "count": ("Uint32", 0),
    "long": ("Uint64", 0),
    "tag": ("Uint8", 0),
    "bool": ("Bool", False),
    "flag": ("Bool", None),
    "version": ("Int32", -1),
    "draft": ("Bool", True),
}
"""How each is stored, and its value when it is left out."""

_TABLES = {
    # What is safe to read before the layout is known. A field of the kind `skipped` is not looked at.
    "Header": "version:Version regions:skipped software_version:Writer",
    "Outline": "version:skipped regions:[RegionOutline]",
    "RegionOutline": "name:skipped blocks:[BlockOutline]",
    "BlockOutline": "name:skipped operators:[OperatorOutline]",
    "OperatorOutline": "op:count attribute_type:tag attribute:skipped inputs:[string]",
    "Graph": "version:Version regions:[Region] software_version:Writer compatibility:Compatibility",
    "Version": "_major:version _minor:version _patch:version _draft:draft",
    "Writer": "_major:version _minor:version _micro:version _modifier:string",
    "Compatibility": "min_reader_version:Writer features:long",
    "Region": "name:string blocks:[Block]",
    "Block": "name:string operators:[Operator] tensors:[Tensor] inputs:[string] outputs:[string] shapes:[Shape]",
    "Operator": "op:op attribute_type:tag attribute:union inputs:[string] outputs:[string] location:Location",
    "Location": "text:string",
    "Tensor": "name:string shape:[int] type:type data:bytes variable:bool is_unranked:bool variable_name:string "
    "offset:long size:long scale_type:type scale_data:bytes block_shape:block_shape scale_offset:long scale_size:long",
    "Shape": "name:string rank:count data:bytes",
    **OPERATORS,
}
TABLES = {name: dict(field.split(":") for field in fields.split()) for name, fields in _TABLES.items()}
