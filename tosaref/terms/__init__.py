"""Symbolic values, and the proof of claims about them.

A term is an unbounded integer with a known range. A condition is 0 or 1, and a float is its bit pattern.
"""

from tosaref.terms import floats
from tosaref.terms.algebra import Algebra, Terms
from tosaref.terms.decision import Decision, decide
from tosaref.terms.graph import NotModelledError

__all__ = ["Algebra", "Decision", "NotModelledError", "Terms", "decide", "floats"]
