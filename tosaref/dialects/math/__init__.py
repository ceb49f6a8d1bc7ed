"""The math dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("math", __name__)
