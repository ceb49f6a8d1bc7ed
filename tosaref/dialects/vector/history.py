"""Old spellings of the vector dialect."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.ir import (
    DYNAMIC,
    I1,
    INDEX,
    AffineMap,
    DenseArray,
    DialectAttribute,
    Dim,
    FloatType,
    IntegerType,
    Operation,
    Upgrade,
    VectorType,
    element_of,
    plain,
    shape_of,
)


def integer_list(name: str, old: str | None = None) -> Upgrade:
    """The attribute was a list of attributes, perhaps under an `old` name."""

    def rewrite(op: Operation, release: int) -> None:
        if (written := op.attributes.pop(old or name, None)) is not None:
            op.attributes[name] = DenseArray(plain(written)) if isinstance(written, tuple) else written

    return Upgrade(rewrite)


def element_form(op: Operation, release: int, leading: int) -> Sequence[Operation] | None:
    """The position was an operand of any integer type, after the `leading` ones."""
    if not op.old_name:
        return None
    dynamic = op.operands[leading:]
    op.attributes["static_position"] = DenseArray((DYNAMIC,) * len(dynamic))
    if len(dynamic) != 1 or not isinstance(dynamic[0].type, IntegerType):
        return None
    cast = Operation.build("arith.index_cast", dynamic, [INDEX], location=op.location)
    op.operands[-1] = cast.results[0]
    return cast, op


def _kind(op: Operation, release: int) -> None:
    kind = op.get("kind", "add")
    if not isinstance(kind, str) or not op.operands:
        return
    if kind in ("min", "max", "minf", "maxf"):
        element = element_of(op.operands[0].type)
        unsigned = isinstance(element, IntegerType) and element.sign == "u"
        kind = kind[:3] + ("imumf" if isinstance(element, FloatType) or kind[3:] else "ui" if unsigned else "si")
    op.attributes["kind"] = DialectAttribute("vector.kind", kind)
    if isinstance(iterators := op.attributes.get("iterator_types"), tuple):
        op.attributes["iterator_types"] = tuple(
            DialectAttribute("vector.iterator_type", item) if isinstance(item, str) else item for item in iterators
        )


def _no_fastmath(op: Operation, release: int) -> None:
    op.attributes.setdefault("fastmath", DialectAttribute("arith.fastmath", "none"))


def _transfer(op: Operation, release: int) -> Sequence[Operation] | None:
    """`in_bounds` was optional, and up to release 15 a mask followed the vector's order rather than the base's."""
    layout = op.attributes.get("permutation_map")
    if not isinstance(layout, AffineMap):
        return None
    op.attributes.setdefault("in_bounds", (False,) * len(layout.results))
    if release > 15 or not (masks := op.segments(4)[3]):
        return None
    dims, shape = [e.position for e in layout.results if isinstance(e, Dim)], shape_of(masks[0].type) or ()
    if dims == sorted(dims) or len(dims) != len(shape):
        return None
    order = sorted(range(len(dims)), key=dims.__getitem__)
    scalable = masks[0].type.scalable if isinstance(masks[0].type, VectorType) else ()
    moved = tuple(place for place, axis in enumerate(order) if axis in scalable)
    type_ = VectorType(tuple(shape[axis] for axis in order), I1, moved)
    attributes = {"permutation": DenseArray(tuple(order))}
    transpose = Operation.build("vector.transpose", masks, [type_], attributes, location=op.location)
    op.operands[-1] = transpose.results[0]
    return transpose, op


KIND, NO_FASTMATH, TRANSFER = Upgrade(_kind), Upgrade(_no_fastmath), Upgrade(_transfer)
