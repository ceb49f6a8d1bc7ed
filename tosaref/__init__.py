"""Reference interpreter and numerical oracle for TOSA and its MLIR lowerings."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Error", "Finding", "Limits", "Program", "Report", "check", "diff", "load", "parse", "register_custom"]

if TYPE_CHECKING:
    from tosaref import reference_model as reference_model
    from tosaref import strategies as strategies
    from tosaref import testing as testing
    from tosaref.compare.library import diff
    from tosaref.dialects.tosa.operators.custom import register_custom
    from tosaref.files import Program, load, parse
    from tosaref.ir import Error, Finding
    from tosaref.report import Report
    from tosaref.runtime import Limits
    from tosaref.workflows.check import check
else:
    _MODULES = ("reference_model", "strategies", "testing")
    _HOMES = {
        "diff": "compare.library",
        "register_custom": "dialects.tosa.operators.custom",
        **dict.fromkeys(("Program", "load", "parse"), "files"),
        **dict.fromkeys(("Error", "Finding"), "ir"),
        "Report": "report",
        "Limits": "runtime",
        "check": "workflows.check",
    }

    def __getattr__(name: str) -> object:
        """Imports each name on first use, so that a command or a program pays only for what it needs."""
        if name in _MODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
