"""Verdicts, and how they are shown: text, patterns and figures."""

from tosaref.report.verdicts import STATUS, WRONG, Report, table

__all__ = ["STATUS", "WRONG", "Report", "table"]
