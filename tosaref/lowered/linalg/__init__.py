"""The linalg dialect. Every structured operation is described as a `Nest`, which one evaluator runs."""
