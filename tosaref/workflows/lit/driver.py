"""A function in MLIR that calls a program on one input set and judges its outputs, with the lines for FileCheck."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tosaref.dialects.memref.layouts import DENSE, layout_of, strides_for
from tosaref.files.placements import Placement
from tosaref.ir import (
    F64,
    I1,
    I64,
    INDEX,
    Array,
    Dense,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    Symbol,
    TensorType,
    Type,
    UnsupportedError,
    VectorType,
    dtype_of,
    element_of,
    shape_of,
)
from tosaref.text.spelling import attribute_text
from tosaref.workflows.bounds import Expected

_FLOATS = ("f16", "bf16", "f32", "f64")
_MOST_SHOWN = 8
_APART = Placement(())


@dataclass(frozen=True)
class Call:
    """`printed` is the text that the function must print, in whole lines, or empty if that is not checked."""

    callee: str
    signature: FunctionType
    inputs: Sequence[Array]
    placement: Placement = _APART
    printed: str = ""


@dataclass(frozen=True)
class Wanted:
    """What the output at `position` must be. Outputs are the results, then the memref arguments.

    Where `free` is set, any value will do. `label` must mean nothing to MLIR, lit and FileCheck.
    """

    label: str
    position: int
    expected: Expected
    free: Array | None = None


def signless(array: Array) -> Array:
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def expect_computable(element: Type) -> None:
    if isinstance(element, FloatType) and element.name not in _FLOATS:
        raise UnsupportedError(f"a test for lit cannot hold {element}, which mlir-runner cannot compute in")


def _expect_passable(type_: Type) -> None:
    expect_computable(element := element_of(type_))
    plain = isinstance(element, FloatType) or element == INDEX
    plain |= isinstance(element, IntegerType) and element == IntegerType(element.width) and element.width <= 64
    laid_out = not isinstance(type_, MemRefType) or (layout_of(type_) and type_.space is None)
    if not (plain and laid_out) or shape_of(type_) is None or getattr(type_, "encoding", None):
        raise UnsupportedError(f"a test for lit cannot pass {type_}")


class Driver:
    """Prints, for each output, its dynamic sizes, its first wrong elements and their number."""

    def __init__(self, call: Call, outputs: Sequence[Wanted]) -> None:
        signature = call.signature
        for type_ in (*signature.inputs, *signature.results):
            _expect_passable(type_)
        self._call, self._depth, self._values = call, 1, 0
        self._lines: list[str] = []
        self._checks: list[str] = []
        self._numbers: dict[int, str] = {}
        arguments = self._arguments(call.inputs, signature.inputs)
        values = [(f"%result{n}", type_) for n, type_ in enumerate(signature.results)]
        symbol = attribute_text(Symbol(call.callee)).replace(":", r"\3A")
        results = f"{', '.join(name for name, _ in values)} = " * bool(values)
        self._add(r'vector.print str "called\n"')
        self._add(f"{results}func.call {symbol}({', '.join(arguments)}) : {signature}")
        self._add(r'vector.print str "returned\n"')
        values += [pair for pair in zip(arguments, signature.inputs) if isinstance(pair[1], MemRefType)]
        for wanted in outputs:
            self._judge(wanted, *values[wanted.position])

    def checks(self, prefix: str) -> list[str]:
        """The directives, for `FileCheck --match-full-lines`."""
        printed = [f"{prefix}-NEXT{{LITERAL}}: {line}" for line in self._call.printed.splitlines()]
        # What is printed unchecked need not end its line.
        returned = f"{prefix}-NEXT: returned" if printed else f"{prefix}: {{{{.*}}}}returned"
        return [f"{prefix}: called", *printed, returned, *(f"{prefix}: {line}" for line in self._checks)]

    def text(self, name: str) -> str:
        numbers = [f"  {value} = arith.constant {n} : index" for n, value in self._numbers.items()]
        return "\n".join([f"func.func @{name}() {{", *numbers, *self._lines, "  return", "}", ""])

    def _add(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

    def _emit(self, operation: str) -> str:
        self._values += 1
        self._add(f"%{self._values} = {operation}")
        return f"%{self._values}"

    def _number(self, number: int) -> str:
        return self._numbers.setdefault(number, f"%c{number}")

    def _constant(self, array: Array, element: Type) -> tuple[str, Type]:
        type_ = TensorType(array.shape, element)
        return self._emit(f"arith.constant {attribute_text(Dense.of(signless(array), type_))}"), type_

    @contextmanager
    def _region(self, header: str) -> Iterator[None]:
        self._add(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self._add("}")

    @contextmanager
    def _loops(self, shape: Sequence[int], outer: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
        """What is added within it runs for each index."""
        if not shape:
            yield outer
            return
        index = f"%i{len(outer)}"
        header = f"scf.for {index} = {self._number(0)} to {self._number(shape[0])} step {self._number(1)}"
        with self._region(header), self._loops(shape[1:], (*outer, index)) as indices:
            yield indices

    def _element(self, value: str, type_: Type, indices: Sequence[str]) -> str:
        reader = {TensorType: "tensor.extract", MemRefType: "memref.load"}.get(type(type_))
        return self._emit(f"{reader} {value}[{', '.join(indices)}] : {type_}") if reader else value

    def _arguments(self, inputs: Sequence[Array], types: Sequence[Type]) -> list[str]:
        placement = self._call.placement
        views = {n: self._view(n, inputs[n].shape, t) for n, t in enumerate(types) if isinstance(t, MemRefType)}
        starts = {n: shift * dtype_of(types[n]).itemsize for n, shift in zip(placement.positions, placement.shifts)}
        shared = self._bytes(max(start + _bytes_of(views[n]) for n, start in starts.items())) if starts else None
        arguments = []
        for n, (array, type_) in enumerate(zip(inputs, types, strict=True)):
            if n not in views:
                arguments.append(self._value(array, type_))
                continue
            buffer = self._buffer(views[n], shared if n in starts else None, starts.get(n, 0))
            source = self._constant(array, element_of(type_))
            with self._loops(array.shape) as indices:
                element = self._element(*source, indices)
                self._add(f"memref.store {element}, {buffer}[{', '.join(indices)}] : {views[n]}")
            same = views[n] == type_
            arguments.append(buffer if same else self._emit(f"memref.cast {buffer} : {views[n]} to {type_}"))
        return arguments

    def _value(self, array: Array, type_: Type) -> str:
        if isinstance(type_, VectorType):
            return self._emit(f"arith.constant {attribute_text(Dense.of(signless(array), type_))}")
        value, static = self._constant(array, element_of(type_))
        if isinstance(type_, TensorType):
            return value if static == type_ else self._emit(f"tensor.cast {value} : {static} to {type_}")
        return self._element(value, static, ())

    def _view(self, position: int, shape: tuple[int, ...], type_: MemRefType) -> MemRefType:
        """The type of an argument, with all that it leaves open filled in."""
        spacing = self._call.placement.spacing if position in self._call.placement.positions else DENSE
        return MemRefType(shape, type_.element, type_.layout and strides_for(shape, type_, spacing))

    def _bytes(self, count: int) -> tuple[str, str]:
        type_ = f"memref<{count}xi8>"
        return self._emit(f"memref.alloc() {{alignment = 64}} : {type_}"), type_

    def _buffer(self, view: MemRefType, shared: tuple[str, str] | None, start: int) -> str:
        if not shared and view.layout is None:
            return self._emit(f"memref.alloc() {{alignment = 64}} : {view}")
        memory, raw = shared or self._bytes(_bytes_of(view))
        layout, flat = layout_of(view), MemRefType((_bytes_of(view) // dtype_of(view).itemsize,), view.element)
        assert layout
        base = self._emit(f"memref.view {memory}[{self._number(start)}][] : {raw} to {flat}")
        place = f"offset: [{layout.offset}], sizes: {list(view.shape or ())}, strides: {list(layout.strides)}"
        return self._emit(f"memref.reinterpret_cast {base} to {place} : {flat} to {view}")

    def _print(self, text: str, value: str, type_: Type, ends_line: bool = True) -> None:
        self._add(f'vector.print str "{text}"')
        self._add(f"vector.print {value} : {type_}" + " punctuation <no_punctuation>" * (not ends_line))

    def _check(self, label: str, index: str, wanted: int) -> None:
        self._checks.append(f"{label} = {wanted}")
        self._print(f"{label} = ", index, INDEX)

    def _judge(self, wanted: Wanted, value: str, type_: Type) -> None:
        shape, element, label = wanted.expected.value.shape, element_of(type_), wanted.label
        for axis in (axis for axis, size in enumerate(shape_of(type_) or ()) if size is None):
            dim = "memref.dim" if isinstance(type_, MemRefType) else "tensor.dim"
            size = self._emit(f"{dim} {value}, {self._number(axis)} : {type_}")
            self._check(f"{label}, size {axis}", size, shape[axis])
        if isinstance(type_, VectorType):
            value, type_ = self._as_tensor(value, type_)
        tables = {name: self._constant(*each) for name, each in _tables(wanted, element).items()}
        counter = self._emit("memref.alloca() : memref<index>")
        self._add(f"memref.store {self._number(0)}, {counter}[] : memref<index>")
        with self._loops(shape) as indices:
            actual = self._element(value, type_, indices)
            held = {name: self._element(*table, indices) for name, table in tables.items()}
            with self._region(f"scf.if {self._is_wrong(actual, element, held)}"):
                count = self._emit(f"memref.load {counter}[] : memref<index>")
                more = self._emit(f"arith.addi {count}, {self._number(1)} : index")
                self._add(f"memref.store {more}, {counter}[] : memref<index>")
                early = self._emit(f"arith.cmpi ult, {count}, {self._number(_MOST_SHOWN)} : index")
                with self._region(f"scf.if {early}"):
                    self._show(label, indices, actual, held["expected"], element)
        self._check(f"{label}, wrong elements", self._emit(f"memref.load {counter}[] : memref<index>"), 0)

    def _as_tensor(self, value: str, type_: VectorType) -> tuple[str, Type]:
        """Element by element, since in memory a vector of narrow integers is packed."""
        shape = tuple(size or 0 for size in type_.shape or ())
        tensor = TensorType(shape, type_.element)
        parts = [
            self._emit(f"vector.extract {value}{list(at)} : {type_.element} from {type_}") for at in np.ndindex(shape)
        ]
        return self._emit(f"tensor.from_elements {', '.join(parts)} : {tensor}"), tensor

    def _is_wrong(self, actual: str, element: Type, held: dict[str, str]) -> str:
        if "low" not in held:
            wrong = self._emit(f"arith.cmpi ne, {actual}, {held['expected']} : {element}")
        else:
            floating = isinstance(element, FloatType)
            widen = "extf" if floating else "index_cast" if element == INDEX else "extui" if element == I1 else "extsi"
            wide, beyond = (F64, "cmpf ugt") if floating else (I64, "cmpi sgt")
            value = actual if element == wide else self._emit(f"arith.{widen} {actual} : {element} to {wide}")
            pairs = (held["low"], value), (value, held["high"])
            below, above = (self._emit(f"arith.{beyond}, {a}, {b} : {wide}") for a, b in pairs)
            wrong = self._emit(f"arith.ori {below}, {above} : i1")
            if "no_nan" in held:
                nan = self._emit(f"arith.cmpf uno, {value}, {value} : {wide}")
                wrong = self._emit(f"arith.select {nan}, {held['no_nan']}, {wrong} : i1")
        if "fixed" in held:
            wrong = self._emit(f"arith.select {held['fixed']}, {wrong}, {held['fixed']} : i1")
        return wrong

    def _show(self, label: str, indices: Sequence[str], actual: str, expected: str, element: Type) -> None:
        for axis, index in enumerate(indices):
            self._print(", " if axis else f"{label}[", index, INDEX, ends_line=False)
        self._print(f"{']' if indices else label} is ", actual, element, ends_line=False)
        self._print(", not ", expected, element)


def _tables(wanted: Wanted, element: Type) -> dict[str, tuple[Array, Type]]:
    """The arrays that an output is held to."""
    bounds, tables = wanted.expected.bounds, {"expected": (wanted.expected.value, element)}
    if bounds:
        wide = F64 if isinstance(element, FloatType) else I64
        tables |= {"low": (bounds.low, wide), "high": (bounds.high, wide)}
        tables |= {"no_nan": (~bounds.nan, I1)} if bounds.nan.any() else {}
    return tables | ({} if wanted.free is None else {"fixed": (~wanted.free, I1)})


def _bytes_of(view: MemRefType) -> int:
    """From the start of its buffer to the end of its last element."""
    layout, shape = layout_of(view), [size or 0 for size in view.shape or ()]
    assert layout
    reach = sum(max(size - 1, 0) * max(stride or 0, 0) for size, stride in zip(shape, layout.strides))
    return ((layout.offset or 0) + reach + 1) * dtype_of(view).itemsize
