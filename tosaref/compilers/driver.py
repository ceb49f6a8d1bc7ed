"""Text in the LLVM dialect that calls a function on input sets. `payloads` has the bytes that it reads and writes.

Each call has a process of its own, so it starts from fresh globals, and a crash is laid to its inputs. Unlike the
driver of a test for lit, this one holds no data and is never lowered, so it can call code that is already in LLVM.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tosaref.compilers.convention import POINTER, Convention, is_buffer, rank, row_type, value_type
from tosaref.compilers.payloads import ENDED, MARGIN, RETURNED, dense_strides
from tosaref.ir import Type, dtype_of, static_shape

ENTRY = "tosaref_main"
_LIBC = {
    "fdopen": (["i32", POINTER], POINTER),
    "fread": ([POINTER, "i64", "i64", POINTER], "i64"),
    "fflush": ([POINTER], "i32"),
    "write": (["i32", POINTER, "i64"], "i64"),
    "valloc": (["i64"], POINTER),
    "fork": ([], "i32"),
    "waitpid": (["i32", POINTER, "i32"], "i32"),
    "alarm": (["i32"], "i32"),
    "_exit": (["i32"], ""),
}
DECLARATIONS = {
    f"@{name}": f"llvm.func @{name}({', '.join(parameters)}){result and f' -> {result}'}"
    for name, (parameters, result) in _LIBC.items()
}


def driver_text(calls: Sequence[tuple[str, Convention, int]], seconds: int) -> str:
    """Calls each symbol so many times, for at most `seconds` each, and ends at the first call that does not return.

    It needs `DECLARATIONS`.
    """
    main, functions = _Body(), []
    stream = main.libc("fdopen", main.number(0, "i32"), main.spilled(main.number(ord("r")), "i64"))
    zero, one = main.number(0), main.number(1)
    for n, (symbol, convention, count) in enumerate(calls):
        functions.append(_one_call(f"@tosaref_call{n}", symbol, convention, seconds))
        main.lines += [f"llvm.br ^loop{n}({zero} : i64)", f"^loop{n}(%turn{n}: i64):"]
        status = main.emit(f"llvm.call @tosaref_call{n}({stream}) : ({POINTER}) -> i32")
        failed = main.emit(f'llvm.icmp "ne" {status}, {main.number(0, "i32")} : i32')
        main.lines += [f"llvm.cond_br {failed}, ^end, ^next{n}", f"^next{n}:"]
        turn = main.emit(f"llvm.add %turn{n}, {one} : i64")
        more = main.emit(f'llvm.icmp "slt" {turn}, {main.number(count)} : i64')
        main.lines += [f"llvm.cond_br {more}, ^loop{n}({turn} : i64), ^done{n}", f"^done{n}:"]
    return "\n".join([*functions, f"llvm.func @{ENTRY}() {{", *main.lines, "llvm.br ^end", "^end:", "llvm.return", "}"])


def _one_call(name: str, symbol: str, convention: Convention, seconds: int) -> str:
    body = _Body()
    chunks = [(body.chunk(), body.chunk()[0]) for _ in convention.arguments]
    zero = body.number(0, "i32")
    child = body.libc("fork")
    inside = body.emit(f'llvm.icmp "eq" {child}, {zero} : i32')
    body.lines += [f"llvm.cond_br {inside}, ^child, ^parent", "^child:"]
    body.libc("alarm", body.number(seconds, "i32"))
    arguments = [
        value
        for ((data, _), layout), type_ in zip(chunks, convention.arguments)
        for value in _argument(body, data, layout, type_, convention.bare)
    ]
    packed = body.emit(f"llvm.call {symbol}({', '.join(arguments)}) : {convention.lowered}", bool(convention.results))
    body.libc("fflush", body.emit(f"llvm.mlir.zero : {POINTER}"))
    body.mark(RETURNED)
    for n, type_ in enumerate(convention.results):
        value = body.member(packed, [n] * (len(convention.results) > 1), convention.packed)
        if is_buffer(type_):
            _write_buffer(body, value, type_, convention)
        else:
            _write_value(body, value, type_)
    for n in convention.written:
        body.write(*chunks[n][0])
    body.libc("_exit", zero)
    body.lines += ["llvm.unreachable", "^parent:"]
    status = body.spilled(body.number(-1, "i32"), "i32")
    body.libc("waitpid", child, status, zero)
    body.mark(ENDED)
    body.write(status, body.number(4))
    body.lines.append(f"llvm.return {body.load(status, 0, 'i32')} : i32")
    return "\n".join([f"llvm.func {name}(%stream: {POINTER}) -> i32 {{", *body.lines, "}"])


def _rows(type_: Type) -> tuple[Iterator[tuple[int, ...]], int]:
    """The position of each row of a vector or scalar, and the bytes of one."""
    shape = static_shape(type_) or (1,)
    return np.ndindex(shape[:-1]), shape[-1] * dtype_of(type_).itemsize


def _argument(body: _Body, data: str, layout: str, type_: Type, bare: bool) -> list[str]:
    if is_buffer(type_):
        words = (body.load(layout, 8 * n, "i64") for n in range(1 + 2 * rank(type_)))
        return [data] if bare else [data, body.moved(data, body.number(MARGIN)), *words]
    (positions, size), whole = _rows(type_), value_type(type_)
    stored, exact = row_type(type_, stored=True), row_type(type_)
    value = body.emit(f"llvm.mlir.undef : {whole}")
    for n, at in enumerate(positions):
        row = body.load(data, n * size, stored)
        row = row if stored == exact else body.emit(f"llvm.trunc {row} : {stored} to {exact}")
        value = body.emit(f"llvm.insertvalue {row}, {value}{list(at)} : {whole}") if at else row
    return [value]


def _write_value(body: _Body, value: str, type_: Type) -> None:
    positions, size = _rows(type_)
    stored, exact = row_type(type_, stored=True), row_type(type_)
    for at in positions:
        row = body.member(value, at, value_type(type_))
        row = row if stored == exact else body.emit(f"llvm.zext {row} : {exact} to {stored}")
        body.write(body.spilled(row, stored), body.number(size))


def _write_buffer(body: _Body, value: str, type_: Type, convention: Convention) -> None:
    """Its sizes and strides, then the memory from its lowest element to its highest."""
    if convention.bare:
        shape = static_shape(type_) or ()
        start, low, words = value, body.number(0), list(map(body.number, (*shape, *dense_strides(shape))))
    else:
        places = [[1], [2], *([field, axis] for field in (3, 4) for axis in range(rank(type_)))]
        start, low, *words = (body.member(value, at, convention.returned(type_)) for at in places)
    for word in words:
        body.write(body.spilled(word, "i64"), body.number(8))
    zero, one = body.number(0), body.number(1)
    count = filled = one
    for size, stride in zip(words, words[rank(type_) :]):
        reach = body.binary("mul", body.binary("sub", size, one), stride)
        below, above = (body.extreme(name, reach, zero) for name in ("smin", "smax"))
        low, count = body.binary("add", low, below), body.binary("add", count, body.binary("sub", above, below))
        filled = body.extreme("smin", filled, size)
    width = body.number(dtype_of(type_).itemsize)
    count = body.binary("mul", count, body.extreme("smax", filled, zero))
    body.write(body.moved(start, body.binary("mul", low, width)), body.binary("mul", count, width))


class _Body:
    """The lines of a function. A method gives the name of the value that it has added."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, operation: str, has_result: bool = True) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {operation}" if has_result else operation)
        return name

    def number(self, number: int, type_: str = "i64") -> str:
        return self.emit(f"llvm.mlir.constant({number} : {type_}) : {type_}")

    def binary(self, name: str, left: str, right: str) -> str:
        return self.emit(f"llvm.{name} {left}, {right} : i64")

    def extreme(self, name: str, left: str, right: str) -> str:
        return self.emit(f"llvm.intr.{name}({left}, {right}) : (i64, i64) -> i64")

    def member(self, value: str, at: Sequence[int], type_: str) -> str:
        return self.emit(f"llvm.extractvalue {value}{list(at)} : {type_}") if at else value

    def libc(self, name: str, *arguments: str) -> str:
        parameters, result = _LIBC[name]
        call = f"llvm.call @{name}({', '.join(arguments)}) : ({', '.join(parameters)}) -> ({result})"
        return self.emit(call, bool(result))

    def moved(self, pointer: str, distance: str) -> str:
        return self.emit(f"llvm.getelementptr {pointer}[{distance}] : ({POINTER}, i64) -> {POINTER}, i8")

    def load(self, pointer: str, distance: int, type_: str) -> str:
        place = self.moved(pointer, self.number(distance))
        return self.emit(f"llvm.load {place} {{alignment = 1 : i64}} : {POINTER} -> {type_}")

    def spilled(self, value: str, type_: str) -> str:
        pointer = self.emit(f"llvm.alloca {self.number(1)} x {type_} : (i64) -> {POINTER}")
        self.lines.append(f"llvm.store {value}, {pointer} : {type_}, {POINTER}")
        return pointer

    def write(self, pointer: str, size: str) -> None:
        self.libc("write", self.number(1, "i32"), pointer, size)

    def mark(self, mark: bytes) -> None:
        word = self.number(int(np.frombuffer(mark, np.int64)[0]))
        self.write(self.spilled(word, "i64"), self.number(8))

    def chunk(self) -> tuple[str, str]:
        """The next chunk of the input, on the heap, and its size."""
        one = self.number(1)
        place = self.spilled(one, "i64")
        self.libc("fread", place, one, self.number(8), "%stream")
        size = self.load(place, 0, "i64")
        data = self.libc("valloc", size)
        self.libc("fread", data, one, size, "%stream")
        return data, size
