"""Runs lowered programs as MLIR compiles them: release 22's lowering to LLVM, then `mlir-runner`."""

import re
from contextlib import contextmanager

import numpy as np
import pytest
from tools import tool

import tosaref
from tosaref.compilers.payloads import Payload
from tosaref.compilers.runner import Callee, Runner
from tosaref.ir import Error, dtype_of


class NativeError(Exception):
    """MLIR refused a program, or its compiled form crashed."""


def run_natively(text, inputs, **options):
    """The results of @main, then each of its memref arguments as it is after the call."""
    return run_all_natively([(text, inputs)], **options)[0]


def run_all_natively(pairs, optimization=0, timeout=300):
    """`run_natively` for each pair of a text and its inputs, with one start of each tool."""
    with _as_native_error():
        return [call.outputs() for call in _calls(pairs, optimization, timeout)]


def printed_natively(text):
    """What @main prints."""
    (call,) = _calls([(text, [])], 0, 300)
    call.outputs()
    return call.printed


@contextmanager
def _as_native_error():
    try:
        yield
    except Error as error:
        raise NativeError(error.message) from error


def _calls(pairs, optimization, timeout):
    runner = Runner(tool("mlir-runner-22"), timeout)
    if not runner.libraries:
        pytest.skip("mlir-runner's libraries are not installed")
    if not pairs:
        return []
    texts, jobs = [_lowerable(text, runner.compiler) for text, _ in pairs], []
    for text, module, (_, inputs) in zip(texts, runner.lowered(texts), pairs, strict=True):
        function = tosaref.parse(text).function
        callee = Callee.of(module, function.name, function.signature)
        arrays = [np.asarray(x, dtype_of(type_)) for x, type_ in zip(inputs, function.signature.inputs, strict=True)]
        jobs.append((callee, [Payload(callee.convention, arrays)]))
    return runner.run(jobs, [f"-O{optimization}"])


def _lowerable(text, compiler):
    if re.search(r"\bquant\.[qds]cast", text):
        pipeline = "--pass-pipeline=builtin.module(func.func(lower-quant-ops),strip-func-quant-types,canonicalize)"
        if (done := compiler.call([pipeline], text)).status:
            raise NativeError(done.err)
        text = done.out
    else:
        text = re.sub(r"!quant\.uniform<([iu])(\d+)(<[^>]*>)?[^>]*>", _storage, text)
    # Bufferization refuses a to_tensor that does not promise to be the only one of its buffer.
    return re.sub(r"(bufferization\.to_tensor %\S+) (?!restrict)", r"\1 restrict ", text)


def _storage(quantized):
    return f"{'ui' if quantized[1] == 'u' else 'i'}{quantized[2]}"
