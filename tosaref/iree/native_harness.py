"""What `harness` makes of a dispatch, for one in the LLVM dialect: text for a runner, with the same signature.

The states that a dispatch takes are those of IREE's `executable_library.h`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from math import prod

from tosaref.iree.launches import Launch, Span
from tosaref.iree.workgroups import Grid
from tosaref.plugin import I32, Operation, Type, UnsupportedError

_POINTER = "!llvm.ptr"
_DISPATCH_STATE = ("i32", "i32", "i16", "i16", "i32", "i32", "i16", "i8", "i8", _POINTER, _POINTER, _POINTER)
_WORKGROUP_STATE = ("i32", "i32", "i16", "i16", "i32", _POINTER, "i32")
_LOCAL_MEMORY, _MARGIN, _FILLING = 2**26, 4096, 0x5A
_LIBC = {
    "valloc": f"(i64) -> {_POINTER}",
    "memcmp": f"({_POINTER}, {_POINTER}, i64) -> i32",
    "abort": "()",
}
_ARGUMENT = r"(%\w+): !llvm\.ptr(?: \{[^{}]*\})?"
_HEADER = re.compile(rf"llvm\.func @\S+?\({_ARGUMENT}, {_ARGUMENT}, {_ARGUMENT}\) -> i32\b")
_SYMBOL = re.compile(r'@(?:"([^"]*)"|([\w.$-]+))')
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"| loc\(|[()]')
_RESPELLED = (
    (re.compile(r" <alignment = (\d+)>"), r" {alignment = \1 : i64}"),
    (re.compile(r" fastmath(<[\w, ]+>)"), r" {fastmathFlags = #llvm.fastmath\1}"),
)
"""IREE's MLIR is newer than a released runner."""


def native_harness(
    name: str, symbols: Mapping[str, Operation], constants: Mapping[int, Type], runs: Sequence[tuple[Launch, Grid]]
) -> str:
    """A module whose tensors are bare pointers. `symbols` are the members of the dispatch's own module."""
    members = _reached(name, symbols)
    header = _HEADER.match(members[name])
    if not header or any(type_ != I32 for type_ in constants.values()):
        raise UnsupportedError("tosaref does not know how this dispatch in the LLVM dialect is called")
    if re.search(rf"{header[1]}\b", members[name][header.end() :]):
        raise UnsupportedError("this dispatch reads the environment of IREE's runtime")
    if any(re.search(r"llvm\.ptrtoint .* to i32\b", text) for text in members.values()):
        raise UnsupportedError("the runner cannot run a dispatch that has pointers of 32 bits")
    callee = f'@"{name}.workgroup"'
    members[name] = _SYMBOL.sub(callee, members[name], count=1)
    declared = [f"llvm.func @{each}{type_}" for each, type_ in _LIBC.items() if each not in members]
    return "\n".join(["module {", *declared, *members.values(), _entry(name, callee, constants, runs), "}\n"])


def _reached(name: str, symbols: Mapping[str, Operation]) -> dict[str, str]:
    members: dict[str, str] = {}
    pending = [name]
    while pending:
        if (each := pending.pop()) in symbols and each not in members:
            if not (text := symbols[each].unread):
                raise UnsupportedError("tosaref runs a dispatch in the LLVM dialect only in custom syntax")
            text = _without_locations(text)
            for new, old in _RESPELLED:
                text = new.sub(old, text)
            members[each] = text
            pending += [quoted or bare for quoted, bare in _SYMBOL.findall(text)]
    return members


def _without_locations(text: str) -> str:
    """They nest to any depth, and use aliases that the harness lacks."""
    kept, start, depth = [], 0, 0
    for piece in _BRACKET.finditer(text):
        if depth:
            depth += piece[0].endswith("(") - (piece[0] == ")")
            start = piece.end()
        elif piece[0] == " loc(":
            kept.append(text[start : piece.start()])
            depth = 1
    return "".join([*kept, text[start:]])


def _entry(name: str, callee: str, constants: Mapping[int, Type], runs: Sequence[tuple[Launch, Grid]]) -> str:
    body = _Body()
    free = {n: f"%constant{n}" for n in constants if n not in runs[0][0].constants}
    arguments: list[str] = []
    results: list[str] = []
    for number, (launch, grid) in enumerate(runs):
        tensors = {span: f"%tensor{number}_{n}" for n, span in enumerate(launch.spans)}
        words = [free.get(n, launch.constants.get(n, 0)) for n in range(max(constants, default=-1) + 1)]
        arguments += [f"{tensor}: {_POINTER}" for tensor in tensors.values()]
        results += _launch(body, callee, launch, grid, tensors, words)
    arguments += [f"{word}: i32" for word in free.values()]
    type_ = _POINTER if len(results) == 1 else _struct([_POINTER] * len(results))
    packed = results[0] if len(results) == 1 else body.packed([_POINTER] * len(results), results)
    body.lines += [f"llvm.return {packed} : {type_}", "^fault:", "llvm.call @abort() : () -> ()", "llvm.unreachable"]
    return "\n".join([f'llvm.func @"{name}"({", ".join(arguments)}) -> {type_} {{', *body.lines, "}"])


