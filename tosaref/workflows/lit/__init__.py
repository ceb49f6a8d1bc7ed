"""Tests for lit that need the compiler's own tools alone."""
