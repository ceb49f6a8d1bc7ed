"""The builtin dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("builtin", __name__)
