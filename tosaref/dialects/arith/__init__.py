"""The arith dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("arith", __name__)
