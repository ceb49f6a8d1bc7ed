"""Runs lowered operations on values with radii."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from tosaref.accuracy.latitude import Pointwise, has_latitude
from tosaref.accuracy.radii import is_marked
from tosaref.accuracy.reductions import COMBINERS, accumulators, fusible, multiplying, summing, trips
from tosaref.files import Function
from tosaref.ir import Attribute, FloatType, InconclusiveError, Operation, Reduces, Type, Value, shape_of, storage_of
from tosaref.runtime import Kernel, Machine
from tosaref.runtime.machine import Observer

_ELEMENTWISE = ("arith", "math", "index")
_VECTOR_REDUCTIONS = {"vector.reduction", "vector.multi_reduction", "vector.contract"}
_REDUCTIONS = _VECTOR_REDUCTIONS | {"linalg.softmax", "affine.parallel"}
_UNORDERED_ZEROS = {"arith.maxnumf", "arith.minnumf"}
_OPAQUE = {
    *("tosa.custom", "vector.bitcast", "tensor.bitcast", "builtin.unrealized_conversion_cast"),
    *("affine.apply", "affine.min", "affine.max", "affine.linearize_index", "affine.delinearize_index"),
    *("quant.qcast", "quant.dcast"),
}
"""These change elements but keep their marks, which would then be wrong."""


def is_exact(module: Operation) -> bool:
    """Whether lowered operations leave no choice in any bit of a float but a NaN's."""
    for op in module.walk():
        floating = any(isinstance(storage_of(value.type), FloatType) for value in op.results or op.operands)
        if op.dialect in _ELEMENTWISE and has_latitude(op):
            return False
        if floating and (op.name in _REDUCTIONS or op.name in _UNORDERED_ZEROS):
            return False
    kinds = (each.reduction.get("iterator_types", ("reduction",)) for _, each in accumulators(module))
    return all(set(each) <= {"parallel"} for each in kinds)


class BoundingMachine(Machine):
    """Its observer passes each lowered operation to `bounded`."""

    stepwise = True

    def __init__(self, function: Function, observer: Observer) -> None:
        plain = function.machine
        super().__init__(function.module, plain.registry, function.settings, observer, plain.symbols)
        self._accumulators = dict(accumulators(function.reach))
        self._loops = {each.reduction for each in self._accumulators.values() if each.reduction.regions}
        self._products = {
            value.owner: each.reduction
            for op, each in self._accumulators.items()
            for value in op.operands
            if value.owner and value.owner.name == "arith.mulf" and value.owner not in self._accumulators
        }

    def bounded(self, op: Operation, kernel: Kernel) -> Kernel:
        if accumulator := self._accumulators.get(op):
            terms = self._terms(accumulator.reduction)
            return _combiner(op, kernel, accumulator.position, lambda: terms() * accumulator.width)
        if op in self._products:
            return fusible(Pointwise(op, kernel), self._terms(self._products[op]))
        if op.operands and (op.dialect in _ELEMENTWISE or op.name == "tosa.apply_scale"):
            return Pointwise(op, kernel)
        if op in self._loops or op.name == "linalg.softmax":
            return self._counting(op, kernel)
        return _refusing(kernel) if op.name in _OPAQUE else kernel

    def borrow(self, user: Operation, name: str, operands: Sequence[Type], result: Type, **extra: Attribute) -> Kernel:
        kernel = super().borrow(user, name, operands, result, **extra)
        if not operands or user.dialect in ("index", "quant"):
            return kernel
        op = Operation.build(name, map(Value, operands), [result], extra)
        if user.name not in _REDUCTIONS or name not in COMBINERS or name == "arith.subf":
            return Pointwise(op, kernel)
        if user.name == "vector.contract" and name == "arith.mulf" and user.get("kind") != "mul":
            return fusible(Pointwise(op, kernel), self._terms(user))
        return _combiner(op, kernel, 0, self._terms(user))

    def defined(self, value: Any, use: str) -> Any:
        if is_marked(value):
            raise InconclusiveError(f"{use} depends on a value that rounding may change")
        return super().defined(value, use)

    def _terms(self, reduction: Operation) -> Callable[[], int]:
        """Gives the number of terms in each result of a reduction, while it runs."""
        if reduction.name == "affine.parallel":
            raise InconclusiveError("tosaref has no accuracy rule for this reduction")
        if reduction.name not in _VECTOR_REDUCTIONS:
            return lambda: int(self.state[reduction])
        count = _vector_terms(reduction)
        return lambda: count

    def _counting(self, op: Operation, kernel: Kernel) -> Kernel:
        def run(*values: Any) -> Any:
            self.state[op] = op.effect.terms(op, values) if isinstance(op.effect, Reduces) else trips(op, values)
            return kernel(*values)

        return run


def _vector_terms(op: Operation) -> int:
    shapes = [[size or 1 for size in shape_of(value.type) or ()] for value in (*op.operands, *op.results)]
    if op.name != "vector.contract":
        return prod(shapes[0]) // prod(shapes[-1])
    maps = op.get("indexing_maps")
    sizes = {dim.position: size for map_, shape in zip(maps, shapes) for dim, size in zip(map_.results, shape)}
    return prod(sizes.values()) // prod(shapes[-1])


def _combiner(op: Operation, kernel: Kernel, position: int, terms: Callable[[], int]) -> Kernel:
    pointwise = Pointwise(op, kernel)
    if op.name == "arith.mulf":
        return multiplying(pointwise, position, terms)
    return summing(kernel, pointwise, position, terms)


def _refusing(kernel: Kernel) -> Kernel:
    def run(*values: Any) -> Any:
        if any(map(is_marked, values)):
            raise InconclusiveError("tosaref has no accuracy rule for this operation")
        return kernel(*values)

    return run
