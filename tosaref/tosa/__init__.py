"""The evaluator of TOSA, written from its specification. `operators` has one module for each chapter."""

from importlib import import_module
from pkgutil import walk_packages

from tosaref.tosa.context import evaluating
from tosaref.tosa.numerics import rounded
from tosaref.tosa.operator import Operator
from tosaref.tosa.registry import HANDLERS, OPERATORS

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

__all__ = ["HANDLERS", "OPERATORS", "Operator", "evaluating", "rounded"]
