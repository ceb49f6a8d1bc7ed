"""Runs lowered programs as MLIR compiles them: release 22's lowering to LLVM, then `mlir-runner`.

Arrays pass as raw bytes through the runner's standard input and output, so nothing is rounded or folded on the way.
"""

import io
import platform
import re
import subprocess
import tempfile
from math import prod
from pathlib import Path

import numpy as np
import pytest
from tools import mlir_opt, tool

import tosaref
from tosaref.ir import INDEX, IntegerType, MemRefType, TensorType, VectorType, dtype_of, element_of, shape_of

PASSES = (
    "func.func(convert-elementwise-to-linalg)",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref,convert-linalg-to-loops,scf-forall-to-for",
    "func.func(lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf)",
    "expand-strided-metadata,lower-affine,convert-vector-to-llvm",
    "convert-math-to-funcs,convert-scf-to-cf,convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm,convert-arith-to-llvm",
    # Only outer products lower a contraction that widens its operands.
    "convert-vector-to-llvm{vector-contract-lowering=outerproduct},convert-to-llvm,reconcile-unrealized-casts",
)
_LIBRARIES = ("libmlir_runner_utils.so*", "libmlir_c_runner_utils.so*")
_SPLIT = "// -----"


class NativeError(Exception):
    """MLIR refused a program, or its compiled form crashed."""


def run_natively(text, inputs, **options):
    """The results of @main, then each of its memref arguments as it is after the call."""
    return run_all_natively([(text, inputs)], **options)[0]


def run_all_natively(pairs, optimization=0, timeout=300):
    """`run_natively` for each pair of a text and its inputs, with one start of each tool."""
    runner, libraries = _runner()
    drivers = [_Driver(text, inputs) for text, inputs in pairs]
    if not drivers:
        return []
    pipeline = f"--pass-pipeline=builtin.module({','.join(PASSES)})"
    source = f"\n{_SPLIT}\n".join(driver.text for driver in drivers).encode()
    lowered = _call([mlir_opt(22), "--split-input-file", "--mlir-print-local-scope", pipeline], source, timeout)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "linked.mlir")
        path.write_text(_linked(lowered.decode().split(_SPLIT)))
        command = [runner, path, f"-O{optimization}", "-e=drive_all", "--entry-point-result=void"]
        # x86's own conversions to bf16 flush subnormals to zero.
        command += ["--mattr=-avx512bf16,-avxneconvert"] if platform.machine() == "x86_64" else []
        command += [f"--shared-libs={library}" for library in libraries]
        stream = io.BytesIO(_call(command, b"".join(driver.bytes for driver in drivers), timeout))
    return [[_decoded(stream, type_) for type_ in driver.outputs] for driver in drivers]


def printed_natively(text):
    """What @main prints."""
    runner, libraries = _runner()
    lowered = _call([mlir_opt(22), f"--pass-pipeline=builtin.module({','.join(PASSES)})"], text.encode(), 300)
    command = [runner, "--entry-point-result=void", *(f"--shared-libs={library}" for library in libraries)]
    return _call(command, lowered, 300).decode()


def _runner():
    runner = Path(tool("mlir-runner-22")).resolve()
    libraries = [next((runner.parents[1] / "lib").glob(pattern), None) for pattern in _LIBRARIES]
    if None in libraries:
        pytest.skip("mlir-runner's libraries are not installed")
    return runner, libraries


def _call(command, given, timeout):
    # Unlike a pipe, a file never cuts a read or a write short.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as sink:
        source.write(given)
        source.seek(0)
        done = subprocess.run(command, stdin=source, stdout=sink, stderr=subprocess.PIPE, timeout=timeout, check=False)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()[:30]
            raise NativeError("\n".join([f"{command[0]} exited {done.returncode}", *(line[:300] for line in lines)]))
        sink.seek(0)
        return sink.read()


