"""The operators: one module for each chapter of the specification, or for each family in a long chapter."""
