"""Proves that a compiled function refines its source on every input of some sizes, or finds one where it does not."""
