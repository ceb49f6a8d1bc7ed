"""The main jobs: running a program, and judging a compilation of it."""
