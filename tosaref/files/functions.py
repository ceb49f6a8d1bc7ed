"""One function of a program, ready to verify and run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from tosaref.dialects import installed
from tosaref.dialects.common.shaped import unnested
from tosaref.dialects.memref.layouts import buffer_holding
from tosaref.files.arrays import decoded
from tosaref.files.placements import Placement
from tosaref.ir import (
    Array,
    Block,
    Error,
    FunctionType,
    MemRefType,
    Operation,
    ShapedType,
    Type,
    UnsupportedError,
    UsageError,
    dtype_of,
    element_of,
    shape_of,
    shapes_agree,
)
from tosaref.ir.formulas import is_plain
from tosaref.ir.sinks import SINK
from tosaref.runtime import Machine, MemRef, Settings, Symbols, verify
from tosaref.runtime.machine import Observer
from tosaref.runtime.values import rearranged
from tosaref.runtime.world import World


def is_function(op: Operation) -> bool:
    """Whether it is a `func.func`, under the name of any release."""
    spec = installed().declaration(op.name)
    return spec is not None and "func.func" in (spec.name, spec.synonym)


class Function:
    """A `func.func` of a module in canonical form. Its outputs are its results, then its memref arguments."""

    def __init__(self, module: Operation, op: Operation, settings: Settings, symbols: Symbols) -> None:
        self.module, self.op, self.settings = module, op, settings
        self.name: str = op.get("sym_name")
        self.placement = Placement(())
        self.machine = Machine(module, installed(), settings, symbols=symbols)
        self.world: World | None = None
        """That of the comparison which last ran it, for each of its machines."""

    def placed(self, placement: Placement) -> Function:
        """The same function, called with its memref arguments in these places."""
        other = copy(self)
        other.placement = placement
        return other

    @cached_property
    def reach(self) -> Operation:
        """Its module, less all that it does not refer to."""
        return Operation("builtin.module", regions=[[Block([], self.machine.symbols.reachable([self.op]))]])

    @cached_property
    def errors(self) -> list[Error]:
        """What is wrong whatever the inputs are: illegal IR first, then what tosaref lacks."""
        errors = verify(self.machine, [self.op])
        if not errors and not self.op.regions[0]:
            return [UnsupportedError(f"@{self.name} is only declared, so it cannot be run").at(self.op)]
        return errors

    def sinks(self) -> list[Error]:
        """An error for the operations that only a comparison can run, if it has any."""
        sinks = [op for op in self.reach.walk() if op.name == SINK]
        names = ", ".join(sorted({op.spelled for op in sinks}))
        return [UnsupportedError(f"tosaref lacks these operations: {names}").at(op) for op in sinks[:1]]

    def verified(self) -> Function:
        if self.errors:
            raise self.errors[0]
        return self

    @cached_property
    def signature(self) -> FunctionType:
        """The types as which its arguments and results are held."""
        written: FunctionType = self.op.get("function_type")
        return FunctionType(tuple(map(unnested, written.inputs)), tuple(map(unnested, written.results)))

    @property
    def output_types(self) -> list[Type]:
        return [*self.signature.results, *(type_ for type_ in self.signature.inputs if isinstance(type_, MemRefType))]

    @cached_property
    def output_names(self) -> list[str]:
        memrefs = [value.name for value in self.op.body.arguments if isinstance(value.type, MemRefType)]
        return [*(f"result {n}" for n in range(len(self.signature.results))), *(f"argument {n}" for n in memrefs)]

    def expect_inputs(self, count: int) -> None:
        wanted = self.verified().signature.inputs
        if count != len(wanted):
            types = ", ".join(map(str, wanted))
            raise UsageError(f"@{self.name} takes {len(wanted)} inputs ({types}), but {count} are given")

    def inputs(self, arrays: Sequence[Array]) -> list[Array]:
        """Users' arrays as values of the arguments' types."""
        self.expect_inputs(len(arrays))
        return [
            a if _fits(a, dtype, type_) else decoded(a, type_, f"input {n}")
            for n, (a, dtype, type_) in enumerate(zip(arrays, self._ready_dtypes, self.signature.inputs))
        ]

    @cached_property
    def _ready_dtypes(self) -> list[np.dtype[Any] | None]:
        """For each argument, the dtype of which any array is a value as it stands, if there is one."""
        return [dtype_of(t) if is_plain(element_of(t)) else None for t in self.signature.inputs]

    def watched(self, observer: Observer) -> Machine:
        """A machine for `evaluate` that shows each operation to `observer`."""
        machine = Machine(self.module, self.machine.registry, self.settings, observer, self.machine.symbols)
        machine.notes, machine.coverage = self.machine.notes, self.machine.coverage
        machine.disputes = self.machine.disputes
        return machine

    def evaluate(
        self, inputs: Sequence[Any], machine: Machine | None = None, read: bool = True, again: bool = False
    ) -> list[Any]:
        """The outputs, with any poison that they hold. A memref stays one if it is freed, or without `read`."""
        machine, types = machine or self.machine, self.verified().signature.inputs
        views = self.placement.views(inputs, types, machine) if self.placement.positions else {}
        arguments = [views.get(n) or _argument(*given, machine) for n, given in enumerate(zip(inputs, types))]
        machine.world = self.world
        with self.placement.guarding(views, self.op) if views else nullcontext():
            results = machine.run(self.op, arguments, again)
        outputs = [*results, *(argument for argument in arguments if type(argument) is MemRef)]
        return [
            value.read() if read and type(value) is MemRef and not value.allocation.forbidden else value
            for value in outputs
        ]

    def defined(self, outputs: Sequence[Any], position: int, machine: Machine | None = None) -> Array:
        """One of the outputs of `evaluate`, which must hold no poison."""
        value = outputs[position]
        try:
            value = value.read() if type(value) is MemRef else value
            return np.asarray((machine or self.machine).defined(value, self.output_names[position]))
        except Error as error:
            raise error.at(self.op.regions[0][-1].operations[-1]) from None

    def run(self, inputs: Sequence[Array], machine: Machine | None = None) -> list[Array]:
        """The outputs for values of the arguments' types. They may be read-only views."""
        outputs = self.evaluate(inputs, machine)
        return [self.defined(outputs, position, machine) for position in range(len(outputs))]


def _fits(array: Any, dtype: np.dtype[Any] | None, type_: Type) -> bool:
    return type(array) is np.ndarray and array.dtype is dtype and shapes_agree(array.shape, shape_of(type_))


def _argument(value: Any, type_: Type, machine: Machine) -> Any:
    if value.shape:
        machine.reserve(value.shape, dtype_of(type_))
    if not isinstance(type_, MemRefType):
        return value if isinstance(type_, ShapedType) or shape_of(type_) else rearranged(itemgetter(()), value)
    return buffer_holding(value, type_, machine)
