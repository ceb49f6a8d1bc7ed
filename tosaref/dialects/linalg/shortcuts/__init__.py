"""Faster ways to run a nest. Each gives exactly what `evaluation` gives, or declines."""
