"""IREE's dialects. They are a plug-in: they import only `tosaref.plugin`, and arrive through entry points."""
