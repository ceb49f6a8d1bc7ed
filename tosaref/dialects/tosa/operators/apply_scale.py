"""MLIR's `tosa.apply_scale`, which lowerings put in the bodies of loops.

It stands for `apply_scale_32`, for `apply_scale_16` and for MUL with a shift, so it has only the `REQUIRE` rules that
those share: MUL passes it negative multipliers and any shift from 0 to 63. An element that breaks one is poison.
Only MUL shifts by 0, so the forms that no MUL is lowered to do not allow that.
"""

from __future__ import annotations

from functools import reduce
from typing import Annotated, Any

import numpy as np

from tosaref.dialects.tosa import uses
from tosaref.dialects.tosa.attributes import case_of
from tosaref.dialects.tosa.history import elementwise as history
from tosaref.dialects.tosa.numerics import fits, peak, width_of, within, wrapped
from tosaref.dialects.tosa.operators.type_conversion import RoundingMode
from tosaref.dialects.tosa.registry import declared
from tosaref.dialects.tosa.signatures import NO_PROFILE
from tosaref.dialects.tosa.term_rules import scaling as terms
from tosaref.dialects.tosa.term_rules.conditions import is_signed
from tosaref.ir import (
    EXACT,
    Array,
    Attributes,
    IntegerType,
    MemRefType,
    Operation,
    TensorType,
    UnsupportedError,
    shape_of,
    shapes_agree,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, Shadowed, data_of, expect, expect_counts, shadowed


class Scaling(Attributes):
    rounding_mode: Annotated[RoundingMode, case_of(RoundingMode)]


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, 3, 1)
    result = op.results[0].type
    for type_ in (*(operand.type for operand in op.operands), result):
        expect(isinstance(storage_of(type_), IntegerType), f"is defined for integers, not {type_}")
        expect(not isinstance(type_, MemRefType), f"is not defined for {type_}")
        alike = shape_of(type_) == () or shapes_agree(shape_of(type_), shape_of(result))
        expect(alike, f"the operand's {type_} and the result's {result} must have the same shape")
    shift = storage_of(op.operands[2].type)
    expect(width_of(shift) == 8, f"the shift must have i8 elements, not {shift}")
    if width_of(storage_of(result)) == 1:
        raise UnsupportedError(f"tosaref cannot scale to {result}")


def _least_shift(op: Operation, machine: Machine) -> int:
    """MLIR's two lowerings disagree on a shift of 0. MUL rounds once, and is lowered element by element."""
    may_be_mul = Scaling.of(op).rounding_mode != "DOUBLE_ROUND" and not isinstance(op.results[0].type, TensorType)
    # The lowering of RESCALE turns a shift above 63, which fails a REQUIRE, into 0.
    return 0 if may_be_mul or machine.settings.allow_unpredictable else 1


def _scaled(value: Array, multiplier: Array, shift: Array, double_round: bool) -> Array:
    product = value * multiplier
    if double_round:
        product = product + np.where(shift > 31, np.where(value < 0, -(2**30), 2**30), 0)
    # Adding the half after all but one step of the shift cannot overflow i64.
    return np.where(shift > 0, ((product >> (shift - 1)) + 1) >> 1, product)


def _on_terms(op: Operation, machine: Machine) -> Kernel:
    double_round, out = Scaling.of(op).rounding_mode == "DOUBLE_ROUND", storage_of(op.results[0].type)
    elements = [storage_of(operand.type) for operand in op.operands]
    wide, least = sum(map(width_of, elements[:2])) > 64, _least_shift(op, machine)

    def kernel(*operands: Any) -> Any:
        value, multiplier, shift = map(machine.algebra.lift, operands, elements)
        expect(
            not shape_of(op.results[0].type) or len({x.shape for x in (value, multiplier, shift)} - {()}) < 2,
            "the operands must have the same shape",
        )
        amount = shift.clamp(0, 63)
        result = terms.scaled(value, multiplier, amount, double_round)
        sound = (shift >= least) & (shift <= 63) & (result.fits(width_of(out), is_signed(out)) | shift.eq(0))
        if wide:
            product = value * multiplier
            sound &= (product - 2**30 > -(2**63)) & (product + terms.half_of(amount) + 2**30 < 2**63)
        return machine.algebra.value(result.poisoned(~sound.defined()), out)

    return kernel


@declared(
    "tosa.apply_scale",
    NO_PROFILE,
    effect=EXACT,
    verify=_verify,
    attributes=Scaling,
    operands=uses.SCALING,
    history=history.APPLY_SCALE,
    lanewise=True,
    on_terms=_on_terms,
)
def _prepare(op: Operation, machine: Machine) -> Kernel:
    double_round, out = Scaling.of(op).rounding_mode == "DOUBLE_ROUND", storage_of(op.results[0].type)
    wide = sum(width_of(storage_of(operand.type)) for operand in op.operands[:2]) > 64
    least = _least_shift(op, machine)
    bad_shift = machine.cause(op, f"poison (the shift must be from {least} to 63)")
    overflow = machine.cause(op, f"poison (the scaled value must fit {out})")

    def kernel(*operands: Any) -> Any:
        value, multiplier, shift = (np.asarray(data_of(operand), np.int64) for operand in operands)
        sizes = {x.shape for x in (value, multiplier, shift) if x.ndim}
        expect(not shape_of(op.results[0].type) or len(sizes) < 2, "the operands must have the same shape")
        result = _scaled(value, multiplier, shift, double_round)
        if not result.size:
            return wrapped(result, out)
        rules = [(within(shift, least, 63), bad_shift)]
        if (holds := fits(result, out)) is not True:
            # Without a shift this is MUL's plain product, which wraps.
            rules.append((holds | (shift == 0), overflow))
        if wide and peak(value) * peak(multiplier) >= 2**62:
            # The specification adds the rounding terms to the product in an int64_t.
            product = value.astype(np.float64) * multiplier
            rounded = product + 2.0 ** (shift - 1) + 2.0**30
            rules.append(((product - 2.0**30 > -(2.0**63)) & (rounded < 2.0**63), overflow))
        causes = [operand.shadow for operand in operands if type(operand) is Shadowed]
        causes += [~holds * cause for holds, cause in rules if holds is not True]
        return shadowed(wrapped(result, out), reduce(lambda a, b: np.where(a, a, b), causes) if causes else None)

    return kernel
