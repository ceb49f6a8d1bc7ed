"""Judges what a compiler does in its own lit tests."""
