"""linalg.softmax, as the operations that MLIR decomposes it into."""

from __future__ import annotations

from functools import reduce
from operator import itemgetter
from typing import Any

from tosaref.dialects.common.shaped import ranked, shown
from tosaref.dialects.linalg import DIALECT, syntax
from tosaref.dialects.linalg.nest import verify_results
from tosaref.ir import (
    Attributes,
    FloatType,
    Operation,
    Reduces,
    UnpredictableError,
    UnsupportedError,
    element_of,
    shapes_agree,
    unequal,
)
from tosaref.runtime import Kernel, Machine, MemRef, expect, expect_counts, rearranged


class Softmax(Attributes):
    dimension: int


def _verify(op: Operation, machine: Machine) -> None:
    expect_counts(op, 2, None)
    verify_results(op, op.operands[1:])
    source, output = (value.type for value in op.operands)
    expect(shapes_agree(ranked(source), ranked(output)), f"the shapes of {source} and {output} differ")
    axis, rank = Softmax.of(op).dimension, len(ranked(source))
    expect(0 <= axis < rank, f"dimension must be below the rank, {rank}")
    if element_of(source) != element_of(output) or not isinstance(element_of(source), FloatType):
        raise UnsupportedError(f"a softmax from {source} to {output} has no meaning that tosaref knows")


@DIALECT.operation(
    "linalg.softmax",
    effect=Reduces(lambda op, operands: operands[0].shape[Softmax.of(op).dimension]),
    verify=_verify,
    attributes=Softmax,
    syntax=syntax.SOFTMAX,
)
def softmax(op: Operation, machine: Machine) -> Kernel:
    axis, element = Softmax.of(op).dimension, element_of(op.operands[0].type)
    exp = machine.borrow(op, "math.exp", [element], element)
    greater, subtract, add, divide = (
        machine.borrow(op, f"arith.{name}", [element, element], element) for name in ("maxnumf", "subf", "addf", "divf")
    )

    def folded(combine: Kernel, value: Any) -> Any:
        machine.budget.spend(value.shape[axis])
        places = ((slice(None),) * axis + (slice(n, n + 1),) for n in range(value.shape[axis]))
        return reduce(combine, (rearranged(itemgetter(place), value) for place in places))

    def run(source: Any, output: Any) -> Any:
        if source.shape != output.shape:
            error = UnpredictableError(f"the operands' shapes differ: {shown(source.shape)} and {shown(output.shape)}")
            raise error.about(unequal(source.shape, output.shape))
        value = source.read(...) if type(source) is MemRef else source
        if 0 not in value.shape:
            powers = exp(subtract(value, folded(greater, value)))
            value = divide(powers, folded(add, powers))
        return output.write(value) if type(output) is MemRef else value

    return run
