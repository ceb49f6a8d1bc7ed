"""Reference interpreter and numerical oracle for TOSA and its MLIR lowerings."""

from tosaref.program import Program, load, parse

__version__ = "0.1.0"
__all__ = ["Program", "load", "parse"]
