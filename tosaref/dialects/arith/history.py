"""Old spellings of arith and math, most of which were in the std dialect."""

from __future__ import annotations

from tosaref.ir import Operation, VectorType
from tosaref.ir.legacy_history import evidence, renamed, upgrade

_KEPT = (
    "addf", "addi", "cmpf", "cmpi", "constant", "divf", "fptosi", "fptoui", "index_cast", "mulf", "muli", "negf",
    "remf", "sitofp", "subf", "subi", "trunci", "uitofp",
)  # fmt: skip

renamed(13, {f"std.{name}": f"arith.{name}" for name in _KEPT})
renamed(
    13,
    {
        "std.absf": "math.absf",
        "std.and": "arith.andi",
        "std.ceildivi_signed": "arith.ceildivsi",
        "std.ceilf": "math.ceil",
        "std.copysign": "math.copysign",
        "std.divi_signed": "arith.divsi",
        "std.divi_unsigned": "arith.divui",
        "std.floordivi_signed": "arith.floordivsi",
        "std.floorf": "math.floor",
        "std.fmaf": "math.fma",
        "std.fpext": "arith.extf",
        "std.fptrunc": "arith.truncf",
        "std.or": "arith.ori",
        "std.remi_signed": "arith.remsi",
        "std.remi_unsigned": "arith.remui",
        "std.sexti": "arith.extsi",
        "std.shift_left": "arith.shli",
        "std.shift_right_signed": "arith.shrsi",
        "std.shift_right_unsigned": "arith.shrui",
        "std.xor": "arith.xori",
        "std.zexti": "arith.extui",
        "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    },
)
renamed(14, {"std.select": "arith.select"})
renamed(15, {"math.abs": "math.absf"})
# These were documented and folded as propagating NaN, though their conversion to LLVM did not always do so.
renamed(17, {"arith.maxf": "arith.maximumf", "arith.minf": "arith.minimumf"})


@evidence("std.splat")
def _last_with_splat(op: Operation) -> int:
    return 14


@upgrade("std.splat")
def _splat(op: Operation, release: int) -> None:
    vector = any(isinstance(result.type, VectorType) for result in op.results)
    op.old_name, op.name = op.spelled, "vector.broadcast" if vector else "tensor.splat"
