"""One module for each consumer. Its `write(folder, suite)` adds files beside the arrays, and gives notes."""

FORMATS = ("npy", "arm", "mlir", "c", "raw")
SELF_CHECKING = ("mlir", "c")
"""These can only pass or fail, so they must not be given bounds that mean little."""
