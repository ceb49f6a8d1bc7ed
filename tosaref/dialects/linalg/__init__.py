"""The linalg dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("linalg", __name__)
