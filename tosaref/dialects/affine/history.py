"""Old spellings of the affine dialect."""

from __future__ import annotations

from tosaref.dialects.common.atomic_kinds import is_old, numbered
from tosaref.ir import DYNAMIC, I32, AffineMap, DenseArray, Operation

UNBOUNDED = "the first size of the basis promises nothing"


def has_old_bounds(op: Operation) -> int | None:
    return 17 if "lower_bound" in op.attributes else None


def bounds(op: Operation, release: int) -> None:
    """Up to release 17, only the maps tell which operands belong to which bound."""
    lower, upper = op.attributes.get("lower_bound"), op.attributes.get("upper_bound")
    if isinstance(lower, AffineMap) and isinstance(upper, AffineMap):
        del op.attributes["lower_bound"], op.attributes["upper_bound"]
        counts = lower.dims + lower.symbols, upper.dims + upper.symbols
        sizes = DenseArray((*counts, len(op.operands) - sum(counts)), I32)
        op.attributes.update(lowerBoundMap=lower, upperBoundMap=upper, operandSegmentSizes=sizes)


def has_old_kinds(op: Operation) -> int | None:
    kinds = op.get("reductions", ())
    pairs = zip(kinds if isinstance(kinds, tuple) else (), op.results)
    return 21 if any(is_old(kind, result.type) for kind, result in pairs) else None


def reductions(op: Operation, release: int) -> None:
    if isinstance(kinds := op.get("reductions"), tuple):
        op.attributes["reductions"] = tuple(numbered(kind, release) for kind in kinds)


def dynamic_basis(op: Operation, release: int) -> None:
    """Up to release 19, the whole basis is operands, and its first size is no bound."""
    if release <= 19:
        op.older |= {UNBOUNDED}
    op.attributes.setdefault("static_basis", DenseArray((DYNAMIC,) * (len(op.operands) - 1)))


def absent_hint(op: Operation, release: int) -> None:
    """The generic form spells out the absence of `disjoint`."""
    if op.attributes.get("disjoint") is False:
        del op.attributes["disjoint"]
