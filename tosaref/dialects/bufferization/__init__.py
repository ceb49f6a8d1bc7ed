"""The bufferization dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("bufferization", __name__)
