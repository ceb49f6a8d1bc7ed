"""The math dialect."""

from tosaref.dialects.math.libm import FUNCTIONS
from tosaref.ir import Dialect

DIALECT = Dialect("math", __name__, FUNCTIONS)
