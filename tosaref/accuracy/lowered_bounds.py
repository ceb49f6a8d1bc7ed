"""Runs lowered operations on values with radii."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tosaref.accuracy.complex_bounds import by_modulus
from tosaref.accuracy.latitude import Pointwise, algebra_of, effect_of, has_latitude, variation_of
from tosaref.accuracy.radii import is_marked
from tosaref.accuracy.reductions import Tally, accumulators, fusible, multiplying, summing
from tosaref.dialects.arith.accuracy import Algebra
from tosaref.dialects.arith.flags import FastMath
from tosaref.dialects.complex.accuracy import Modulus
from tosaref.files import Function
from tosaref.ir import (
    Approximate,
    Attribute,
    Controls,
    FloatType,
    InconclusiveError,
    Moves,
    Operation,
    Reduces,
    Type,
    Value,
    storage_of,
)
from tosaref.runtime import Kernel, Machine
from tosaref.runtime.machine import Observer

_CONTRACT = frozenset({"contract"})


def is_exact(module: Operation) -> bool:
    """Whether lowered operations leave no choice in any bit of a float but a NaN's."""
    for op in module.walk():
        floating = any(isinstance(storage_of(value.type), FloatType) for value in op.results)
        if has_latitude(op) or (floating and isinstance(effect := effect_of(op), Reduces) and effect.borrows):
            return False
    return not any(accumulators(module))


class BoundingMachine(Machine):
    """Its observer passes each lowered operation to `bounded`."""

    stepwise = True
    weight = 12

    def __init__(self, function: Function, observer: Observer) -> None:
        plain = function.machine
        super().__init__(function.module, plain.registry, function.settings, observer, plain.symbols)
        self._accumulators = dict(accumulators(function.reach))
        self._reductions = {each.reduction for each in self._accumulators.values()}
        self._users: dict[Value, list[Operation]] = defaultdict(list)
        for op in function.reach.walk():
            for value in op.operands:
                self._users[value].append(op)
        self._products = {
            value.owner: each.reduction
            for op, each in self._accumulators.items()
            for value in op.operands
            if value.owner and algebra_of(value.owner) is Algebra.PRODUCT and value.owner not in self._accumulators
        }
        self._combining_products: set[Operation] = set()
        """Reductions that have borrowed another way to combine, so that their products are only terms."""

    def bounded(self, op: Operation, kernel: Kernel) -> Kernel:
        if accumulator := self._accumulators.get(op):
            return _combiner(op, kernel, accumulator.position, self._tally(accumulator.reduction), accumulator.width)
        if variation_of(op):
            alone = "contract" in FastMath.of(op).fastmath and _stands_alone(op, self._users)
            pointwise = Pointwise(op, kernel, _CONTRACT if alone else frozenset())
            return fusible(pointwise, self._tally(self._products[op])) if op in self._products else pointwise
        effect = effect_of(op)
        if isinstance(effect, Reduces):
            return self._counting(op, kernel, effect) if op in self._reductions else kernel
        if isinstance(effect, Approximate) and isinstance(effect.rule, Modulus):
            return by_modulus(op, kernel, effect.rule)
        if isinstance(effect, Approximate):
            raise InconclusiveError("tosaref cannot apply the accuracy rule of this operation")
        return kernel if isinstance(effect, Moves | Controls) else _refusing(kernel)

    def borrow(self, user: Operation, name: str, operands: Sequence[Type], result: Type, **extra: Attribute) -> Kernel:
        kernel = super().borrow(user, name, operands, result, **extra)
        op = Operation.build(name, map(Value, operands), [result], extra)
        op.spec = self.registry[name]
        if not variation_of(op) or variation_of(user):
            return kernel
        pointwise, algebra = Pointwise(op, kernel), algebra_of(op)
        if not isinstance(effect_of(user), Reduces):
            return pointwise
        self._reductions.add(user)
        if len(operands) == 2 and algebra is not Algebra.PRODUCT and not user.regions:
            self._combining_products.add(user)
        if algebra not in (Algebra.SUM, Algebra.PRODUCT, Algebra.FUSED):
            return pointwise
        combiner = _combiner(op, kernel, 2 if algebra is Algebra.FUSED else 0, self._tally(user), 1)
        if algebra is not Algebra.PRODUCT:
            return combiner
        term = fusible(pointwise, self._tally(user))
        return lambda *values: (term if user in self._combining_products else combiner)(*values)

    def defined(self, value: Any, use: str) -> Any:
        if is_marked(value):
            raise InconclusiveError(f"{use} depends on a value that rounding may change")
        return super().defined(value, use)

    def _tally(self, reduction: Operation) -> Callable[[], Tally]:
        effect = effect_of(reduction)
        assert isinstance(effect, Reduces)

        def running() -> Tally:
            if (Tally, reduction) not in self.state:
                # Under a mask, no observer sees it start. Its types then give the number of terms.
                self.state[Tally, reduction] = Tally(effect.terms(reduction, ()))
            tally: Tally = self.state[Tally, reduction]
            return tally

        return running

    def _counting(self, op: Operation, kernel: Kernel, effect: Reduces) -> Kernel:
        def run(*values: Any) -> Any:
            self.state[Tally, op] = Tally(int(effect.terms(op, values)))
            return kernel(*values)

        return run


def _stands_alone(op: Operation, users: Mapping[Value, Sequence[Operation]]) -> bool:
    """Whether all arithmetic on its result refuses to be contracted with it, which takes the flag on both."""
    if algebra_of(op) is Algebra.FUSED:
        return False
    pending, seen = list(op.results), set()
    while pending:
        for user in users.get(pending.pop(), ()):
            form = variation_of(user)
            if not form or FastMath.of(user).fastmath & {"contract", "reassoc"}:
                return False
            if not form.compounds and user not in seen:
                seen.add(user)
                pending += user.results
    return True


def _combiner(op: Operation, kernel: Kernel, position: int, tally: Callable[[], Tally], width: int) -> Kernel:
    pointwise = Pointwise(op, kernel)
    if algebra_of(op) is Algebra.PRODUCT:
        return multiplying(pointwise, position, lambda: tally().terms * width)
    return summing(kernel, pointwise, position, tally, width)


def _refusing(kernel: Kernel) -> Kernel:
    def run(*values: Any) -> Any:
        if any(map(is_marked, values)):
            raise InconclusiveError("tosaref has no accuracy rule for this operation")
        return kernel(*values)

    return run
