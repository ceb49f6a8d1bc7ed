"""Runs a function on terms. Whatever it cannot model exactly, it refuses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

from tosaref.ir import (
    Approximate,
    Attribute,
    Controls,
    FloatType,
    MemRefType,
    Moves,
    Operation,
    Reduces,
    Type,
    Value,
    storage_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, Shadowed
from tosaref.runtime.machine import Observer
from tosaref.runtime.shadows import TERMS
from tosaref.terms import Algebra, NotModelledError


def is_symbolic(value: Any) -> bool:
    """Whether a scalar, vector or tensor has a term for some element."""
    if type(value) is not Shadowed:
        return False
    shadow = value.shadow
    # A loop reads a large tensor one element at a time, and must not scan it each time.
    return bool(shadow.size and (TERMS.first <= shadow.item(0) <= TERMS.last or TERMS.holds(shadow).any()))


class TermMachine(Machine):
    """A machine for the module of `plain`. Its `observer` sees each kernel after the choice between value and term."""

    def __init__(self, plain: Machine, algebra: Algebra, observer: Observer | None = None) -> None:
        def dispatching(op: Operation, kernel: Kernel) -> Kernel:
            kernel = self._dispatched(op, kernel)
            return observer(op, kernel) if observer else kernel

        # An observer also turns off the shortcuts that run a body on values which the program never meets.
        super().__init__(plain.module, plain.registry, plain.settings, dispatching, plain.symbols)
        self.algebra = algebra

    def borrow(self, user: Operation, name: str, operands: Sequence[Type], result: Type, **extra: Attribute) -> Kernel:
        kernel = super().borrow(user, name, operands, result, **extra)
        op = Operation.build(name, map(Value, operands), [result], extra, location=user.location)
        op.old_name, op.spec = user.spelled, self.registry[name]
        if isinstance(user.effect, Reduces) and isinstance(storage_of(result), FloatType):
            return _refusing(op, kernel)  # The order of its terms is free, so it has no one result.
        return self._dispatched(op, kernel)

    def defined(self, value: Any, use: str) -> Any:
        if is_symbolic(value):
            raise NotModelledError(f"{use} depends on the inputs")
        return super().defined(value, use)

    def observe(self, op: Operation, label: str, values: Sequence[Any]) -> NoReturn:
        raise NotModelledError(f"{op.spelled} shows values to the outside")

    def _dispatched(self, op: Operation, kernel: Kernel) -> Kernel:
        spec = self.registry[op.name]
        if spec.made_up:
            raise NotModelledError(f"{op.spelled} has many right results")
        floating = any(isinstance(storage_of(result.type), FloatType) for result in op.results)
        if floating and isinstance(spec.effect, Approximate) and not spec.on_terms:
            # Even of constants, the kernel gives only one of the permitted results.
            raise NotModelledError(f"the prover has no rule for {op.spelled}, whose result is approximate")
        if any(isinstance(result.type, MemRefType) for result in op.results):
            kernel = _without_lenses(op, kernel)
        if not (on_terms := spec.on_terms):
            return kernel if isinstance(spec.effect, Moves | Controls | Reduces) else _refusing(op, kernel)
        rule = cache(lambda: on_terms(op, self))
        return lambda *operands: (rule() if any(map(is_symbolic, operands)) else kernel)(*operands)


def _holds_terms(value: Any) -> bool:
    return bool(TERMS.holds(value.shadow).any()) if type(value) is MemRef else is_symbolic(value)


def _refusing(op: Operation, kernel: Kernel) -> Kernel:
    def run(*operands: Any) -> Any:
        if any(map(_holds_terms, operands)):
            raise NotModelledError(f"the prover has no rule for {op.spelled}")
        return kernel(*operands)

    return run


def _without_lenses(op: Operation, kernel: Kernel) -> Kernel:
    """A term stands for a whole element, so its bytes cannot be read as another type."""

    def run(*operands: Any) -> Any:
        result = kernel(*operands)
        if type(result) is MemRef and result.lens:
            raise NotModelledError(f"{op.spelled} shows bytes as elements of another type")
        return result

    return run
