"""Shrinks a failure to a small case, and words it as a bug report."""
