"""The scf dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("scf", __name__)
