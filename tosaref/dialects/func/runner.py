"""The libraries of `mlir-runner`, as its RunnerUtils.h and CRunnerUtils.h declare them.

A tensor may stand for a memref, as it does before bufferization. Where a buffer lies is shown, but is no behaviour.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tosaref.dialects.common.printout import PUNCTUATION, UNDEFINED, show, show_number, show_text, words
from tosaref.ir import (
    I1,
    INDEX,
    Array,
    FloatType,
    IntegerType,
    MemRefType,
    Number,
    Operation,
    ShapedType,
    TensorType,
    Type,
    UnsupportedError,
    dtype_of,
    element_of,
)
from tosaref.runtime import Kernel, Machine, MemRef, rearranged

_I64, _F64 = IntegerType(64), FloatType("f64")
_ELEMENTS: dict[str, Type] = {
    **{f"I{width}": IntegerType(width) for width in (8, 16, 32, 64)},
    **{name.upper(): FloatType(name) for name in ("f16", "bf16", "f32", "f64")},
    "Ind": INDEX,
}
_SHOWN_AS = {"I8": np.dtype("S1"), "Ind": np.dtype(np.uint64)}
"""A C++ stream takes an `int8_t` for a character."""
_RANKED = [*((rank, "F32") for rank in range(5)), *((1, name) for name in ("I8", "I32", "I64", "F64", "Ind"))]
_TOLERANCES = {"f32": 1e-6, "f64": 1e-12}
_EQ, _OEQ, _OLE = (Number(predicate, _I64) for predicate in (0, 1, 5))
_ADDRESS = 0x1000


def _expect(op: Operation, scalars: int = 0, buffers: int = 0, result: Type | None = None) -> None:
    types = [value.type for value in op.operands]
    fits = (
        len(types) == scalars + buffers
        and sum(not isinstance(type_, ShapedType) for type_ in types) == scalars
        and sum(isinstance(type_, MemRefType | TensorType) for type_ in types) == buffers
        and not any(isinstance(element_of(type_), ShapedType) for type_ in types)
    )
    if not fits or [value.type for value in op.results] != ([result] if result else []):
        raise UnsupportedError("the function is declared with another type than it has in mlir-runner's library")


def _returning_nothing(action: Callable[..., None]) -> Kernel:
    def run(*operands: Any) -> tuple[()]:
        action(*operands)
        return ()

    return run


def _mark(text: str, op: Operation, machine: Machine) -> Kernel:
    _expect(op)
    return _returning_nothing(partial(show_text, machine, op, text))


def _number(unsigned: bool, op: Operation, machine: Machine) -> Kernel:
    _expect(op, scalars=1)
    return _returning_nothing(partial(show_number, machine, op, unsigned=unsigned))


def _layout(value: Any) -> tuple[int, list[int], list[int]]:
    """The offset, sizes and strides."""
    sizes = list(map(int, value.shape))
    if type(value) is MemRef:
        return int(value.offset), sizes, list(map(int, value.strides))
    return 0, sizes, [prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _heading(value: Any) -> str:
    offset, sizes, strides = _layout(value)
    return f"Memref base@ = {_ADDRESS:#x} rank = {len(sizes)} offset = {offset} sizes = {sizes} strides = {strides}"


def _nested(texts: Array, depth: int = 1) -> str:
    """The runner reads the first position of a dimension even if it is empty."""
    if texts.ndim == 1:
        return f"[{(', ' + ' ' * depth).join(texts) or UNDEFINED}]"
    rows = texts if len(texts) else np.full((1, *texts.shape[1:]), UNDEFINED, object)
    return "[" + (", \n" + " " * depth).join(_nested(row, depth + 1) for row in rows) + "]"


def _contents(name: str, prefix: str, op: Operation, machine: Machine) -> Kernel:
    _expect(op, buffers=1)
    dtype = _SHOWN_AS.get(name, dtype_of(_ELEMENTS[name]))

    def text(heading: str, contents: Any) -> str:
        return f"{prefix}{heading} data = \n{_nested(np.atleast_1d(words(contents, dtype)))}\n"

    return _returning_nothing(
        lambda value: show(machine, op, f"@printMemref{name}", [value], partial(text, _heading(value)))
    )


def _shape(op: Operation, machine: Machine) -> Kernel:
    _expect(op, buffers=1)

    def run(value: Any) -> None:
        text = f"Unranked {_heading(value)}\n"
        show(machine, op, f"print shape {_layout(value)[1]}", [], lambda: text)

    return _returning_nothing(run)


def _agreement(element: Type, op: Operation, machine: Machine) -> Kernel:
    """Whether actual elements pass for the expected ones. It is made of arith's kernels, which follow shadows."""
    pair = [element, element]
    if not isinstance(element, FloatType):
        return machine.borrow(op, "arith.cmpi", pair, I1, predicate=_EQ)
    if element.name not in _TOLERANCES:
        return machine.borrow(op, "arith.cmpf", pair, I1, predicate=_OEQ)
    minus, times, least = (machine.borrow(op, f"arith.{name}", pair, element) for name in ("subf", "mulf", "minimumf"))
    size = machine.borrow(op, "math.absf", [element], element)
    within = machine.borrow(op, "arith.cmpf", pair, I1, predicate=_OLE)
    tolerance, finite = dtype_of(element).type(_TOLERANCES[element.name]), np.finfo(dtype_of(element)).max
    return lambda actual, wanted: within(size(minus(actual, wanted)), least(times(tolerance, size(wanted)), finite))


