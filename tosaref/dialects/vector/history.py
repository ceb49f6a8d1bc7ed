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
    VectorType,
    element_of,
    plain,
    shape_of,
)
from tosaref.ir.legacy_history import renamed, upgrade

renamed(21, {"vector.splat": "vector.broadcast"})
renamed(21, {"vector.extractelement": "vector.extract", "vector.insertelement": "vector.insert"})

_INTEGER_LISTS = {
    "vector.transpose": ("transp", "permutation"),
    "vector.extract": ("position", "static_position"),
    "vector.insert": ("position", "static_position"),
    "vector.shuffle": ("mask", "mask"),
    "vector.constant_mask": ("mask_dim_sizes", "mask_dim_sizes"),
    "vector.multi_reduction": ("reduction_dims", "reduction_dims"),
}


@upgrade(*_INTEGER_LISTS)
def _integer_list(op: Operation, release: int) -> None:
    old, new = _INTEGER_LISTS[op.name]
    if old in op.attributes:
        written = op.attributes.pop(old)
        op.attributes[new] = DenseArray(plain(written)) if isinstance(written, tuple) else written


@upgrade("vector.extract", "vector.insert")
def _element_form(op: Operation, release: int) -> Sequence[Operation] | None:
    """The position was an operand of any integer type."""
    if not op.spelled.endswith("element"):
        return None
    dynamic = op.operands[1 if op.name == "vector.extract" else 2 :]
    op.attributes["static_position"] = DenseArray((DYNAMIC,) * len(dynamic))
    if len(dynamic) != 1 or not isinstance(dynamic[0].type, IntegerType):
        return None
    cast = Operation.build("arith.index_cast", dynamic, [INDEX], location=op.location)
    op.operands[-1] = cast.results[0]
    return cast, op


@upgrade("vector.reduction", "vector.multi_reduction", "vector.contract", "vector.outerproduct", "vector.scan")
def _kind(op: Operation, release: int) -> None:
    kind = op.get("kind", "add")
    if not isinstance(kind, str) or not op.operands:
        return
    if kind in ("min", "max", "minf", "maxf"):
        element = element_of(op.operands[0].type)
        unsigned = isinstance(element, IntegerType) and element.sign == "u"
        kind = kind[:3] + ("imumf" if isinstance(element, FloatType) or kind[3:] else "ui" if unsigned else "si")
    op.attributes["kind"] = DialectAttribute("vector.kind", kind)
    if op.name == "vector.reduction":
        op.attributes.setdefault("fastmath", DialectAttribute("arith.fastmath", "none"))
    if isinstance(iterators := op.attributes.get("iterator_types"), tuple):
        op.attributes["iterator_types"] = tuple(
            DialectAttribute("vector.iterator_type", item) if isinstance(item, str) else item for item in iterators
        )


@upgrade("vector.transfer_read", "vector.transfer_write")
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
    type_ = VectorType(tuple(shape[axis] for axis in order), I1)
    attributes = {"permutation": DenseArray(tuple(order))}
    transpose = Operation.build("vector.transpose", masks, [type_], attributes, location=op.location)
    op.operands[-1] = transpose.results[0]
    return transpose, op
