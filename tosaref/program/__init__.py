"""A file as something to run: its parts, their functions, and the arrays that go in and out."""

from tosaref.program.functions import Function
from tosaref.program.programs import Program, load, parse

__all__ = ["Function", "Program", "load", "parse"]