def _differences(element: Type, op: Operation, machine: Machine) -> Kernel:
    """How many elements differ, or -1 if the layouts do."""
    _expect(op, buffers=2, result=_I64)
    if any(element_of(value.type) != element for value in op.operands):
        raise UnsupportedError(f"in mlir-runner's library, the function takes elements of {element}")
    agree, select = _agreement(element, op, machine), machine.borrow(op, "arith.select", [I1, _I64, _I64], _I64)
    add = machine.borrow(op, "arith.addi", [_I64, _I64], _I64)

    def run(actual: Any, wanted: Any) -> list[Any]:
        if _layout(actual) != _layout(wanted):
            return [np.int64(-1)]
        flat = (rearranged(np.ravel, value.read() if type(value) is MemRef else value) for value in (actual, wanted))
        count = prod(actual.shape)
        counts = select(agree(*flat), np.zeros(count, np.int64), np.ones(count, np.int64))
        padding = np.zeros(2 ** count.bit_length() - count, np.int64)
        counts = rearranged(np.append, counts, padding)
        while counts.shape != (1,):
            counts = add(rearranged(lambda x: x[::2], counts), rearranged(lambda x: x[1::2], counts))
        return [rearranged(lambda x: x[0], counts)]

    return run


def _clock(type_: Type, second: int, op: Operation, machine: Machine) -> Kernel:
    """A time is no behaviour, so each reading is one second after the last."""
    _expect(op, result=type_)

    def run() -> list[Any]:
        now = machine.state["clock"] = machine.state.get("clock", 0) + 1
        return [dtype_of(type_).type(now * second)]

    return run


def _flops(op: Operation, machine: Machine) -> Kernel:
    """The runner writes this rate to its standard error."""
    _expect(op, scalars=1)
    return lambda rate: ()


def functions() -> Iterator[tuple[str, Callable[[Operation, Machine], Kernel]]]:
    """Each name, with what prepares a call."""
    for name in ("Newline", "Comma", "Open", "Close"):
        yield f"print{name}", partial(_mark, PUNCTUATION[name.lower()])
    for name in ("I64", "U64", "F32", "F64"):
        yield f"print{name}", partial(_number, name == "U64")
    yield from (("rtclock", partial(_clock, _F64, 1)), ("printFlops", _flops))
    for interface in ("", "_mlir_ciface_"):
        yield f"{interface}nanoTime", partial(_clock, _I64, 10**9)
        for name, element in _ELEMENTS.items():
            yield f"{interface}printMemref{name}", partial(_contents, name, "Unranked ")
            yield f"{interface}printMemrefShape{name}", _shape
            yield f"{interface}verifyMemRef{name}", partial(_differences, element)
        for rank, name in _RANKED:
            yield f"{interface}printMemref{rank}d{name}", partial(_contents, name, "")
    # These are the names up to release 14.
    for name in ("I32", "I64", "F32", "F64"):
        yield f"print_memref_{name.lower()}", partial(_contents, name, "Unranked ")
