"""Recognises bodies of the form `out = out ∘ f(a)` and `out = out + f(a) * g(b)`, named or generic.

`f` and `g` are applied once to whole operands, by the ordinary kernels, and `contraction` does the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosaref.dialects.common.term_sums import summed
from tosaref.dialects.linalg.nest import Nest
from tosaref.dialects.linalg.shortcuts import contraction
from tosaref.ir import Array, IntegerType, Operation, ShapedType, Type, Value, dtype_of
from tosaref.runtime import Machine
from tosaref.terms.machine import is_symbolic
from tosaref.terms.operands import lifted

Term: TypeAlias = Callable[[Sequence[Any]], Any]
"""Computes one value of the body from whole operands."""

_FLOAT_COMBINERS: dict[str, np.ufunc] = {
    "arith.addf": np.add,
    "arith.mulf": np.multiply,
    "arith.maximumf": np.maximum,
    "arith.maxnumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.minnumf": np.minimum,
}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_SIGN_OF_EXTREME: dict[np.ufunc, np.ufunc] = {np.maximum: np.bitwise_and, np.minimum: np.bitwise_or}
"""A maximum is negative if all its terms are, and a minimum if any is. That tells -0 from +0, which NumPy does not."""
_PRODUCTS = {"arith.addi": "arith.muli", "arith.addf": "arith.mulf"}
_HARMLESS = {
    f"arith.{name}"
    for name in ("constant", "extsi", "extui", "trunci", "extf", "truncf", "sitofp", "uitofp", "addi", "subi", "subf")
}
"""These cannot fail, so they may see elements that the loops skip."""
_PLAIN = {np.dtype(name) for name in ("?", "i1", "i2", "i4", "i8", "f2", "f4", "f8")}


@dataclass(frozen=True, slots=True)
class Accumulation:
    combine: np.ufunc
    factors: list[tuple[int, Term]]
    """One or two terms, each with the position of the operand whose shape it has."""
    element: Type
    machine: Machine

    def run(self, operands: Sequence[Any], views: Sequence[Callable[[Array], Array]], steps: tuple[int, ...]) -> Any:
        """The output's lanes, or None if the values need the body's own kernels."""
        dtype = dtype_of(self.element)
        factors = [term(operands) for _, term in self.factors]
        if any(map(is_symbolic, (*factors, operands[-1]))):
            return self._on_terms(factors, operands[-1], views, steps)
        if not all(
            isinstance(value, np.ndarray | np.generic) and value.dtype == dtype for value in (*factors, operands[-1])
        ):
            return None
        total = np.array(views[-1](operands[-1])[(0,) * len(steps)], order="C")
        viewers = [views[position] for position, _ in self.factors]
        if dtype.kind == "f" and self.combine in _SIGN_OF_EXTREME:
            return _extreme(self.combine, total, factors[0], viewers[0], steps)
        if len(factors) == 1:
            contraction.fold(self.combine, total, viewers[0](factors[0]), steps)
        else:
            contraction.contract(total, factors, viewers, steps, self.machine)
        if (
            isinstance(self.element, IntegerType)
            and dtype.kind == "i"
            and (spare := 8 * dtype.itemsize - self.element.width)
        ):
            return total << spare >> spare
        return total

    def _on_terms(
        self, factors: Sequence[Any], initial: Any, views: Sequence[Callable[[Array], Array]], steps: tuple[int, ...]
    ) -> Any:
        if self.combine is not np.add or not isinstance(self.element, IntegerType):
            return None
        viewed = [
            lifted(self.machine, factor, self.element).moved(views[position])
            for factor, (position, _) in zip(factors, self.factors)
        ]
        total = lifted(self.machine, initial, self.element).moved(views[-1])[(0,) * len(steps)]
        return self.machine.algebra.value(total + summed(viewed, steps), self.element)


def _extreme(
    combine: np.ufunc, total: Array, terms: Array, view: Callable[[Array], Array], steps: tuple[int, ...]
) -> Array | None:
    """None if there is a NaN, since the operations differ in which one they keep."""
    negative = np.array(np.signbit(total))
    contraction.fold(combine, total, view(terms), steps)
    if np.isnan(total).any():
        return None
    if not total.all():
        contraction.fold(_SIGN_OF_EXTREME[combine], negative, view(np.signbit(terms)), steps)
        np.copysign(total, np.where(negative, -1, 1), out=total)
    return total


class Summands(NamedTuple):
    combine: np.ufunc
    last: Operation
    """The operation that combines."""
    factors: Sequence[Value]
    """One or two."""
    others: list[Operation]
    """The rest of the body, which does not look at the total."""


def recognise(nest: Nest, machine: Machine) -> Accumulation | None:
    """The accumulation that a nest's body is, if it is one and does nothing else."""
    if not (found := summands(nest)) or not (positions := sole_sources(nest, found)):
        return None
    terms = [(n, _term(factor, nest, found.others, machine)) for n, factor in zip(positions, found.factors)]
    return Accumulation(found.combine, terms, nest.op.body.arguments[-1].type, machine)


