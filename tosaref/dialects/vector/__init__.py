"""The vector dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("vector", __name__)
