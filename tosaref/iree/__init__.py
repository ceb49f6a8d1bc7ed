"""IREE's dialects. They are a plug-in: they import only `tosaref.plugin`, and arrive through an entry point."""

from tosaref.plugin import Dialect

DIALECT = Dialect("iree", __name__)
