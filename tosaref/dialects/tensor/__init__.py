"""The tensor dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("tensor", __name__)
