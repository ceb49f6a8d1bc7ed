"""Old spellings of the affine dialect."""

from __future__ import annotations

from tosaref.ir import DYNAMIC, I32, AffineMap, DenseArray, FloatType, IllegalError, Number, Operation, element_of

# The cases of arith's AtomicRMWKind, in the order of their numbers.
_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu",
    "minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip
_KINDS_UP_TO_21 = (
    "addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins",
    "minu", "mulf", "muli", "ori", "andi", "maxnumf", "minnumf",
)  # fmt: skip
_OLD_KIND_NAMES = {"maxf": "maximumf", "minf": "minimumf"}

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
    """A number that suits its result's type only in the old numbering."""
    kinds = op.get("reductions", ())
    for kind, result in zip(kinds if isinstance(kinds, tuple) else (), op.results):
        if type(kind) is int and 0 <= kind < len(_KINDS_UP_TO_21):
            floating = isinstance(element_of(result.type), FloatType)
            old, new = _KINDS_UP_TO_21[kind], _KINDS[kind]
            if old.endswith("f") == floating and (new.endswith("f") != floating or new == "assign"):
                return 21
    return None


def reductions(op: Operation, release: int) -> None:
    """Custom syntax names each reduction. Generic syntax numbers it, and release 22 changed the numbers."""
    kinds = op.get("reductions")
    if not isinstance(kinds, tuple):
        return
    numbered, numbers = dict(enumerate(_KINDS if release >= 22 else _KINDS_UP_TO_21)), []
    for kind in kinds:
        name = numbered.get(kind) if type(kind) is int else _OLD_KIND_NAMES.get(str(kind), str(kind))
        if name not in _KINDS:
            raise IllegalError(f"{kind} is not a kind of reduction")
        numbers.append(Number(_KINDS.index(name)))
    op.attributes["reductions"] = tuple(numbers)


def dynamic_basis(op: Operation, release: int) -> None:
    """Up to release 19, the whole basis is operands, and its first size is no bound."""
    if release <= 19:
        op.older |= {UNBOUNDED}
    op.attributes.setdefault("static_basis", DenseArray((DYNAMIC,) * (len(op.operands) - 1)))


def absent_hint(op: Operation, release: int) -> None:
    """The generic form spells out the absence of `disjoint`."""
    if op.attributes.get("disjoint") is False:
        del op.attributes["disjoint"]
