"""The func dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("func", __name__)