def summands(nest: Nest) -> Summands | None:
    block = nest.op.body
    if len(nest.outputs) != 1:
        return None
    out, last = block.arguments[-1], block.operations[-1].operands[0].owner
    if last not in block.operations or last is None or last.spec is None or out not in last.operands:
        return None
    if not (combine := last.spec.combiner or _FLOAT_COMBINERS.get(last.name)):
        return None
    dtype = dtype_of(out.type)
    if dtype not in _PLAIN or (dtype.kind == "b" and combine not in _BITWISE):
        return None
    factors, core = [last.operands[last.operands[0] is out]], [last]
    product = factors[0].owner
    if product and product in block.operations and product.name == _PRODUCTS.get(last.name):
        factors, core = product.operands, [last, product]
    others = [op for op in block.operations[:-1] if op not in core]
    running = {out, *(op.results[0] for op in core)}
    used = [*factors, *(value for op in others for inner in op.walk() for value in inner.operands)]
    if any(map(_can_poison, core)) or not running.isdisjoint(used):
        return None
    return Summands(combine, last, factors, others)


def sole_sources(nest: Nest, found: Summands) -> list[int] | None:
    """For each factor, the position of the one operand that it is made from, if that can be done on the whole."""
    if any(op.name not in _HARMLESS or _is_shaped(op) for op in found.others):
        return None
    sources = [_sources(factor, nest, found.others) for factor in found.factors]
    return [each.pop() for each in sources] if all(len(each) == 1 for each in sources) else None


def _is_shaped(op: Operation) -> bool:
    return isinstance(op.results[0].type, ShapedType)


def _can_poison(op: Operation) -> bool:
    flags = f"{op.get('overflowFlags', '')} {op.get('fastmath', '')}"
    return any(flag in flags for flag in ("nsw", "nuw", "nnan", "ninf", "fast"))


def needed_for(value: Value, operations: Sequence[Operation]) -> set[Value]:
    """`value` and all that it is computed from by these operations."""
    needed = {value}
    for op in reversed(operations):
        if op.results[0] in needed:
            needed.update(op.operands)
    return needed


def _sources(value: Value, nest: Nest, operations: Sequence[Operation]) -> set[int]:
    """The positions of the tensors and memrefs that a value depends on."""
    needed = needed_for(value, operations)
    return {
        position
        for position, (argument, operand) in enumerate(zip(nest.op.body.arguments, nest.op.operands))
        if argument in needed and isinstance(operand.type, ShapedType)
    }


def _term(value: Value, nest: Nest, operations: Sequence[Operation], machine: Machine) -> Term:
    needed = needed_for(value, operations)
    kernels = [
        (op, machine.borrow(nest.op, op.name, [each.type for each in op.operands], op.results[0].type, **op.attributes))
        for op in operations
        if op.results[0] in needed
    ]

    def evaluate(operands: Sequence[Any]) -> Any:
        known = dict(zip(nest.op.body.arguments, operands))
        for op, kernel in kernels:
            known[op.results[0]] = kernel(
                *(known[each] if each in known else machine.values[each] for each in op.operands)
            )
        return known[value]

    return evaluate
