"""Calls to code outside the program: declared functions and sinks. What they take is shown, and they give inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common.control import as_results
from tosaref.dialects.func import DIALECT
from tosaref.dialects.func.library import LIBRARY
from tosaref.dialects.memref.layouts import buffer_holding
from tosaref.ir import (
    CONTROLS,
    Attributes,
    InconclusiveError,
    MemRefType,
    Operation,
    OpSpec,
    Role,
    Symbol,
    UnsupportedError,
    dtype_of,
    shape_of,
)
from tosaref.ir.sinks import SINK
from tosaref.runtime import Kernel, Machine, MemRef, Shadowed, Symbols
from tosaref.runtime.budget import ELEMENTS_PER_STEP
from tosaref.runtime.machine import STEPS_PER_OBSERVATION
from tosaref.runtime.observations import snapshot
from tosaref.runtime.shadows import UNDEFINED
from tosaref.runtime.values import data_of
from tosaref.runtime.world import World, digest

STEPS_PER_ANSWER = 40
_POLLS = 256
"""After so many equal calls, the caller is taken to be waiting for some value."""
_WORK_PER_CALL = 70
_PURE = ("llvm.readnone", "readnone", "nosideeffects", "pure")


def callee_of(op: Operation, symbols: Symbols) -> Operation | None:
    """The declaration that `op` calls, if that has no body and no known meaning."""
    symbol = op.attributes.get("callee") if op.name != SINK else None
    callee = symbols.get(symbol.name) if isinstance(symbol, Symbol) and symbol.name not in LIBRARY else None
    return callee if callee and callee.regions == [[]] else None


def outside_calls(top: Operation, symbols: Symbols) -> Iterator[tuple[str, Operation]]:
    """Each operation in `top` that calls outside the program, after its label."""
    for op in top.walk():
        if op.name == SINK:
            yield op.spelled, op
        elif callee := callee_of(op, symbols):
            yield f"@{callee.get('sym_name')}", op


def is_pure(op: Operation, symbols: Symbols) -> bool:
    """Whether the call or its callee is marked as having no effects."""
    callee = callee_of(op, symbols)
    return callee is not None and any(map(_marked_pure, (op, callee)))


def _marked_pure(op: Operation) -> bool:
    effects = str(op.attributes.get("memory_effects", op.attributes.get("llvm.memory_effects", "write")))
    return "write" not in effects or any(op.attributes.get(key, False) is not False for key in _PURE)


def outside_call(op: Operation, machine: Machine, label: str) -> Kernel:
    """A sink's regions run once each, on made-up arguments, which is one thing that unknown code may do."""
    bodies = [(machine.region(region), region[0].arguments) for region in op.regions if region]
    shows = op.name == SINK or not is_pure(op, machine.symbols)
    machine.budget.own_steps[op] = STEPS_PER_OBSERVATION * shows + STEPS_PER_ANSWER * len(op.results)

    def call(*arguments: Any) -> list[Any]:
        world = machine.world
        if world is None:
            lacking = f"tosaref lacks these operations: {label}"
            raise UnsupportedError(lacking if op.name == SINK else f"{label} is only declared, so it cannot be run")
        pure = label in world.pure
        if not pure:
            machine.observe(op, label, arguments)
        written = [n for n, x in enumerate(arguments) if (label, n) in world.written and _is_writable(x)]
        if not (op.results or written or bodies):
            return []
        machine.budget.charge(_WORK_PER_CALL)
        if machine.parallel:
            world.steady.add(label)
        key = digest(world.seed, label, *(_contents(arguments) if pure else _integers(label, arguments)))
        if not pure and label not in world.steady:
            machine.state[World, key] = machine.state.get((World, key), 0) + 1
        calls = machine.state.get((World, key), 0)
        rng = np.random.default_rng([key, calls])
        for body, parameters in bodies:
            body(*(_result(value.type, world, rng, machine) for value in parameters))
        results = [_result(value.type, world, rng, machine) for value in op.results]
        if calls > _POLLS and calls % _POLLS < len(world.awaited):
            awaited = world.awaited[calls % _POLLS]
            results = [awaited if type(result) is type(awaited) else result for result in results]
        for n in () if pure or label in world.steady else written:
            arguments[n].write(world.answer(rng, op.operands[n].type, arguments[n].shape))
        return results

    return as_results(op, call)


def _result(type_: Any, world: World, rng: np.random.Generator, machine: Machine) -> Any:
    shape = [world.size if size is None else size for size in shape_of(type_) or ()]
    machine.reserve(shape, dtype_of(type_))
    machine.budget.spend(STEPS_PER_ANSWER + prod(shape) // ELEMENTS_PER_STEP)
    value = world.answer(rng, type_)
    return buffer_holding(value, type_, machine) if isinstance(type_, MemRefType) else value


def _is_writable(value: Any) -> bool:
    return type(value) is MemRef and not (value.allocation.constant or value.overhangs or value.overlaps_itself())


def _integers(label: str, arguments: Sequence[Any]) -> Iterator[int]:
    """The arguments that tell one call from another. Floats do not, since rounding may change them."""
    for value in arguments:
        data = data_of(value)
        if isinstance(data, np.ndarray | np.generic) and not data.shape and data.dtype.kind in "iub":
            if type(value) is Shadowed and UNDEFINED.holds(value.shadow):
                raise InconclusiveError(f"{label} is given an undefined integer, on which its answer may depend")
            yield int(data.item())


def _contents(arguments: Sequence[Any]) -> list[Any]:
    contents = list(map(snapshot, arguments))
    if not all(type(value) is np.ndarray for value in contents):
        raise InconclusiveError("a pure function is given a value that is undefined, or that rounding may change")
    return contents


def _verify_sink(op: Operation, machine: Machine) -> None:
    for last in (last for region in op.regions for block in region for last in block.operations[-1:]):
        if last.operands and machine.registry[last.name].role is not Role.PLAIN:
            raise UnsupportedError(f"tosaref cannot tell what becomes of the operands of its {last.spelled}")


class _Anything(Attributes):
    @classmethod
    def expect_known(cls, op: Operation) -> None:
        pass


DIALECT.add(
    OpSpec(
        name=SINK,
        effect=CONTROLS,
        verify=_verify_sink,
        prepare=lambda op, machine: outside_call(op, machine, op.spelled),
        attributes=_Anything,
    )
)
