"""Verdicts, accuracy rules and reports."""

from tosaref.judge.refinement import Criteria, Pair, compiled_finding
from tosaref.judge.report import STATUS, WRONG, Finding, Report, table

__all__ = ["STATUS", "WRONG", "Criteria", "Finding", "Pair", "Report", "compiled_finding", "table"]
