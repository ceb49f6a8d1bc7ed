"""The operations of MLIR's test dialect with which its analyses are tested."""

from tosaref.ir import Dialect

DIALECT = Dialect("test", __name__)
