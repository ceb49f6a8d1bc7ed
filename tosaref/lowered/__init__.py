"""The evaluator of what a compiler makes of TOSA, written from MLIR's documentation: one module for each dialect."""

from importlib import import_module
from pkgutil import walk_packages

from tosaref.lowered.registry import HANDLERS

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

__all__ = ["HANDLERS"]
