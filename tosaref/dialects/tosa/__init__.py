"""TOSA, written from its specification. `operators` has one module for each chapter."""

from tosaref.ir import Dialect

DIALECT = Dialect("tosa", __name__)
