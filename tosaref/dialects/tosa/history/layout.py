"""Old spellings of TOSA's constants, and its data layout, variable and custom operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tosaref.dialects.tosa.constants import literal_of
from tosaref.dialects.tosa.history.rewrites import (
    LAST_BEFORE_1_0,
    PLAIN_LISTS,
    has_form,
    retired,
    shape_constant,
    take_integers,
    take_zero_points,
    with_operands,
)
from tosaref.ir import (
    DYNAMIC,
    I32,
    INDEX,
    Dense,
    DenseArray,
    Evidence,
    FloatType,
    Former,
    IllegalError,
    Operation,
    ShapeType,
    TensorType,
    Upgrade,
    Value,
    dtype_of,
    has_values,
    shape_of,
    shapes_agree,
    storage_of,
)


def _old_padding(op: Operation) -> int | None:
    if isinstance(op.attributes.get("quantization_info"), dict):
        return 14
    if len(op.operands) > 1 and isinstance(op.operands[1].type, TensorType):
        return 19
    return LAST_BEFORE_1_0 if len(op.operands) == 2 else None


def _multiples_attribute(op: Operation) -> int | None:
    multiples = op.attributes.get("multiples")
    return None if multiples is None else 15 if isinstance(multiples, tuple) else 19


def _perms_operand(op: Operation) -> int | None:
    return LAST_BEFORE_1_0 if len(op.operands) == 2 else None


def _integers(value: Value, name: str) -> list[int] | None:
    """The elements of a tensor of integers, if a constant defines it."""
    if not isinstance(value.type, TensorType) or dtype_of(value.type).kind != "i":
        raise IllegalError(f"{name} must be a tensor of integers, not {value.type}")
    dense = literal_of(value)
    if not isinstance(dense, Dense) or storage_of(dense.type) != storage_of(value.type):
        return None
    numbers: list[int] = dense.listed()
    return numbers


def _padding(op: Operation) -> Operation:
    """A shape for the tensor that held a pair of amounts for each axis."""
    padding = op.operands[1]
    amounts, given = _integers(padding, "padding"), shape_of(padding.type)
    ranks = [len(shape) for value in (op.operands[0], op.results[0]) if (shape := shape_of(value.type)) is not None]
    if ranks and not (shapes_agree(given, (ranks[0], 2)) or shapes_agree(given, (2 * ranks[0],))):
        raise IllegalError(f"padding must have shape [{ranks[0]}, 2], but is {padding.type}")
    if amounts is not None:
        return shape_constant(amounts)
    rank = ranks[0] if ranks else given[0] if given else None
    return Operation.build("tosaref.as_shape", [padding], [ShapeType(2 * (rank or 0))])


def _pad_const(op: Operation) -> Operation:
    """Without `pad_const`, the padding was the zero point."""
    element = storage_of(op.operands[0].type)
    if isinstance(element, FloatType):
        type_ = TensorType((1,), element)
        return Operation.build("tosa.const", (), [type_], {"values": Dense.of(np.zeros(1, dtype_of(element)), type_)})
    return take_zero_points(op, input_zp=element)[0]


def _pad(op: Operation, release: int) -> Sequence[Operation] | None:
    if not (has_form(op, 2) or has_form(op, 3)):
        return None
    x, padding, fill = (*op.operands, None)[:3]
    assert x and padding
    added = []
    if not isinstance(padding.type, ShapeType):
        added.append(_padding(op))
        padding = added[-1].results[0]
    if fill is None:
        added.append(_pad_const(op))
        fill = added[-1].results[0]
    elif release <= LAST_BEFORE_1_0 and fill.type == TensorType((), storage_of(fill.type)):
        one = shape_constant([1])
        added += [one, Operation.build("tosa.reshape", [fill, *one.results], [TensorType((1,), storage_of(fill.type))])]
        fill = added[-1].results[0]
    for name in ("quantization_info", "input_zp"):  # They count only for integers with no `pad_const`.
        op.attributes.pop(name, None)
    replacement = with_operands(op, *added)
    op.operands = [x, padding, fill]
    return replacement


def _tile(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "multiples" not in op.attributes:
        return None
    return with_operands(op, shape_constant([-1 if n == DYNAMIC else n for n in take_integers(op, "multiples")]))


def _transpose(op: Operation, release: int) -> None:
    if not has_form(op, 2) or "perms" in op.attributes:
        return
    perms = _integers(op.operands[1], "perms")
    if perms is None:
        # No release lowers this form, and no version of the specification has it.
        op.name = op.old_name = "tosa.transpose with perms that are not constant"
    else:
        op.operands, op.attributes["perms"] = op.operands[:1], DenseArray(tuple(perms), I32)


def _variable(op: Operation, release: int) -> None:
    """`type` was that of the whole tensor before release 21, and the name was no symbol before release 22."""
    if isinstance(op.attributes.get("name"), str) and "sym_name" not in op.attributes:
        op.attributes["sym_name"] = op.attributes.pop("name")
    type_ = op.attributes.get("type")
    if isinstance(type_, TensorType) and type_.shape is not None and has_values(type_):
        sizes = np.array([DYNAMIC if size is None else size for size in type_.shape], np.int64)
        op.attributes |= {"type": type_.element, "var_shape": Dense.of(sizes, TensorType(sizes.shape, INDEX))}


def _custom(op: Operation, release: int) -> None:
    if "identifier" in op.attributes and "operator_name" not in op.attributes:
        op.attributes["operator_name"] = op.attributes.pop("identifier")
        op.attributes["domain_name"] = op.attributes.pop("config", "")


def _constant(op: Operation, release: int) -> None:
    if "value" in op.attributes and "values" not in op.attributes:
        op.attributes["values"] = op.attributes.pop("value")


def _reshape(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "new_shape" not in op.attributes:
        return None
    sizes = [-1 if size == DYNAMIC else size for size in take_integers(op, "new_shape")]
    declared = shape_of(op.results[0].type)
    if sizes.count(-1) > 1 and declared is not None and len(declared) == len(sizes):
        sizes = [known if size == -1 and known is not None else size for size, known in zip(sizes, declared)]
    return with_operands(op, shape_constant(sizes))


def _slice(op: Operation, release: int) -> Sequence[Operation] | None:
    if not has_form(op, 1) or "start" not in op.attributes:
        return None
    sizes = [-1 if size == DYNAMIC else size for size in take_integers(op, "size")]
    return with_operands(op, shape_constant(take_integers(op, "start")), shape_constant(sizes))


CONST = (retired("value", LAST_BEFORE_1_0), Upgrade(_constant))
CUSTOM = (Upgrade(_custom),)
PAD = (Evidence(_old_padding), Upgrade(_pad))
RESHAPE = (retired("new_shape", LAST_BEFORE_1_0), PLAIN_LISTS, Upgrade(_reshape))
SLICE = (retired("start", LAST_BEFORE_1_0), PLAIN_LISTS, Upgrade(_slice))
TILE = (Evidence(_multiples_attribute), Upgrade(_tile))
TRANSPOSE = (Evidence(_perms_operand), Upgrade(_transpose))
VARIABLE = (Upgrade(_variable),)
VARIABLE_READ = (Former("tosa.variable.read", LAST_BEFORE_1_0),)
VARIABLE_WRITE = (Former("tosa.variable.write", LAST_BEFORE_1_0),)
