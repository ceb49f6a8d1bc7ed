"""Judges one program against another, or against given outputs."""
