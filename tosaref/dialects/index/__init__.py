"""The index dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("index", __name__)
