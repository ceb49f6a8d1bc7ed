"""Loads and stores on a few small buffers, so that iterations and nests depend on each other."""

from __future__ import annotations

from collections.abc import Sequence

from tosaref.generate.kernels.text import Value, listed
from tosaref.generate.loops.indices import expression, fixed, value_of, within
from tosaref.generate.loops.scope import FLOATS, Family, Index, Scope

_SHAPES = ((12,), (12,), (8, 8), (8, 8), (), (1,))


def add_buffers(scope: Scope) -> None:
    """A local buffer starts as a copy or is filled by a loop nest, which a pass can follow."""
    for number in range(scope.choices.integer(2, 3)):
        shape = scope.choices.pick(_SHAPES if number else _SHAPES[:4])
        if number == 0 or not scope.one_in(3):
            scope.buffers.append(scope.argument(scope.element, "memref", shape))
            continue
        buffer = Value(f"%local{number}", scope.element, "memref", shape)
        scope.entry.append(f"{buffer} = memref.{scope.choices.pick(('alloc', 'alloca'))}() : {buffer.type}")
        if scope.choices.boolean():
            source = scope.argument(scope.element, "memref", shape)
            scope.entry.append(f"memref.copy {source}, {buffer} : {buffer.type} to {buffer.type}")
        else:
            counters = [scope.fresh("index") for _ in shape]
            text = f"affine.store {scope.argument(scope.element)}, {buffer}[{listed(counters)}] : {buffer.type}"
            for counter, size in zip(counters[::-1], shape[::-1]):
                text = f"affine.for {counter} = 0 to {size} {{ {text} }}"
            scope.entry.append(text)
        scope.buffers.append(buffer)


def _subscripts(scope: Scope, buffer: Value) -> list[Index]:
    """Mostly the innermost counters, in order, as the passes expect."""
    indices = []
    for axis, size in enumerate(buffer.shape, -buffer.rank):
        form = scope.choices.integer(0, 7)
        if form < 5 and len(scope.counters) >= -axis:
            indices.append(within(scope, scope.counters[axis], size))
        elif form < 6:
            indices.append(fixed(scope.choices.integer(0, min(size - 1, 2))))
        else:
            indices.append(within(scope, expression(scope), size))
    return indices


def _place(scope: Scope, name: str, buffer: Value, indices: Sequence[Index]) -> str:
    subscripts = indices if name.startswith("affine.") else [value_of(scope, index) for index in indices]
    return f"{buffer}[{listed(subscripts)}] : {buffer.type}"


def load(scope: Scope, name: str, buffer: Value | None = None, indices: Sequence[Index] | None = None) -> Value:
    buffer = buffer or scope.choices.pick(scope.buffers)
    place = _place(scope, name, buffer, _subscripts(scope, buffer) if indices is None else indices)
    return scope.define(f"{name} {place}", buffer.element)[0]


def combined(scope: Scope, a: Value, b: Value) -> Value:
    """A subtraction shows the order of the updates, and the others make reductions."""
    names = ("addf", "subf", "mulf", "maximumf") if a.element in FLOATS else ("addi", "subi", "muli", "maxsi", "xori")
    scope.used.update((a, b))
    a, b = (b, a) if scope.choices.boolean() else (a, b)
    return scope.define(f"arith.{scope.choices.pick(names[:2] + names)} {a}, {b} : {a.type}", a.element)[0]


def store(scope: Scope, name: str, buffer: Value | None = None, indices: Sequence[Index] | None = None) -> None:
    buffer, loading = buffer or scope.choices.pick(scope.buffers), name.replace("store", "load")
    indices = _subscripts(scope, buffer) if indices is None else indices
    value = scope.operand() if scope.one_in(3) else load(scope, loading)
    if scope.one_in(3):
        value = combined(scope, value, load(scope, loading, buffer, indices))
    elif scope.choices.boolean():
        value = combined(scope, value, scope.other())
    scope.used.add(value)
    scope.lines.append(f"{name} {value}, {_place(scope, name, buffer, indices)}")


def _access(scope: Scope, name: str) -> None:
    if name.endswith("store") and scope.may_store:
        store(scope, name)
    else:
        load(scope, name.replace("store", "load"))


def families(dialect: str, weight: int) -> tuple[Family, ...]:
    return Family(_access, [f"{dialect}.store"], weight=3 * weight), Family(_access, [f"{dialect}.load"], weight=weight)
