"""The ml_program dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("ml_program", __name__)
