"""Compilers that take no pipeline and give no IR, such as `iree-compile`. Their passes are seen in their dumps."""

from __future__ import annotations

import os

from tosaref.compilers.flags import flag_name
from tosaref.compilers.opt import Compiler
from tosaref.ir import Source, ToolError

_DUMPING = ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change", "--mlir-print-debuginfo")


def is_driver(compiler: Compiler) -> bool:
    return compiler.name.startswith("iree-compile")


def log_of(compiler: Compiler, source: Source) -> str:
    """What it prints while it compiles the source, with a dump after each pass that changes the IR."""
    output = [] if "o" in map(flag_name, compiler.command) else [f"-o={os.devnull}"]
    done = compiler.call(["-", *_DUMPING, "--mlir-disable-threading", *output], source.text)
    if "IR Dump" not in done.err:
        raise ToolError(f"{compiler.name} ran no pass: {done.first_error.replace('<stdin>', source.name)}")
    return done.err
