"""Finds the pass, the pattern and the operation at which a compilation goes wrong."""
