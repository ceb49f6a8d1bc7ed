"""The quant dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("quant", __name__)
