"""The affine dialect."""

from tosaref.ir import Dialect

DIALECT = Dialect("affine", __name__)
