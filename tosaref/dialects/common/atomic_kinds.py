"""The ways to combine a value with a total, which atomic updates and `affine.parallel` share."""

from __future__ import annotations

from tosaref.ir import FloatType, IllegalError, Number, Type, element_of

# The cases of arith's AtomicRMWKind, in the order of their numbers.
KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu",
    "minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori",
)  # fmt: skip
_KINDS_UP_TO_21 = (
    "addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins",
    "minu", "mulf", "muli", "ori", "andi", "maxnumf", "minnumf",
)  # fmt: skip
_OLD_KIND_NAMES = {"maxf": "maximumf", "minf": "minimumf"}


def is_old(kind: object, type_: Type) -> bool:
    """Whether it is a number that suits this type only in the old numbering."""
    if type(kind) is not int or not 0 <= kind < len(_KINDS_UP_TO_21):
        return False
    floating, old, new = isinstance(element_of(type_), FloatType), _KINDS_UP_TO_21[kind], KINDS[kind]
    return old.endswith("f") == floating and (new.endswith("f") != floating or new == "assign")


def numbered(kind: object, release: int) -> Number:
    """Custom syntax names a kind. Generic syntax numbers it, and release 22 changed the numbers."""
    names = dict(enumerate(KINDS if release >= 22 else _KINDS_UP_TO_21))
    name = names.get(kind) if type(kind) is int else _OLD_KIND_NAMES.get(str(kind), str(kind))
    if name not in KINDS:
        raise IllegalError(f"{kind} is not a kind of reduction")
    return Number(KINDS.index(name))


def operation_of(kind: int) -> str:
    """The operation that combines. 'assign' has none."""
    return f"arith.{KINDS[kind]}{'i' * KINDS[kind].endswith(('s', 'u'))}"
