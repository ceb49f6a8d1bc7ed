"""How an operator takes many input sets at once: as itself, on larger tensors."""

from __future__ import annotations

from tosaref.dialects.tosa.forms import Form
from tosaref.dialects.tosa.operator import operator_of
from tosaref.ir import I32, FloatType, Number, Operation, shape_of, storage_of
from tosaref.runtime import Kernel
from tosaref.runtime.stacking import Shape, Stacks, retyped

_ELEMENTWISE = {
    *(Form.MONOTONE, Form.TURNING, Form.IRREGULAR, Form.PERIODIC),
    *(Form.MULTIPLICATION, Form.POWER, Form.CAST, Form.EQUALITY),
}
_REDUCING = (Form.RISING, Form.SUM, Form.PRODUCT, Form.ARGMAX, Form.ARGMIN)
_SUMS = (Form.SUM, Form.BILINEAR, Form.PRODUCT)


def by_form(op: Operation, stacks: Stacks) -> Kernel | None:
    """The rule of an operator that declares none."""
    operator = operator_of(op)
    along_axis = operator.form in _REDUCING and "axis" in operator.attributes.names()
    return with_new_axis(op, stacks) if along_axis or operator.form in _ELEMENTWISE else None


def with_new_axis(op: Operation, stacks: Stacks) -> Kernel | None:
    """For an operator on tensors of any rank, which works on elements, along the last axis, or along its `axis`."""
    slots = operator_of(op).signature.slots(len(op.operands))
    data = [n for n, slot in enumerate(slots[: len(op.operands)]) if not slot.constant]
    if _depends_on_order(op) or len({len(shape_of(op.operands[n].type) or ()) for n in data}) != 1:
        return None
    if "axis" not in operator_of(op).attributes.names():
        return retyped(op, stacks, data)
    return retyped(op, stacks, data, {"axis": Number(op.get("axis") + 1, I32)}) if _has_axis(op) else None


def as_one_batch(op: Operation, stacks: Stacks) -> Kernel | None:
    """For an operator whose first operand and result begin with the axis N, as a convolution's do."""
    return None if _depends_on_order(op) else retyped(op, stacks, [0], view=_merged)


def as_one_batch_of_pairs(op: Operation, stacks: Stacks) -> Kernel | None:
    """The same where the first two operands have that axis, as in a matmul."""
    batches = {(shape_of(value.type) or ())[:-2] for value in op.operands[:2]}
    if _depends_on_order(op) or len(batches) != 1 or () in batches:
        return None
    return retyped(op, stacks, [0, 1], view=_merged)


def _has_axis(op: Operation) -> bool:
    return bool(0 <= op.get("axis") < len(shape_of(op.operands[0].type) or ()))


def _merged(shape: Shape) -> Shape:
    return (shape[0] * shape[1], *shape[2:])


def _depends_on_order(op: Operation) -> bool:
    """NumPy orders the terms of a float sum by the shapes, which could change its last bit."""
    return operator_of(op).form in _SUMS and isinstance(storage_of(op.results[0].type), FloatType)
