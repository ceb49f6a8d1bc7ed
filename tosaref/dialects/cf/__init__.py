"""The cf dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("cf", __name__)
