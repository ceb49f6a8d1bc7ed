"""The spellings and meanings of TOSA in older releases."""
