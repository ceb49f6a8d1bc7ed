"""Runs `mlir-opt` and its kin."""

from tosaref.compilers.opt import Compiler, CompilerError

__all__ = ["Compiler", "CompilerError"]
