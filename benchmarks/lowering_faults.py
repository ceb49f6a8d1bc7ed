"""Faults of the kinds that real lowerings have had, for `mutations.mutants`. Affine maps must be printed in place."""

import re
from itertools import combinations

from mutations import FAULTS, replaced, substitutes

_NAME = re.compile(r"(?<== )(?:arith|math|linalg)\.\w+")
_PREDICATE = re.compile(r"(?<=arith\.cmp[if] )\w+")
_INTEGER = re.compile(r"arith\.constant (?:dense<\[*)?(?P<number>-?\d+)(?=[ ,\]>]).*[ x<](?:i\d+|index)>?$")
_BOOLEAN = re.compile(r"(?<=arith\.constant )(?:true|false)")
_SPECIAL = re.compile(r"(?<=arith\.constant )0x[0-9A-F]+(?= : b?f\d+$)")
_MAP = re.compile(r"affine_map<\([^)]*\) -> \((?P<results>[^>]*)\)>")
_GEOMETRY = re.compile(r"(?:permutation = |low|high|extract_slice %\w+|into %\w+)\[(?P<results>[^\]]*)\]")
_STEP = re.compile(r"(?:dilations|strides) = dense<\[?(?P<number>\d+)")
_INDEX = re.compile(r"linalg\.index (?P<number>\d+)")
_ORDERED = re.compile(
    r"(arith\.(?:sub[if]|div\w+|rem\w+|sh\w+|cmp[if] [ousn][gl][te],|select %\w+,)|math\.powf|tensor\.extract %\w+\[)"
    r" ?(%\w+), (%\w+)"
)
_SUM = re.compile(r"arith\.(?:add|sub)i (?P<left>%\w+), (?P<right>%\w+)")
_SHIFT = re.compile(r"(?P<result>%\w+) = arith\.shrsi (?P<value>%\w+), (?P<amount>%\w+) : (?P<type>i\d+)$")
_ROUNDING = re.compile(r"(?<=rounding_mode = )\w+")

_SIGNED = [
    (f"arith.{name.replace('?', 's')}", f"arith.{name.replace('?', 'u')}")
    for name in ("ext?i", "shr?i", "max?i", "min?i", "div?i", "rem?i", "?itofp", "fpto?i", "mul?i_extended")
] + [("arith.index_cast", "arith.index_castui"), ("linalg.pooling_nhwc_max", "linalg.pooling_nhwc_max_unsigned")]
_SIGNED_PREDICATES = [(f"s{name}", f"u{name}") for name in ("lt", "le", "gt", "ge")]
_PREDICATES = [
    *((f"{kind}lt", f"{kind}le", f"{kind}gt") for kind in "suo"),
    *((f"{kind}gt", f"{kind}ge") for kind in "suo"),
    *((f"o{name}", f"u{name}") for name in ("eq", "ne", "gt", "ge", "lt", "le")),
    ("eq", "ne"),
    ("ord", "uno"),
]
_RIVALS = [
    ("arith.addi", "arith.subi"),
    ("arith.andi", "arith.ori", "arith.xori"),
    ("arith.maxsi", "arith.minsi"),
    ("arith.maximumf", "arith.maxnumf"),
    ("arith.minimumf", "arith.minnumf"),
    ("math.ctlz", "math.cttz"),
]
_ROUNDINGS = [
    ("math.roundeven", "math.round", "math.floor", "math.ceil", "math.trunc"),
    ("arith.divsi", "arith.floordivsi", "arith.ceildivsi"),
    ("arith.divui", "arith.ceildivui"),
]
_EXTREMES = [("0xFF800000", "-3.40282347E+38"), ("0x7F800000", "3.40282347E+38"), ("0xFC00", "-6.550400e+04")]


def _either(*faults):
    return lambda line: (variant for fault in faults for variant in fault(line))


def _off_by_one(pattern):
    def variants(line):
        for found in pattern.finditer(line):
            yield from (replaced(line, found, str(int(found["number"]) + step), "number") for step in (-1, 1))

    return variants


def _lists(pattern):
    """Two entries of a map, a permutation, paddings or offsets change places, or one becomes 0."""

    def variants(line):
        for found in pattern.finditer(line):
            entries = found["results"].split(", ")
            changes = [{i: entries[j], j: entries[i]} for i, j in combinations(range(len(entries)), 2)]
            for change in [*changes, *({n: "0"} for n, entry in enumerate(entries) if entry)]:
                if (changed := [change.get(n, entry) for n, entry in enumerate(entries)]) != entries:
                    yield replaced(line, found, ", ".join(changed), "results")

    return variants


def _swaps(line):
    if (found := _ORDERED.search(line)) and found[2] != found[3]:
        yield replaced(line, found, f"{found[1]} {found[3]}, {found[2]}")


def _dropped_terms(line):
    """A sum loses its second term: a rounding term, the extra one of double rounding, or a zero point."""
    if found := _SUM.search(line):
        yield replaced(line, found, f"arith.ori {found['left']}, {found['left']}")


def _shifts_towards_zero(line):
    if found := _SHIFT.search(line):
        type_ = found["type"]
        steps = f"%one = arith.constant 1 : {type_}\n%power = arith.shli %one, {found['amount']} : {type_}\n"
        yield replaced(line, found, f"{steps}{found['result']} = arith.divsi {found['value']}, %power : {type_}")


LOWERING_FAULTS = {
    "signedness": _either(substitutes(_NAME, _SIGNED), substitutes(_PREDICATE, _SIGNED_PREDICATES)),
    "predicate": substitutes(_PREDICATE, _PREDICATES),
    "constant": _either(
        _off_by_one(_INTEGER),
        FAULTS["perturbed constant"],
        substitutes(_BOOLEAN, [("true", "false")]),
        substitutes(_SPECIAL, _EXTREMES),
    ),
    "indexing": _either(_lists(_MAP), _lists(_GEOMETRY), _off_by_one(_STEP), _off_by_one(_INDEX)),
    "operand order": _swaps,
    "rounding": _either(
        substitutes(_NAME, _ROUNDINGS),
        substitutes(_ROUNDING, [("SINGLE_ROUND", "DOUBLE_ROUND")]),
        _shifts_towards_zero,
        FAULTS["narrow detour"],
    ),
    "dropped term": _dropped_terms,
    "other operation": _either(substitutes(_NAME, _RIVALS), FAULTS["other operation"]),
}
