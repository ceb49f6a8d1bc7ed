"""Finds the pass, the pattern and the operation at which a compilation goes wrong."""

from tosaref.workflows.bisect.passes import Bisection, bisect
from tosaref.workflows.bisect.stages import Watch

__all__ = ["Bisection", "Watch", "bisect"]
