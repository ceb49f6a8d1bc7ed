"""How a function in the LLVM dialect takes and gives values. See "LLVM IR Target" in MLIR's documentation."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import product

import numpy as np

from tosaref.dialects.memref.layouts import layout_of
from tosaref.ir import (
    FunctionType,
    InconclusiveError,
    IntegerType,
    MemRefType,
    TensorType,
    Type,
    UnsupportedError,
    VectorType,
    dtype_of,
    has_values,
    shape_of,
    static_shape,
    storage_of,
)

POINTER = "!llvm.ptr"
_NATIVE = ("f16", "bf16", "f32", "f64")
_HEADER = re.compile(r'llvm\.func (?:(?:internal|private|weak\w*|linkonce\w*) )?@(?:"[^"]*"|[\w.$-]+)(\(.*)')
_NO_TYPE = re.compile(r"\{[^{}]*\}|%\w+:|!llvm\.|attributes.*|\s")
_INDEXED = re.compile(r"llvm\.getelementptr .* -> !llvm\.ptr(?:<\d+>)?, (.*)")
_ACCESSED = re.compile(r"llvm\.load .* -> (.*)|llvm\.store .* : (.*), !llvm\.ptr")


@dataclass(frozen=True)
class Convention:
    """`signature` is the function's before it was lowered. With `bare`, a buffer is a pointer and no descriptor.

    With `out_parameters`, the results that are buffers have become its last arguments.
    """

    signature: FunctionType
    bare: bool = False
    out_parameters: bool = False

    @property
    def arguments(self) -> list[Type]:
        return [*self.signature.inputs, *(type_ for type_ in self.signature.results if self.is_moved(type_))]

    @property
    def results(self) -> list[Type]:
        return [type_ for type_ in self.signature.results if not self.is_moved(type_)]

    @property
    def written(self) -> list[int]:
        """The arguments that are outputs."""
        given = len(self.signature.inputs)
        return [n for n, type_ in enumerate(self.arguments) if n >= given or isinstance(type_, MemRefType)]

    def is_moved(self, result: Type) -> bool:
        return self.out_parameters and is_buffer(result)

    def parameters(self, type_: Type) -> list[str]:
        if not is_buffer(type_):
            return [value_type(type_)]
        return [POINTER] if self.bare else [POINTER, POINTER, *["i64"] * (1 + 2 * rank(type_))]

    def returned(self, type_: Type) -> str:
        if not is_buffer(type_):
            return value_type(type_)
        arrays = f", !llvm.array<{rank(type_)} x i64>" * 2 * bool(rank(type_))
        return POINTER if self.bare else f"!llvm.struct<({POINTER}, {POINTER}, i64{arrays})>"

    @property
    def packed(self) -> str:
        """The type of all results together, if there are any."""
        types = ", ".join(map(self.returned, self.results))
        return f"!llvm.struct<({types})>" if len(self.results) > 1 else types

    @property
    def lowered(self) -> str:
        parameters = (each for type_ in self.arguments for each in self.parameters(type_))
        return f"({', '.join(parameters)}) -> ({self.packed})"


def convention_of(signature: FunctionType, definition: str) -> Convention:
    """The one by which `signature` gives the type of this `llvm.func`."""
    types = (*signature.inputs, *signature.results)
    for type_ in types:
        plain = has_values(type_) and not dtype_of(type_).hasobject and shape_of(type_) is not None
        odd = layout_of(type_) is None if isinstance(type_, MemRefType) else getattr(type_, "encoding", None)
        if not plain or odd:
            raise UnsupportedError(f"tosaref cannot pass {type_} to or from the runner")
    header = _HEADER.match(definition.strip())
    static = all(static_shape(type_) is not None for type_ in types)
    for bare, out_parameters in product((False, static), (False, True)):
        convention = Convention(signature, bare, out_parameters)
        if header and _types_in(header[1]) == _types_in(convention.lowered):
            return convention
    raise InconclusiveError(f"the function in the LLVM dialect takes {signature} by no convention that tosaref knows")


def expect_same_elements(signature: FunctionType, code: str) -> None:
    """A pointer has no type, so a buffer whose type is never used, where a new one is, may have been given that one."""
    declared = {element_type(type_) for type_ in (*signature.inputs, *signature.results) if is_buffer(type_)}
    indexed = set(_INDEXED.findall(code))
    used = indexed.union(*_ACCESSED.findall(code)) - {""}
    if (unused := declared - used) and (new := (indexed or used) - declared):
        raise InconclusiveError(
            f"the function in the LLVM dialect addresses {min(new)} and never {min(unused)}, so a pass may have "
            "changed a buffer's element type; compare with the IR after that pass"
        )


def _types_in(text: str) -> tuple[str, str]:
    arguments, _, results = _NO_TYPE.sub("", text.removesuffix("{")).partition("->")
    return arguments, results[1:-1] if results.startswith("(") else results


def is_buffer(type_: Type) -> bool:
    return isinstance(type_, MemRefType | TensorType)


def rank(type_: Type) -> int:
    return len(shape_of(type_) or ())


def element_type(type_: Type, stored: bool = False) -> str:
    """With `stored`, an integer has the width that it has in an array."""
    element, dtype = storage_of(type_), dtype_of(type_)
    if str(element) in _NATIVE:
        return str(element)
    if dtype.kind == "c":
        part = f"f{np.finfo(dtype).bits}"
        return f"!llvm.struct<({part}, {part})>"
    return f"i{element.width if isinstance(element, IntegerType) and not stored else 8 * dtype.itemsize}"


def row_type(type_: Type, stored: bool = False) -> str:
    """LLVM's vectors have one dimension."""
    element = element_type(type_, stored)
    return f"vector<{(type_.shape or (1,))[-1]}x{element}>" if isinstance(type_, VectorType) else element


def value_type(type_: Type) -> str:
    text = row_type(type_)
    for size in reversed((shape_of(type_) or ())[:-1]):
        text = f"!llvm.array<{size} x {text}>"
    return text
