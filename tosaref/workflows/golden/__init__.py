"""Test vectors: inputs, expected outputs and their bounds."""
