"""MLIR text to IR and back. The parser keeps what is written; verification reports what is wrong with it."""

from importlib import import_module
from pkgutil import iter_modules

from tosaref.parse import syntax
from tosaref.parse.files import parse_parts, parse_type
from tosaref.parse.printer import text_of

for _module in iter_modules(syntax.__path__, f"{syntax.__name__}."):
    import_module(_module.name)

__all__ = ["parse_parts", "parse_type", "text_of"]
