"""Operations that have the same operands and results as one another."""

from __future__ import annotations

from tosaref.generate.mutants.specimen import Specimen
from tosaref.ir import Operation

_FAMILIES = {
    "arith": (
        "addi subi muli andi ori xori maxsi minsi maxui minui",
        "divsi divui remsi remui ceildivsi ceildivui floordivsi muli",
        "shli shrsi shrui",
        "addf subf mulf divf maximumf minimumf maxnumf minnumf",
        "extsi extui",
        "sitofp uitofp",
        "fptosi fptoui",
        "index_cast index_castui",
        "mulsi_extended mului_extended",
    ),
    "index": ("add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu", "casts castu"),
    "affine": ("min max",),
    "math": ("absf ceil floor round roundeven trunc", "ctlz cttz ctpop absi"),
    "tosa": (
        "add sub maximum minimum",
        "bitwise_and bitwise_or bitwise_xor logical_left_shift logical_right_shift",
        "logical_and logical_or logical_xor",
        "equal greater greater_equal",
        "abs ceil floor identity",
        "reduce_sum reduce_product reduce_max reduce_min",
        "reduce_all reduce_any",
    ),
}
_GROUPS = [[f"{dialect}.{name}" for name in names.split()] for dialect in _FAMILIES for names in _FAMILIES[dialect]]
_KIN = {name: [other for same in _GROUPS if name in same for other in same] for group in _GROUPS for name in group}
_FLOAT, _INTEGER = (
    "addf subf mulf divf maximumf minimumf maxnumf minnumf cmpf",
    "addi subi muli divsi maxsi minsi maxui minui cmpi",
)
_ON_INTEGERS = {f"arith.{old}": f"arith.{new}" for old, new in zip(_FLOAT.split(), _INTEGER.split())}
_FLAGS = ("overflowFlags", "fastmath", "isExact")


def _rename(op: Operation, name: str) -> None:
    op.name = name
    op.attributes = {key: value for key, value in op.attributes.items() if key not in _FLAGS}


def other_operation(specimen: Specimen) -> str:
    op = specimen.pick(op for op in specimen.free if op.name in _KIN)
    old = op.name
    _rename(op, specimen.other(_KIN[old], old))
    return f"{old} to {op.name}"


def as_integer(op: Operation) -> None:
    if op.name in _ON_INTEGERS:
        _rename(op, _ON_INTEGERS[op.name])
