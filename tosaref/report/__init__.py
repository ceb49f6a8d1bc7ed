"""Verdicts, and how they are shown: text, patterns and figures."""

from tosaref.report.verdicts import STATUS, WRONG, Finding, Report, table

__all__ = ["STATUS", "WRONG", "Finding", "Report", "table"]
