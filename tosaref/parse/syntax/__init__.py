"""Custom syntax: one module for each dialect, with the spellings of every release."""
