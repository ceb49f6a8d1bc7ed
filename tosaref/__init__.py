"""Reference interpreter and numerical oracle for TOSA and its MLIR lowerings."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from tosaref.compare.library import diff
from tosaref.dialects.tosa.operators.custom import register_custom
from tosaref.files import Program, load, parse
from tosaref.ir import Error, Finding
from tosaref.report import Report
from tosaref.runtime import Limits
from tosaref.workflows.check import check

__version__ = "0.1.0"
__all__ = ["Error", "Finding", "Limits", "Program", "Report", "check", "diff", "load", "parse", "register_custom"]

if TYPE_CHECKING:
    from tosaref import reference_model as reference_model
    from tosaref import strategies as strategies
    from tosaref import testing as testing
else:

    def __getattr__(name: str) -> ModuleType:
        """Imports these on first use, since Hypothesis is slow to import."""
        if name in ("reference_model", "strategies", "testing"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
