"""The tensor dialect."""

from tosaref.lowered.tensor.slices import insert_into

__all__ = ["insert_into"]
