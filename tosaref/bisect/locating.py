"""Names the first operator that goes wrong."""

from tosaref.judge.locating import first_difference

__all__ = ["first_difference"]