class _Driver:
    """A program with one more function, @drive, that reads the inputs, calls @main and writes the outputs."""

    def __init__(self, text, inputs):
        if re.search(r"\bquant\.[qds]cast", text):
            pipeline = "--pass-pipeline=builtin.module(func.func(lower-quant-ops),strip-func-quant-types,canonicalize)"
            text = _call([mlir_opt(22), pipeline], text.encode(), None).decode()
        else:
            text = re.sub(r"!quant\.uniform<([iu])(\d+)(<[^>]*>)?[^>]*>", _storage, text)
        # Bufferization refuses a to_tensor that does not promise to be the only one of its buffer.
        text = re.sub(r"(bufferization\.to_tensor %\S+) (?!restrict)", r"\1 restrict ", text)
        function = tosaref.parse(text).function
        signature, self.outputs = function.signature, function.output_types
        inputs = [np.asarray(x, dtype_of(type_)) for x, type_ in zip(inputs, signature.inputs, strict=True)]
        self.bytes = b"".join(map(_encoded, inputs, signature.inputs))
        self.lines = []
        arguments = [self._read(x, type_) for x, type_ in zip(inputs, signature.inputs)]
        results = [f"%result{n}" for n in range(len(signature.results))]
        call = f"func.call @{function.name}({', '.join(arguments)}) : {signature}"
        self.lines.append(f"{', '.join(results)} = {call}" if results else call)
        buffers = [value for value, type_ in zip(arguments, signature.inputs) if isinstance(type_, MemRefType)]
        for value, type_ in zip(results + buffers, self.outputs):
            self._write(value, type_)
        added = [f"func.func private @{name}(i32, index, index) -> index" for name in ("read", "write")]
        added += ["func.func @drive() {", *self.lines, "return", "}", ""]
        start = re.search(rf'^\s*(func\.func (\w+ )?@{function.name}\b|"func\.func")', text, re.MULTILINE).start()
        self.text = text[:start] + "\n" + "\n".join(added) + text[start:]

    def _emit(self, operation):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {operation}")
        return name

    def _index(self, number):
        return self._emit(f"arith.constant {number} : index")

    def _transfer(self, name, buffer, type_, sizes):
        count = self._index(dtype_of(type_).itemsize)
        for size in sizes:
            count = self._emit(f"arith.muli {count}, {size} : index")
        file = self._emit(f"arith.constant {int(name == 'write')} : i32")
        address = self._emit(f"memref.extract_aligned_pointer_as_index {buffer} : {type_} -> index")
        self._emit(f"func.call @{name}({file}, {address}, {count}) : (i32, index, index) -> index")

    def _allocated(self, type_, sizes):
        plain = MemRefType(shape_of(type_), element_of(type_))
        dynamic = ", ".join(size for size, static in zip(sizes, plain.shape, strict=True) if static is None)
        return self._emit(f"memref.alloc({dynamic}) : {plain}"), plain

    def _read(self, array, type_):
        sizes = [self._index(size) for size in array.shape]
        buffer, plain = self._allocated(type_, sizes)
        self._transfer("read", buffer, plain, sizes)
        if isinstance(type_, TensorType):
            return self._emit(f"bufferization.to_tensor {buffer} restrict writable : {plain} to {type_}")
        if isinstance(type_, MemRefType):
            return self._emit(f"memref.cast {buffer} : {plain} to {type_}")
        if isinstance(type_, VectorType):
            loads = [self._emit(f"memref.load {buffer}{self._place(at)} : {plain}") for at in np.ndindex(array.shape)]
            return self._emit(f"vector.from_elements {', '.join(loads)} : {type_}")
        return self._emit(f"memref.load {buffer}[] : {plain}")

    def _place(self, index):
        return f"[{', '.join(map(self._index, index))}]"

    def _write(self, value, type_):
        if isinstance(type_, TensorType):
            tensor, type_ = type_, MemRefType(type_.shape, type_.element)
            value = self._emit(f"bufferization.to_buffer {value} read_only : {tensor} to {type_}")
        sizes = [
            self._emit(f"memref.dim {value}, {self._index(axis)} : {type_}") if size is None else self._index(size)
            for axis, size in enumerate(shape_of(type_))
        ]
        for size, static in zip(sizes, shape_of(type_)):
            if static is None:
                self._write(size, INDEX)
        buffer, plain = self._allocated(type_, sizes)
        if isinstance(type_, MemRefType):
            self.lines.append(f"memref.copy {value}, {buffer} : {type_} to {plain}")
        elif isinstance(type_, VectorType):
            for at in np.ndindex(type_.shape):
                element = self._emit(f"vector.extract {value}{list(at)} : {type_.element} from {type_}")
                self.lines.append(f"memref.store {element}, {buffer}{self._place(at)} : {plain}")
        else:
            self.lines.append(f"memref.store {value}, {buffer}[] : {plain}")
        self._transfer("write", buffer, plain, sizes)


def _storage(quantized):
    return f"{'ui' if quantized[1] == 'u' else 'i'}{quantized[2]}"


def _spare_bits(type_):
    element = element_of(type_)
    return 8 * dtype_of(type_).itemsize - element.width if isinstance(element, IntegerType) else 0


def _encoded(array, type_):
    """LLVM expects the bits above an integer's width to be zero in memory."""
    spare = _spare_bits(type_)
    return (array.view(f"u{array.itemsize}") << spare >> spare if spare else array).tobytes()


def _decoded(stream, type_):
    shape = [np.frombuffer(stream.read(8), np.int64)[0] if size is None else size for size in shape_of(type_)]
    dtype, spare = dtype_of(type_), _spare_bits(type_)
    flat = np.frombuffer(stream.read(prod(shape) * dtype.itemsize), np.uint8 if dtype.kind == "b" else dtype)
    return (flat << spare >> spare if spare else flat).astype(dtype).reshape(shape)


def _linked(modules):
    """One module in the LLVM dialect. What each part defines gets a prefix; what it declares is shared."""
    declarations, bodies = {}, []
    for number, module in enumerate(modules):
        lines = []
        for line in module.strip().splitlines()[1:]:
            if line == "}":
                break
            if line.startswith("  llvm.func") and not line.endswith("{"):
                declarations[re.search(r"@[\w.$]+", line)[0]] = line
            else:
                lines.append(line)
        parts = re.split(r"(@[\w.$]+)", "\n".join(lines))
        parts[1::2] = [name if name in declarations else f"@p{number}_{name[1:]}" for name in parts[1::2]]
        bodies.append("".join(parts))
    calls = [f"llvm.call @p{number}_drive() : () -> ()" for number in range(len(modules))]
    return "\n".join([*declarations.values(), *bodies, "llvm.func @drive_all() {", *calls, "llvm.return", "}"])
