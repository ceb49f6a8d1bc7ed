"""A file as something to run: its parts, their functions, and the arrays that go in and out."""

from tosaref.files.functions import Function
from tosaref.files.programs import Program, load, parse

__all__ = ["Function", "Program", "load", "parse"]
