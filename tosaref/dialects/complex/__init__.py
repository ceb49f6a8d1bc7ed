"""The complex dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("complex", __name__)
