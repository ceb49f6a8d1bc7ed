"""The ub dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("ub", __name__)
