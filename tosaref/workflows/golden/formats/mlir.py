"""`test.mlir`: the program, a function for each set that counts wrong elements, and RUN lines for lit."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tosaref.compilers.pipelines import lowering
from tosaref.ir import (
    F64,
    I1,
    I64,
    Array,
    Dense,
    FloatType,
    FunctionType,
    MemRefType,
    Operation,
    Strided,
    Symbol,
    TensorType,
    Type,
    UnsupportedError,
    VectorType,
    element_of,
    shape_of,
)
from tosaref.text import text_of
from tosaref.text.spelling import attribute_text
from tosaref.workflows.golden.formats.portable import RELEASE, confirm, portable, signless, values_in
from tosaref.workflows.golden.vectors import Expected, Suite, VectorSet

_TO_LLVM = (
    "func.func(convert-elementwise-to-linalg)",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref,convert-linalg-to-loops,scf-forall-to-for",
    "func.func(lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf)",
    "expand-strided-metadata,lower-affine,convert-vector-to-llvm{vector-contract-lowering=outerproduct}",
    "convert-math-to-funcs,convert-scf-to-cf,convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm",
    "convert-arith-to-llvm,convert-to-llvm,reconcile-unrealized-casts",
)
_RUNNER = "-entry-point-result=void -shared-libs=%mlir_runner_utils,%mlir_c_runner_utils"


def write(folder: Path, suite: Suite) -> list[str]:
    function = suite.program.function
    module, entry = portable(function)
    _expect_runnable(module, entry)
    confirm(module, entry, function, suite.sets, "mlir")
    stem = "golden_set"
    while any(op.get("sym_name", "").startswith(stem) for op in module.body.operations):
        stem += "_"
    program = "".join(text_of(op) for op in module.body.operations)
    # lit and FileCheck find their directives by a colon, even in a string of the user's.
    program = re.sub(r'"[^"]*"', lambda string: string[0].replace(":", r"\3A"), program)
    labels = list(_labels(suite))
    drivers = [_Driver(entry, vectors, k, labels).text(f"{stem}{k}") for k, vectors in enumerate(suite.sets)]
    text = "\n".join([_run_lines(stem, len(drivers)), program, *drivers])
    (folder / "test.mlir").write_bytes(text.encode())
    return [f"run test.mlir with lit, among the integration tests of MLIR {RELEASE} or with their substitutions"]


def _run_lines(stem: str, count: int) -> str:
    """Each set has a process of its own, so that variables start afresh."""
    passes = [
        f"{step.anchors[0]}({step.name}{step.options})" if step.anchors else step.name for step in lowering(RELEASE)
    ]
    commands = [
        f'mlir-opt %s -o %t.lowered --pass-pipeline="builtin.module({",".join(passes)})"',
        f'mlir-opt %t.lowered -o %t --pass-pipeline="builtin.module({",".join(_TO_LLVM)})"',
        *(f"mlir-runner %t -e {stem}{k} {_RUNNER} | FileCheck %s --check-prefix=SET{k}" for k in range(count)),
    ]
    title = "// From `tosaref golden`. The first command is the lowering under test."
    return "\n".join([title, *(f"// RUN: {command}" for command in commands), "// END.", ""])


def _expect_runnable(module: Operation, entry: Operation) -> None:
    for value in values_in(module):
        if isinstance(element := element_of(value.type), FloatType) and element.name.startswith("f8"):
            raise UnsupportedError(f"--format mlir cannot hold {element}, which mlir-runner cannot compute in")
    signature: FunctionType = entry.get("function_type")
    for type_ in (*signature.inputs, *signature.results):
        if isinstance(type_, VectorType) or shape_of(type_) is None or not _any_layout(type_):
            raise UnsupportedError(
                f"--format mlir cannot pass {type_}: it takes scalars, ranked tensors, and memrefs with no fixed layout"
            )


def _any_layout(type_: Type) -> bool:
    if not isinstance(type_, MemRefType):
        return True
    free = Strided((None,) * len(type_.shape or ()), None)
    return type_.layout in (None, free) and type_.space is None


def _labels(suite: Suite) -> Iterator[str]:
    """What the test calls each output. Of a name it keeps what means nothing to MLIR, lit and FileCheck."""
    for n, (port, plain) in enumerate(zip(suite.program.outputs, suite.program.function.output_names)):
        yield f"output {n}" + f" ({re.sub(r'[^A-Za-z0-9_./-]', '_', port.name)})" * (port.name != plain)


class _Driver:
    """The function that runs one set and prints, for each output, its dynamic sizes and how many elements are wrong."""

    def __init__(self, entry: Operation, vectors: VectorSet, number: int, labels: Sequence[str]) -> None:
        self.lines: list[str] = []
        self.prefix = f"SET{number}"
        signature: FunctionType = entry.get("function_type")
        arguments = [self._argument(array, type_) for array, type_ in zip(vectors.inputs, signature.inputs)]
        outputs = [(f"%result{n}", type_) for n, type_ in enumerate(signature.results)]
        callee = attribute_text(Symbol(entry.get("sym_name"))).replace(":", r"\3A")
        call = f"func.call {callee}({', '.join(arguments)}) : {signature}"
        self.lines.append(f"{', '.join(name for name, _ in outputs)} = {call}" if outputs else call)
        outputs += [pair for pair in zip(arguments, signature.inputs) if isinstance(pair[1], MemRefType)]
        for label, (value, type_), expected in zip(labels, outputs, vectors.outputs, strict=True):
            self._judge(label, value, type_, expected)

    def text(self, name: str) -> str:
        return "\n  ".join([f"func.func @{name}() {{", *self.lines, "return"]) + "\n}\n"

    def _emit(self, operation: str) -> str:
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {operation}")
        return name

    def _constant(self, array: Array, element: Type) -> tuple[str, TensorType]:
        type_ = TensorType(array.shape, element)
        return self._emit(f"arith.constant {attribute_text(Dense.of(signless(array), type_))}"), type_

    def _argument(self, array: Array, type_: Type) -> str:
        value, static = self._constant(array, element_of(type_))
        if isinstance(type_, TensorType):
            return value if static == type_ else self._emit(f"tensor.cast {value} : {static} to {type_}")
        if isinstance(type_, MemRefType):
            plain = MemRefType(array.shape, type_.element)
            buffer = self._emit(f"memref.alloc() : {plain}")
            self.lines.append(
                f"bufferization.materialize_in_destination {value} in writable {buffer} : ({static}, {plain}) -> ()"
            )
            return self._emit(f"memref.cast {buffer} : {plain} to {type_}")
        return self._emit(f"tensor.extract {value}[] : {static}")

    def _check(self, label: str, value: str, type_: str, wanted: int) -> None:
        self.lines += [
            f"// {self.prefix}: {label} = {wanted}{{{{$}}}}",
            f'vector.print str "{label} = "',
            f"vector.print {value} : {type_}",
        ]

    def _judge(self, name: str, value: str, type_: Type, expected: Expected) -> None:
        shape, element = expected.value.shape, element_of(type_)
        tensor, static = TensorType(shape_of(type_), element), TensorType(shape, element)
        if isinstance(type_, MemRefType):
            value = self._emit(f"bufferization.to_tensor {value} restrict : {type_} to {tensor}")
        elif not isinstance(type_, TensorType):
            value = self._emit(f"tensor.from_elements {value} : {tensor}")
        if tensor != static:
            for axis, size in enumerate(shape):
                index = self._emit(f"arith.constant {axis} : index")
                self._check(
                    f"{name}, size {axis}", self._emit(f"tensor.dim {value}, {index} : {tensor}"), "index", size
                )
            value = self._emit(f"tensor.cast {value} : {tensor} to {static}")
        arrays, test = _comparison(expected, element)
        operands = {"%actual": (value, static)} | {key: self._constant(*pair) for key, pair in arrays.items()}
        zero, counter = self._constant(np.array(0, np.int64), I64)
        loops = f"({', '.join(f'd{axis}' for axis in range(len(shape)))})"
        maps = ", ".join([*[f"affine_map<{loops} -> {loops}>"] * len(operands), f"affine_map<{loops} -> ()>"])
        values, types = (", ".join(map(str, column)) for column in zip(*operands.values()))
        iterators = attribute_text(("reduction",) * len(shape))
        total = self._emit(f"linalg.generic {{indexing_maps = [{maps}], iterator_types = {iterators}}}")
        self.lines += [
            f"    ins({values} : {types}) outs({zero} : {counter}) {{",
            f"^bb0({', '.join(f'{key}: {type_.element}' for key, (_, type_) in operands.items())}, %count: i64):",
            *(f"  {line}" for line in test),
            "  %one = arith.constant 1 : i64",
            "  %more = arith.addi %count, %one : i64",
            "  %next = arith.select %right, %count, %more : i64",
            "  linalg.yield %next : i64",
            f"}} -> {counter}",
        ]
        self._check(f"{name}, wrong elements", self._emit(f"tensor.extract {total}[] : {counter}"), "i64", 0)


def _comparison(expected: Expected, element: Type) -> tuple[dict[str, tuple[Array, Type]], list[str]]:
    """The arrays that %actual is held to, and the operations that give %right from one element of each."""
    if not (bounds := expected.bounds):
        return {"%expected": (expected.value, element)}, [f"%right = arith.cmpi eq, %actual, %expected : {element}"]
    wide: Type
    if isinstance(element, FloatType):
        wide, widen, at_most = F64, "extf", "cmpf ole"
    else:
        wide, widen, at_most = I64, "extsi" if expected.value.dtype.kind == "i" else "extui", "cmpi sle"
    value = "%actual" if element == wide else "%wide"
    arrays: dict[str, tuple[Array, Type]] = {"%low": (bounds.low, wide), "%high": (bounds.high, wide)}
    lines = [f"%wide = arith.{widen} %actual : {element} to {wide}"] * (element != wide) + [
        f"%above = arith.{at_most}, %low, {value} : {wide}",
        f"%below = arith.{at_most}, {value}, %high : {wide}",
    ]
    if not bounds.nan.any():
        return arrays, [*lines, "%right = arith.andi %above, %below : i1"]
    return arrays | {"%nan_permitted": (bounds.nan, I1)}, [
        *lines,
        "%within = arith.andi %above, %below : i1",
        f"%nan = arith.cmpf uno, {value}, {value} : {wide}",
        "%right = arith.select %nan, %nan_permitted, %within : i1",
    ]
