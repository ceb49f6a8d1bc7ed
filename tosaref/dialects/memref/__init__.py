"""The memref dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("memref", __name__)
