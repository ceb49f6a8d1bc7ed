"""MLIR text to IR and back. The parser keeps what is written; verification reports what is wrong with it."""

from tosaref.text.parts import parse_parts, parse_type
from tosaref.text.printer import text_of

__all__ = ["parse_parts", "parse_type", "text_of"]
