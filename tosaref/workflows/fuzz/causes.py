"""What makes two failures one bug."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from tosaref.compare.comparison import Comparison
from tosaref.ir import I1, Array, Dense, Error, FloatType, Operation, is_float, static_shape, storage_of, widened
from tosaref.workflows.reduce.drafts import is_leaf
from tosaref.workflows.reduce.modes import late_parameters, special_modes
from tosaref.workflows.reduce.symptoms import Symptom

_TELLING = ("arith.extui", "arith.uitofp", "linalg.index", "tensor.extract")
"""What a pass on linalg looks at in a body, besides its shape. Other arithmetic is there by chance."""
_DYNAMIC, _SPECIAL = "dynamic sizes", "NaN or infinity"
_ELEMENT = re.compile(r"\b(?:[us]?i\d+|b?f\d+\w*|quant\.uniform)\b ?")
_REDUCTION = re.compile(r"Reduce\w+?Op")
_PRODUCT = re.compile(r"^linalg\.(?:batch_)?(?:matmul|matvec|vecmat|dot)$")
"""Passes see these through one interface, as they do `linalg.contract`."""
_BY_VALUE = ("mismatch", "undefined-behavior")
_WORDED_SIGNS = {
    r"^\S+ crashed(?: \((.*?)\))? ": r"\1 ",
    r"^the output of .*?fails its own verifier ?": "",
    r"^.*cannot read its own output$": "unreadable",
}
"""Campaigns of tosaref 0.1 store a sign inside the words of a message."""


@dataclass(frozen=True)
class Cause:
    """Of a reduced case, which therefore needs its `operators` and `traits`. `sign` is a diagnostic or a crash site."""

    verdict: str
    step: str
    pattern: str
    sign: str
    operators: tuple[str, ...]
    traits: tuple[str, ...]

    def explains(self, other: Cause) -> bool:
        """Whether a fix for this case is likely to fix the other."""
        if self.step != other.step or _family(self.verdict) != _family(other.verdict):
            return False
        own, others = ({_PRODUCT.sub("linalg.contract", name) for name in cause.operators} for cause in (self, other))
        if self.pattern and other.pattern:
            place = _template(self.pattern) == _template(other.pattern)
        else:
            place = own <= others and (others - own).isdisjoint(_TELLING)
        if self.verdict == "compiler-crash":
            # One template converts all reductions, and the crash site is in its copy for each.
            kin = self.pattern and _REDUCTION.sub("", self.pattern) == _REDUCTION.sub("", other.pattern)
            return bool(place or kin) or self.sign == other.sign
        if self.verdict == "invalid-ir":
            mine, theirs = (_ELEMENT.sub("", cause.sign).split() for cause in (self, other))
            # A verifier stops at its first complaint, and which that is depends on the sizes.
            refused = mine[1:2] == ["op"] and self.pattern and other.pattern and own == others
            alike = mine[:2] == theirs[:2] if refused else mine == theirs
            # A fault that only tosaref's verifier sees has no sign.
            return place and (alike or not (self.sign and other.sign))
        # One pattern may serve many operations, as the vectorizer's does.
        return place and self.traits == other.traits and not own.isdisjoint(others)

    def json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def read(record: object) -> Cause | None:
        if not isinstance(record, dict) or set(record) != {field.name for field in fields(Cause)}:
            return None
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in record.items()}
        for worded, bare in _WORDED_SIGNS.items():
            values["sign"] = re.sub(worded, bare, str(values["sign"]))
        return Cause(**values)


def _template(pattern: str) -> str:
    """A template has one text for all the named operations of linalg that it is given."""
    return re.sub(r"<mlir::linalg::.*", "", pattern)


def _family(verdict: str) -> str:
    """Which of the two a wrong index or shift gives depends on the values."""
    return "wrong" if verdict in _BY_VALUE else verdict


def cause_of(reduced: Comparison, step: str, pattern: str | None, sign: str) -> Cause:
    assert reduced.function
    operations = list(steps_of(reduced.function.op, nested=step == "canonicalize"))
    verdict = reduced.report.verdict
    found = traits(operations, reduced) if verdict in _BY_VALUE else ()
    names = sorted({op.spelled for op in operations})
    return Cause(verdict, step, pattern or "", "" if verdict in _BY_VALUE else sign, tuple(names), found)


def look_of(failed: Comparison, symptom: Symptom, suspect: Operation | None) -> list[str]:
    """Words for a failure that is not reduced. They leave out what is mostly there by chance."""
    words = [symptom.kind, *_ELEMENT.sub("", symptom.sign).split()]
    if suspect is None:
        return words
    operations = list(_telling(suspect))
    floats = any(isinstance(storage_of(v.type), FloatType) for op in operations for v in (*op.operands, *op.results))
    marks = [mark for mark in traits(operations, failed) if mark != _DYNAMIC and (floats or mark != _SPECIAL)]
    # The fold of a pair would hide what is wrong with one alone.
    marks += ["twice"] * any(value.owner and value.owner.name == suspect.name for value in suspect.operands)
    return [*words, *dict.fromkeys(op.spelled for op in operations), *marks]


def steps_of(function: Operation, nested: bool = False) -> Iterator[Operation]:
    """The operations that compute something. Of those in a body, only the telling ones, unless `nested`."""
    for op in function.body.operations[:-1]:
        for inner in op.walk() if nested else _telling(op):
            if (inner.results and not is_leaf(inner)) or inner.regions or inner.name == "tosa.variable_write":
                yield inner


def _telling(op: Operation) -> Iterator[Operation]:
    """The operation, and those in its body that a pass looks at."""
    return (inner for inner in op.walk() if inner is op or inner.name in _TELLING)


def traits(operations: Sequence[Operation], failed: Comparison) -> tuple[str, ...]:
    """What tells apart the bugs of one operator: its kinds of number, its modes, and special values."""
    found = set()
    for op in operations:
        values = (*op.operands[:1], *op.results) if op.name != "tosa.select" else op.results
        elements = [storage_of(value.type) for value in values if op.name not in _TELLING]
        kinds = {"float" if isinstance(e, FloatType) else "i1" if e == I1 else "integer" for e in elements}
        # Only TOSA's rewrites have other code for floats than for integers. In a body, i1 has arithmetic of its own.
        found |= kinds if op.dialect == "tosa" else kinds & {"i1"} if op.regions else set()
        found |= {f"{name}={mode}" for name, mode in special_modes(op).items()}
        found |= {f"operand {position} at run time" for position in late_parameters(op)}
        found |= {_DYNAMIC for value in values if static_shape(value.type) is None}
        found |= {"unsigned" for value in op.attributes.values() if "unsigned" in str(getattr(value, "body", ""))}
        found |= {"unsigned"} if op.name in ("arith.extui", "arith.uitofp") else set()
    if any(is_float(a) and not np.isfinite(widened(a)).all() for a in _arrays(failed)):
        found.add(_SPECIAL)
    return tuple(sorted(found))


def _arrays(failed: Comparison) -> Iterable[Array]:
    function, inputs = failed.function, failed.inputs or []
    assert function
    yield from map(np.asarray, inputs)
    yield from (a.array for op in function.op.walk() for a in op.attributes.values() if isinstance(a, Dense))
    with suppress(Error):
        yield from function.run(inputs)
