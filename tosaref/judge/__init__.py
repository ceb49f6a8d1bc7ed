"""Verdicts, accuracy rules and reports."""

from tosaref.judge.outputs import Criteria, Judgement
from tosaref.judge.refinement import Pair, compiled_finding
from tosaref.judge.report import STATUS, WRONG, Finding, Report, table

__all__ = ["STATUS", "WRONG", "Criteria", "Finding", "Judgement", "Pair", "Report", "compiled_finding", "table"]
