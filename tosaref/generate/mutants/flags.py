"""Mutations of flags, kinds and other choices among a few."""

from __future__ import annotations

from dataclasses import replace

from tosaref.generate.mutants.specimen import Specimen
from tosaref.ir import Attribute, DialectAttribute, FloatType, element_of

_CASES = {
    "arith.overflow": "none nsw nuw nsw,nuw",
    "arith.fastmath": "none nnan ninf nsz",
    "vector.kind": "add mul minsi minui maxsi maxui and or xor",
    "tosa.nan_mode": "PROPAGATE IGNORE",
    "tosa.rounding_mode": "SINGLE_ROUND DOUBLE_ROUND",
    "tosa.resize_mode": "NEAREST_NEIGHBOR BILINEAR",
}

_ON_FLOATS = _CASES | {"vector.kind": "add mul minnumf maxnumf minimumf maximumf"}


def _is_flag(attribute: Attribute) -> bool:
    if isinstance(attribute, tuple):
        return bool(attribute) and all(isinstance(entry, bool) for entry in attribute)
    return isinstance(attribute, bool) or (isinstance(attribute, DialectAttribute) and attribute.name in _CASES)


def other_flag(specimen: Specimen) -> str:
    op, name = specimen.site(specimen.free, _is_flag)
    old = op.attributes[name]
    if isinstance(old, tuple):
        flipped = specimen.pick(range(len(old)))
        op.attributes[name] = tuple(entry ^ (n == flipped) for n, entry in enumerate(old))
    elif isinstance(old, bool):
        op.attributes[name] = not old
    else:
        cases = _ON_FLOATS if any(isinstance(element_of(v.type), FloatType) for v in op.operands) else _CASES
        op.attributes[name] = replace(old, body=specimen.other(cases[old.name].split(), old.body))
    return f"{name} of {op.name}"
