"""Legal linalg, tensor and vector programs, made from a stream of choices."""

from tosaref.generate.kernels.recipes import OPS, TYPES, Kernels

__all__ = ["OPS", "TYPES", "Kernels"]