def _launch(
    body: _Body, callee: str, launch: Launch, grid: Grid, tensors: Mapping[Span, str], words: Sequence[int | str]
) -> list[str]:
    """Gives the tensors that may be written. A write to any other byte of a binding, or near one, aborts."""
    count = max(span.binding for span in tensors) + 1
    sizes = [max((span.end for span in tensors if span.binding == n), default=0) for n in range(count)]
    buffers, copies = ([body.filled(size + 2 * _MARGIN) for size in sizes] for _ in range(2))
    for span, tensor in tensors.items():
        for storage in (buffers, copies):
            body.copy(tensor, body.moved(storage[span.binding], _MARGIN + span.start), span)
    starts = [body.moved(buffer, _MARGIN) for buffer in buffers]
    tables = [
        body.stored([type_] * len(row), row) for type_, row in (("i32", words), (_POINTER, starts), ("i64", sizes))
    ]
    _run_all(body, callee, body.stored(_DISPATCH_STATE, [1, 1, 1, len(words), *grid, 1, count, *tables]), grid)
    written = {span: body.moved(starts[span.binding], span.start) for span in filter(launch.spans.get, tensors)}
    for span, tensor in written.items():
        body.copy(tensor, body.moved(copies[span.binding], _MARGIN + span.start), span)
    for buffer, copy, size in zip(buffers, copies, sizes):
        length = body.value(size + 2 * _MARGIN)
        body.expect_zero(body.emit(f"llvm.call @memcmp({buffer}, {copy}, {length}) : {_LIBC['memcmp']}"))
    return list(written.values())


def _run_all(body: _Body, callee: str, state: str, grid: Grid) -> None:
    environment, local, workgroup = body.filled(_MARGIN), body.allocated(_LOCAL_MEMORY), body.allocated(_MARGIN)
    label = f"loop{len(body.lines)}"
    body.lines += [f"llvm.br ^{label}({body.value(0)} : i64)", f"^{label}(%{label}: i64):"]
    more = body.emit(f'llvm.icmp "slt" %{label}, {body.value(prod(grid))} : i64')
    body.lines += [f"llvm.cond_br {more}, ^{label}_body, ^{label}_end", f"^{label}_body:"]
    ids = []
    for axis, type_ in enumerate(_WORKGROUP_STATE[:3]):
        rest = body.emit(f"llvm.udiv %{label}, {body.value(prod(grid[:axis]))} : i64")
        own = body.emit(f"llvm.urem {rest}, {body.value(grid[axis])} : i64")
        ids.append(body.emit(f"llvm.trunc {own} : i64 to {type_}"))
    body.stored(_WORKGROUP_STATE, [*ids, 0, 0, local, _LOCAL_MEMORY], workgroup)
    type_ = f"({_POINTER}, {_POINTER}, {_POINTER}) -> i32"
    body.expect_zero(body.emit(f"llvm.call {callee}({environment}, {state}, {workgroup}) : {type_}"))
    following = body.emit(f"llvm.add %{label}, {body.value(1)} : i64")
    body.lines += [f"llvm.br ^{label}({following} : i64)", f"^{label}_end:"]


def _struct(types: Sequence[str]) -> str:
    return f"!llvm.struct<({', '.join(types)})>"


class _Body:
    """The lines of a function. A method gives the name of the value that it has added."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, operation: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {operation}")
        return f"%v{len(self.lines) - 1}"

    def value(self, given: int | str, type_: str = "i64") -> str:
        return given if isinstance(given, str) else self.emit(f"llvm.mlir.constant({given} : {type_}) : {type_}")

    def allocated(self, size: int) -> str:
        return self.emit(f"llvm.call @valloc({self.value(size)}) : {_LIBC['valloc']}")

    def filled(self, size: int) -> str:
        operands = self.allocated(size), self.value(_FILLING, "i8"), self.value(size)
        self._intrinsic("memset", operands, "i8")
        return operands[0]

    def copy(self, source: str, target: str, span: Span) -> None:
        self._intrinsic("memcpy", (target, source, self.value(span.end - span.start)), _POINTER)

    def _intrinsic(self, name: str, operands: Sequence[str], second: str) -> None:
        type_ = f"({_POINTER}, {second}, i64) -> ()"
        self.lines.append(f'"llvm.intr.{name}"({", ".join(operands)}) <{{isVolatile = false}}> : {type_}')

    def moved(self, pointer: str, distance: int) -> str:
        return self.emit(f"llvm.getelementptr {pointer}[{self.value(distance)}] : ({_POINTER}, i64) -> {_POINTER}, i8")

    def packed(self, types: Sequence[str], fields: Sequence[int | str]) -> str:
        whole = self.emit(f"llvm.mlir.undef : {_struct(types)}")
        for n, (type_, field) in enumerate(zip(types, fields)):
            whole = self.emit(f"llvm.insertvalue {self.value(field, type_)}, {whole}[{n}] : {_struct(types)}")
        return whole

    def stored(self, types: Sequence[str], fields: Sequence[int | str], place: str | None = None) -> str:
        place = place or self.allocated(8 * len(types) + 8)
        self.lines.append(f"llvm.store {self.packed(types, fields)}, {place} : {_struct(types)}, {_POINTER}")
        return place

    def expect_zero(self, status: str) -> None:
        failed = self.emit(f'llvm.icmp "ne" {status}, {self.value(0, "i32")} : i32')
        label = f"^fine{len(self.lines)}"
        self.lines += [f"llvm.cond_br {failed}, ^fault, {label}", f"{label}:"]
