"""Reference interpreter and numerical oracle for TOSA and its MLIR lowerings."""

from tosaref.ir import Error
from tosaref.judge import Finding, Report
from tosaref.oracle.api import diff
from tosaref.program import Program, load, parse
from tosaref.runtime import Limits
from tosaref.tosa.operators.custom import register_custom

__version__ = "0.1.0"
__all__ = ["Error", "Finding", "Limits", "Program", "Report", "diff", "load", "parse", "register_custom"]
