"""Tests for lit that need the tools of MLIR alone."""
