"""Turns a chain of operations on tensors into a list of NumPy calls, once its shapes have come up a few times."""
